"""PIL images to pixels, as a viewer would show them."""

import numpy as np
from PIL import ExifTags, Image

from augreg.core import limits

# EXIF orientation -> what sets the stored pixels upright: (transpose, then reverse rows, reverse columns).
ORIENTATIONS = {
    1: (False, False, False),
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}
_TIFF_PHOTOMETRIC = 262


def from_pil(image: Image.Image) -> np.ndarray:
    """The image as an (H, W, 1) or (H, W, 3) array: upright by EXIF, with transparency over white.

    Gray stays gray, and a palette gives its colors. The type is uint8, except that 16-bit gray is
    uint16 and float gray is float32.
    """
    check_size(image.height, image.width)
    return upright(opaque_pixels(image), orientation_of(image))


def check_size(height: int, width: int) -> None:
    if height * width > limits.MAX_IMAGE_PIXELS:
        raise ValueError(
            f"the image is {width:,}×{height:,}, over the limit of {limits.MAX_IMAGE_PIXELS:,} pixels. "
            "Shrink it or cut it into tiles"
        )


def orientation_of(image: Image.Image) -> int:
    try:
        # Not the PNG class's own getexif(), which decodes the image in case metadata follows it.
        value = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except Exception:  # garbage metadata raises a dozen types, and says nothing about the pixels
        return 1
    return value if value in ORIENTATIONS else 1


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation == 1:
        return pixels
    transpose, rows, columns = ORIENTATIONS[orientation]
    height, width, channels = pixels.shape
    # NumPy copies whole pixels several times as fast as it copies their channels one by one.
    cells = np.ascontiguousarray(pixels).view(f"V{channels * pixels.itemsize}").reshape(height, width)
    cells = (cells.T if transpose else cells)[:: -1 if rows else 1, :: -1 if columns else 1]
    return cells.copy(order="C").view(pixels.dtype).reshape(*cells.shape, channels)


def dtype_of(image: Image.Image) -> np.dtype:
    if image.mode == "F":
        return np.dtype(np.float32)
    return np.dtype(np.uint16 if image.mode.startswith("I") else np.uint8)


def stored_layout(image: Image.Image) -> tuple[int, np.dtype]:
    """The number of bands and the type of `stored_pixels`."""
    # Pillow gives a 16-bit PGM file as 32-bit integers.
    dtype = np.dtype(np.int32) if image.mode == "I" and image.format != "PPM" else dtype_of(image)
    return Image.getmodebands(_stored_mode(image)), dtype


def stored_pixels(image: Image.Image) -> np.ndarray:
    """All the bands, with a palette expanded."""
    image.load()
    mode, dtype = _stored_mode(image), stored_layout(image)[1]
    return np.atleast_3d(np.array(image if mode == image.mode else image.convert(mode), dtype))


def _stored_mode(image: Image.Image) -> str:
    if image.mode in ("P", "PA"):
        return "RGBA" if image.has_transparency_data else "RGB"
    return {"1": "L", "YCbCr": "RGB"}.get(image.mode, image.mode)


def opaque_pixels(image: Image.Image, depth: int | None = None) -> np.ndarray:
    """Gray or RGB pixels, not yet upright. `depth` is a PNG file's bits per sample, where that is known."""
    image.load()
    key = image.info.get("transparency")
    if image.mode in ("LA", "La"):
        return over_white(np.asarray(image.convert("LA")))
    if image.mode in ("RGBA", "RGBa", "PA") or (image.mode == "P" and image.has_transparency_data):
        return over_white(np.asarray(image.convert("RGBA")))
    if image.mode == "I":
        check_16_bit_range(np.asarray(image), "32-bit")
    if image.mode == "1":
        image = image.convert("L")
    elif image.mode not in ("L", "RGB") and dtype_of(image) == np.uint8:
        image = image.convert("RGB")
    pixels = np.array(image, dtype=dtype_of(image))
    pixels = pixels if pixels.ndim == 3 else pixels[..., None]
    if image.mode.startswith("I;16") and getattr(image, "tag_v2", {}).get(_TIFF_PHOTOMETRIC) == 0:
        pixels = ~pixels  # white is zero, which Pillow undoes only up to 8 bits
    if key is not None and pixels.dtype.kind == "u":
        pixels[(pixels == _scaled_key(np.array(key), pixels, depth)).all(-1)] = np.iinfo(pixels.dtype).max
    return pixels


def check_16_bit_range(pixels: np.ndarray, kind: str) -> None:
    if (low := pixels.min()) < 0 or pixels.max() > 65535:
        raise ValueError(
            f"the image holds {kind} values from {low} to {pixels.max()}, so its white level is unknown. "
            "Read it with mode=None, or save it as 8-bit, unsigned 16-bit or float"
        )


def over_white(pixels: np.ndarray) -> np.ndarray:
    """Blend unsigned pixels whose last channel is alpha over a white ground."""
    white = int(np.iinfo(pixels.dtype).max)
    blended = np.empty((*pixels.shape[:2], pixels.shape[2] - 1), pixels.dtype)
    for top in range(0, len(pixels), 256):  # in bands, since the products need twice the bits
        band = pixels[top : top + 256].astype(f"u{2 * pixels.itemsize}")
        blended[top : top + 256] = white - ((white - band[..., :-1]) * band[..., -1:] + white // 2) // white
    return blended


def _scaled_key(key: np.ndarray, pixels: np.ndarray, depth: int | None) -> np.ndarray:
    """Pillow scales a PNG's samples to 8 bits, but leaves its transparent color at the file's depth."""
    if pixels.dtype != np.uint8:
        return key
    if depth is None:
        depth = _likely_depth(key, pixels)
    return key >> 8 if depth == 16 else key * {2: 85, 4: 17}.get(depth, 1)


def _likely_depth(key: np.ndarray, pixels: np.ndarray) -> int:
    """A loaded PIL image no longer knows its file's depth, but few gray levels give it away."""
    if key.max() > 255:
        return 16
    if pixels.shape[2] == 1:
        for depth, spacing in ((2, 85), (4, 17)):
            if key.max() < 2**depth and not (pixels % spacing).any():
                return depth
    return 8


def to_mode(pixels: np.ndarray, mode: str | None) -> np.ndarray:
    if mode == "RGB" and pixels.shape[2] == 1:
        return np.concatenate([pixels] * 3, axis=2)
    if mode == "L" and pixels.shape[2] == 3:
        return np.array(Image.fromarray(pixels).convert("L"))[..., None]
    return pixels
