"""Drawing masks, boxes and keypoints over an image."""

from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from PIL import Image, ImageColor, ImageDraw
from scipy.ndimage import binary_erosion

from augreg.lab.preview.text import font
from augreg.targets import Keypoints, Objects, Segmentation, Target

LEFT, RIGHT, UNSIDED = "#00c8ff", "#ff3b30", "#ffe600"
_PALETTE = [matplotlib.colors.to_hex(matplotlib.colormaps["tab20"](2 * n % 20 + n // 10)) for n in range(20)]
_OPACITY = 0.45
_MOST_KEYS = 40

Box = tuple[float, float, float, float]


class Overlay:
    """It draws one kind of target, as the pipeline returns it, and remembers what the legend must explain."""

    def __init__(self, kind: Target, classes: Sequence[str] | None) -> None:
        self._kind, self._classes = kind, classes or ()
        self._keys: dict[int, tuple[str, str]] = {}

    @property
    def legend(self) -> list[tuple[str, str]]:
        """Colors and their meanings."""
        return [self._keys[key] for key in sorted(self._keys)[:_MOST_KEYS]]

    def drawn(self, tile: Image.Image, size: Sequence[int], target: Any) -> Image.Image:
        """`tile` shows, at any scale, an image whose height and width are `size`."""
        pixels = np.array(tile.convert("RGB"), np.float32)
        rows, columns = (
            ((np.arange(n) + 0.5) * full / n).astype(int) for n, full in zip(pixels.shape, size, strict=False)
        )
        if isinstance(self._kind, Segmentation):
            mask = target.numpy()[rows[:, None], columns]
            for label in np.setdiff1d(mask, [self._kind.ignore]).tolist():
                _tint(pixels, mask == label, _color(label))
                self._keys[label] = _color(label), self._name(label)
            return Image.fromarray(pixels.round().astype(np.uint8))
        assert isinstance(self._kind, Objects)
        labels, scale = target["labels"].tolist(), np.divide(tile.size, size[::-1])
        for mask, label in zip(target.get("masks", ()), labels, strict=False):
            shown = mask.numpy()[rows[:, None], columns] > 0
            _tint(pixels, shown, _color(label), 0.25)
            _tint(pixels, shown & ~binary_erosion(shown), _color(label), 1)
        tile = Image.fromarray(pixels.round().astype(np.uint8))
        draw, taken = ImageDraw.Draw(tile), list[Box]()
        boxes = target["boxes"].numpy() * np.tile(scale, 2)
        largest_first = np.argsort(-(boxes[:, 2:] - boxes[:, :2]).prod(1)).tolist()
        for (left, top, right, bottom), label in zip(boxes.tolist(), labels, strict=True):
            draw.rectangle((left, top, max(left, right - 1), max(top, bottom - 1)), None, _color(label))
        if "keypoints" in target and self._kind.keypoints:
            self._draw_keypoints(
                tile, self._kind.keypoints, target["keypoints"].numpy()[largest_first] * [*scale, 1], taken
            )
        for at in largest_first:
            _write(tile, self._name(labels[at]), [(boxes[at, 0] + 2, boxes[at, 1] + 1, "la")], "white", taken)
        return tile

    def _draw_keypoints(
        self, tile: Image.Image, kind: Keypoints, points: np.ndarray, taken: list[Box]
    ) -> None:
        names, colors = kind.names or list(map(str, range(points.shape[1]))), [UNSIDED] * points.shape[1]
        for pair in kind.pairs():  # the names differ in an l or r, and l sorts first
            left, right = sorted(pair, key=lambda at: names[at].lower()) if kind.names else pair
            colors[left], colors[right] = LEFT, RIGHT
        shown = [
            (x, y, at)
            for own in points.tolist()
            for at, (x, y, visibility) in enumerate(own)
            if visibility > 0
        ]
        draw = ImageDraw.Draw(tile)
        for x, y, at in shown:
            draw.ellipse((x - 3, y - 3, x + 2, y + 2), colors[at], "black")
            taken.append((x - 2, y - 2, x + 2, y + 2))
        # Only the largest object's are named, or a crowd would vanish under the names.
        for x, y, at in shown[: next(filter(None, (points[..., 2] > 0).sum(1).tolist()), 0)]:
            _write(tile, names[at], [(x + 5, y, "lm"), (x - 5, y, "rm"), (x, y - 5, "mb")], colors[at], taken)
        for key, (color, meaning) in enumerate([(LEFT, "left"), (RIGHT, "right"), (UNSIDED, "no side")]):
            if any(colors[at] == color for _, _, at in shown):
                self._keys[key] = color, f"keypoint, {meaning}"

    def _name(self, label: int) -> str:
        return self._classes[label] if 0 <= label < len(self._classes) else str(label)


def _color(label: int) -> str:
    return _PALETTE[label % len(_PALETTE)]


def _tint(pixels: np.ndarray, where: np.ndarray, color: str, opacity: float = _OPACITY) -> None:
    pixels[where] += opacity * (np.array(ImageColor.getrgb(color), np.float32) - pixels[where])


def _write(
    tile: Image.Image, text: str, places: list[tuple[float, float, str]], color: str, taken: list[Box]
) -> None:
    """At the first of `places` where it covers nothing that is `taken`, or else not at all."""
    draw, text = ImageDraw.Draw(tile), " ".join(text[:30].encode(errors="replace").decode().split())
    for x, y, anchor in places:
        left, top, right, bottom = box = draw.textbbox((x, y), text, font(10), anchor)
        free = not any(left < r and a < right and top < b and t < bottom for a, t, r, b in taken)
        if free and left >= 0 and top >= 0 and right <= tile.width and bottom <= tile.height:
            draw.text((x, y), text, color, font(10), anchor, stroke_width=1, stroke_fill="black")
            taken.append(box)
            return
