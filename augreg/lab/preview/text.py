"""Fonts, and fitting text under a cell."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib import font_manager
from PIL import ImageFont

_MOST_LINES = 6
_MOST_PATH_LINES = 4


def wrapped(parts: list[str], width: int) -> list[str]:
    lines: list[str] = []
    for part in parts:
        if lines and font(12).getlength(f"{lines[-1]} · {part}") <= width:
            lines[-1] += f" · {part}"
        else:
            lines.append(cut(part, font(12), width))
    return lines if len(lines) <= _MOST_LINES else [*lines[: _MOST_LINES - 1], "…"]


def wrapped_path(path: str, face: ImageFont.FreeTypeFont, width: int) -> list[str]:
    """Broken anywhere. Of a very long one, the end is kept, since that names the file."""
    lines = [""]
    for character in _one_line(path[-400:]):
        if face.getlength(lines[-1] + character) > width:
            lines.append("")
        lines[-1] += character
    return lines if len(lines) <= _MOST_PATH_LINES else ["…", *lines[1 - _MOST_PATH_LINES :]]


def cut(text: str, face: ImageFont.FreeTypeFont, width: int) -> str:
    """On one line, and no wider than `width`."""
    text = _one_line(text[:100])
    while face.getlength(text) > width:
        text = text[:-2] + "…"
    return text


def _one_line(text: str) -> str:
    return " ".join(text.encode(errors="replace").decode().split())


def font_for(name: str, size: int, bold: bool = True) -> ImageFont.FreeTypeFont:
    """DejaVu, or for a name in a script that it lacks, an installed font that has it."""
    usual = font(size, bold)
    if name.isascii():
        return usual
    for path in (str(usual.path), *sorted(font_manager.findSystemFonts())):
        with suppress(OSError, RuntimeError):  # such as a font that comes in one size only
            if set(map(ord, name)) <= font_manager.get_font(path).get_charmap().keys():
                return ImageFont.truetype(path, size)
    return usual


@cache
def font(size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    """matplotlib ships DejaVu, which covers far more scripts than Pillow's own font."""
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", name), size)
