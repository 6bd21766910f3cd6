"""A step that runs another library's transforms, or a user's own, as their original pipeline did."""

from __future__ import annotations

import dataclasses
import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from augreg.ops.stages import External
from augreg.steps import external, foreign_calls, libraries
from augreg.steps.base import Action, DrawRequest, Step, Traits
from augreg.steps.foreign_calls import Annotations

Form = Literal["array", "pil", "tensor", "tv_tensor"]

if TYPE_CHECKING:
    Foreign = Any
else:

    class Foreign:
        """Any callable. A file can name only albumentations' own transforms."""

        from_config = staticmethod(external.build)


@dataclass(frozen=True, repr=False)
class Wrapped(Step):
    """What `convert` makes of transforms that have no native form. They run on the CPU, one image at a time."""

    transforms: tuple[Foreign, ...]
    form: Form  # the type of the image that they get
    floats: bool = False  # otherwise it has the type of the pipeline's input
    forced: bool = False  # they are the pick of an A.OneOf, which overrides their own `p`
    in_eval: bool = False

    def checked(self) -> dict[str, Any]:
        return {"transforms": tuple(map(foreign_calls.seedable, self.transforms))}

    def after(self, earlier: Step) -> Wrapped | None:
        """Both as one step, if that can be, so that nothing comes between what one returns and the other takes."""
        if not isinstance(earlier, Wrapped) or earlier.in_eval != self.in_eval:
            return None
        return dataclasses.replace(earlier, transforms=earlier.transforms + self.transforms)

    @property
    def name(self) -> str:
        return ", ".join(map(libraries.name_of, self.transforms))

    @property
    def moves_targets(self) -> bool:
        return any(map(foreign_calls.takes_targets, self.transforms))

    @functools.cached_property
    def traits(self) -> Traits:  # type: ignore[override]
        turns = not self.in_eval and any(map(libraries.may_reorient, self.transforms))
        return Traits(actions=(External,), changes_orientation=turns, hides_geometry=self.moves_targets)

    def act(self, request: DrawRequest) -> list[Action]:
        request.rng.note("{}", self.name)
        seeds = request.rng.integers(0, 2**52)
        return [External(request.mask, seeds, np.zeros(len(seeds), bool))]

    def for_eval(self) -> Step | None:
        return self if self.in_eval else None

    def takes_bytes(self, input_has_bytes: bool) -> bool:
        return self.form == "pil" or (input_has_bytes and not self.floats)

    def run(
        self, image: np.ndarray, seed: int, guarded: bool, annotations: Annotations | None
    ) -> tuple[Any, Annotations | None]:
        """The guard can't see into the transforms, so a guarded sample skips them if they may change its pose."""
        if guarded and self.traits.changes_orientation:
            return image, annotations
        if image.dtype == np.uint8 and not self.takes_bytes(True):
            image = image / np.float32(255)
        return self._caller(foreign_calls.in_form(image, self.form), seed, annotations)

    @functools.cached_property
    def _caller(self) -> foreign_calls.Caller:
        return foreign_calls.caller(self.transforms, self.forced)

    def to_config(self) -> Any:
        options = {"form": self.form, "floats": self.floats, "forced": self.forced, "in_eval": self.in_eval}
        if not all(map(libraries.is_albumentations, self.transforms)):
            raise ValueError(
                f"{self.name} has no native form, so it can't be saved. Pickle the pipeline instead"
            )
        return {"Wrapped": {"transforms": list(map(external.describe, self.transforms)), **options}}

    def __repr__(self) -> str:
        return f"Wrapped({', '.join(' '.join(repr(one).split()) for one in self.transforms)})"
