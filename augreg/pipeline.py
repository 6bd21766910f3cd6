"""The pipeline, as users see it. augreg.engine.route does the work."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, overload

import torch

from augreg import _old_pickles, backends
from augreg.core import private
from augreg.core.checks import choice
from augreg.core.keys import Counter, SampleKeys
from augreg.engine import next_call, pickling
from augreg.engine.route import Route
from augreg.engine.spec import PipelineSpec, read_spec
from augreg.guard import Guard
from augreg.io import config
from augreg.io.files import PathLike
from augreg.ops.batch import Batch
from augreg.ops.plan import Plan
from augreg.steps.base import Step
from augreg.steps.choices import eval_forms
from augreg.steps.crops import RandomCrop, RandomResizedCrop
from augreg.targets.labels import Labels
from augreg.targets.target import Target


class Pipeline:
    """Augment images, and their labels, with steps that act in the order written.

    Print a pipeline to see the Python that builds it. Its attributes `spec` and `route` and its method `from_spec` are
    for augreg's own modules, and may change in any release.

    Args:
        steps: The steps, such as `[ar.RandomResizedCrop(224), ar.Flip()]`.
        classes: The names in label order, or a count. The names are then "0", "1" and so on.
        guard: An `ar.Guard`, which keeps flips and rotations from falsifying labels.
        seed: With None, one is taken from torch's generator, once.
        border: What lies outside the source: "constant", "reflect" (as in `np.pad`) or "edge".
        fill: The constant border's value, as one number or one for each channel. For integer images, 1 is white.
        interpolation: "bilinear", "bicubic" or "nearest".
        eval_steps: What evaluation runs, in place of the steps' own evaluation forms.
        dtype: Of the output: `torch.float32`, `torch.bfloat16` or `torch.float16`. The arithmetic is always float32.
        channels_last: Whether the output has torch's channels-last memory format. Its shape stays (N, C, H, W).
        clips: Whether each sample is a sequence of frames, which share their draws.
        targets: What follows the image, such as `ar.Segmentation()`, or a dict of several targets.
        batching: "stack" gives one tensor, so all outputs must have one size. "list" gives a list of (C, H, W)
            images. "pad" gives a named pair `(pixels, mask)`: the images at the top left with zeros around them, and
            (N, H, W) bools that are true on the images.
        pad_multiple: With "pad", the height and width are rounded up to a multiple of this many pixels.
        backend: "cpu" (Numba) or "torch" (any device). With None, the input's device decides.

    Examples:
        >>> pipeline = ar.Pipeline([ar.Shift(2), ar.Rotate(15), ar.LabelSmoothing(0.1)], classes=2, seed=0)
        >>> images, targets = pipeline(np.zeros((3, 28, 28, 1), np.uint8), [0, 1, 1])
        >>> images.shape, targets.shape
        (torch.Size([3, 1, 28, 28]), torch.Size([3, 2]))
    """

    __module__ = "augreg"  # the name that pickles hold

    def __init__(
        self,
        steps: Iterable[Step],
        *,
        classes: int | Sequence[str] | None = None,
        guard: Guard | None = None,
        seed: int | None = None,
        border: str = "constant",
        fill: float | Sequence[float] = 0.0,
        interpolation: str = "bilinear",
        eval_steps: Iterable[Step] | None = None,
        dtype: torch.dtype | str = torch.float32,
        channels_last: bool = False,
        clips: bool = False,
        targets: Target | Mapping[str, Target] | None = None,
        batching: str = "stack",
        pad_multiple: int = 1,
        backend: str | None = None,
    ) -> None:
        given: list[Any] = [steps, classes, guard, seed, border, fill, interpolation, eval_steps, dtype]
        given += [channels_last, clips, targets, batching, pad_multiple]
        spec = PipelineSpec(*given)
        backend = None if backend is None else choice("backend", backend, backends.NAMES)
        if spec.seed is None:
            spec = dataclasses.replace(spec, seed=int(torch.randint(2**62, (), device="cpu")))
        self.spec = spec
        self.route = Route(spec, backend, Counter())

    @property
    def steps(self) -> tuple[Step, ...]:
        """The steps for training."""
        return self.spec.steps

    @property
    def classes(self) -> tuple[str, ...] | None:
        """The classes' names, in label order."""
        return self.route.program.class_names

    @property
    def guard(self) -> Guard | None:
        """The guard, if there is one."""
        return self.spec.guard

    @property
    def seed(self) -> int:
        """The seed that was given, or the one that was taken from torch's generator."""
        return self.route.program.seed

    @overload
    def __call__(
        self, images: Any, labels: None = None, ids: Any = None, epoch: int | None = None
    ) -> torch.Tensor: ...
    @overload
    def __call__(
        self, images: Any, labels: Any, ids: Any = None, epoch: int | None = None
    ) -> tuple[torch.Tensor, Any]: ...
    def __call__(
        self, images: Any = None, labels: Any = None, ids: Any = None, epoch: int | None = None, **others: Any
    ) -> Any:
        """Return channels-first float images, or with `labels`, `(images, targets)`.

        Args:
            images: One image, a stacked batch, or a list. Arrays and PIL images are channels-last, and tensors are
                channels-first.
            labels: Class indexes, or the values of what `targets=` has declared.
            ids: An integer for each sample. With `epoch`, it fixes that sample's draws. Without them, every call
                draws anew.
            epoch: The epoch's number.
        """
        if others or images is None:
            raise TypeError(_wrong_call(others))
        if private.is_tracing():
            raise RuntimeError(
                "a pipeline can't be traced: the trace would hold this one input as a constant. "
                "Use pipeline.to_module(), which is its evaluation form as an nn.Module"
            )
        route = self.route
        if route.declared and labels is None and isinstance(images, Mapping):
            images, entries = self._taken_apart(images)
            out, entries = self(images, entries, ids, epoch)
            return {"image": out, **entries}
        batch = route.as_batch(images)
        result = route.finish(route.prepare(batch, labels, _keys(ids, epoch, batch)))
        return result[0] if labels is None else result

    def plan(self, images: Any, labels: Any = None, ids: Any = None, epoch: int | None = None) -> Plan:
        """What a call with the same arguments would do, with no pixel touched. Print it to see each sample's draws."""
        route = self.route
        if route.declared and labels is None and isinstance(images, Mapping):
            images, labels = self._taken_apart(images)
        batch = route.as_batch(images)
        keys = _keys(ids, epoch, batch)
        read = route.read_targets(labels, batch.sizes, batch.single, batch.frames, keys and keys.ids)
        plan = route.plan(batch.sizes, read.classes, keys, regions=read.regions)
        if not isinstance(route.target, Labels):
            back = functools.partial(route.target.to_source, single=batch.single, frames=batch.frames)
            is_fixed = keys is not None or eval_forms(self.steps) == self.steps
            plan.drawn.to_source = back if is_fixed else next_call.warning_if_unused(back, route, plan, read)
        return plan

    def _taken_apart(self, sample: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        if "image" not in sample or not isinstance(self.spec.targets, Mapping):
            raise TypeError(
                "a dict can be passed whole only if it has the key 'image', and targets= is a dict too. "
                "Call pipeline(images, targets)"
            )
        return sample["image"], {key: value for key, value in sample.items() if key != "image"}

    def for_eval(self) -> Pipeline:
        """The evaluation pipeline: only the preprocessing, with no guard and no label steps. Targets follow it."""
        steps = eval_forms(self.steps) if self.spec.eval_steps is None else self.spec.eval_steps
        result = self.changed(steps=steps, guard=None, eval_steps=None)
        if self.spec.eval_steps is None:
            slots = self.route.program.slots
            crops = (slot.name for slot in slots if isinstance(slot.step, RandomCrop | RandomResizedCrop))
            result.route.program.derived_crop = next(crops, None)
        return result

    @property
    def collate(self) -> Callable[[Sequence[Any]], Any]:
        """A `collate_fn` for torch's own DataLoader, for samples that are images or (image, label, …)."""
        return self._collate

    def _collate(self, samples: Sequence[Any]) -> Any:
        route = self.route
        parts = route.split(samples)
        prepared = route.prepare(route.as_batch(parts.images, in_loader=True), parts.labels, None)
        return parts.join(*route.finish(prepared, shared=True))

    def to_module(self) -> torch.nn.Module:
        """The evaluation pipeline as a module on (N, C, H, W) uint8 or float tensors, which `torch.export` takes."""
        from augreg.engine.export import to_module

        return to_module(self.for_eval().spec)

    def save(self, path: PathLike) -> None:
        """Write a YAML file with the seed and every argument but `backend`."""
        config.write(path, self.spec.to_config())

    @classmethod
    def load(cls, path: PathLike, classes: int | Sequence[str] | None = None) -> Pipeline:
        """Read a YAML file. `classes` replaces the file's, so that one file can serve several data sets."""
        spec = read_spec(path)
        with config.located(config.whole_file(path)):
            return cls.from_spec(spec, classes)

    @classmethod
    def from_spec(
        cls, spec: PipelineSpec, classes: int | Sequence[str] | None = None, seed: int | None = None
    ) -> Pipeline:
        """For augreg's own modules."""
        given: dict[str, Any] = {
            name: value for name, value in (("classes", classes), ("seed", seed)) if value is not None
        }
        return cls(**(spec.arguments() | given))

    def changed(self, **arguments: Any) -> Pipeline:
        """A new pipeline with some other arguments, as in `pipeline.changed(seed=1)`."""
        return Pipeline(**self._arguments() | arguments)

    def _arguments(self) -> dict[str, Any]:
        return self.spec.arguments() | {"backend": self.route.backend}

    def __getstate__(self) -> dict[str, Any]:
        others = {name: value for name, value in vars(self).items() if name not in ("spec", "route")}
        return pickling.state_of(self._arguments(), self.route.counter.state(), others)

    def __setstate__(self, state: dict[str, Any]) -> None:
        arguments, counter, others = pickling.read_state(state)
        Pipeline.__init__(self, **arguments)
        self.route.counter = Counter(*counter, copied=True)
        vars(self).update(others)

    def __repr__(self) -> str:
        return self._source(most_classes=30)

    def __str__(self) -> str:
        return self._source(most_classes=math.inf)

    def _source(self, most_classes: float) -> str:
        shown = {name: repr(value) for name, value in self._arguments().items() if value is not None}
        del shown["steps"]
        if self.classes:
            count = len(self.classes)
            shown["classes"] = repr(list(self.classes)) if count <= most_classes else f"<{count} names>"
        lines = ["[", *(f"    {step!r}," for step in self.steps), "],"]
        lines += [f"{name}={value}," for name, value in shown.items()]
        return "\n    ".join(["Pipeline(", *lines]) + "\n)"


def _wrong_call(keywords: Mapping[str, Any]) -> str:
    given = f"has no argument {', '.join(map(repr, keywords))}" if keywords else "needs images"
    advice = ". To keep albumentations' keywords, use ar.drop_in(transform)"
    is_albumentations = keywords.keys() & {"image", "mask", "masks", "bboxes", "keypoints"}
    return f"a pipeline {given}. Call pipeline(images, targets){advice if is_albumentations else ''}"


def _keys(ids: Any, epoch: int | None, batch: Batch) -> SampleKeys | None:
    if (ids is None) != (epoch is None):
        raise ValueError("ids and epoch go together: with ids alone, every epoch would repeat the same draws")
    return None if ids is None else SampleKeys.given(ids, epoch, len(batch.sizes))


__getattr__ = _old_pickles.module_getattr(__name__)
