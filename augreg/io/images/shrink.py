"""Shrinking an image of any type and number of channels."""

import numpy as np
from PIL import Image

Box = tuple[float, float, float, float]


def shrunk_size(height: int, width: int, max_side: int | None) -> tuple[int, int]:
    """The size with the same aspect ratio and no side over `max_side`."""
    longer = max(height, width)
    if max_side is None or longer <= max_side:
        return height, width
    return max(1, round(height * max_side / longer)), max(1, round(width * max_side / longer))


def resized(pixels: np.ndarray, height: int, width: int, box: Box | None = None) -> np.ndarray:
    """Antialiased bilinear, as `Resize` is. `box` is (left, top, right, bottom), by default the whole image."""

    def resize(plane: np.ndarray) -> np.ndarray:
        return np.array(Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR, box))

    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        return resize(pixels)
    working = np.uint8 if pixels.dtype == np.uint8 else np.float32
    result = np.dstack([resize(pixels[..., at].astype(working)) for at in range(pixels.shape[2])])
    if pixels.dtype.kind in "iu" and working is np.float32:
        result = np.rint(result, dtype=np.float64).clip(pixels.min(), pixels.max())
    return result.astype(pixels.dtype, copy=False)
