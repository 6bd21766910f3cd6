"""The table of counterparts: for each transform of another library, the function that gives augreg's steps.

The converter, its tests and the table in docs/migrating.md all read `RULES`.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from augreg.steps.base import Step


class NoNativeForm(Exception):
    """A rule raises this, with the reason, for arguments that no step matches. The transform is then wrapped."""


Converter = Callable[..., Step | Sequence[Step]]  # takes the transform and its Context
_Converter = TypeVar("_Converter", bound=Converter)


class Rule(NamedTuple):
    names: tuple[str, ...]
    becomes: str
    convert: Converter
    own_p: bool

    @property
    def note(self) -> str:
        return " ".join((inspect.getdoc(self.convert) or "").split("\n\n")[0].split())


RULES: dict[str, Rule] = {}


def rule(*names: str, becomes: str, own_p: bool = False) -> Callable[[_Converter], _Converter]:
    """Register a function that gives the steps for a transform as it acts when it runs, so with p=1.

    `names` are such as "A.Blur", "timm.RandomErasing" and "tv.Resize", which covers torchvision's v1 and v2.
    `becomes` lists the steps' classes, with commas between. The first paragraph of the function's docstring is
    the note in the docs' table, for someone who ports by hand: it names units and defaults that differ.
    With `own_p`, the transform's `p` is not its chance to run, and the function deals with it.
    """

    def register(function: _Converter) -> _Converter:
        RULES.update(dict.fromkeys(names, Rule(names, becomes, function, own_p)))
        return function

    return register
