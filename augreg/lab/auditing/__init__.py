"""Finding out from the data which flips and rotations make one class into another."""

import os
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import Dataset

from augreg.core import checks
from augreg.data.datasets.arrays import ArrayDataset
from augreg.engine.spec import read_spec
from augreg.io import config
from augreg.io.files import PathLike, atomic_write
from augreg.lab import devices, outputs
from augreg.lab.auditing import examples as sampling
from augreg.lab.auditing.check import check_pipeline
from augreg.lab.auditing.examples import Examples
from augreg.lab.auditing.guard_file import guard_text
from augreg.lab.auditing.observer import Model, Observer
from augreg.lab.auditing.pretrained_probe import pretrained_observer
from augreg.lab.auditing.probe import train_probe
from augreg.lab.auditing.report import write_report
from augreg.lab.auditing.results import Results
from augreg.lab.auditing.verdicts import judge
from augreg.lab.auditing.wording import summary
from augreg.lab.training.choice import ModelChoice
from augreg.lab.training.run_config import check_classifies_images
from augreg.ops.batch import as_batch
from augreg.pipeline import Pipeline
from augreg.steps import Orient
from augreg.steps.base import Step

FILES = ("report.html", "guard.yaml", "audit.json")
MAX_CLASSES = 1_000


class Audit(Results):
    """Print it for a summary. `swaps`, `guard`, `conclusive`, `check` and `to_dict()` are public."""

    def __repr__(self) -> str:
        return summary(self)


def audit(
    data: PathLike | Dataset[Any] | None = None,
    out: PathLike | None = None,
    *,
    model: Model | str | None = None,
    pipeline: Pipeline | PathLike | None = None,
    seed: int = 0,
    steps: int | None = None,
    train_size: int | None = None,
    device: devices.Device | None = None,
    skip_broken: bool = False,
    overwrite: bool = False,
    progress: bool = True,
    finetune: str | None = None,
    format: str | None = None,
) -> Audit:
    """Find the classes that a flip or a rotation makes into each other, and the guard that prevents it.

    `data` is a folder, a .csv or .npz file, a data set of (image, label), or None for the bundled digits. With
    `out`, that folder gets report.html, guard.yaml and audit.json. A `pipeline`, or its file, is checked
    for wrong labels. `format` is that of `ar.open_dataset`.

    `model` takes the place of the small probe that is otherwise trained for `steps` on `train_size`
    images. It gets its input from `pipeline.for_eval()`. A model that was trained with flips can't
    reveal the swaps under them. A name ("cnn", "mlp" or "timm:NAME") is trained as the probe.
    """
    seed = checks.integer("seed", seed, 0, 2**32 - 1)
    steps = None if steps is None else checks.integer("steps", steps, 1, 10**9)
    train_size = None if train_size is None else checks.integer("train_size", train_size, 1)
    kind, model = (model, None) if isinstance(model, str) else (None, model)
    if model is not None and (isinstance(model, type) or not callable(model)):
        raise TypeError(
            f"model must be a trained network that maps images to scores, not {checks.show(model)}"
        )
    if model is not None and (steps or train_size):
        raise ValueError("steps and train_size are for training the probe, so leave them out with a model")
    target = devices.checked_device(device or _device_of(model))
    chosen, network = ModelChoice(kind, finetune, target), None
    if kind or finetune:
        if kind and isinstance(pipeline, str | os.PathLike):
            chosen.read(config.read(pipeline))  # to refuse a config that names another model
        network = chosen.read({}).model
    spec = (
        pipeline.spec if isinstance(pipeline, Pipeline) else None if pipeline is None else read_spec(pipeline)
    )
    if spec:
        check_classifies_images(spec)
    folder = None if out is None else Path(out).expanduser()

    with ExitStack() as stack:
        if folder:
            stack.enter_context(outputs.claimed(folder))
            outputs.refuse_existing(folder, () if overwrite else FILES)
        known: Any = spec and spec.classes
        examples = sampling.gather(
            data, known, unseen=model is not None, skip_broken=skip_broken, seed=seed, format=format
        )
        if progress and examples.description:
            print(examples.description, flush=True)
        if len(examples.classes) > MAX_CLASSES:
            raise ValueError(
                f"the data has {len(examples.classes):,} classes, and an audit takes up to {MAX_CLASSES:,}. "
                "Audit the classes that may be confused"
            )
        bound = None if spec is None else Pipeline.from_spec(spec, examples.classes, seed)
        preprocessing = () if bound is None else bound.for_eval().steps
        orient: list[Step] = [step for step in preprocessing if isinstance(step, Orient)]
        if network and network.pretrained:
            observer = pretrained_observer(
                examples, chosen, orient, steps=steps, train_size=train_size, seed=seed, progress=progress
            )
        elif model is None:
            observer = _probe(examples, chosen, orient, steps, train_size, seed, progress)
        else:
            held = [members[: sampling.most_held_out(len(examples.classes))] for members in examples.members]
            border = sampling.border_of(examples.images(examples.some(16)))
            observer = Observer(model, examples.dataset, held, preprocessing, border, seed, target)
        sizes = list(map(len, examples.members))
        result = Audit(
            judge(observer, examples.classes, sizes, progress), model is not None, seed, network=network
        )
        if bound:
            size = as_batch(examples.images(examples.some(1))).sizes[0]
            result = replace(result, check=check_pipeline(bound, result.findings, size, result.conclusive))
        if folder:
            _write(folder, result, examples, orient, _name_of(data))
    return result


def _probe(
    examples: Examples,
    chosen: ModelChoice,
    orient: list[Step],
    steps: int | None,
    train_size: int | None,
    seed: int,
    progress: bool,
) -> Observer:
    device = chosen.device
    training, held = sampling.hold_out(examples, train_size)
    groups, count = [*training, *held], len(examples.classes)
    lengths = list(map(len, groups))
    pixels = sampling.shrunk(examples, np.concatenate(groups), orient, progress)
    dataset = ArrayDataset(pixels, np.repeat(np.arange(2 * count) % count, lengths), count)
    rows = np.split(np.arange(len(pixels)), np.cumsum(lengths)[:-1])
    border = sampling.border_of(list(pixels[:: max(1, len(pixels) // 64)]))
    probe = train_probe(
        dataset,
        rows[:count],
        border,
        chosen=chosen if chosen.kind else None,
        steps=steps,
        seed=seed,
        device=device,
        progress=progress,
    )
    layers = [layer for layer in probe.modules() if isinstance(layer, nn.ReLU) and chosen.kind != "mlp"]
    return Observer(probe, dataset, rows[count:], (), border, seed, device, layers)


def _write(folder: Path, result: Audit, examples: Examples, orient: list[Step], source: str) -> None:
    """All three files are complete before the first replaces an earlier run's."""
    with ExitStack() as stack:
        report, guard, data = (stack.enter_context(atomic_write(folder / name)) for name in FILES)
        write_report(report, result, examples, orient, source)
        guard.write_text(guard_text(result), encoding="utf-8")
        outputs.write_json(data, result.to_dict())


def _device_of(model: Model | None) -> devices.Device:
    return next((p.device for p in model.parameters()), "cpu") if isinstance(model, nn.Module) else "cpu"


def _name_of(data: object) -> str:
    if isinstance(data, str | os.PathLike):
        return Path(data).resolve().name
    return "the bundled digits" if data is None else "a data set"
