"""The eight symmetries of a square, as matrices on (x, y) with y pointing down."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

POSES: dict[str, NDArray[np.float64]] = {
    name: np.array(entries, np.float64).reshape(2, 2)
    for name, entries in {
        "identity": (1, 0, 0, 1),
        "rot90": (0, 1, -1, 0),
        "rot180": (-1, 0, 0, -1),
        "rot270": (0, -1, 1, 0),
        "hflip": (-1, 0, 0, 1),
        "vflip": (1, 0, 0, -1),
        "transpose": (0, 1, 1, 0),
        "antitranspose": (0, -1, -1, 0),
    }.items()
}
_ALL = np.stack(list(POSES.values()))
_MIRRORED = np.arange(8) >= 4


def inverse(name: str) -> str:
    return {"rot90": "rot270", "rot270": "rot90"}.get(name, name)


def distances(matrices: NDArray[np.float64]) -> NDArray[np.float64]:
    """(N, 8) degrees from each pose, for whichever image axis is further off.

    No rotation leads to a mirror image, so poses of the other handedness are infinitely far.
    """
    axes = matrices / np.hypot(matrices[:, 0], matrices[:, 1])[:, None]
    cosines = np.minimum(axes[:, :, 0] @ _ALL[:, :, 0].T, axes[:, :, 1] @ _ALL[:, :, 1].T)
    mirrored = axes[:, 0, 0] * axes[:, 1, 1] < axes[:, 0, 1] * axes[:, 1, 0]
    return np.where(mirrored[:, None] == _MIRRORED, np.degrees(np.arccos(cosines.clip(-1, 1))), np.inf)


def nearest(matrices: NDArray[np.float64]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Each matrix's nearest pose, as an index into POSES, and how many degrees it is off."""
    degrees = distances(matrices)
    return degrees.argmin(1), degrees.min(1)
