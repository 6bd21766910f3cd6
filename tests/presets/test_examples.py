"""The examples for pretrained models, each really run, with a tiny model in place of the download."""

import re
import runpy
from pathlib import Path

import pytest

from tests.support.pretrained import without_weights

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("finetune_timm", r"(epoch \d: \d+ of 22 wrong\n){6}"),
        ("dino_multi_crop", r"(sides \[48, 48, 24, 24, 24, 24\], loss \d+\.\d\d\n){3}"),
        (
            "progressive_resizing",
            r"trained at 64\ntrained at 96\ntrained at 128\nevaluated at 32: \d+ wrong\n",
        ),
        ("export", "the same logits: True\n"),
        ("webdataset_shards", "180 different images from 6 shards\n"),
    ],
    ids=lambda value: value if value.isidentifier() else "",
)
def test_it_runs(name, output, monkeypatch, capsys):
    without_weights(monkeypatch)
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert re.fullmatch(output, capsys.readouterr().out)
