"""`augreg check`: what a data set was taken to be, what it holds, and all that is wrong with it."""

import collections
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from augreg.data.datasets import checking, formats, mask_files, problems
from augreg.data.datasets.annotated import AnnotatedImages
from augreg.data.datasets.checking import Checked, Copies
from augreg.data.datasets.formats.reading import AnyDataset, Reading
from augreg.data.datasets.layout import listed
from augreg.data.datasets.problems import Problems
from augreg.data.datasets.sources import DIGITS
from augreg.engine.spec import read_spec
from augreg.io.images import image_size
from augreg.io.yaml_text import LocatedError
from augreg.lab.checking.drops import Drops, dropped_objects
from augreg.targets import Objects

_MOST_MASK_VALUES = 256  # that get a row, where the classes have no names


@dataclass
class Findings:
    heading: str
    problems: Problems
    origins: dict[str, str] = field(default_factory=dict)
    splits: dict[str, AnyDataset] = field(default_factory=dict)
    classes: list[str] = field(default_factory=list)
    unit: str = ""  # what `counts` counts
    counts: dict[str, np.ndarray] = field(default_factory=dict)  # for each split, by class
    remarks: list[str] = field(default_factory=list)
    exact: list[Copies] = field(default_factory=list)
    near: list[Copies] = field(default_factory=list)
    drops: list[Drops] = field(default_factory=list)


def check(path: Path | None, format: str | None, config: Path | None, options: dict[str, object]) -> Findings:
    spec = None if config is None else read_spec(config)
    with problems.collected() as found, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            reading = formats.chosen(path or DIGITS, formats.readings_of(path or DIGITS, format, options))
        except LocatedError as error:
            found.refuse(str(error))
            return Findings(f"{path} can't be opened.", found)
        heading = f"{path or 'The bundled digits'}: read as {reading.format!r}, since {reading.why}."
        findings = Findings(heading, found, reading.splits, dict(_opened(reading, options, found)))
        findings.remarks += [f"{reason}, so it is left out" for reason in reading.unusable.values()]
        checked = checking.check_images(findings.splits, thumbnails=len(findings.splits) > 1)
        for result in checked.values():
            if result.problem:
                found.refuse(result.problem)
        if findings.splits:
            usable = _count(findings, checked)
            _compare_splits(findings, checked)
            if spec is not None:
                findings.drops = dropped_objects(spec, findings.splits, usable)
                findings.remarks += ["the data has no objects that --config could drop"] * (
                    not findings.drops
                )
    findings.remarks += dict.fromkeys(
        str(one.message) for one in caught if issubclass(one.category, UserWarning)
    )
    return findings


def _opened(
    reading: Reading, options: dict[str, object], found: Problems
) -> Iterator[tuple[str, AnyDataset]]:
    reading.problems.report()
    for name in reading.splits:
        try:
            yield name, reading.open(name, **options)
        except (OSError, ValueError) as error:
            found.refuse(str(error))


def _count(findings: Findings, checked: dict[str, Checked]) -> dict[str, list[int]]:
    """Reads every target, and gives the indexes of the annotated samples that can be used."""
    first = next(iter(findings.splits.values()))
    tallies, usable = {}, {}
    for name, split in findings.splits.items():
        if isinstance(split, AnnotatedImages):
            readable = [at for at, path in enumerate(split.paths) if not checked[path].problem]
            labels = list(
                checking.in_parallel(_LabelsOf(split, findings.problems), readable, "Checking annotations")
            )
            usable[name] = [at for at, own in zip(readable, labels, strict=True) if own is not None]
            tallies[name] = collections.Counter(label for own in labels for label in own or ())
        else:
            indexes = split.labels if split.labels.ndim == 1 else split.labels.nonzero()[1]
            tallies[name] = collections.Counter(indexes.tolist())
    has_masks = isinstance(first, AnnotatedImages) and not isinstance(first.targets, Objects)
    findings.unit = "Images that show each class" if has_masks else "Objects" if first.targets else "Images"
    names = dict(enumerate(first.classes or ()))
    for value in sorted(set().union(*tallies.values()) - set(names))[:_MOST_MASK_VALUES]:
        names[value] = "255 (ignore)" if value == 255 else str(value)
    findings.classes = list(names.values())
    findings.counts = {name: np.array([tally[value] for value in names]) for name, tally in tallies.items()}
    return usable


@dataclass(frozen=True)
class _LabelsOf:
    """Each object's class, or a mask's distinct values. None if the annotation is broken."""

    dataset: AnnotatedImages
    problems: Problems

    def __call__(self, index: int) -> list[int] | None:
        try:
            target = self.dataset.target(index, image_size(self.dataset.paths[index]))
        except (OSError, ValueError) as error:
            self.problems.refuse(str(error))
            return None
        if not isinstance(target, dict):
            return mask_files.distinct(target)
        rows = np.column_stack([target["labels"], target["boxes"]])
        if len(rows) > 1 and len(set(map(bytes, rows))) < len(rows):
            self.problems.note("images that have the same box twice", self.dataset.paths[index])
        return target["labels"].tolist()


def _compare_splits(findings: Findings, checked: dict[str, Checked]) -> None:
    splits, counts = findings.splits, findings.counts
    findings.exact = checking.exact_copies(splits, checked)
    findings.near = checking.near_copies(splits, checked, findings.exact)
    findings.remarks += [*checking.about_untested_classes(findings.classes, counts)]
    findings.remarks += checking.about_shared_groups(splits)
    if "train" in counts and len(
        untrained := np.flatnonzero((counts["train"] == 0) & (sum(counts.values()) > 0))
    ):
        names = listed(repr(findings.classes[label]) for label in untrained)
        findings.remarks.append(f"the training set lacks classes that other splits have: {names}")
