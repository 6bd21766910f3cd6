"""The lines of YOLO's label files: a class, and then a box, a polygon, four corners, or a box with keypoints."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from augreg.core.checks import show
from augreg.targets.objects.reading import FRACTION_SLACK

Line = list[float]


class LineFormat(NamedTuple):
    """How to read all the lines of one data set."""

    classes: int
    keypoints: int = 0
    point_width: int | None = None  # 2 numbers for each keypoint, or 3 with its visibility; None takes either
    oriented: bool = False
    tracked: bool = False  # each line ends in a confidence and a track id

    def checked(self, line: Line) -> Line:
        """Without the confidence and the track id that a model's predictions end in."""
        if not (line[0].is_integer() and 0 <= line[0] < self.classes):
            raise ValueError(f"the class must be a whole number in 0..{self.classes - 1}, not {line[0]:g}")
        kept = line[: self._length(line)]
        is_box = self.keypoints or len(kept) == 5
        fractions = kept[1:5] if is_box else kept[1:]
        if self.keypoints:
            width = (len(kept) - 5) // self.keypoints
            # Tools give an unlabeled keypoint any place.
            fractions += [
                value
                for at in range(5, len(kept), width)
                if width == 3 and kept[at + 2] > 0
                for value in kept[at : at + 2]
            ]
        if not (
            math.isfinite(sum(kept))
            and min(fractions) >= -FRACTION_SLACK
            and max(fractions) <= 1 + FRACTION_SLACK
        ):
            hint = "" if is_box else ". For keypoints, give keypoints=K, or kpt_shape in data.yaml"
            text = " ".join(f"{value:g}" for value in line)
            raise ValueError(f"{show(text)} must be fractions of the image's size, in 0..1{hint}")
        if is_box and (kept[3] < 0 or kept[4] < 0):
            raise ValueError("the box has a negative width or height")
        return kept

    def _length(self, line: Line) -> int:
        count = len(line)
        if self.keypoints:
            lengths = [5 + width * self.keypoints for width in (3, 2) if self.point_width in (None, width)]
            shape = f"a class, a box and {self.keypoints} keypoints"
        elif self.oriented:
            lengths, shape = [9, 5], "a class and four corners"
        elif count < 5:
            lengths, shape = [], "a class and a box or a polygon"
        elif count % 2 == 0:
            return count - 1
        else:
            return count - 2 if count > 5 and (self.tracked or _ends_in_track(line, 2)) else count
        for extra in (0, 1, 2):
            if count - extra in lengths and (extra < 2 or _ends_in_track(line, 0)):
                return count - extra
        raise ValueError(f"its {count} numbers are not {shape}")


def parsed(text: str) -> Line:
    try:
        return list(map(float, text.split()))
    except ValueError:
        raise ValueError(
            f"{show(text)} must be numbers, with spaces between and a point for decimals"
        ) from None


def keypoints_shown(lines: list[Line]) -> int:
    """Their number, if all the lines are as long, with a visibility of 0, 1 or 2 in every third place."""
    count, rest = divmod(len(lines[0]) - 5, 3) if lines else (0, 0)
    alike = all(len(line) == len(lines[0]) and set(line[7::3]) <= {0, 1, 2} for line in lines)
    return count if count > 0 and not rest and alike and any(any(line[7::3]) for line in lines) else 0


def are_tracked(lines: Iterable[Line]) -> bool:
    """Whether all end in a confidence and a track id. With the id 1, a line alone could be a polygon."""
    lines = list(lines)
    if not lines or not all(len(line) > 6 and len(line) % 2 and _ends_in_track(line, 1) for line in lines):
        return False
    return any(line[-1] > 1 for line in lines) or all(len(line) == 7 and _is_box(line) for line in lines)


def is_lost(line: Line, is_box: bool) -> bool:
    """Whether the object has no area inside the image."""
    if is_box:
        _, x, y, width, height = line[:5]
        return not (
            width > 0 and height > 0 and abs(x - 0.5) < (1 + width) / 2 and abs(y - 0.5) < (1 + height) / 2
        )
    return any(max(0, min(values)) >= min(1, max(values)) for values in (line[1::2], line[2::2]))


def _ends_in_track(line: Line, least: int) -> bool:
    return line[-1] >= least and line[-1].is_integer() and 0 <= line[-2] <= 1


def _is_box(line: Line) -> bool:
    _, x, y, width, height = line[:5]
    return 0 < width <= 2 * min(x, 1 - x) + 0.01 and 0 < height <= 2 * min(y, 1 - y) + 0.01
