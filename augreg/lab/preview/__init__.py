"""A picture of what a pipeline does: originals beside their variants, with the guard's decisions marked."""

from collections.abc import Mapping
from pathlib import Path

from augreg.engine.spec import read_spec
from augreg.io.files import prepare_folder
from augreg.io.images.marks import save_marked
from augreg.lab.preview.annotations import declared_for
from augreg.lab.preview.configs import configured
from augreg.lab.preview.grid import draw_grid
from augreg.lab.preview.originals import Originals
from augreg.lab.preview.overlay import Overlay
from augreg.lab.preview.sources import open_source
from augreg.lab.preview.variants import ANNOTATED_SIDE, default_pipeline, guarded_labels, rows_of

SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")


def preview(
    source: Path | None,
    out: Path,
    config: Path | None = None,
    *,
    split: str | None = None,
    format: str | None = None,
    options: Mapping[str, object] | None = None,
    rows: int = 6,
    variants: int = 7,
    seed: int | None = None,
    skip_broken: bool = False,
    overwrite: bool = False,
) -> list[str]:
    """Write the grid to `out`, and return notes for the user. `options` are those of `open_dataset`."""
    if out.suffix.lower() not in SUFFIXES:
        raise ValueError(f"--out is {out}, but must name a picture file, such as grid.png")
    if source is not None and out.exists() and out.samefile(source):
        raise ValueError(f"--out is the image itself, {out}. Choose another name")
    if out.exists() and not overwrite:
        raise FileExistsError(f"{out} exists. Choose another --out, or pass --overwrite")
    spec = None if config is None else read_spec(config)
    data, notes = open_source(source, split, format, dict(options or {}), skip_broken)
    originals = Originals(data, source, skip_broken)
    prepare_folder(out.parent, 10**7)

    if seed is None:
        seed = (spec and spec.seed) or 0
    targets = None
    if originals.annotated is not None:
        targets, more = declared_for(originals.annotated.targets, spec.targets if spec else None)
        notes += more
    if spec is None:
        pipeline, note = default_pipeline(originals, seed, targets)
        notes.append(note)
    else:
        pipeline, more = configured(spec, originals, targets, seed, variants)
        notes += more
    picked = originals.pick(rows, guarded_labels(pipeline), seed)
    overlay = None if targets is None else Overlay(targets, pipeline.classes)
    cells = rows_of(pipeline, picked, variants, overlay)
    picture = draw_grid(cells) if overlay is None else draw_grid(cells, ANNOTATED_SIDE, overlay.legend)
    save_marked(picture, out)
    return [*notes, *(f"Row {row}: {_printable(original.file)}" for row, original in enumerate(picked, 1))]


def _printable(name: str) -> str:
    return name if name.isprintable() else ascii(name)
