"""The ways in which the audit shows an image to the model: the eight poses, and the rotations between them."""

from typing import NamedTuple

from augreg.steps import Flip, Rotate
from augreg.steps.base import Step

ANGLE_STEP = 15


class View(NamedTuple):
    """A horizontal flip or none, and then a counter-clockwise rotation of 0 to 359 degrees."""

    mirrored: bool
    degrees: int

    @property
    def steps(self) -> list[Step]:
        flip: list[Step] = [Flip(p=1)] if self.mirrored else []
        return [*flip, Rotate((self.degrees, self.degrees))]

    @property
    def inverse(self) -> "View":
        return self if self.mirrored else View(False, -self.degrees % 360)

    @property
    def signed(self) -> int:
        return self.degrees if self.degrees <= 180 else self.degrees - 360


POSE_VIEWS = {
    "identity": View(False, 0),
    "rot90": View(False, 90),
    "rot180": View(False, 180),
    "rot270": View(False, 270),
    "hflip": View(True, 0),
    "vflip": View(True, 180),
    "transpose": View(True, 90),
    "antitranspose": View(True, 270),
}
POSE_NAMES = {view: name for name, view in POSE_VIEWS.items()}
UPRIGHT = POSE_VIEWS["identity"]
OTHER_POSES = [view for view in POSE_NAMES if view != UPRIGHT]
# The smallest first, either way round.
ROTATIONS = sorted(
    (View(False, d) for d in range(ANGLE_STEP, 360, ANGLE_STEP)), key=lambda view: abs(view.signed)
)
VIEWS = list(dict.fromkeys([*POSE_NAMES, *ROTATIONS]))
