"""Pipeline and guard files, as people save and type them."""

import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import augreg as ar
from augreg.core import limits

FIXTURES = Path(__file__).parent / "fixtures" / "v1"
CLEAN = """\
version: 1
seed: 7
classes: [b, d, é, "no"]
guard:
  classes: {b: {hflip: d}}
  relabel: true
steps:
  - Flip
  - Rotate: 15
  - RandomCrop: {size: [6, 7], padding: 2}
  - OneOf: [Grayscale, {Blur: [0.5, 1]}]
  - GaussianNoise:
      std: 0.001
"""


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "pipeline.yaml"

    def load(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return ar.Pipeline.load(path)

    return load


def test_a_file_means_what_the_code_means(load):
    steps = [
        ar.Flip(),
        ar.Rotate(15),
        ar.RandomCrop((6, 7), 2),
        ar.OneOf([ar.Grayscale(), ar.Blur((0.5, 1))]),
    ]
    guard = ar.Guard({"b": {"hflip": "d"}}, relabel=True)
    written = ar.Pipeline(
        [*steps, ar.GaussianNoise(0.001)], classes=["b", "d", "é", "no"], guard=guard, seed=7
    )
    assert repr(load(CLEAN)) == repr(written)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "  \n\n"),
        CLEAN.rstrip(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "---\n# a comment\n" + CLEAN + "...\n",
        CLEAN.replace("0.001", "1e-3"),
        CLEAN.replace("0.001", ".001"),
        CLEAN.replace("15", '"15"').replace("version: 1", "version: '1'"),
        CLEAN.replace("padding: 2", "padding: 2.0"),
        CLEAN.replace('"no"', "no").replace("true", "Yes"),
        CLEAN.replace("- Flip", "- Flip:"),
        CLEAN.replace("\n  - ", "\n- "),
    ],
    ids=range(14),
)
def test_ordinary_ways_of_saving_change_nothing(load, content):
    assert repr(load(content)) == repr(load(CLEAN))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("std:", "sdt:", "line 13: .*'sdt'"),
        ("0.001", "0,001", "line 13: std"),
        ("0.001", ".nan", "line 13: .*std"),
        ("Rotate", "Rotat", "line 9: .*Did you mean 'Rotate'"),
        ("15", "(1, 2)", "line 9: degrees"),
        ("seed: 7", "seed: 7\nseed: 8", "line 3: .*'seed' appears twice"),
        ("steps", "stpes", "line 7: .*Did you mean 'steps'"),
        ("hflip: d", "hflip: D", "line 5: .*'D'.*Did you mean 'd'"),
        ("hflip", "mirror", "line 5: .*'mirror'"),
        ("      std", "    std", "line 13: .*indent"),
        ("      std", "\tstd", "line 13: .*tabs"),
        ("seed: 7", "seed:\N{NO-BREAK SPACE}7", "no-break space"),
        ("version: 1", "```yaml\nversion: 1", "line 1: .*Remove the ```"),
        ("version: 1", "version: 2", "line 1: .*Upgrade"),
        ("version: 1\n", "", "'version' is missing"),
        ("15", "!!python/object/apply:os.getcwd []", "line 9: tags"),
        (CLEAN, "", "empty"),
        (CLEAN, "# only a comment\n", "empty"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_names_its_key_and_line(load, old, new, message):
    with pytest.raises(ValueError, match=rf"pipeline\.yaml.*{message}"):
        load(CLEAN.replace(old, new))


def test_another_encoding_is_named(load):
    with pytest.raises(ValueError, match=r"line 3: .*UTF-8"):
        load(CLEAN.encode("cp1252"))


def test_files_past_the_limits_are_refused(load):
    laughs = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20))
    for content, message in (
        (laughs, "counting aliases"),
        ("a: &a [*a]", "names nothing"),
        ("steps: " + "[" * 40, "nested"),
        ("steps: " + "[" * 100_000, "nest"),
        ("#" * limits.MAX_CONFIG_BYTES + "\n", "larger than the limit"),
        ("version: 1\nsteps:\n" + "- Flip\n" * (limits.MAX_STEPS + 1), "past the limit"),
    ):
        with pytest.raises(ValueError, match=message):
            load(content)


TOKENS = re.findall(r"\w+|\s+|.", CLEAN)
ODD = [
    "",
    "-1",
    "1e999",
    "null",
    "[]",
    "{}",
    "[[1]]",
    "{a: b}",
    "*x",
    "&x ",
    "? ",
    "<<",
    "9" * 400,
    "\0",
    "glyphs",
]


@pytest.mark.slow
@settings(max_examples=1500)
@given(
    st.lists(
        st.tuples(st.integers(0, len(TOKENS) - 1), st.sampled_from(ODD + TOKENS)), min_size=1, max_size=3
    )
)
def test_random_edits_load_or_give_one_line_that_names_the_file(load, edits):
    try:
        pipeline = load("".join(dict(edits).get(n, token) for n, token in enumerate(TOKENS)))
    except ValueError as error:
        assert re.fullmatch(r".*pipeline\.yaml.*", str(error))
    else:
        assert pipeline.for_eval()(np.zeros((9, 9, 3), np.uint8)).isfinite().all()


def test_a_failed_save_keeps_the_old_file(tmp_path):
    (tmp_path / "p.yaml").write_text("old")
    with pytest.raises(ValueError, match="label indexes"):
        ar.Pipeline([], guard=ar.Guard([0])).save(tmp_path / "p.yaml")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_files_of_version_1_open():
    guard = ar.Guard({"b": {"hflip": "d"}, "6": {"rot180": "9"}}, max_angle=25, relabel=True)
    assert ar.Guard.load(FIXTURES / "guard.yaml") == guard
    steps = [
        ar.RandomResizedCrop(8),
        ar.OneOf([ar.Flip(), ar.Rotate((170, 190))], [1, 2]),
        ar.LabelSmoothing(0.1),
    ]
    written = ar.Pipeline(steps, classes=list("bd69"), guard=guard, seed=11, border="reflect")
    assert repr(ar.Pipeline.load(FIXTURES / "pipeline.yaml")) == repr(written)
    loader = ar.DataLoader([np.zeros((9, 9))] * 5, ar.Pipeline([]), train=True)
    loader.load_state_dict({"version": 1, "seed": 11, "epoch": 2, "batch": 3})
    assert len(list(loader)) == 2
