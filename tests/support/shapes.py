"""Data sets of drawn shapes, in which it is known what each flip and turn does."""

import numpy as np
from PIL import Image, ImageDraw

_ARROW = [(14, 42), (56, 42), (56, 26), (82, 48), (56, 70), (56, 54), (14, 54)]
_HOOK = [(30, 16), (44, 16), (44, 66), (70, 66), (70, 80), (30, 80)]
_F = [(28, 16), (70, 16), (70, 28), (42, 28), (42, 42), (64, 42), (64, 54), (42, 54), (42, 80), (28, 80)]


def _drawn(*parts):
    image = Image.new("L", (96, 96))
    for kind, points in parts:
        getattr(ImageDraw.Draw(image), kind)(points, 255)
    return np.asarray(image)


_right, _hook = _drawn(("polygon", _ARROW)), _drawn(("polygon", _HOOK))
SHAPES = {
    "right": _right,
    "up": np.rot90(_right),
    "left": np.rot90(_right, 2),
    "down": np.rot90(_right, 3),
    "hook": _hook,
    "mirrored hook": _hook[:, ::-1],
    "disc": _drawn(("ellipse", (22, 22, 74, 74))),
    "plus": _drawn(("rectangle", (16, 41, 79, 54)), ("rectangle", (41, 16, 54, 79))),
    # Each of these resembles another shape in some pose, and is none.
    "tall ellipse": _drawn(("ellipse", (34, 14, 62, 82))),
    "wide box": _drawn(("rectangle", (16, 36, 80, 60))),
    "F": _drawn(("polygon", _F)),
    "mirrored E": _drawn(("polygon", _F), ("rectangle", (28, 68, 70, 80)))[:, ::-1],
    "left pin": _drawn(("rectangle", (32, 42, 82, 54)), ("ellipse", (14, 31, 48, 65))),
}


def picture(name, rng, size=(32, 32), channels=3):
    """The shape in a random color, size, place and tilt, on a noisy ground."""
    side = round(min(size) * rng.uniform(0.8, 1))
    shape = Image.fromarray(SHAPES[name]).rotate(rng.uniform(-7, 7), Image.Resampling.BILINEAR)
    mask = Image.new("L", size[::-1])
    corner = [round((length - side) / 2 + rng.uniform(-0.06, 0.06) * side) for length in mask.size]
    mask.paste(shape.resize((side, side), Image.Resampling.BILINEAR), corner)
    ink = np.asarray(mask)[..., None] / 255
    pixels = ink * rng.uniform(150, 255, channels) + (1 - ink) * rng.uniform(0, 90, channels)
    return (pixels + rng.normal(0, 8, pixels.shape)).clip(0, 255).astype(np.uint8)


def arrays(counts, **options):
    """Images, labels and class names, sorted by class, from a count for each shape."""
    rng = np.random.default_rng(0)
    images = np.stack([picture(name, rng, **options) for name, count in counts.items() for _ in range(count)])
    return images, np.repeat(np.arange(len(counts)), list(counts.values())), list(counts)
