"""Drawing masks, boxes and keypoints over an image."""

from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from PIL import Image, ImageColor, ImageDraw
from scipy.ndimage import binary_erosion

from augreg.lab.preview.text import cut, font_for, legible
from augreg.targets import BinaryMasks, Keypoints, Objects, Segmentation, Target
from augreg.targets.objects import oriented
from augreg.targets.objects.boxes import ORIENTED

LEFT, RIGHT, UNSIDED = "#00c8ff", "#ff3b30", "#ffe600"
_PALETTE = [matplotlib.colors.to_hex(matplotlib.colormaps["tab20"](2 * n % 20 + n // 10)) for n in range(20)]
_OPACITY = 0.45
_MOST_KEYS = 40
_CORNERS = [[0, 1], [2, 1], [2, 3], [0, 3]]  # of x1, y1, x2, y2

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
        if isinstance(self._kind, BinaryMasks):
            for plane, mask in enumerate(target.numpy()[:, rows[:, None], columns]):
                _tint(pixels, mask > 0.5, _color(plane + 1))
                self._keys[plane] = _color(plane + 1), "foreground" if len(target) == 1 else self._name(plane)
            return Image.fromarray(pixels.round().astype(np.uint8))
        assert isinstance(self._kind, Objects)
        stride = self._kind.mask_stride
        labels, scale = target["labels"].tolist(), np.divide(tile.size, size[::-1])
        for mask, label in zip(target.get("masks", ()), labels, strict=False):
            shown = mask.numpy()[rows[:, None] // stride, columns // stride] > 0
            _tint(pixels, shown, _color(label), 0.25)
            _tint(pixels, shown & ~binary_erosion(shown), _color(label), 1)
        tile = Image.fromarray(pixels.round().astype(np.uint8))
        draw, taken = ImageDraw.Draw(tile), list[Box]()
        given, form = target["boxes"].numpy().astype(np.float64), str(self._kind.output_format)
        corners = (oriented.to_quads(given, form) if form in ORIENTED else given[:, _CORNERS]) * scale
        boxes = np.concatenate([corners.min(1), corners.max(1)], axis=1)
        largest_first = np.argsort(-(boxes[:, 2:] - boxes[:, :2]).prod(1)).tolist()
        for (left, top, right, bottom), quad, label in zip(boxes.tolist(), corners, labels, strict=True):
            if form in ORIENTED:
                draw.polygon(quad.ravel().tolist(), None, _color(label), 2)
            else:
                draw.rectangle((left, top, max(left, right - 1), max(top, bottom - 1)), None, _color(label))
        if "keypoints" in target and self._kind.keypoints:
            self._draw_keypoints(
                tile, self._kind.keypoints, target["keypoints"].numpy()[largest_first] * [*scale, 1], taken
            )
        for at in largest_first:
            x, y = corners[at, corners[at, :, 1].argmin()].clip(0)  # the highest corner
            _write(tile, self._name(labels[at]), [(x + 2, y + 1, "la")], "white", taken)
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
            _write(
                tile,
                legible(names[at], at),
                [(x + 5, y, "lm"), (x - 5, y, "rm"), (x, y - 5, "mb")],
                colors[at],
                taken,
            )
        for key, (color, meaning) in enumerate([(LEFT, "left"), (RIGHT, "right"), (UNSIDED, "no side")]):
            if any(colors[at] == color for _, _, at in shown):
                self._keys[key] = color, f"keypoint, {meaning}"

    def _name(self, label: int) -> str:
        return legible(self._classes[label], label) if 0 <= label < len(self._classes) else str(label)


def _color(label: int) -> str:
    return _PALETTE[label % len(_PALETTE)]


def _tint(pixels: np.ndarray, where: np.ndarray, color: str, opacity: float = _OPACITY) -> None:
    pixels[where] += opacity * (np.array(ImageColor.getrgb(color), np.float32) - pixels[where])


def _write(
    tile: Image.Image, text: str, places: list[tuple[float, float, str]], color: str, taken: list[Box]
) -> None:
    """At the first of `places` where it covers nothing that is `taken`, or else not at all."""
    draw, face = ImageDraw.Draw(tile), font_for(text, 10, bold=False)
    text = cut(text, face, tile.width // 2)
    for x, y, anchor in places:
        left, top, right, bottom = box = draw.textbbox((x, y), text, face, anchor)
        free = not any(left < r and a < right and top < b and t < bottom for a, t, r, b in taken)
        if free and left >= 0 and top >= 0 and right <= tile.width and bottom <= tile.height:
            draw.text((x, y), text, color, face, anchor, stroke_width=1, stroke_fill="black")
            taken.append(box)
            return
