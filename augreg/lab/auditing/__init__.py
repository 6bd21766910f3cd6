"""Finding out from the data which changes to an image make one class into another."""

import os
import warnings
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn
from torch.utils.data import Dataset

from augreg.core import checks, limits
from augreg.engine.spec import PipelineSpec, read_spec
from augreg.io import config
from augreg.io.files import PathLike, atomic_write
from augreg.lab import devices, outputs
from augreg.lab.auditing import examples as sampling
from augreg.lab.auditing.check import check_pipeline
from augreg.lab.auditing.examples import Examples
from augreg.lab.auditing.guard_file import guard_text
from augreg.lab.auditing.observer import Model, Observer, probe_observer
from augreg.lab.auditing.pretrained_probe import pretrained_observer
from augreg.lab.auditing.probe import ProbeSettings
from augreg.lab.auditing.report import write_report
from augreg.lab.auditing.results import Results
from augreg.lab.auditing.strengths.limits import Examiner
from augreg.lab.auditing.strengths.own_steps import check_steps
from augreg.lab.auditing.strengths.probe import StrengthProbe
from augreg.lab.auditing.verdicts import judge
from augreg.lab.auditing.wording import summary
from augreg.lab.training.choice import ModelChoice
from augreg.lab.training.run_config import SECTIONS, check_classifies_images
from augreg.ops.batch import as_batch
from augreg.pipeline import Pipeline
from augreg.steps import Orient
from augreg.steps.base import Step

FILES = ("report.html", "guard.yaml", "audit.json")
SAFE_FILE = "safe.yaml"
MAX_CLASSES = 1_000


class Audit(Results):
    """Print it for a summary. `swaps`, `guard`, `conclusive`, `check`, `limits`, `safe` and `to_dict()` are public."""

    @property
    def safe(self) -> Pipeline | None:
        """The given pipeline, held to the limits. None without a pipeline, or without `strengths=True`."""
        return Pipeline.from_spec(self.step_check.safe) if self.step_check else None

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
    strengths: bool = False,
) -> Audit:
    """Find the changes to an image that make one class into another, and how to prevent them.

    Args:
        data: A path that `ar.open_dataset` takes, a data set of (image, label), or None for the bundled digits.
        out: A folder for report.html, guard.yaml and audit.json, and for safe.yaml if there is one.
        model: A name ("cnn", "mlp" or "timm:NAME") is trained in place of the usual small probe. A trained network
            judges the flips and rotations itself, on the output of `pipeline.for_eval()`. If it was trained with
            flips, it can't reveal the swaps under them.
        pipeline: A `Pipeline` or its file, which is checked for wrong labels.
        seed: For the probe and for the choice of images.
        steps: The probe's training steps. By default they suit the data.
        train_size: The most images that the probe trains on.
        device: Where the probe runs. By default, that is the CPU or the given network's device.
        skip_broken: Whether to leave out files that can't be read.
        overwrite: Whether to replace earlier results in `out`.
        progress: Whether to show progress bars.
        finetune: "head" or "all": what the search for swaps trains of a pretrained model.
        format: As in `ar.open_dataset`.
        strengths: Whether to also find the strongest safe setting of color changes, crops, erasing, blur and noise.

    Examples:
        >>> found = ar.lab.audit("samples/letters", steps=2, progress=False)  # leave out steps for a real audit
        >>> pipeline = ar.Pipeline([ar.Flip()], classes=["b", "d", "p", "q"], guard=found.guard)
    """
    strengths = checks.flag("strengths", strengths)
    seed = checks.integer("seed", seed, *limits.SEEDS)
    steps = None if steps is None else checks.integer("steps", steps, 1, 10**9)
    train_size = None if train_size is None else checks.integer("train_size", train_size, 1)
    kind, model = (model, None) if isinstance(model, str) else (None, model)
    if model is not None and (isinstance(model, type) or not callable(model)):
        raise TypeError(
            f"model must be a trained network that maps images to scores, not {checks.show(model)}"
        )
    if model is not None and (steps or train_size) and not strengths:
        raise ValueError("steps and train_size are for training the probe, so leave them out with a model")
    target = devices.checked_device(device or _device_of(model))
    settings = ProbeSettings(ModelChoice(kind, finetune, target), seed, progress, steps, train_size)
    network, document = (
        settings.network,
        config.read(pipeline) if isinstance(pipeline, str | os.PathLike) else {},
    )
    if kind and document:
        settings.chosen.read(document)  # to refuse a config that names another model
    spec = (
        pipeline.spec if isinstance(pipeline, Pipeline) else None if pipeline is None else read_spec(pipeline)
    )
    if spec:
        check_classifies_images(spec)
    folder = None if out is None else Path(out).expanduser()

    with ExitStack() as stack:
        if folder:
            stack.enter_context(outputs.claimed(folder))
            outputs.refuse_existing(
                folder, () if overwrite else [*FILES, *[SAFE_FILE] * bool(strengths and spec)]
            )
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
            observer = pretrained_observer(examples, orient, settings)
        elif model is None:
            observer = probe_observer(examples, orient, settings)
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
        if strengths:
            if model is not None:  # the probe may train on the images that the user's model has seen
                examples = sampling.gather(
                    data, known, unseen=False, skip_broken=skip_broken, seed=seed, format=format
                )
            result = _with_strengths(result, Examiner(StrengthProbe(examples, orient, settings)), spec)
        if folder:
            sections = {key: document[key] for key in SECTIONS if key in document}
            _write(folder, result, examples, orient, _name_of(data), sections)
    return result


def _with_strengths(result: Audit, examiner: Examiner, spec: PipelineSpec | None) -> Audit:
    found = examiner.limits()
    result = replace(result, limits=found, strength_accuracy=examiner.accuracy)
    if spec is None or result.check is None:
        return result
    steps = check_steps(spec, examiner, found)
    if result.check.wrong or result.check.opaque:
        safe = replace(steps.safe, guard=result.guard, classes=spec.classes or tuple(examiner.probe.classes))
        steps = replace(steps, safe=safe)
    return replace(
        result,
        step_check=steps,
        check=replace(result.check, passed=result.check.passed and not steps.harmful),
    )


def _write(
    folder: Path, result: Audit, examples: Examples, orient: list[Step], source: str, sections: dict[str, Any]
) -> None:
    """No file replaces an earlier run's until all are complete. `sections` are a training config's own."""
    with ExitStack() as stack:
        report, guard, data = (stack.enter_context(atomic_write(folder / name)) for name in FILES)
        write_report(report, result, examples, orient, source)
        guard.write_text(guard_text(result), encoding="utf-8")
        outputs.write_json(data, result.to_dict())
        if result.step_check:
            try:
                config.write(folder / SAFE_FILE, result.step_check.safe.to_config() | sections)
            except ValueError as error:
                (folder / SAFE_FILE).unlink(missing_ok=True)
                warnings.warn(f"there is no {SAFE_FILE}, so use the result's .safe: {error}", stacklevel=3)


def _device_of(model: Model | None) -> devices.Device:
    return next((p.device for p in model.parameters()), "cpu") if isinstance(model, nn.Module) else "cpu"


def _name_of(data: object) -> str:
    if isinstance(data, str | os.PathLike):
        return Path(data).resolve().name
    return "the bundled digits" if data is None else "a data set"
