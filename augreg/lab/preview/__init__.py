"""A picture of what a pipeline does: originals beside their variants, with the guard's decisions marked."""

from pathlib import Path

from augreg.engine.spec import read_spec
from augreg.io.files import atomic_write, prepare_folder
from augreg.lab.preview.grid import draw_grid
from augreg.lab.preview.originals import Originals
from augreg.lab.preview.variants import default_pipeline, guarded_labels, rows_of, unlabeled
from augreg.pipeline import Pipeline

SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")


def preview(
    source: Path | None,
    out: Path,
    config: Path | None = None,
    *,
    rows: int = 6,
    variants: int = 7,
    seed: int | None = None,
    skip_broken: bool = False,
    overwrite: bool = False,
) -> list[str]:
    """Write the grid to `out`, and return notes for the user."""
    if out.suffix.lower() not in SUFFIXES:
        raise ValueError(f"--out is {out}, but must name a picture file, such as grid.png")
    if source is not None and out.exists() and out.samefile(source):
        raise ValueError(f"--out is the image itself, {out}. Choose another name")
    if out.exists() and not overwrite:
        raise FileExistsError(f"{out} exists. Choose another --out, or pass --overwrite")
    spec = None if config is None else read_spec(config)
    originals = Originals(source, skip_broken)
    prepare_folder(out.parent, 10**7)

    notes = []
    if seed is None:
        seed = (spec and spec.seed) or 0
    if spec is None:
        pipeline, note = default_pipeline(originals, seed)
        notes.append(note)
    elif originals.classes is None:
        pipeline = unlabeled(spec, seed)
        if spec.guard:
            notes.append(
                "These images have no classes, so the guard is off. Give a folder of classes to see it."
            )
    else:
        pipeline = Pipeline.from_spec(spec, originals.classes, seed)
    picked = originals.pick(rows, guarded_labels(pipeline), seed)
    picture = draw_grid(rows_of(pipeline, picked, variants))
    with atomic_write(out) as partial:
        picture.save(partial, quality=92)
    return notes
