"""The manual's snippets, and what they need to run."""

import re
import shutil
from pathlib import Path

import numpy as np
from torch import nn

import augreg as ar

ROOT = Path(__file__).parents[2]
PYTHON = "py(?:thon)?"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def the_readers_own():
    """What a snippet fenced as `py` takes the reader to have."""
    Path("run").mkdir(exist_ok=True)
    shutil.copy(ROOT / "tests" / "fixtures" / "v1" / "checkpoint.pt", "run")
    val_set = ar.ImageFolder("samples/letters", mode="L")
    return {
        "ar": ar,
        "np": np,
        "images": np.zeros((2, 8, 8), np.uint8),
        "labels": np.arange(2),
        "val_set": val_set,
        "model": nn.Sequential(nn.Flatten(), nn.Linear(32 * 32, len(val_set.classes))),
        "pipeline": ar.Pipeline([ar.Rotate(10)], seed=0),
    }
