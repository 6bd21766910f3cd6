"""A study file: shared settings, and arms that each change some of them."""

from __future__ import annotations

import copy
import itertools
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from augreg.core.checks import integer, number, show, suggest
from augreg.io import config
from augreg.io.files import PathLike
from augreg.lab.training.choice import ModelChoice
from augreg.lab.training.run_config import KEYS, SECTIONS, RunConfig, check_keys
from augreg.lab.training.settings import Training
from augreg.pipeline import Pipeline

MAX_ARMS = 100
MAX_STRENGTHS = 100

Place = tuple[Any, ...]  # keys and indexes from the top of a mapping


@dataclass(frozen=True)
class Candidate:
    """One strength of an arm. `setting` has the values that set it apart from the others."""

    config: RunConfig
    setting: tuple[tuple[str, Any], ...] = ()


@dataclass(frozen=True)
class Options:
    seeds: int = 3
    baseline: str | None = None
    confusions: tuple[tuple[str, str], ...] = ()
    test_noise: float | None = None
    folds: int | None = None
    views: int | None = None

    def __post_init__(self) -> None:
        integer("seeds", self.seeds, 1, 1000)
        for name in ("folds", "views"):
            if getattr(self, name) is not None:
                integer(name, getattr(self, name), 1, 100)
        if self.test_noise is not None:
            number("test_noise", self.test_noise, 0, 10)
        if any(first == second for first, second in self.confusions):
            raise ValueError("confusions must pair two different classes, as in [[b, d]]")


@dataclass(frozen=True)
class Design:
    """If `open_ended`, the file named no arms: its one arm `config` awaits the default ones."""

    arms: dict[str, list[Candidate]]
    options: Options
    open_ended: bool = False
    source: dict[str, Any] = field(default_factory=dict)  # as read, so that a late complaint can name a line

    @property
    def baseline(self) -> str:
        return self.options.baseline or (
            "none" if "none" in self.arms or self.open_ended else next(iter(self.arms))
        )

    @property
    def configs(self) -> list[RunConfig]:
        return [candidate.config for candidates in self.arms.values() for candidate in candidates]

    def with_configs(self, configs: list[RunConfig]) -> Design:
        new = iter(configs)
        arms = {name: [replace(one, config=next(new)) for one in arm] for name, arm in self.arms.items()}
        return replace(self, arms=arms)

    def locate(self, arm: str) -> Any:
        return next((name for name in self.source.get("arms", ()) if name == arm), None)

    def check_names(self, arms: list[str], classes: list[str]) -> None:
        if self.baseline not in arms:
            hint = suggest(self.baseline, arms) or f" The arms are {', '.join(arms)}."
            raise config.error(
                self.source["baseline"], f"baseline is {self.baseline!r}, which is no arm.{hint}"
            )
        for name in itertools.chain(*self.options.confusions):
            if name not in classes:
                message = f"confusions names {name!r}, which is not among the {len(classes)} classes."
                raise config.error(self.source["confusions"], message + suggest(name, classes))


def given_design(
    pipeline: Pipeline | PathLike | None,
    arms: Mapping[str, Any] | Sequence[str] | None,
    training: Training | Mapping[str, Any] | None,
    chosen: ModelChoice,
) -> Design:
    """From the arguments of `augreg.lab.study`, which stand for the parts of a study file."""
    if isinstance(pipeline, Pipeline):
        # A pipeline with no seed has drawn one at random, and the study has seeds of its own.
        document = config.plain(replace(pipeline.spec, seed=None))
    elif pipeline is None or isinstance(pipeline, str | os.PathLike):
        document = {} if pipeline is None else config.read(Path(pipeline).expanduser())
    else:
        raise TypeError(f"pipeline must be an ar.Pipeline or the path of a file, not {show(pipeline)}")
    if training is not None:
        document["training"] = _mapping(document.get("training"), "training") | _mapping(
            config.plain(training), "training"
        )
    if arms is not None and "arms" in document:
        raise config.error(document["arms"], "the study file has arms, and arms= is given too. Drop one")
    if not isinstance(arms, Mapping):
        if arms is not None and (isinstance(arms, str) or not all(isinstance(name, str) for name in arms)):
            raise TypeError(
                f"arms must be a dict of arms, or a list of default arms' names, not {show(arms)}"
            )
        return read_design(document, chosen)
    whole = {str(name): arm.spec for name, arm in arms.items() if isinstance(arm, Pipeline)}
    document["arms"] = {
        name: None
        if str(name) in whole
        else config.plain({"steps": arm} if isinstance(arm, list | tuple) else arm)
        for name, arm in arms.items()
    }
    design = read_design(document, chosen)
    for name, spec in whole.items():
        own = config.plain(replace(spec, seed=None)) | {
            key: document[key] for key in SECTIONS if key in document
        }
        design.arms[name] = _candidates(own, {}, chosen)
    return design


