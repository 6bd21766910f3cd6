"""The loader's own arguments, checked."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import Subset

from augreg.backends.modes import IMPLIED_RGB
from augreg.core.checks import choice, flag, integer, show
from augreg.data.loading.encoded import Decoder
from augreg.data.loading.transfer import THREAD_SAFE
from augreg.engine.route import Route
from augreg.io.images import MODES
from augreg.pipeline import Pipeline

NAMES = ("pipeline", "train", "views", "image_key", "label_key", "mode", "device")
_MOST_VIEWS = 64


@dataclass(frozen=True)
class Settings:
    """What the stages need to know. An epoch keeps the settings that it began with."""

    pipelines: Sequence[Pipeline]  # one for each view
    listed: bool  # whether the images come as a list of views
    image_key: str | None
    label_key: str | None
    mode: str | None
    device: torch.device | None
    external: bool  # whether a step of another library needs the pixels on the host
    decoder: Decoder | None  # set if JPEGs are decoded on the device
    threads: int | None = None  # that read and pack a batch. None is torch's number

    @property
    def routes(self) -> list[Route]:
        return [pipeline.route for pipeline in self.pipelines]


def checked_settings(
    dataset: Any,
    pipeline: Pipeline | Sequence[Pipeline],
    train: bool,
    views: int,
    image_key: str | None,
    label_key: str | None,
    mode: str | None,
    device: str | torch.device | None,
) -> Settings:
    given, views = pipelines_of(pipeline), integer("views", views, 1, _MOST_VIEWS)
    if views > 1 and not isinstance(pipeline, Pipeline):
        raise ValueError(
            "give a list of pipelines or views=, not both: the list has one pipeline for each view"
        )
    active = (given if flag("train", train) else [one.for_eval() for one in given]) * views
    device = None if device is None else _device(device)
    while isinstance(dataset, Subset):
        dataset = dataset.dataset
    for one in active:
        _check_options(one, len(active), device)
        _check_classes(one, dataset)
    if len({(one.route.clips, one.route.declared) for one in active}) > 1:
        raise ValueError(
            "the views share their samples, so their pipelines must agree on clips= and targets="
        )
    for kind in {type(one) for one in given if type(one).__call__ is not Pipeline.__call__}:
        warnings.warn(
            f"ar.DataLoader runs a pipeline's steps, and never calls {kind.__name__}.__call__. Make what it adds "
            "a step, such as an ar.PixelStep, or apply it to the batches",
            stacklevel=1,
        )
    programs = [one.route.program for one in active]
    if mode is not None:
        mode = choice("mode", mode, MODES)
    elif any(one.first(lambda traits: traits.normalizes and traits.channels == 3) for one in programs):
        mode = IMPLIED_RGB
    external = any(one.external_step for one in programs)
    can_decode = device and device.type in THREAD_SAFE and not external
    decoder = Decoder() if can_decode and getattr(dataset, "decode", None) == "device" else None
    listed = views > 1 or not isinstance(pipeline, Pipeline)
    return Settings(active, listed, image_key, label_key, mode, device, external, decoder)


def pipelines_of(given: Any) -> list[Pipeline]:
    pipelines = list(given) if isinstance(given, list | tuple) else [given]
    if not pipelines or not all(isinstance(one, Pipeline) for one in pipelines):
        raise TypeError(
            f"pipeline must be an ar.Pipeline, or a list with one for each view, not {show(given)}"
        )
    return pipelines


def _device(name: str | torch.device) -> torch.device:
    """A bare "cuda" stays bare, and no card is touched: the program may choose its card later."""
    try:
        device = torch.device(name)
        if device != torch.device("cuda") or not torch.cuda.is_available():
            torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"the device {str(name)!r} can't be used: {str(error).splitlines()[0]}") from None
    return device


def _check_classes(pipeline: Pipeline, dataset: Any) -> None:
    """The same names in another order would have the guard protect the wrong classes."""
    theirs, ours = getattr(dataset, "classes", None), pipeline.classes
    if pipeline.guard and ours and isinstance(theirs, list | tuple):
        names = tuple(map(str, theirs))
        if names != ours and sorted(names) == sorted(ours):
            raise ValueError(
                f"the pipeline's classes, {show(ours)}, are in another order than the data set's, {show(names)}. "
                "Give the pipeline classes=dataset.classes"
            )


def _check_options(pipeline: Pipeline, views: int, device: torch.device | None) -> None:
    changer = pipeline.route.program.mixing_step or (
        pipeline.guard and pipeline.guard.relabel and "relabel=True"
    )
    if views > 1 and changer:
        raise ValueError(f"the views of a sample share one target, and {changer} would give each its own")
    if device is not None and device.type != "cpu" and pipeline.route.backend == "cpu":
        raise ValueError(
            f"backend='cpu' runs on the CPU only, and device={str(device)!r} would augment there. Leave one of them out"
        )
