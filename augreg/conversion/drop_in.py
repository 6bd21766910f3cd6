"""`drop_in`: a replacement for another library's transform, which is called as the original is."""

from __future__ import annotations

import dataclasses
import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from augreg.conversion.albumentations.calling import KeywordConvention
from augreg.conversion.context import Context
from augreg.conversion.native_run import NativeRun
from augreg.conversion.pipelines import converted, wrapping_message
from augreg.conversion.torchvision.calling import PositionalConvention
from augreg.core.keys import Counter, numbered
from augreg.core.rng import Stream
from augreg.pipeline import Pipeline
from augreg.steps.base import Step
from augreg.steps.foreign_calls import seedable
from augreg.steps.libraries import is_albumentations

_VERSION = 1


class Convention(Protocol):
    """How one library's transforms are called. `data` is a sample in that library's own form."""

    members: list[Any]  # the transforms, in a row
    chance: float  # that any of them runs
    needs_original: bool

    def pack(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, bool]: ...
    def unpack(self, data: Any) -> Any: ...
    def context(self, data: Any) -> Context: ...
    def original(self, members: Sequence[Any]) -> Callable[[Any, int], Any]: ...
    def native(self, run: NativeRun, data: Any) -> Any: ...


class _Stretch(NamedTuple):
    """The members from one place up to `stop`. With no `run`, the original runs them."""

    stop: int
    run: NativeRun | None
    normalized: bool


def drop_in(transform: Any, *, seed: int | None = None) -> DropIn:
    """Replace a transform of albumentations, torchvision or timm with a faster one that is called in the same way.

    It takes and returns the original's types, and gives the same distribution of images and targets. Like the
    original, it always augments, and swaps no keypoints. It can be pickled, and each worker draws differently.
    What has no native form runs as the original does, with a warning.

    Args:
        transform: A built transform or `Compose`.
        seed: By default, that of an `A.Compose` that has one, and otherwise one from torch's generator.

    Examples:
        >>> import albumentations as A
        >>> transform = ar.drop_in(A.Compose([A.Resize(8, 8), A.HorizontalFlip()]))
        >>> result = transform(image=np.zeros((20, 30, 3), np.uint8), mask=np.ones((20, 30), np.float32))
        >>> result["image"].shape, result["mask"].dtype
        ((8, 8, 3), dtype('float32'))
    """
    context = Context.before(transform)
    context.steps_of(transform)
    if context.unconverted:
        warnings.warn(wrapping_message(context.unconverted), stacklevel=2)
    seed = getattr(transform, "seed", None) if seed is None and is_albumentations(transform) else seed
    return DropIn(seedable(transform), Pipeline([], seed=seed).seed, Counter())


class DropIn:
    """What `drop_in` returns. It converts when it sees each type of image, since transforms act on each differently."""

    def __init__(self, transform: Any, seed: int, counter: Counter) -> None:
        self._transform, self._seed, self._counter = transform, seed, counter
        self._convention: Convention = (
            KeywordConvention if is_albumentations(transform) else PositionalConvention
        )(transform)
        self._stretches: dict[tuple[object, ...], _Stretch] = {}
        self._originals: dict[tuple[int, int], Callable[[Any, int], Any]] = {}
        self._has_warned = False

    @functools.cached_property
    def pipeline(self) -> Pipeline:
        """The same transforms as `convert` gives them."""
        return converted(self._transform, None, False, {"seed": self._seed})[0]

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        convention = self._convention
        data, forced = convention.pack(arguments, keywords)
        at, normalized = 0, False
        if convention.chance < 1 and not forced and self._stream().uniform()[0] >= convention.chance:
            at = len(convention.members)
        while at < len(convention.members):
            data, at, normalized = self._advanced(data, at, normalized)
        return convention.unpack(data)

    def _advanced(self, data: Any, at: int, normalized: bool) -> tuple[Any, int, bool]:
        stop = at + 1
        try:
            stop, run, normalized = self._stretch(at, self._convention.context(data), normalized)
            if run is not None:
                return self._convention.native(run, data), stop, normalized
            problem = None
        except ValueError as error:  # the original may take this sample, or else raises its own error
            problem = None if at and stop == at + 1 else str(error)  # a wrapped transform may give any type
        if (at, stop) not in self._originals:
            self._originals[at, stop] = self._convention.original(self._convention.members[at:stop])
        data = self._originals[at, stop](data, int(self._stream().integers(0, 2**52)[0]))
        if problem and not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"drop_in runs the original transforms for this sample, at their speed: {problem}",
                stacklevel=3,
            )
        return data, stop, normalized

    def _stretch(self, at: int, given: Context, normalized: bool) -> _Stretch:
        """The longest native run from `at`, for an image of this type."""
        key = (at, given.form, given.floats, normalized, *given.options.values())
        if key not in self._stretches:
            context = dataclasses.replace(given, normalized=normalized and given.floats)
            steps, stop = list[Step](), at
            for member in self._convention.members[at:]:
                trial = context.copy()
                more = trial.steps_of(member)
                if trial.unconverted or trial.skippable or self._needs_original(trial):
                    break
                context, steps, stop = trial, steps + more, stop + 1
            run = NativeRun(steps, context, self._seed, self._counter) if stop > at else None
            self._stretches[key] = _Stretch(max(stop, at + 1), run, (context if run else trial).normalized)
        return self._stretches[key]

    def _needs_original(self, after: Context) -> bool:
        """Sanitizing finds the labels by the user's own rule, and mixing takes a whole batch."""
        return self._convention.needs_original or "sanitizes" in after.options or "classes" in after.options

    def _stream(self) -> Stream:
        return Stream(numbered(*self._counter.take(1), 1).hashed(self._seed), 0)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "version": _VERSION,
            "transform": self._transform,
            "seed": self._seed,
            "counter": self._counter.state(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > _VERSION:
            raise ValueError(
                f"this drop_in was pickled in version {state['version']}, and this augreg reads up to {_VERSION}. "
                "Upgrade augreg"
            )
        first, rank = state["counter"]
        DropIn.__init__(self, state["transform"], state["seed"], Counter(first, rank, copied=True))

    def __repr__(self) -> str:
        return f"drop_in({self._transform!r})"
