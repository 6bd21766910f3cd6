from pathlib import Path

import pytest
from augreg.lab.training.recipe import Recipe

import augreg as ar
from augreg.io import config
from augreg.lab.studies.default_arms import with_default_arms
from augreg.lab.studies.design import read_design
from augreg.lab.training.defaults import Appearance

SAMPLES = Path(__file__).parents[3] / "samples"
LOOK = Appearance(28, 28, 0.3, 0.0)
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
    def read(text):
        (tmp_path / "s.yaml").write_bytes(text.encode())
        return read_design(tmp_path / "s.yaml")

    return read


def test_arms_add_to_the_shared_settings_and_try_every_combination(read):
    design = read(STUDY)
    assert design.baseline == "plain"
    assert [dict(one.setting) for one in design.arms["turn"]] == [
        {"max_norm": limit, "Rotate": degrees} for limit in (1, 2) for degrees in (5, [10, 20])
    ]
    last = design.arms["turn"][-1].recipe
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
    assert read(typed).recipes == read(STUDY).recipes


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
        read(STUDY.replace(old, new)).check_names(["b", "d"])


def test_half_turns_are_tried_only_where_there_are_a_6_and_a_9():
    def arms(classes):
        return list(with_default_arms(read_design(None), LOOK, classes).arms)

    usual = ["none", "weight_decay", "augment", "noise", "smoothing", "all"]
    assert arms(["6", "96", "cat"]) == usual
    assert arms(["9", "6"]) == arms(["6 - six", "9 - nine"]) == [*usual, "half_turn", "half_turn_guarded"]


def test_a_training_config_is_set_beside_default_arms_that_share_only_its_model_and_preprocessing(read):
    design = read(
        "version: 1\nsteps: [Flip, Resize: 8]\nmodel: {width: 4, dropout: 0.5}\n"
        "training: {steps: 9, max_norm: 1}"
    )
    arms = with_default_arms(design, LOOK, ["a", "b"]).arms
    assert (
        arms["none"][0].recipe
        == read("version: 1\nsteps: [Resize: 8]\nmodel: {width: 4}\ntraining: {steps: 9}").recipes[0]
    )
    assert arms["config"] == design.arms["config"]


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("[sc]*/*.yaml")), ids=lambda path: path.name)
def test_each_sample_is_valid_and_its_recipes_survive_saving(path, tmp_path):
    for recipe in read_design(path).recipes:
        config.write(tmp_path / "saved.yaml", recipe.to_config())
        saved = Recipe.from_config(config.read(tmp_path / "saved.yaml"))
        assert saved == recipe.with_training(learning_rate=recipe.training.peak_rate)