def read_design(document: dict[str, Any], chosen: ModelChoice) -> Design:
    option_keys = list(Options.__dataclass_fields__)
    check_keys(document, [*KEYS, *option_keys, "arms"], "a study file")
    options = config.convert({k: v for k, v in document.items() if k in option_keys}, Options, "the study")
    shared = {key: value for key, value in document.items() if key in KEYS}
    if "arms" not in document:
        return Design({"config": _candidates(shared, {}, chosen)}, options, open_ended=True, source=document)
    listed = document["arms"]
    if not isinstance(listed, dict) or not 1 <= len(listed) <= MAX_ARMS:
        raise config.error(
            listed, f"arms must map 1 to {MAX_ARMS} names to their settings, as in 'none: {{}}'"
        )
    arms = {}
    for name, arm in listed.items():
        own = _mapping(arm, f"the arm {str(name)!r}")
        check_keys(own, [key for key in KEYS if key not in ("seed", "classes")], f"the arm {str(name)!r}")
        arms[str(name)] = _candidates(shared, own, chosen)
    return Design(arms, options, source=document)


def _mapping(value: Any, what: str) -> dict[str, Any]:
    if config.is_null(value):
        return {}
    if not isinstance(value, dict):
        raise config.error(value, f"{what} must be a mapping of 'key: value' lines")
    return value


def _candidates(shared: dict[str, Any], arm: dict[str, Any], chosen: ModelChoice) -> list[Candidate]:
    """Every combination of the strengths in the shared settings and the arm's own."""
    merged = shared | {key: value for key, value in arm.items() if key != "steps"}
    for section in SECTIONS:
        settings = _mapping(shared.get(section), section) | _mapping(arm.get(section), section)
        merged[section] = {key: {"try": v} if isinstance(v, list) else v for key, v in settings.items()}
    parts = [merged, {key: value for key, value in arm.items() if key == "steps"}]
    choices = dict(_choices(parts, ()))
    if math.prod(map(len, choices.values())) > MAX_STRENGTHS:
        raise config.error(arm or shared, f"an arm may try at most {MAX_STRENGTHS} combinations. List fewer")
    candidates = []
    for values in itertools.product(*choices.values()):
        filled, setting = parts, []
        for place, value in zip(choices, values, strict=True):
            filled = _replaced(filled, place, value)
            name = ".".join(key for key in place if isinstance(key, str) and key not in (*SECTIONS, "steps"))
            setting.append((name or "steps", config.convert(value, Any)))
        added = RunConfig.from_config(filled[1]).pipeline.steps
        candidates.append(Candidate(chosen.read(filled[0], added), tuple(setting)))
    return candidates


def _choices(value: Any, place: Place) -> Iterator[tuple[Place, list[Any]]]:
    if isinstance(value, dict) and list(value) == ["try"]:
        if not isinstance(value["try"], list) or not value["try"]:
            raise config.error(
                value["try"], f"{place[-1]} needs a list of strengths to try, such as [0.1, 0.2]"
            )
        yield place, value["try"]
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _choices(item, (*place, key))


def _replaced(tree: Any, place: Place, value: Any) -> Any:
    if not place:
        return value
    changed = copy.copy(tree)  # of the same type, which knows its line
    changed[place[0]] = _replaced(tree[place[0]], place[1:], value)
    return changed
