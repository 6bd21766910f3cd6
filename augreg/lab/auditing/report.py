"""report.html: each swap in pictures, and every verdict with its evidence."""

from functools import cache
from pathlib import Path

import numpy as np

from augreg.lab.auditing import verdicts, views, wording
from augreg.lab.auditing.examples import Examples
from augreg.lab.auditing.guard_file import guard_text
from augreg.lab.auditing.results import Results
from augreg.lab.report import image_uri, write_page
from augreg.pipeline import Pipeline
from augreg.steps import Resize
from augreg.steps.base import Step

_SHOWN, _CANDIDATES, _LONGEST_SIDE = 4, 12, 128
_MOST_RESEMBLANCES = 9
_POSE_WORDS = {
    "rot90": "rotated 90° counter-clockwise",
    "rot180": "rotated 180°",
    "rot270": "rotated 90° clockwise",
    "hflip": "mirrored left to right",
    "vflip": "mirrored top to bottom",
    "transpose": "mirrored in the ╲ diagonal",
    "antitranspose": "mirrored in the ╱ diagonal",
}


def write_report(path: Path, audit: Results, examples: Examples, orient: list[Step], source: str) -> None:
    upright = Pipeline(orient, seed=0)

    def thumbnail(index: int) -> np.ndarray:
        image = upright(examples.images([index], _LONGEST_SIDE))[0]
        shrink = min(1, _LONGEST_SIDE / max(image.shape[1:]))
        size = max(1, round(image.shape[1] * shrink)), max(1, round(image.shape[2] * shrink))
        pixels = Pipeline([Resize(size)], seed=0)(image[None])[0].permute(1, 2, 0).numpy()
        low, high = min(pixels.min(), 0), max(pixels.max(), 1)  # a data set may hold normalized floats
        return (pixels - low) / (high - low)

    @cache
    def clearest(name: str) -> list[np.ndarray]:
        """Chosen by contrast alone, so that the pictures do not flatter the model's answers."""
        members = examples.members[examples.classes.index(name)]
        return sorted(map(thumbnail, members[:_CANDIDATES]), key=lambda pixels: -pixels.std())[:_SHOWN]

    def pictures(name: str, pose: str = "identity", count: int = _SHOWN) -> list[str]:
        mirrored, degrees = views.POSE_VIEWS[pose]
        shown = [pixels[:, ::-1] if mirrored else pixels for pixels in clearest(name)[:count]]
        return [image_uri(np.rot90(pixels, degrees // 90)) for pixels in shown]

    swapping = wording.by_pair(audit.swaps)
    closest = [
        min(pair, key=lambda swap: swap.gap.separation)
        for pair in wording.by_pair(audit.resemblances).values()
    ]
    write_page(
        path,
        "auditing/report.html",
        audit=audit,
        source=source,
        swaps=[swap for pair in swapping.values() for swap in pair],
        pairs=swapping,
        resemblances=sorted(closest, key=lambda swap: swap.gap.separation)[:_MOST_RESEMBLANCES],
        guard=guard_text(audit),
        pictures=pictures,
        image_uri=image_uri,
        pose_words=_POSE_WORDS,
        verdicts=verdicts,
        views=views,
        wording=wording,
    )
