"""Check the loader's arguments, and build its parts from them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.data import BatchSampler, SequentialSampler, Subset

from augreg.core.checks import choice, flag, integer, show
from augreg.data.loading.batches import KeyedBatches, Shuffle
from augreg.data.loading.collate import Batcher
from augreg.data.loading.encoded import load_decoder
from augreg.data.loading.feed import decodes_on_device
from augreg.io.images import MODES
from augreg.pipeline import Pipeline

_MOST_VIEWS = 64


def make_batcher(
    dataset: Any,
    pipeline: Pipeline | Sequence[Pipeline],
    train: bool,
    views: int,
    image_key: str | None,
    label_key: str | None,
    mode: str | None,
    device: str | torch.device | None,
) -> Batcher:
    pipelines, views = pipelines_of(pipeline), integer("views", views, 1, _MOST_VIEWS)
    if views > 1 and not isinstance(pipeline, Pipeline):
        raise ValueError(
            "give a list of pipelines or views=, not both: the list has one pipeline for each view"
        )
    active = (pipelines if flag("train", train) else [one.for_eval() for one in pipelines]) * views
    device = None if device is None else _device(device)
    for one in active:
        _check_options(one, len(active), device)
        _check_classes(one, dataset)
    if len({(one.route.clips, one.route.declared) for one in active}) > 1:
        raise ValueError(
            "the views share their samples, so their pipelines must agree on clips= and targets="
        )
    if device is not None and decodes_on_device(dataset):
        load_decoder()
    listed = views > 1 or not isinstance(pipeline, Pipeline)
    return Batcher(
        active, listed, image_key, label_key, None if mode is None else choice("mode", mode, MODES), device
    )


def pipelines_of(given: Any) -> list[Pipeline]:
    pipelines = list(given) if isinstance(given, list | tuple) else [given]
    if not pipelines or not all(isinstance(one, Pipeline) for one in pipelines):
        raise TypeError(
            f"pipeline must be an ar.Pipeline, or a list with one for each view, not {show(given)}"
        )
    return pipelines


def take_batch_sampler(dataset: Any, seed: int, arguments: dict[str, Any]) -> Any:
    """Takes the arguments that say how to batch out of `arguments`."""
    given, sampler, shuffle = (arguments.pop(name, None) for name in ("batch_sampler", "sampler", "shuffle"))
    batch_size, drop_last = arguments.pop("batch_size", 1), arguments.pop("drop_last", False)
    if isinstance(given, KeyedBatches):
        return given.batches
    if given is not None:
        if sampler is not None or shuffle or drop_last or batch_size not in (1, None):
            raise ValueError("batch_sampler can't be combined with batch_size, shuffle, sampler or drop_last")
        return given
    if sampler is not None and shuffle:
        raise ValueError("sampler can't be combined with shuffle: the sampler sets the order")
    if sampler is None:
        sampler = Shuffle(dataset, seed) if shuffle else SequentialSampler(dataset)
    return BatchSampler(sampler, integer("batch_size", batch_size, 1), flag("drop_last", drop_last))


def _device(name: str | torch.device) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"the device {str(name)!r} can't be used: {str(error).splitlines()[0]}") from None


def _check_classes(pipeline: Pipeline, dataset: Any) -> None:
    """The same names in another order would have the guard protect the wrong classes."""
    while isinstance(dataset, Subset):
        dataset = dataset.dataset
    theirs, ours = getattr(dataset, "classes", None), pipeline.classes
    if pipeline.guard and ours and isinstance(theirs, list | tuple):
        names = tuple(map(str, theirs))
        if names != ours and sorted(names) == sorted(ours):
            raise ValueError(
                f"the pipeline's classes, {show(ours)}, are in another order than the data set's, {show(names)}. "
                "Give the pipeline classes=dataset.classes"
            )


def _check_options(pipeline: Pipeline, views: int, device: torch.device | None) -> None:
    changer = pipeline.route.program.mixer or (pipeline.guard and pipeline.guard.relabel and "relabel=True")
    if views > 1 and changer:
        raise ValueError(f"the views of a sample share one target, and {changer} would give each its own")
    if device is not None and pipeline.route.program.external:
        raise ValueError("Albumentations runs on the CPU only, so leave device= out")
