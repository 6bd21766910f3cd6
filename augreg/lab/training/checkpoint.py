"""A trained model in a file of tensors and plain values, which `torch.load(weights_only=True)` opens."""

from __future__ import annotations

import io
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from augreg import __version__
from augreg.io.files import PathLike, atomic_write
from augreg.lab.training.models import Shape
from augreg.lab.training.run_config import RunConfig
from augreg.pipeline import Pipeline

VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    """A model on the CPU in eval mode, its preprocessing, and the `mode` to give `read_image`."""

    model: nn.Module
    pipeline: Pipeline
    classes: list[str]
    mode: str


def weights_on_cpu(model: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}


def to_bytes(contents: dict[str, Any]) -> bytes:
    """Serialized in memory, since torch.save reports a full disk as an obscure RuntimeError."""
    buffer = io.BytesIO()
    torch.save(contents, buffer)
    return buffer.getvalue()


def save_checkpoint(
    path: PathLike, model: nn.Module, run: RunConfig, shape: Shape, classes: Sequence[str]
) -> None:
    contents = {
        "version": VERSION,
        "augreg": __version__,
        "config": run.to_config(),
        "shape": list(shape),
        "classes": [str(name) for name in classes],
        "state_dict": weights_on_cpu(model),
    }
    with atomic_write(path) as partial:
        partial.write_bytes(to_bytes(contents))


def load_checkpoint(path: PathLike) -> Checkpoint:
    """Open the `checkpoint.pt` that `augreg train` wrote. No code in the file can run.

    The result has the `model` in eval mode, its evaluation `pipeline`, its `classes`, and the `mode` to give
    `ar.read_image`.

    Args:
        path: The file.

    Examples:
        >>> saved = ar.lab.load_checkpoint("run/checkpoint.pt")
        >>> scores = saved.model(saved.pipeline([ar.read_image("samples/letters/b/00.png", saved.mode)]))
        >>> scores.shape[1] == len(saved.classes)
        True
    """
    foreign = ValueError(f"{path} is damaged, or is not a checkpoint.pt written by 'augreg train'")
    data = Path(path).read_bytes()
    try:
        contents = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, ValueError, LookupError) as error:
        raise foreign from error
    if not isinstance(contents, dict) or "version" not in contents:
        raise foreign
    if isinstance(contents["version"], int) and contents["version"] > VERSION:
        raise ValueError(
            f"{path} has version {contents['version']}, and this augreg reads {VERSION}. Upgrade it"
        )
    try:
        run, classes = RunConfig.from_config(contents["config"]), contents["classes"]
        with torch.random.fork_rng(devices=[]):
            model = run.model.build(tuple(contents["shape"]), len(classes), weights=False)
        model.load_state_dict(contents["state_dict"])
    except (KeyError, RuntimeError) as error:
        raise foreign from error
    mode = "L" if contents["shape"][0] == 1 else "RGB"
    return Checkpoint(model.eval(), run.make_pipeline(classes, 0).for_eval(), classes, mode)
