"""Finding the same shot twice: thumbnails propose a few candidates, and the aligned edges of larger copies decide.

Thumbnails alone would pair any two objects on one background. Edges agree only where the details do.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from augreg.io.images import read_shrunk

_THUMBNAIL, _CANDIDATES, _LEAST_LIKENESS = 12, 4, 0.6
_SIDE, _MARGIN = 64, 8  # pixels of the larger copy, and how far it may be shifted
_ZOOMS, _TURNS = (0.94, 1, 1.06), (-3, 0, 3)  # a hand-held camera's, in factors and degrees
_SAME_SHOT = 0.75  # correlation of the edges
_SMALL, _SAME_SMALL_IMAGE = 48, 0.99  # small images, such as digits, are often alike by chance


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    small = np.asarray(_gray(pixels).resize((_THUMBNAIL, _THUMBNAIL), Image.Resampling.BILINEAR))
    return _unit(small).ravel().astype(np.float16)


def candidates(
    earlier: Sequence[np.ndarray | None], later: Sequence[np.ndarray | None]
) -> Iterator[tuple[int, list[int]]]:
    """For each later thumbnail, the few earlier ones that are most like it. A broken image has None."""
    blank = np.zeros(_THUMBNAIL**2, np.float16)
    known, asked = (
        np.array([blank if one is None else one for one in own], np.float32) for own in (earlier, later)
    )
    step = max(1, 2**24 // max(len(known), 1))
    for start in range(0, len(asked) if len(known) else 0, step):
        likeness = asked[start : start + step] @ known.T
        best = np.argpartition(-likeness, min(_CANDIDATES, len(known)) - 1, axis=1)[:, :_CANDIDATES]
        for at, (row, own) in enumerate(zip(likeness, best, strict=True), start):
            if others := own[row[own] >= _LEAST_LIKENESS].tolist():
                yield at, others


def best_match(path: str, others: list[str]) -> int | None:
    """The index of the other image that is the same shot, if one is."""
    scores = similarities(path, others)
    return int(np.argmax(scores)) if max(scores) >= _SAME_SHOT else None


def similarities(path: str, others: list[str]) -> list[float]:
    from scipy import fft

    image, is_small = _larger_copy(path)
    copies = [_larger_copy(other)[0] for other in others]
    if is_small:
        own = _unit(_edges(image))
        return [float(np.vdot(own, _unit(_edges(other))) >= _SAME_SMALL_IMAGE) for other in copies]
    inner = (slice(_MARGIN, -_MARGIN),) * 2
    views = np.array([_unit(_edges(_moved(image, zoom, turn))[inner]) for zoom in _ZOOMS for turn in _TURNS])
    patterns = fft.rfft2(views, (_SIDE, _SIDE)).conj()
    window = fft.rfft2(np.ones(views.shape[1:], np.float32), (_SIDE, _SIDE)).conj()
    shifts, scores = (..., slice(2 * _MARGIN + 1), slice(2 * _MARGIN + 1)), []
    for edges in map(_edges, copies):
        products = fft.irfft2(fft.rfft2(edges) * patterns)[shifts]
        energy = fft.irfft2(fft.rfft2(edges**2) * window)[shifts]
        scores.append(float((products / np.sqrt(np.maximum(energy, 1e-6))).max()))
    return scores


def _larger_copy(path: str) -> tuple[Image.Image, bool]:
    pixels = read_shrunk(path, "L", 2 * _SIDE)
    return _gray(pixels).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR), max(pixels.shape[:2]) < _SMALL


def _moved(image: Image.Image, zoom: float, degrees: float) -> Image.Image:
    cos, sin, center = np.cos(np.radians(degrees)) / zoom, np.sin(np.radians(degrees)) / zoom, _SIDE / 2
    matrix = (cos, sin, center * (1 - cos - sin), -sin, cos, center * (1 + sin - cos))
    return image.transform(
        image.size,
        Image.Transform.AFFINE,
        matrix,
        Image.Resampling.BILINEAR,
        fillcolor=float(np.asarray(image).mean()),
    )


def _edges(image: Image.Image) -> np.ndarray:
    """Relative to the local contrast, so that one strong outline does not outweigh all the details."""
    from scipy.ndimage import gaussian_filter

    pixels = np.asarray(image)
    edges = gaussian_filter(pixels, 0.8) - gaussian_filter(pixels, 2)
    return edges / (np.sqrt(gaussian_filter(edges**2, 2)) + 0.5 * edges.std() + 1e-6)


def _gray(pixels: np.ndarray) -> Image.Image:
    step = max(1, min(pixels.shape[:2]) // 256)
    return Image.fromarray(pixels[::step, ::step].mean(2, dtype=np.float32))


def _unit(values: np.ndarray) -> np.ndarray:
    centered = values - values.mean()
    norm = np.linalg.norm(centered)
    return centered / norm if norm > 1e-4 * np.abs(values).max() * len(values) else 0 * centered
