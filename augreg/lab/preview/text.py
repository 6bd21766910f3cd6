"""Fonts, and fitting text under a cell."""

from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

import matplotlib
from matplotlib import font_manager
from PIL import ImageFont

_MOST_LINES = 6
_MOST_PATH_LINES = 4


def wrapped(parts: list[str], width: int) -> list[str]:
    lines: list[str] = []
    for part in parts:
        joined = f"{lines[-1]} · {part}" if lines else ""
        if lines and _font_file(joined) and font_for(joined, 12, bold=False).getlength(joined) <= width:
            lines[-1] = joined
        else:
            lines.append(cut(part, font_for(part, 12, bold=False), width))
    return lines if len(lines) <= _MOST_LINES else [*lines[: _MOST_LINES - 1], "…"]


def wrapped_path(path: str, face: ImageFont.FreeTypeFont, width: int) -> list[str]:
    """Broken anywhere. Of a very long one, the end is kept, since that names the file."""
    lines = [""]
    for character in _drawable(path[-400:], face):
        if face.getlength(lines[-1] + character) > width:
            lines.append("")
        lines[-1] += character
    return lines if len(lines) <= _MOST_PATH_LINES else ["…", *lines[1 - _MOST_PATH_LINES :]]


def cut(text: str, face: ImageFont.FreeTypeFont, width: int) -> str:
    """On one line, and no wider than `width`."""
    text = _drawable(text[:100], face)
    while face.getlength(text) > width:
        text = text[:-2] + "…"
    return text


def _one_line(text: str) -> str:
    return " ".join(text.encode(errors="replace").decode().split())


def legible(name: str, index: int) -> str:
    """A class's name if some font can draw it, and else its index."""
    return name if _font_file(_one_line(name)) else str(index)


def font_for(text: str, size: int, bold: bool = True) -> ImageFont.FreeTypeFont:
    """DejaVu, or for a text in a script that it lacks, an installed font that has it."""
    path = _font_file(_one_line(text))
    return font(size, bold) if path in (None, font(size).path) else ImageFont.truetype(str(path), size)


@lru_cache(1024)
def _font_file(text: str) -> str | None:
    usual = str(font(12).path)
    if set(map(ord, text)) <= _characters(usual):
        return usual
    # macOS has a font that draws every character, as a box.
    others = (path for path in sorted(font_manager.findSystemFonts()) if "LastResort" not in path)
    return next((path for path in others if set(map(ord, text)) <= _characters(path)), None)


@cache
def _characters(path: str) -> frozenset[int]:
    with suppress(OSError, RuntimeError):
        ImageFont.truetype(path, 12)  # some fonts come in one size only
        return frozenset(font_manager.get_font(path).get_charmap())
    return frozenset()


def _drawable(text: str, face: ImageFont.FreeTypeFont) -> str:
    """On one line, with a question mark where the font would draw an empty box."""
    known = _characters(str(face.path))
    return "".join(character if ord(character) in known else "?" for character in _one_line(text))


@cache
def font(size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    """matplotlib ships DejaVu, which covers far more scripts than Pillow's own font."""
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", name), size)
