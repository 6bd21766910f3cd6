"""What flips and rotations do to upright digits and Latin letters.

A pose that isn't listed is forbidden, so the table holds only what is true in print and in handwriting alike.
That leaves out i and l: with a handwritten tail, their mirror images look like j.
"""

from __future__ import annotations

import string
from collections.abc import Sequence

_KEPT = {
    "hflip": "08AHIMOTUVWXYovwx",
    "vflip": "038BCDEHIKOXcox",
    "rot180": "08HINOSXZosxz",
    "rot90": "o",
    "rot270": "o",
    "transpose": "o",
    "antitranspose": "o",
}
_SWAPPED = {"hflip": ("bd", "pq"), "vflip": ("bp", "dq", "MW"), "rot180": ("69", "bq", "dp", "nu", "MW")}


def full_table() -> dict[str, dict[str, str]]:
    table: dict[str, dict[str, str]] = {glyph: {} for glyph in string.digits + string.ascii_letters}
    for pose, glyphs in _KEPT.items():
        for glyph in glyphs:
            table[glyph][pose] = glyph
    for pose, pairs in _SWAPPED.items():
        for pair in pairs:
            table[pair[0]][pose], table[pair[1]][pose] = pair[1], pair[0]
    return table


def table_for(classes: Sequence[str]) -> dict[str, dict[str, str]]:
    """The table in the data set's own names. torchvision's MNIST calls the 6 "6 - six"."""
    table = full_table()
    glyph_of = {name: glyph for name in classes if (glyph := name.split(" - ")[0].strip()) in table}
    if not glyph_of:
        raise ValueError(
            f"Guard.glyphs() found no digit or Latin letter among the classes ({', '.join(classes[:5])}, …). "
            "List the classes to protect yourself, as in Guard(['left', 'right'])"
        )
    name_of = {glyph: name for name, glyph in glyph_of.items()}
    return {
        name: {
            pose: name if to == glyph else name_of[to] for pose, to in table[glyph].items() if to in name_of
        }
        for name, glyph in glyph_of.items()
    }
