"""Draw the pictures of docs/steps.md. Each picture's alt text there is the step that it shows.

Give the names of some pictures, such as `rotate`, to draw only those.
"""

import os
import re
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import augreg as ar

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

ROOT = Path(__file__).parents[1]
SIDE, GAP, CAPTION, VARIANTS = 112, 6, 18, 5
CLASSES = ["cat", "cup", "rocket"]
EYES = np.array([[36.0, 43.0], [90.0, 50.0]])  # the cat's
OBJECTS = [
    {"boxes": [[x, y, far, low]], "labels": [label], "polygons": [[x, y, far, y, far, low, x, low]]}
    for label, (x, y, far, low) in enumerate([(25, 30, 100, 62), (25, 5, 85, 70), (48, 25, 66, 108)])
]


def strip(step: object, code: str, photos: list[np.ndarray]) -> Image.Image:
    """The original, and then its variants."""
    labels = [0] * VARIANTS + [1, 2] * 20  # the others are partners for mixing
    batch = [photos[label] for label in labels]
    declared, given = None, labels
    if isinstance(step, ar.CropAround):
        declared, given = ar.Keypoints(), [EYES] * len(batch)
    elif isinstance(step, ar.BoxSafeCrop | ar.IoUCrop | ar.CopyPaste):
        declared, given = ar.Objects("xyxy"), [OBJECTS[label] for label in labels]
    batching = "list" if isinstance(step, ar.RandomResize | ar.IoUCrop | ar.ZoomOut) else "stack"
    pipeline = ar.Pipeline([step], classes=CLASSES, seed=1, targets=declared, batching=batching)
    images, targets = pipeline(batch, given, ids=range(len(labels)), epoch=0)
    targets = np.zeros(VARIANTS) if declared else targets
    shrink = ar.Pipeline([ar.Resize(SIDE, fit="inside")])
    images = [shrink(image) if max(image.shape) > SIDE else image for image in images[:VARIANTS]]
    colored = [image.expand(3, -1, -1) for image in images[:VARIANTS]]
    shown = [(image.clamp(0, 1) * 255).round().byte().permute(1, 2, 0).numpy() for image in colored]
    picture = Image.new("RGB", ((SIDE + GAP) * (VARIANTS + 1) + 2 * GAP, SIDE + CAPTION), "white")
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(12)
    draw.text((0, 0), "original", "gray", font)
    draw.text((SIDE + 4 * GAP, 0), code, "black", font)
    for column, pixels in enumerate([photos[0], *shown]):
        left = column * (SIDE + GAP) + 3 * GAP * bool(column)
        picture.paste(
            Image.fromarray(pixels),
            (left + (SIDE - pixels.shape[1]) // 2, CAPTION + (SIDE - len(pixels)) // 2),
        )
        if targets.ndim == 2 or targets[:VARIANTS].any():
            target = targets[column - 1] if column else np.int64(0)
            text = f"{target[0]:.2f} cat" if target.ndim else CLASSES[target]
            draw.text(
                (left + 4, CAPTION + SIDE - 17), text, "white", font, stroke_width=2, stroke_fill="black"
            )
    return picture


def main() -> None:
    import albumentations

    square = ar.Pipeline([ar.Resize(SIDE), ar.CenterCrop(SIDE)])
    files = [ROOT / "samples" / "photos" / f"{name}.jpg" for name in ("chelsea", "coffee", "rocket")]
    photos = [(square(ar.read_image(file)) * 255).byte().permute(1, 2, 0).numpy() for file in files]
    names = {name: getattr(ar, name) for name in ar.__all__} | {"A": albumentations}
    for code, target in re.findall(
        r"^!\[(.*)\]\((.*)\)$", (ROOT / "docs" / "steps.md").read_text("utf-8"), re.M
    ):
        if not sys.argv[1:] or Path(target).stem in sys.argv[1:]:
            strip(eval(code, names), code, photos).save(ROOT / "docs" / target, quality=80)


if __name__ == "__main__":
    main()
