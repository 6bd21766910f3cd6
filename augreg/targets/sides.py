"""Left and right: the pairs of classes or keypoints that trade places in a mirror image."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from augreg.core import limits
from augreg.core.checks import integer, show, suggest
from augreg.core.rng import Ints
from augreg.io import config
from augreg.ops.stages import REFLECT, REPEATING
from augreg.planning.program import Program

if TYPE_CHECKING:
    Member = str | int
else:

    class Member:
        """In a file, a bare whole number is an index, and a quoted one is a name."""

        @staticmethod
        def from_config(value):
            text = config.convert(value, str, "each of a pair")
            return (
                int(text)
                if text.isdecimal() and not getattr(value, "quoted", isinstance(value, str))
                else text
            )


Pairs = tuple[tuple[Member, Member], ...]

_OTHER = {"left": "right", "right": "left", "l": "r", "r": "l"}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^A-Za-z]+")


def checked_pairs(swap: Any) -> Pairs:
    if isinstance(swap, str) or not isinstance(swap, Iterable):
        raise TypeError(f"swap must be a list of pairs, such as [('left', 'right')], not {show(swap)}")
    pairs = []
    for pair in swap:
        members = [] if isinstance(pair, str) or not isinstance(pair, Iterable) else list(pair)
        if len(members) != 2:
            raise ValueError(f"swap must be a list of pairs, such as [(1, 2)], and it holds {show(pair)}")
        first, second = (
            str(one) if isinstance(one, str) else integer("an index in swap", one, 0, limits.MAX_CLASSES - 1)
            for one in members
        )
        pairs.append((first, second))
    return tuple(pairs)


def as_indexes(pairs: Pairs, names: Sequence[str] | None, how_to_name: str) -> tuple[tuple[int, int], ...]:
    def index(member: Member) -> int:
        if not isinstance(member, str):
            if names is not None and member >= len(names):
                raise ValueError(f"swap has the index {member}, but there are only {len(names)} names")
            return member
        if names is None:
            raise ValueError(f"swap names {member!r}, so the names are needed: {how_to_name}")
        if member not in names:
            raise ValueError(
                f"swap names {member!r}, which is not among the {len(names)} names.{suggest(member, names)}"
            )
        return names.index(member)

    indexes = tuple(
        dict.fromkeys((min(both), max(both)) for pair in pairs if (both := list(map(index, pair))))
    )
    members = [one for pair in indexes for one in pair]
    if len(set(members)) < len(members):
        twice = next(one for one in members if members.count(one) > 1)
        raise ValueError(
            f"swap has {names[twice] if names else twice!r} twice. Each has one mirror image only"
        )
    return indexes


def permutation(pairs: Sequence[Sequence[Any]], count: int) -> Ints:
    order = np.arange(count)
    for first, second in pairs:
        order[first], order[second] = second, first
    return order


def pairs_in(names: Sequence[str]) -> tuple[tuple[tuple[int, int], ...], list[str]]:
    """The pairs that the names show, and the names that have a side but no partner."""
    known = {_plain(name): index for index, name in enumerate(names)}
    partners = {
        index: next(
            (known[key] for other in _mirrored(name) if known.get(key := _plain(other), index) != index), -1
        )
        for index, name in enumerate(names)
    }
    paired = {one for one, other in partners.items() if partners.get(other) == one}
    alone = [name for index, name in enumerate(names) if index not in paired and _has_side(name)]
    return tuple((one, partners[one]) for one in sorted(paired) if one < partners[one]), alone


def refuse_reflection(program: Program, shown: str) -> None:
    if program.sampling.border == REFLECT:
        raise ValueError(f"border='reflect' would show {shown}. Use border='constant' or 'edge'")
    if any(own.border in REPEATING for own in program.samplings):
        warnings.warn(f"a step's reflected or wrapped border can show {shown}", stacklevel=1)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _has_side(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    return any(word in _OTHER for word in words) or name.lower().startswith(("left", "right"))


def _mirrored(name: str) -> Iterator[str]:
    """What the other side's name may be, likeliest first: from l_hip or LShoulder, from leftear, and from lwrist."""
    words, lower = [word.lower() for word in _WORD.findall(name)], name.lower()
    yield "".join(_OTHER.get(word, word) for word in words)
    for at, word in enumerate(words):
        yield "".join([*words[:at], _OTHER.get(word, word), *words[at + 1 :]])
    yield re.sub("left|right", lambda match: _OTHER[match[0]], lower)
    yield re.sub("^[lr]", lambda match: _OTHER[match[0]], lower)
    yield re.sub("[lr]$", lambda match: _OTHER[match[0]], lower)
