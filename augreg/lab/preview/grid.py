"""Laying the cells out as one picture."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

from augreg.lab.preview.variants import Cell
from augreg.ops.plan import GuardOutcome

_SIDE, _INSET, _GAP, _MARGIN, _GUTTER = 168, 58, 12, 24, 20
_LINE, _MOST_LINES, _HEADER, _BADGE = 16, 6, 30, 22
_INK, _MUTED, _RULE = "#1c2330", "#5b6472", "#c5cad3"
_NOISY_LABEL = ("#7c3aed", "wrong label", "label noise changed the label")
_MARKS = {
    GuardOutcome.REDRAWN: (
        "#c2410c",
        "blocked, redrawn",
        "the guard refused the flip or turn in the inset, and drew again",
    ),
    GuardOutcome.BLOCKED: (
        "#991b1b",
        "blocked",
        "the guard refused every draw, so flips and turns were left out",
    ),
    GuardOutcome.RELABELED: (
        "#0b7a62",
        "relabeled",
        "the guard allowed the flip or turn, and changed the label",
    ),
}


def draw_grid(rows: list[list[Cell]]) -> Image.Image:
    """Each row is an original and its variants."""
    captions = [[_wrapped(cell.caption or ["unchanged"]) for cell in row[1:]] for row in rows]
    tiles = [[_fitted(cell.image) for cell in row] for row in rows]
    heights = [max(2 * _BADGE, *(tile.height for tile in row)) for row in tiles]
    below = [_LINE * max(2, *map(len, row)) + _GAP for row in captions]
    above = [_BADGE - 3 if any(map(_mark, row)) else 0 for row in rows]
    marks = dict.fromkeys(mark for row in rows for cell in row if (mark := _mark(cell)))
    lefts = [_MARGIN + column * (_SIDE + _GAP) + _GUTTER * bool(column) for column in range(len(rows[0]))]
    width = max(lefts[-1] + _SIDE + _MARGIN, 680 if marks else 0)
    legend = len(marks) * (_BADGE + 6)
    picture = Image.new(
        "RGB", (width, 2 * _MARGIN + _HEADER + sum(above + heights + below) + legend), "white"
    )
    draw = ImageDraw.Draw(picture)

    for left, title in zip(lefts, ("Original", "Augmented"), strict=False):
        draw.text((left, _MARGIN), title, _INK, _font(16, bold=True))
    top = _MARGIN + _HEADER
    for at, row in enumerate(rows):
        top += above[at]
        bottom = top + heights[at]
        for left, cell, tile, lines in zip(lefts, row, tiles[at], [[], *captions[at]], strict=True):
            _draw_cell(picture, cell, tile, left, top, bottom)
            for number, line in enumerate(lines):
                draw.text((left + _SIDE / 2, bottom + 6 + number * _LINE), line, _MUTED, _font(12), "ma")
        font = _font_for(row[0].caption[0], 15)
        draw.text((lefts[0] + _SIDE / 2, bottom + 6), _cut(row[0].caption[0], font), _INK, font, "ma")
        top = bottom + below[at]
    rule = lefts[1] - (_GAP + _GUTTER) // 2
    draw.line((rule, _MARGIN, rule, top - _GAP), _RULE)
    for number, (color, word, meaning) in enumerate(marks):
        y = top + 8 + number * (_BADGE + 6)
        _badge(draw, _MARGIN, y, color, word)
        draw.text((lefts[1], y + _BADGE / 2), meaning, _INK, _font(13), "lm")
    return picture


def _draw_cell(picture: Image.Image, cell: Cell, tile: Image.Image, left: int, top: int, bottom: int) -> None:
    draw, right = ImageDraw.Draw(picture), left + _SIDE
    x, y = (left + right - tile.width) // 2, (top + bottom - tile.height) // 2
    draw.rectangle((x - 1, y - 1, x + tile.width, y + tile.height), _RULE)
    picture.paste(tile, (x, y))
    if mark := _mark(cell):
        color, word, _ = mark
        draw.rectangle((left - 3, top - _BADGE, right + 2, bottom + 2), None, color, 3)
        _badge(draw, left, top - _BADGE, color, word + (f" → {cell.new_label}" if cell.new_label else ""))
        if cell.refused:
            inset = _fitted(cell.refused, _INSET)
            x, y = right - inset.width, bottom - inset.height
            draw.rectangle((x - 3, y - 3, right, bottom), color)
            picture.paste(inset, (x, y))


def _mark(cell: Cell) -> tuple[str, str, str] | None:
    return _MARKS.get(cell.verdict) or (_NOISY_LABEL if cell.new_label else None)


def _badge(draw: ImageDraw.ImageDraw, left: int, top: int, color: str, text: str) -> None:
    font = _font_for(text, 12)
    draw.rectangle((left, top, left + _SIDE - 1, top + _BADGE - 1), color)
    draw.text((left + _SIDE / 2, top + _BADGE / 2), _cut(text, font), "white", font, "mm")


def _fitted(image: Image.Image, side: int = _SIDE) -> Image.Image:
    """Tiny images are enlarged into square pixels, as the model gets them."""
    scale = side / max(image.size)
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    return image.resize(size, Image.Resampling.NEAREST if scale >= 2 else Image.Resampling.LANCZOS)


def _wrapped(parts: list[str]) -> list[str]:
    lines: list[str] = []
    for part in parts:
        if lines and _font(12).getlength(f"{lines[-1]} · {part}") <= _SIDE:
            lines[-1] += f" · {part}"
        else:
            lines.append(_cut(part, _font(12)))
    return lines if len(lines) <= _MOST_LINES else [*lines[: _MOST_LINES - 1], "…"]


def _cut(text: str, font: ImageFont.FreeTypeFont) -> str:
    """On one line, and no wider than a cell."""
    text = " ".join(text[:100].encode(errors="replace").decode().split())
    while font.getlength(text) > _SIDE:
        text = text[:-2] + "…"
    return text


def _font_for(name: str, size: int) -> ImageFont.FreeTypeFont:
    """Bold DejaVu, or for a name in a script that it lacks, an installed font that has it."""
    usual = _font(size, bold=True)
    if name.isascii():
        return usual
    for path in (str(usual.path), *sorted(font_manager.findSystemFonts())):
        with suppress(OSError, RuntimeError):  # such as a font that comes in one size only
            if set(map(ord, name)) <= font_manager.get_font(path).get_charmap().keys():
                return ImageFont.truetype(path, size)
    return usual


@cache
def _font(size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    """matplotlib ships DejaVu, which covers far more scripts than Pillow's own font."""
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", name), size)
