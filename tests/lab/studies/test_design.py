from pathlib import Path

import pytest

import augreg as ar
from augreg.io import config
from augreg.lab.studies.design import read_design
from augreg.lab.training import defaults
from augreg.lab.training.choice import ModelChoice
from augreg.lab.training.run_config import RunConfig

SAMPLES = Path(__file__).parents[3] / "samples"
STUDY = """\
version: 1
steps:
  - CenterCrop: 20
  - Normalize: {mean: 0.1, std: 0.3}
training: {steps: 50, weight_decay: 0.001}
arms:
  plain:
  turn:
    steps:
      - Rotate: {try: [5, [10, 20]]}
    training: {max_norm: [1, 2]}
"""


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "s.yaml").write_bytes(text.encode())
        return read_design(config.read(tmp_path / "s.yaml"), ModelChoice(**options))

    return read


def test_arms_add_to_the_shared_settings_and_try_every_combination(read):
    design = read(STUDY)
    assert design.baseline == "plain"
    assert [dict(one.setting) for one in design.arms["turn"]] == [
        {"max_norm": limit, "Rotate": degrees} for limit in (1, 2) for degrees in (5, [10, 20])
    ]
    last = design.arms["turn"][-1].config
    assert last.pipeline.steps == (ar.CenterCrop(20), ar.Rotate((10, 20)), ar.Normalize(0.1, 0.3))
    assert (last.training.steps, last.training.weight_decay, last.training.max_norm) == (50, 0.001, 2)


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeff" + STUDY.replace("\n", "\r\n"),
        STUDY.replace("0.001", "1e-3").replace("50", '"50"'),
        STUDY.replace("plain:", "plain: {}"),
        STUDY.replace("plain:", "plain:\n    steps:\n    training:"),
    ],
)
def test_other_ways_of_typing_give_the_same_study(read, typed):
    assert read(typed).configs == read(STUDY).configs


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("max_norm", "maxnorm", "line 11: training has no key 'maxnorm'. Did you mean 'max_norm'"),
        ("[1, 2]", "[1, -2]", "line 11: max_norm must be between"),
        ("[1, 2]", "[]", "line 11: max_norm needs a list of strengths"),
        (
            "training: {max_norm: [1, 2]}",
            "dropout: 0.5",
            "line 11: the arm 'turn' has no key 'dropout'. It belongs under 'model:'",
        ),
        ("plain:", "turn:", "line 8: the key 'turn' appears twice"),
        ("plain:", "plain: yes", "line 7: the arm 'plain' must be a mapping"),
        ("arms:", "seeds: 0\narms:", "line 6: seeds must be between 1"),
        (
            "arms:",
            "baseline: plane\narms:",
            "line 6: baseline is 'plane', which is no arm. Did you mean 'plain'",
        ),
        ("arms:", "confusions: [[b, x]]\narms:", "line 6: confusions names 'x'"),
        ("[1, 2]", str(list(range(1, 52))), "at most 100 combinations"),
        ("version: 1", "version: 2", "line 1: .*Upgrade augreg"),
    ],
)
def test_a_mistake_names_its_key_and_line(read, old, new, message):
    with pytest.raises(ValueError, match=message):
        read(STUDY.replace(old, new)).check_names(["plain", "turn"], ["b", "d"])


def test_the_baseline_of_a_training_config_keeps_only_its_model_and_preprocessing(read):
    (run,) = read(
        "version: 1\nsteps: [Flip, Resize: 8]\nmodel: {width: 4, dropout: 0.5}\ntraining: {steps: 9, max_norm: 1}"
    ).configs
    assert [defaults.baseline(run)] == read(
        "version: 1\nsteps: [Resize: 8]\nmodel: {width: 4}\ntraining: {steps: 9}"
    ).configs


def test_the_mlp_option_fills_in_only_what_the_config_leaves_out(read):
    (run,) = read("version: 1\nmodel: {width: 32}", kind="mlp").configs
    assert (run.model.kind, run.model.width, run.model.depth, run.model.batch_norm) == ("mlp", 32, 2, False)
    assert read("version: 1\nmodel: {kind: mlp}").configs[0].model.batch_norm


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("model: {kind: cnn}", {"kind": "mlp"}, "line 2: the config's model is cnn, and --model is mlp"),
        ("arms: {a: {model: {kind: mlp}}}", {"kind": "cnn"}, "line 2: the config's model is mlp"),
        ("", {"kind": "resnet18"}, "Did you mean 'timm:resnet18'"),
        ("", {"kind": "cnn", "finetune": "head"}, "--finetune is for a pretrained model"),
        (
            "model: {finetune: head}",
            {"kind": "timm:x", "finetune": "all"},
            "line 2: the config has 'finetune: head'",
        ),
        ("model: {width: 4}", {"kind": "timm:x"}, "line 2: width is for the cnn and the mlp"),
        ("model: {width: 4}", {"own": True}, "a model is given too"),
        ("model: big", {}, "line 2: model must be a mapping"),
    ],
)
def test_a_conflict_about_the_model_is_an_error(read, text, options, message):
    with pytest.raises(ValueError, match=message):
        read(f"version: 1\n{text}", **options)


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("[sc]*/*.yaml")), ids=lambda path: path.name)
def test_each_sample_is_valid_and_its_configs_survive_saving(path, tmp_path):
    for run in read_design(config.read(path), ModelChoice()).configs:
        config.write(tmp_path / "saved.yaml", run.to_config())
        saved = RunConfig.from_config(config.read(tmp_path / "saved.yaml"))
        assert saved == run.with_training(learning_rate=run.training.peak_rate)
