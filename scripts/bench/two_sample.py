"""Can a converted pipeline's outputs be told from the original's?

Each output becomes some numbers that describe its size, colors, layout, sharpness and targets. Each number gets a
Kolmogorov-Smirnov test, which first forgives a shift as large as the documented differences can cause.
"""

import math
from collections import defaultdict

import numpy as np

LEVEL = 1 / 255
FALSE_ALARMS = 1e-4  # the chance of one, for a whole comparison


def describe(image, mask=None, boxes=None, keypoints=None):
    """From a channels-last float image, and targets in pixels. Each value comes with the shift that is forgiven."""
    (height, width, channels), found = image.shape, {}
    found["height"], found["width"], found["channels"] = (height, 0), (width, 0), (channels, 0)
    for channel in range(channels):
        plane = image[..., channel]
        found[f"mean {channel}"], found[f"spread {channel}"] = (
            (plane.mean(), LEVEL),
            (plane.std(), 1.5 * LEVEL),
        )
    gray = image @ np.full(channels, 1 / channels, np.float32)
    for row, band in enumerate(np.array_split(gray, min(3, height))):
        for column, cell in enumerate(np.array_split(band, min(3, width), axis=1)):
            found[f"cell {row},{column}"] = cell.mean(), 2 * LEVEL
    found["chroma"] = np.abs(image[::2, ::2] - gray[::2, ::2, None]).mean(), LEVEL / 2
    found["dark share"] = (gray < 4 * LEVEL).mean(), 0.003 + 2 / min(height, width)
    for name, difference in (("down", gray[1:] - gray[:-1]), ("across", gray[:, 1:] - gray[:, :-1])):
        found[f"detail {name}"] = math.log(np.abs(difference).mean() + LEVEL), 0.04
    if mask is not None:
        for value in (0, 1, 2, 3, 255):
            own = np.asarray(mask) == value
            found[f"mask share {value}"] = own.mean(), 1 / min(height, width)
            for name, counts in (("y", own.sum(1)), ("x", own.sum(0))):
                moment = counts @ np.linspace(-1, 1, len(counts)) / own.size
                found[f"mask moment {name} {value}"] = moment, 1 / min(height, width)
    if boxes is not None:
        centers = (np.reshape(boxes, (-1, 2, 2)) / (width, height)).mean(1)
        sides = np.diff(np.reshape(boxes, (-1, 2, 2)) / (width, height), axis=1)[:, 0]
        found["box count"] = len(centers), 0
        for name, values in (("x", centers[:, 0]), ("y", centers[:, 1])):
            found[f"box {name}"] = values.mean() if len(values) else -1, 1.5 / min(height, width)
        found["box side"] = sides.mean() if len(sides) else 0, 1.5 / min(height, width)
    if keypoints is not None:
        points = np.reshape(keypoints, (-1, 2)) / (width, height)
        found["keypoint count"] = len(points), 0
        for name, values in (("x", points[:, 0]), ("y", points[:, 1])):
            found[f"keypoint {name}"] = values.mean() if len(values) else -1, 1.5 / min(height, width)
    return found


def distance(first, second, slack):
    """The largest gap between two samples' distribution functions that a shift by `slack` can't close."""
    first, second = np.sort(first), np.sort(second)
    gaps = (
        np.arange(1, len(a) + 1) / len(a) - b.searchsorted(a + slack + 1e-7, "right") / len(b)
        for a, b in ((first, second), (second, first))
    )
    return max(gap.max() for gap in gaps)


def differences(theirs, ours, forgiven=None):
    """The numbers that tell two lists of descriptions apart. `forgiven` has other slacks, by the start of a name."""
    columns, slacks = defaultdict(lambda: ([], [])), {}
    for side, descriptions in enumerate((theirs, ours)):
        for description in descriptions:
            for name, (value, slack) in description.items():
                columns[name][side].append(value)
                slacks[name] = max(slack, slacks.get(name, 0))
    found = {}
    for name, (first, second) in columns.items():
        if not first or not second:
            found[name] = "only one side has it"
            continue
        slack = next(
            (value for start, value in (forgiven or {}).items() if name.startswith(start)), slacks[name]
        )
        limit = math.sqrt(math.log(2 * len(columns) / FALSE_ALARMS) / 2 * (1 / len(first) + 1 / len(second)))
        if (gap := distance(first, second, slack)) > limit:
            found[name] = (
                f"gap {gap:.2f} over {limit:.2f}; means {np.mean(first):.4f} and {np.mean(second):.4f}"
            )
    return found


def scale_of(transform):
    """The function that takes a pipeline's output back to 0..1, the range that the slacks are meant for."""
    last = [step for step in getattr(transform, "transforms", ()) if type(step).__name__ == "Normalize"][-1:]
    if not last:
        return lambda image: image
    mean, std = (np.asarray(values, np.float32) for values in (last[0].mean, last[0].std))
    # A Compose that skips everything gives 8 bits, which are scaled already.
    return lambda image: image if getattr(transform, "p", 1) < 1 and image.min() >= 0 else image * std + mean
