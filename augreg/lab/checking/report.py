"""What `augreg check` prints and draws."""

import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from augreg.data.datasets import checking
from augreg.data.datasets.arrays import ArrayDataset
from augreg.data.datasets.checking import WORDS, Copies
from augreg.data.datasets.formats.reading import AnyDataset
from augreg.io.images import read_shrunk
from augreg.io.images.marks import save_marked
from augreg.lab.checking import Findings
from augreg.lab.preview.text import font, font_for, wrapped_path
from augreg.lab.preview.variants import fitted

_MOST_PAIRS, _PAIRS_IN_A_ROW = 30, 3
_SIDE, _GAP, _MARGIN, _LINE = 200, 6, 24, 14


def lines(findings: Findings) -> Iterator[str]:
    return map(_printable, _lines(findings))


def _lines(findings: Findings) -> Iterator[str]:
    yield findings.heading
    for name, split in findings.splits.items():
        yield f"{name}: {_counted(len(split), 'image')}, from {findings.origins[name]}"
    if findings.counts:
        columns = {name: [f"{count:,}" for count in counts] for name, counts in findings.counts.items()}
        yield from ("", *_table(findings.unit, findings.classes, columns))
    if findings.drops:
        columns = {
            drops.title: [
                f"{n:,} of {m:,}"
                for n, m in [
                    *zip(drops.dropped, drops.given, strict=True),
                    (drops.dropped.sum(), drops.given.sum()),
                ]
            ]
            for drops in findings.drops
        }
        yield from ("", *_table("Objects dropped in", [*findings.classes, "(all)"], columns))
    found = findings.problems
    if broken := list(dict.fromkeys(found.broken)):
        yield from ("", "Broken:", *(f"  {line}" for error in broken for line in error.splitlines()))
    doubts = {kind: list(dict.fromkeys(places)) for kind, places in (found.doubts | found.notes).items()}
    if doubts or findings.remarks:
        yield from ("", "Doubtful:", *(f"  {remark}" for remark in findings.remarks))
        for kind, places in doubts.items():
            yield from (f"  {kind}. Found {len(places):,}:", *(f"    {place}" for place in places))
    if findings.exact or findings.near:
        yield from ("", "In two splits:")
    for how, copies in _all_copies(findings):
        counts = f"{len(copies.pairs):,} of the {len(findings.splits[copies.later]):,}"
        yield f"  {counts} {WORDS[copies.later]} images: {how} in the {WORDS[copies.earlier]} set"
        for earlier, later in copies.pairs:
            names = (
                checking.image_name(findings.splits, *one)
                for one in ((copies.later, later), (copies.earlier, earlier))
            )
            yield "    " + " and ".join(names)
    shared = len({(one.later, at) for _, one in _all_copies(findings) for _, at in one.pairs})
    doubtful = len(findings.remarks) + sum(map(len, doubts.values()))
    yield ""
    yield (
        f"{len(broken):,} broken, {doubtful:,} doubtful, and {_counted(shared, 'image')} in two splits."
        if broken or doubtful or shared
        else "No problems found."
    )


def draw_pairs(findings: Findings, out: Path) -> int:
    """The images that are in two splits, side by side. Gives the number of pairs that fit in the picture."""
    every = [(how, copies, pair) for how, copies in _all_copies(findings) for pair in copies.pairs]
    pairs = [every[at] for at in np.unique(np.linspace(0, len(every) - 1, _MOST_PAIRS).round().astype(int))]
    width, height = 2 * _SIDE + _GAP + _MARGIN, _SIDE + 7 * _LINE
    across, down = min(len(pairs), _PAIRS_IN_A_ROW), -(-len(pairs) // _PAIRS_IN_A_ROW)
    picture = Image.new("RGB", (across * width + _MARGIN, down * height + _MARGIN), "white")
    draw = ImageDraw.Draw(picture)
    for at, (how, copies, pair) in enumerate(pairs):
        left, top = _MARGIN + at % across * width, _MARGIN + at // across * height
        for x, name, index in ((left, copies.later, pair[1]), (left + _SIDE + _GAP, copies.earlier, pair[0])):
            tile = _tile(findings.splits[name], index)
            draw.text((x, top), name if x == left else f"{how} in {name}", "#1c2330", font(13, bold=True))
            picture.paste(tile, (x, top + _LINE + _GAP))
            file = "/".join(Path(checking.image_name(findings.splits, name, index)).parts[-2:])
            face = font_for(file, 11, bold=False)
            for number, line in enumerate(wrapped_path(file, face, _SIDE)):
                draw.text((x, top + tile.height + (number + 1.8) * _LINE), line, "#5b6472", face)
    save_marked(picture, out)
    return len(pairs)


def _tile(split: AnyDataset, index: int) -> Image.Image:
    pixels = (
        split.images[index]
        if isinstance(split, ArrayDataset)
        else read_shrunk(split.paths[index], "RGB", _SIDE)
    )
    white = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    shown = (pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]) * (255 / white)
    return fitted(Image.fromarray(shown.round().astype(np.uint8)), _SIDE)


def _all_copies(findings: Findings) -> list[tuple[str, Copies]]:
    return [("a near-duplicate", one) for one in findings.near] + [
        ("an exact copy", one) for one in findings.exact
    ]


def _table(title: str, names: Sequence[str], columns: dict[str, list[str]]) -> Iterator[str]:
    first = [title, *(f"  {_printable(name)}" for name in names)]
    width = max(map(_width, first))
    cells = [
        [cell.rjust(max(map(len, (head, *own)))) for cell in (head, *own)] for head, own in columns.items()
    ]
    for name, *row in zip(first, *cells, strict=True):
        yield "   ".join([name + " " * (width - _width(name)), *row])


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def _printable(text: str) -> str:
    """A name must not be able to steer the terminal."""
    return (
        text
        if text.isprintable()
        else "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)
    )


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
