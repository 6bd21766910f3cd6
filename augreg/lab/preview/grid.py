"""Laying the cells out as one picture."""

from collections.abc import Sequence

from PIL import Image, ImageDraw

from augreg.lab.preview.text import cut, font, font_for, wrapped, wrapped_path
from augreg.lab.preview.variants import SIDE, Cell, fitted
from augreg.ops.plan import GuardOutcome

_INSET, _GAP, _MARGIN, _GUTTER = 58, 12, 24, 20
_LINE, _HEADER, _BADGE, _KEY = 16, 30, 22, 170
_INK, _MUTED, _RULE = "#1c2330", "#5b6472", "#c5cad3"
_NOISY_LABEL = ("#7c3aed", "wrong label", "label noise changed the label")
_MARKS = {
    GuardOutcome.REDRAWN: (
        "#c2410c",
        "blocked, redrawn",
        "the guard refused the flip or rotation in the inset, and drew again",
    ),
    GuardOutcome.BLOCKED: (
        "#991b1b",
        "blocked",
        "the guard refused every draw, so flips and rotations were left out",
    ),
    GuardOutcome.RELABELED: (
        "#0b7a62",
        "relabeled",
        "the guard allowed the flip or rotation, and changed the label",
    ),
}


def draw_grid(rows: list[list[Cell]], side: int = SIDE, keys: Sequence[tuple[str, str]] = ()) -> Image.Image:
    """Each row is an original and its variants. `keys` are colors and their meanings, for the legend."""
    captions = [[wrapped(cell.caption or ["unchanged"], side) for cell in row[1:]] for row in rows]
    files = [wrapped_path(row[0].file, font_for(row[0].file, 11, bold=False), side) for row in rows]
    tiles = [[fitted(cell.image, side) for cell in row] for row in rows]
    heights = [max(2 * _BADGE, *(tile.height for tile in row)) for row in tiles]
    below = [
        _LINE * max(len(file) + 2, *map(len, row)) + _GAP for file, row in zip(files, captions, strict=True)
    ]
    above = [_BADGE - 3 if any(map(_mark, row)) else 0 for row in rows]
    marks = dict.fromkeys(mark for row in rows for cell in row if (mark := _mark(cell)))
    lefts = [_MARGIN + column * (side + _GAP) + _GUTTER * bool(column) for column in range(len(rows[0]))]
    width = max(lefts[-1] + side + _MARGIN, side + 540 if marks else 0)
    keys_in_a_line = (width - 2 * _MARGIN) // _KEY
    legend = (len(marks) - -len(keys) // keys_in_a_line) * (_BADGE + 6)
    picture = Image.new(
        "RGB", (width, 2 * _MARGIN + _HEADER + sum(above + heights + below) + legend), "white"
    )
    draw = ImageDraw.Draw(picture)

    for left, title in zip(lefts, ("Original", "Augmented"), strict=False):
        draw.text((left, _MARGIN), title, _INK, font(16, bold=True))
    top = _MARGIN + _HEADER
    for at, row in enumerate(rows):
        top += above[at]
        bottom = top + heights[at]
        for left, cell, tile, lines in zip(lefts, row, tiles[at], [[], *captions[at]], strict=True):
            _draw_cell(picture, cell, tile, (left, top, left + side, bottom))
            for number, line in enumerate(lines):
                face = font_for(line, 12, bold=False)
                draw.text((left + side / 2, bottom + 6 + number * _LINE), line, _MUTED, face, "ma")
        middle, y = lefts[0] + side / 2, bottom + 6
        for name in row[0].caption:
            face = font_for(name, 15)
            draw.text((middle, y), cut(name, face, side), _INK, face, "ma")
            y += _LINE + 4
        face = font_for(row[0].file, 11, bold=False)
        for number, line in enumerate(files[at]):
            draw.text((middle, y + number * _LINE), line, _MUTED, face, "ma")
        top = bottom + below[at]
    rule = lefts[1] - (_GAP + _GUTTER) // 2
    draw.line((rule, _MARGIN, rule, top - _GAP), _RULE)
    for number, (color, word, meaning) in enumerate(marks):
        y = top + 8 + number * (_BADGE + 6)
        _badge(draw, _MARGIN, y, side, color, word)
        draw.text((lefts[1], y + _BADGE / 2), meaning, _INK, font(13), "lm")
    for number, (color, meaning) in enumerate(keys):
        down, column = divmod(number, keys_in_a_line)
        x, y, face = (
            _MARGIN + column * _KEY,
            top + 12 + (len(marks) + down) * (_BADGE + 6),
            font_for(meaning, 13, False),
        )
        draw.rectangle((x, y, x + 14, y + 14), color, _MUTED)
        draw.text((x + 20, y + 7), cut(meaning, face, _KEY - 26), _INK, face, "lm")
    return picture


def _draw_cell(picture: Image.Image, cell: Cell, tile: Image.Image, box: tuple[int, int, int, int]) -> None:
    draw, (left, top, right, bottom) = ImageDraw.Draw(picture), box
    x, y = (left + right - tile.width) // 2, (top + bottom - tile.height) // 2
    draw.rectangle((x - 1, y - 1, x + tile.width, y + tile.height), _RULE)
    picture.paste(tile, (x, y))
    if mark := _mark(cell):
        color, word, _ = mark
        draw.rectangle((left - 3, top - _BADGE, right + 2, bottom + 2), None, color, 3)
        text = word + (f" → {cell.new_label}" if cell.new_label else "")
        _badge(draw, left, top - _BADGE, right - left, color, text)
        if cell.refused:
            inset = fitted(cell.refused, _INSET)
            x, y = right - inset.width, bottom - inset.height
            draw.rectangle((x - 3, y - 3, right, bottom), color)
            picture.paste(inset, (x, y))


def _mark(cell: Cell) -> tuple[str, str, str] | None:
    return _MARKS.get(cell.verdict) or (_NOISY_LABEL if cell.new_label else None)


def _badge(draw: ImageDraw.ImageDraw, left: int, top: int, side: int, color: str, text: str) -> None:
    face = font_for(text, 12)
    draw.rectangle((left, top, left + side - 1, top + _BADGE - 1), color)
    draw.text((left + side / 2, top + _BADGE / 2), cut(text, face, side), "white", face, "mm")
