"""Which step a name in a file stands for.

A user's step may share its name with a built-in one that came later. Files then say `custom.Gamma` or
`augreg.Gamma`. A bare name means the user's step if that takes the arguments given, because it did so when the
file was written.
"""

from __future__ import annotations

import dataclasses
from typing import Any

from augreg.core.checks import show, suggest
from augreg.io import config

_BUILT_IN: dict[str, type] = {}
_CUSTOM: dict[str, type] = {}  # a later class replaces an earlier one of its name, as in a notebook
_PREFIXES = {"augreg": _BUILT_IN, "custom": _CUSTOM}
# No file has ever meant a user's step by one of these.
_ALWAYS_BUILT_IN = """
    Albumentations AutoContrast Blur CenterCrop CenterResizedCrop ColorJitter CutMix Elastic Equalize Erase Flip
    GaussianNoise Grayscale LabelNoise LabelSmoothing Mask MixUp Normalize OneOf Orient Posterize RandAugment
    RandomCrop RandomResizedCrop Resize Rotate Rotate90 SaltAndPepper Scale Shear Shift Solarize Tilt TrivialAugment
""".split()  # noqa: SIM905


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("augreg.")


def register(kind: type) -> None:
    (_BUILT_IN if is_built_in(kind) else _CUSTOM)[kind.__name__] = kind


def built_in(name: str) -> type:
    return _BUILT_IN[name]


def name_in_file(kind: type) -> str:
    name = kind.__name__
    if not dataclasses.is_dataclass(kind):
        raise ValueError(f"the step {name} can't be saved: it must be a dataclass")
    if is_built_in(kind):
        return f"augreg.{name}" if name in _CUSTOM and name not in _ALWAYS_BUILT_IN else name
    return f"custom.{name}" if dataclasses.is_dataclass(_BUILT_IN.get(name)) else name


def from_config(value: Any) -> Any:
    """A step from `Flip`, `Rotate: 15` or `Rotate: {degrees: 15}`."""
    if isinstance(value, dict) and len(value) > 1:
        raise config.error(
            list(value)[1],
            f"one step has the keys {show(list(map(str, value)))}. Start each step with '- ', and indent "
            "its arguments further than its name",
        )
    name, arguments = next(iter(value.items())) if isinstance(value, dict) and value else (value, None)
    kind = _find(name, arguments)
    fields = dataclasses.fields(kind)
    if fields and not isinstance(arguments, dict) and not config.is_null(arguments):
        arguments = {fields[0].name: arguments}
    with config.located(name):
        return config.build(kind, arguments, name)


def _find(name: Any, arguments: Any) -> type:
    prefix, _, bare = name.rpartition(".") if isinstance(name, str) else ("", "", "")
    if prefix:
        tables = [_PREFIXES.get(prefix, {})]
    else:
        tables = [_BUILT_IN] if bare in _ALWAYS_BUILT_IN else [_CUSTOM, _BUILT_IN]
    kinds = [table[bare] for table in tables if dataclasses.is_dataclass(table.get(bare))]
    if kinds:
        given = set(arguments) if isinstance(arguments, dict) else set()
        fitting = (kind for kind in kinds if given <= {field.name for field in dataclasses.fields(kind)})
        return next(fitting, kinds[0])
    if prefix == "custom":
        raise config.error(name, f"{bare} is a step of your own. Import its class before you load this file")
    known = [key for key, kind in (_CUSTOM | _BUILT_IN).items() if dataclasses.is_dataclass(kind)]
    raise config.error(name, f"{show(config.plain(name))} is not a step.{suggest(name, known)}")
