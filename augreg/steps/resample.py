"""The step that gives other steps a border, a fill and an interpolation of their own."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from augreg.core.checks import choice, flag, integer
from augreg.ops import stages
from augreg.steps import arguments
from augreg.steps.base import OwnSampling, Step, Traits
from augreg.steps.choices import conditional_steps, eval_forms

INTERPOLATIONS = (*stages.INTERPOLATIONS, "area", "lanczos", "nearest-floor")
BORDERS = {
    "constant": stages.FADED,
    "sharp": stages.SHARP,
    "reflect": stages.REFLECT,
    "symmetric": stages.SYMMETRIC,
    "edge": stages.REPLICATE,
    "wrap": stages.WRAP,
}
_LARGEST_FILL = 1e12


@dataclass(frozen=True)
class Resample(Step):
    """Run `steps` with their own interpolation, border and fill, as other libraries run each transform.

    Each geometric step inside sees only the canvas that it is given, with the border around it. So what an earlier
    crop or rotation has cut away does not come back. Consecutive steps still interpolate once, with the best
    interpolation that any of them asks for, unless their fills differ. An argument that is None is left to an
    enclosing `Resample`, or to the pipeline.

    Args:
        steps: Any steps, choices and policies included. Those that move no pixels are not affected.
        interpolation: "nearest", "bilinear", "bicubic", "area" or "lanczos". "nearest-floor" resizes as OpenCV's
            and torch's nearest do, half an output pixel off center.
        antialias: Whether the filter widens where the image shrinks. With False, "bicubic" and "lanczos" are
            OpenCV's (a = -0.75, four lobes), and otherwise Pillow's (a = -0.5, three lobes). "area" always widens,
            and enlarges as "bilinear" does, or with False as OpenCV does.
        border: What lies around the canvas, in the image and in masks. "constant" blends into the fill over one
            pixel, as OpenCV and torch do, and "sharp" does not, as in Pillow. The others are `numpy.pad`'s:
            "reflect", "symmetric", "edge" and "wrap".
        fill: The constant border's value in 0..1, or one for each channel. A gray image takes the first of three.
        mask_fill: The constant border's value in a mask, in place of the target's.

    Examples:
        >>> shift = ar.Resample([ar.Shift(x=(2, 2))], border="symmetric")
        >>> ar.Pipeline([shift])(np.array([[1, 2, 3, 4]], np.float32))
        tensor([[[2., 1., 1., 2.]]])
    """

    steps: tuple[Step, ...]
    _: KW_ONLY
    interpolation: str | None = None
    antialias: bool | None = None
    border: str | None = None
    fill: float | tuple[float, ...] | None = None
    mask_fill: int | None = None

    def checked(self) -> dict[str, Any]:
        checks: dict[str, Any] = {
            "interpolation": lambda value: choice("interpolation", value, INTERPOLATIONS),
            "antialias": lambda value: flag("antialias", value),
            "border": lambda value: choice("border", value, BORDERS),
            "fill": lambda value: arguments.fill(value, _LARGEST_FILL),
            "mask_fill": lambda value: integer("mask_fill", value, -(2**63), 2**63 - 1),
        }
        given = {
            name: check(value) for name, check in checks.items() if (value := getattr(self, name)) is not None
        }
        return given | {"steps": conditional_steps(self.steps)}

    @property
    def traits(self) -> Traits:
        border = None if self.border is None else BORDERS[self.border]
        fill = self.fill if self.fill is None or isinstance(self.fill, tuple) else (self.fill,)
        own = OwnSampling(self.interpolation, self.antialias, border, fill, self.mask_fill)
        return Traits(branches=(self.steps,), sampling=own)

    def for_eval(self) -> Step | None:
        forms = eval_forms(self.steps)
        return replace(self, steps=forms) if forms else None
