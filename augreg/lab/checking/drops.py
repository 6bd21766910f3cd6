"""How many objects a pipeline drops, found by running it."""

import dataclasses
import warnings
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from augreg.data.datasets.annotated import AnnotatedImages
from augreg.data.datasets.checking import WORDS
from augreg.data.datasets.formats.reading import AnyDataset
from augreg.engine.spec import PipelineSpec
from augreg.lab.preview.annotations import declared_for
from augreg.lab.progress import progress_bar
from augreg.pipeline import Pipeline
from augreg.targets import Objects

_MOST_IMAGES, _BATCH = 2_000, 8


class Drops(NamedTuple):
    title: str
    dropped: np.ndarray  # by class
    given: np.ndarray


def dropped_objects(
    spec: PipelineSpec, splits: Mapping[str, AnyDataset], usable: Mapping[str, list[int]]
) -> list[Drops]:
    """For one epoch of the training split, and for the evaluation of each other split, or else of that one."""
    first, *held_out = splits
    dataset = splits[first]
    if not isinstance(dataset.targets, Objects):
        return []
    targets, _ = declared_for(dataset.targets, spec.targets)
    spec = dataclasses.replace(spec, targets=targets, batching="list", pad_multiple=1, clips=False)
    pipeline = Pipeline.from_spec(spec, dataset.classes, spec.seed or 0)
    runs = [
        ("training", pipeline, first),
        *(("evaluation", pipeline.for_eval(), name) for name in held_out or [first]),
    ]
    return [_run(mode, own, name, splits[name], usable[name]) for mode, own, name in runs]


def _run(mode: str, pipeline: Pipeline, name: str, dataset: AnyDataset, indexes: list[int]) -> Drops:
    assert isinstance(dataset, AnnotatedImages)
    chosen = np.random.default_rng(0).permutation(indexes)[:_MOST_IMAGES].tolist()
    given, kept = np.zeros((2, len(dataset.classes or ())), np.int64)
    with (
        progress_bar("Running the pipeline", len(chosen), "image", delay=1, leave=False) as bar,
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", ".*eval_steps")  # which is what the counts say
        for start in range(0, len(chosen), _BATCH):
            ids = chosen[start : start + _BATCH]
            images, objects = zip(*(dataset[index] for index in ids), strict=True)
            results = pipeline(list(images), list(objects), ids, 0)[1]
            for row, (own, result) in enumerate(zip(objects, results, strict=True)):
                # A mosaic also shows other samples' objects, which are counted in their own pictures.
                rows = result["index"][result["source"] == row] if "source" in result else result["index"]
                np.add.at(given, own["labels"], 1)
                np.add.at(kept, own["labels"][np.unique(rows.numpy())], 1)
            bar.update(len(ids))
    some = f"{len(chosen):,} of " * (len(chosen) < len(indexes))
    return Drops(f"{mode} ({some}the {WORDS[name]} images)", given - kept, given)
