"""The pipeline: draw a plan for a batch, then run it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple, overload

import torch
from torch.utils.data import get_worker_info

from augreg.backends import external as foreign
from augreg.backends import runner
from augreg.core.checks import choice
from augreg.core.classes import class_indexes, untouched
from augreg.core.keys import Counter, Identity, numbered
from augreg.core.rng import Ints
from augreg.engine.samples import split
from augreg.engine.spec import PipelineSpec, read_spec
from augreg.guard import Guard
from augreg.io import config
from augreg.io.files import PathLike
from augreg.ops.batch import Batch, as_batch
from augreg.ops.plan import Foreign, Plan, Sizes
from augreg.planning.recipe import Recipe
from augreg.steps.base import Step

_BACKENDS = {"cpu": "augreg.backends.numba", "torch": "augreg.backends.torch"}
_AHEAD = 128


class _Ahead(NamedTuple):
    """Plans for the next single images, on the bet that they have the size of the last."""

    context: tuple[Any, ...]
    first: int
    plan: Plan | None


class Pipeline:
    """Augments images, and their labels, with `steps` in the order written.

    `classes` is a list of names or a count. `guard` keeps flips and turns from falsifying labels. With no
    `seed`, one is taken from torch's generator. `border` ("constant", "reflect" or "edge") and `fill` say what
    lies outside the source. `backend` ("cpu" or "torch") overrides the choice by the input's device.
    """

    def __init__(
        self,
        steps: Iterable[Step],
        *,
        classes: int | Sequence[str] | None = None,
        guard: Guard | None = None,
        seed: int | None = None,
        border: str = "constant",
        fill: float = 0.0,
        backend: str | None = None,
    ) -> None:
        spec = PipelineSpec(steps, classes, guard, seed, border, fill)  # type: ignore[arg-type]
        self._backend = None if backend is None else choice("backend", backend, _BACKENDS)
        if spec.seed is None:
            spec = dataclasses.replace(spec, seed=int(torch.randint(2**62, (), device="cpu")))
        self.spec = spec
        self.recipe = Recipe(spec.steps, self.classes, guard, self.seed, spec.border, spec.fill)
        if self.recipe.foreign and backend == "torch":
            raise ValueError("Albumentations runs on the CPU only, so it can't be used with backend='torch'")
        self._counter = Counter()
        self._ahead = _Ahead((), 0, None)

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.spec.steps

    @property
    def classes(self) -> tuple[str, ...] | None:
        return self.spec.classes  # type: ignore[return-value]

    @property
    def guard(self) -> Guard | None:
        return self.spec.guard

    @property
    def seed(self) -> int:
        return self.spec.seed  # type: ignore[return-value]

    @overload
    def __call__(
        self, images: Any, labels: None = None, ids: Any = None, epoch: int | None = None
    ) -> torch.Tensor: ...
    @overload
    def __call__(
        self, images: Any, labels: Any, ids: Any = None, epoch: int | None = None
    ) -> tuple[torch.Tensor, Any]: ...
    def __call__(self, images: Any, labels: Any = None, ids: Any = None, epoch: int | None = None) -> Any:
        """Float32 channels-first images; with `labels`, `(images, targets)`.

        `ids` and `epoch` fix each sample's draws. Without them, every call draws anew.
        """
        batch = as_batch(images)
        out, targets = self.process(batch, labels, _identity(ids, epoch, batch))
        return out if labels is None else (out, targets)

    def plan(self, images: Any, labels: Any = None, ids: Any = None, epoch: int | None = None) -> Plan:
        """What the same call would do, with no pixel touched. Print it to see each sample's draws."""
        batch = as_batch(images)
        identity = _identity(ids, epoch, batch)
        indexes = self._indexes(batch, labels, identity)
        # Looking must not change what the next call draws, so these numbers are not used up.
        return self._plan(
            batch.sizes, indexes, identity or numbered(*self._counter.take(0), len(batch.sizes))
        )

    def for_eval(self) -> Pipeline:
        """The deterministic twin: only the preprocessing, with no guard and no label steps."""
        twins = [twin for step in self.steps if (twin := step.for_eval()) is not None]
        return self.changed(steps=twins, guard=None)

    @property
    def collate(self) -> Callable[[Sequence[Any]], Any]:
        """A `collate_fn` for torch's own DataLoader, for samples that are images or (image, label, …)."""
        return self._collate

    def _collate(self, samples: Sequence[Any]) -> Any:
        parts = split(samples)
        return parts.join(
            *self.process(as_batch(parts.images, in_loader=True), parts.labels, None, shared=True)
        )

    def save(self, path: PathLike) -> None:
        guard = self.guard and self.guard.named(self.classes)
        config.write(path, config.arguments(dataclasses.replace(self.spec, guard=guard)))

    @classmethod
    def load(cls, path: PathLike, classes: int | Sequence[str] | None = None) -> Pipeline:
        """From a YAML file. `classes` replaces the file's, so that one file can serve several data sets."""
        spec = read_spec(path)
        with config.located(config.whole_file(path)):
            return cls.from_spec(spec, classes)

    @classmethod
    def from_spec(
        cls, spec: PipelineSpec, classes: int | Sequence[str] | None = None, seed: int | None = None
    ) -> Pipeline:
        given: dict[str, Any] = {
            name: value for name, value in (("classes", classes), ("seed", seed)) if value is not None
        }
        return cls(**(config.arguments(spec) | given))

    def changed(self, **arguments: Any) -> Pipeline:
        return Pipeline(**config.arguments(self.spec) | arguments, backend=self._backend)

    def process(
        self, batch: Batch, labels: Any, identity: Identity | None, shared: bool = False
    ) -> tuple[torch.Tensor, Any]:
        """Check, plan and run: the images and targets."""
        self.recipe.check(batch)
        count = len(batch.sizes)
        if count == 0:
            return self._nothing(batch, labels)
        if self.recipe.foreign:
            plan, batch = self._through_foreign_steps(batch, labels, identity)
        elif (
            count == 1
            and identity is None
            and not self.recipe.needs_labels
            and (batch.single or labels is None)
        ):
            plan = self._plan_ahead(batch.sizes)
        else:
            plan = self.prepare(batch, labels, identity)
        return self.execute(plan, batch, labels, shared)

    def prepare(self, batch: Batch, labels: Any, identity: Identity | None) -> Plan:
        return self._plan(
            batch.sizes, self._indexes(batch, labels, identity), identity or self._number(batch)
        )

    def execute(
        self, plan: Plan, batch: Batch, labels: Any, shared: bool = False
    ) -> tuple[torch.Tensor, Any]:
        """In a worker, `shared` builds the images where the loader's process can read them."""
        out = runner.run(
            self._pick_backend(batch), plan.stages, batch.stacks, shared and get_worker_info() is not None
        )
        images = out[0] if batch.single else out
        if plan.targets is not None:
            return images, runner.upload(
                plan.targets[0, ...] if batch.single else plan.targets, images.device
            )
        return images, None if labels is None else untouched(labels, batch.single)

    def _number(self, batch: Batch) -> Identity:
        return numbered(*self._counter.take(len(batch.sizes)), len(batch.sizes))

    def _through_foreign_steps(
        self, batch: Batch, labels: Any, identity: Identity | None
    ) -> tuple[Plan, Batch]:
        """Run up to the last foreign step. What follows one can be planned once it has shown its output's size."""
        self._pick_backend(batch)
        sizes, indexes, identity = (
            batch.sizes,
            self._indexes(batch, labels, identity),
            identity or self._number(batch),
        )
        known: list[Sizes] = []
        while True:
            plan = self._plan(sizes, indexes, identity, known)
            starts = [
                0,
                *(index + 1 for index, stage in enumerate(plan.stages) if isinstance(stage, Foreign)),
            ]
            start, *later = starts[len(known) :]
            if not later:
                return dataclasses.replace(plan, stages=plan.stages[start:]), batch
            batch = foreign.run(plan.stages[start : later[0]], batch)
            known.append(batch.sizes)
            self.recipe.check_channels(batch.channels, foreign_steps_run=len(known))

    def _plan(
        self, sizes: Sizes, indexes: Ints | None, identity: Identity, known: list[Sizes] | None = None
    ) -> Plan:
        return self.recipe.plan(identity.keys(self.seed), sizes, indexes, identity.ids, known)

    def _plan_ahead(self, size: Sizes) -> Plan:
        """Planning costs about as much for one image as for a hundred, and gives each the same draws."""
        origin, number = self._counter.take(1)
        context, ahead = (origin, size.tobytes()), self._ahead
        if ahead.context != context or ahead.plan is None or not 0 <= number - ahead.first < len(ahead.plan):
            count = _AHEAD if ahead.context == context else 1
            plan = self._plan(size.repeat(count, axis=0), None, numbered(origin, number, count))
            self._ahead = ahead = _Ahead(context, number, plan)
        assert ahead.plan is not None
        rows = slice(number - ahead.first, number - ahead.first + 1)
        stages: tuple[Any, ...] = ahead.plan.stages
        return Plan(tuple([stage.take(rows) for stage in stages]), ahead.plan.sizes[rows])

    def _nothing(self, batch: Batch, labels: Any) -> tuple[torch.Tensor, Any]:
        """An empty batch, in the shape that a full one would have."""
        blank = torch.zeros((1, *batch.stacks[0].shape[1:]), dtype=torch.uint8, device=batch.device)
        images, targets = self(blank, [0], ids=[0], epoch=0)
        return images[:0], targets[:0] if self.recipe.needs_labels else untouched(labels, False)

    def _indexes(self, batch: Batch, labels: Any, identity: Identity | None) -> Ints | None:
        """The labels as class indexes, if a step or the guard reads them."""
        needed_by, count = self.recipe.needs_labels, len(batch.sizes)
        if labels is None and needed_by:
            raise ValueError(
                f"{needed_by} needs labels, and there are none. Call pipeline(images, labels), or give the pipeline "
                "to ar.DataLoader: a data set's transform= never sees the label"
            )
        if self.recipe.needs_ids and (identity is None or identity.origin):
            raise ValueError(
                "LabelNoise gives a sample the same wrong label in every epoch, so it needs ids. "
                "Pass ids= and epoch=, or use ar.DataLoader with a data set that has indexes"
            )
        indexes = class_indexes(labels, self.recipe.class_count, needed_by).reshape(-1) if needed_by else None
        if indexes is not None or not (labels is None or batch.single or isinstance(labels, dict)):
            given = labels if indexes is None else indexes
            length = len(given) if hasattr(given, "__len__") and getattr(given, "ndim", 1) != 0 else 1
            if length != count:
                raise ValueError(f"there are {count} images and {length} labels; give one label per image")
        return indexes

    def _pick_backend(self, batch: Batch) -> ModuleType:
        device = batch.device
        if device is not None and (self._backend == "cpu" or self.recipe.foreign):
            what = "Albumentations" if self.recipe.foreign else "backend='cpu'"
            raise ValueError(f"{what} runs on the CPU only, and the images are on {device}")
        return _load_backend(self._backend or ("cpu" if device is None else "torch"))

    def __repr__(self) -> str:
        classes = self.classes and (
            list(self.classes) if len(self.classes) <= 30 else f"<{len(self.classes)} names>"
        )
        options = {
            "classes": classes,
            "guard": self.guard,
            "seed": self.seed,
            "border": repr(self.spec.border),
            "fill": self.spec.fill,
            "backend": self._backend and repr(self._backend),
        }
        lines = ["[", *(f"    {step!r}," for step in self.steps), "],"]
        lines += [f"{name}={value}," for name, value in options.items() if value is not None]
        return "\n    ".join(["Pipeline(", *lines]) + "\n)"


@functools.cache
def _load_backend(name: str) -> ModuleType:
    return import_module(_BACKENDS[name])


def _identity(ids: Any, epoch: int | None, batch: Batch) -> Identity | None:
    if (ids is None) != (epoch is None):
        raise ValueError("ids and epoch go together: with ids alone, every epoch would repeat the same draws")
    return None if ids is None else Identity.given(ids, epoch, len(batch.sizes))
