"""A study's report.html."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from augreg.io import config
from augreg.lab.report import image_uri, write_page
from augreg.lab.studies import findings, plots, table
from augreg.lab.studies.effects import MEASURES
from augreg.lab.studies.results import StudyResults
from augreg.lab.training.records import Config
from augreg.lab.training.run_config import RunConfig
from augreg.lab.training.splits import Splits
from augreg.pipeline import Pipeline
from augreg.steps import Normalize

_SAMPLES = 8
_MOST_CLASS_ROWS = 100
_THUMBNAIL = 144


def write_report(
    path: Path,
    results: StudyResults,
    configs: Mapping[str, RunConfig],
    saved: Mapping[str, Config],
    splits: Splits,
    data: str,
) -> None:
    """`saved` has each arm's config as best.yaml would hold it."""
    arms = results["arms"]
    pairs = [pair["classes"] for pair in arms[results["baseline"]]["confusions"]]
    plotted = [] if results["default_arms"] else [name for name, arm in arms.items() if arm["strengths"]]
    write_page(
        path,
        "studies/report.html",
        results=results,
        arms=arms,
        data=data,
        described=splits.describe(),
        measures=MEASURES,
        mean=findings.mean,
        verdict=findings.verdict,
        table=table,
        effects_plots={measure: plots.effects_plot(results, measure) for measure in MEASURES},
        curve_plots=plots.curve_plots(results),
        strength_plots={name: plots.strength_plot(arms[name]["strengths"]) for name in plotted},
        class_rows=_class_rows(results),
        calibration=findings.calibration(results),
        pairs=pairs,
        samples=samples_seen(configs, splits, pairs),
        configs={name: config.dumps(mapping) for name, mapping in saved.items()},
        winner=results["winner"],
    )


def _class_rows(results: StudyResults) -> list[tuple[str, int]]:
    """The tested classes with their sizes; of very many, those that some arm hurt most."""
    rows = [row for row in zip(results["classes"], results["test_images_per_class"], strict=True) if row[1]]
    if len(rows) > _MOST_CLASS_ROWS:
        tables = [arm["per_class"] for arm in results["arms"].values()]
        rows.sort(
            key=lambda row: -max(one[row[0]].get("change", 0) if row[0] in one else 0 for one in tables)
        )
    return rows[:_MOST_CLASS_ROWS]


class Samples(NamedTuple):
    """The arms that share a pipeline, and its pictures with their labels."""

    arms: list[str]
    pictures: list[tuple[str, str]]


def samples_seen(configs: Mapping[str, RunConfig], splits: Splits, pairs: list[list[str]]) -> list[Samples]:
    """The same training images under each different pipeline, with the labels that it trains on."""
    labels = splits.train.labels
    featured = [splits.classes.index(name) for pair in pairs[:1] for name in pair]
    wanted = [index for label in featured for index in np.flatnonzero(labels == label)[:2]]
    wanted += [
        index
        for label, index in zip(*np.unique(labels, return_index=True), strict=True)
        if label not in featured
    ]
    ids = np.array(list(dict.fromkeys([*wanted, *range(min(len(labels), _SAMPLES))]))[:_SAMPLES])
    originals = [splits.train[index][0] for index in ids]
    groups: dict[str, Samples] = {}
    for name, run in configs.items():
        pipeline = run.make_pipeline(splits.classes, 0)
        images, targets = pipeline(originals, labels[ids], ids=ids, epoch=0)
        taught = targets.argmax(1) if targets.ndim > 1 else targets
        pictures = [
            (image_uri(image), splits.classes[label])
            for image, label in zip(_displayable(images.float(), pipeline), taught.tolist(), strict=True)
        ]
        groups.setdefault(repr(pictures), Samples([], pictures)).arms.append(name)
    return list(groups.values())


def _displayable(images: torch.Tensor, pipeline: Pipeline) -> np.ndarray:
    for step in reversed(pipeline.steps):
        if isinstance(step, Normalize):
            images = images * torch.tensor(step.std).reshape(-1, 1, 1) + torch.tensor(step.mean).reshape(
                -1, 1, 1
            )
    if (scale := _THUMBNAIL / max(images.shape[2:])) < 1:
        size = [max(1, round(side * scale)) for side in images.shape[2:]]
        images = torch.nn.functional.interpolate(images, size, mode="area")
    return images.permute(0, 2, 3, 1).numpy()
