"""Plan many calls at once. Draws are keyed, so each sample gets what it would have got anyway."""

from __future__ import annotations

from typing import NamedTuple

from augreg.core.keys import numbered
from augreg.ops.plan import Plan, Samples
from augreg.ops.stages import Sizes, all_equal
from augreg.planning.program import Program

_MOST_SAMPLES = 4096  # past this, planning is no cheaper for each sample
_MOST_CALLS = 256
_GROWTH = 16  # a size that comes only twice in a row then wastes little


class _Planned(NamedTuple):
    context: tuple[object, ...]
    first: int
    plan: Plan


class Lookahead:
    """For calls without ids, on the bet that the next ones bring images of the same size."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._possible = not (program.reads_classes or program.needs_epoch)
        self._planned: _Planned | None = None

    def serves(self, sizes: Sizes) -> bool:
        # A user's `draw` is called with each batch as it comes.
        small = len(sizes) <= (1 if self._program.has_custom_steps else _MOST_SAMPLES // 2)
        return self._possible and small and all_equal(sizes)

    def plan(self, sizes: Sizes, origin: tuple[int, ...], number: int) -> Plan:
        count, planned = len(sizes), self._planned
        context = (origin, sizes[0].tobytes(), count)
        known = planned is not None and planned.context == context
        if (
            planned is None
            or not known
            or not 0 <= number - planned.first <= len(planned.plan) - count
            or (number - planned.first) % count
        ):
            calls = (
                min(_GROWTH * len(planned.plan) // count, _MOST_CALLS, _MOST_SAMPLES // count)
                if planned and known
                else 1
            )
            keys = numbered(origin, number, calls * count).hashed(self._program.seed)
            samples = Samples(keys, sizes[:1].repeat(len(keys), axis=0), batch_sizes=[count] * calls)
            self._planned = planned = _Planned(context, number, self._program.plan(samples))
        start = number - planned.first
        return Plan(planned.plan.drawn, slice(start, start + count))
