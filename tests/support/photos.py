"""Real photos in the sizes that bring out how a resize or a crop is rounded."""

import functools
from pathlib import Path

from PIL import Image

FOLDER = Path(__file__).parents[2] / "samples" / "photos"


@functools.cache
def photo(height, width, name="chelsea"):
    with Image.open(FOLDER / f"{name}.jpg") as image:
        return image.convert("RGB").resize((width, height), Image.Resampling.LANCZOS)


def odd_photos():
    """Wide, tall, square and smaller than a model's input."""
    return [photo(*size) for size in ((187, 250), (251, 167), (121, 331), (143, 143), (97, 102), (31, 45))]
