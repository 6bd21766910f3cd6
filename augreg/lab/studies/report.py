"""A study's report.html."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch

from augreg.io import config
from augreg.lab.report import image_uri, write_page
from augreg.lab.studies import findings, plots, table
from augreg.lab.training.experiment import Record
from augreg.lab.training.recipe import Recipe
from augreg.lab.training.splits import Splits
from augreg.pipeline import Pipeline
from augreg.steps import Normalize

_SAMPLES = 8
_MOST_CLASS_ROWS = 100
_THUMBNAIL = 144


def write_report(path: Path, results: Record, recipes: dict[str, Recipe], splits: Splits, data: str) -> None:
    arms, winner = results["arms"], results["winner"]
    write_page(
        path,
        "studies/report.html",
        results=results,
        arms=arms,
        data=data,
        described=splits.describe(),
        mean=findings.mean,
        headings=table.headings(results),
        rows=[table.row(results, name) for name in arms],
        effects_plot=plots.effects_plot(results),
        curve_plots=plots.curve_plots(results),
        strength_plots={
            name: plots.strength_plot(arm["strengths"]) for name, arm in arms.items() if arm["strengths"]
        },
        class_rows=_class_rows(results),
        calibration=findings.calibration(results),
        samples=_samples(
            recipes, splits, [pair["classes"] for pair in arms[results["baseline"]]["confusions"]]
        ),
        configs={name: config.dumps(recipe.to_config()) for name, recipe in recipes.items()},
        winner=winner,
    )


def _class_rows(results: Record) -> list[tuple[str, int]]:
    """The tested classes with their sizes; of very many, those that some arm hurt most."""
    rows = [row for row in zip(results["classes"], results["test_images_per_class"], strict=True) if row[1]]
    if len(rows) > _MOST_CLASS_ROWS:
        tables = [arm["per_class"] for arm in results["arms"].values()]
        rows.sort(key=lambda row: -max(table.get(row[0], {}).get("change", 0) for table in tables))
    return rows[:_MOST_CLASS_ROWS]


def _samples(recipes: dict[str, Recipe], splits: Splits, pairs: list[list[str]]) -> list[Record]:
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
    groups: dict[str, Record] = {}
    for name, recipe in recipes.items():
        pipeline = recipe.make_pipeline(splits.classes, 0)
        images, targets = pipeline(originals, labels[ids], ids=ids, epoch=0)
        taught = targets.argmax(1) if targets.ndim > 1 else targets
        pictures = [
            (image_uri(image), splits.classes[label])
            for image, label in zip(_displayable(images, pipeline), taught.tolist(), strict=True)
        ]
        groups.setdefault(repr(pictures), {"arms": [], "pictures": pictures})["arms"].append(name)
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
