"""A plan without ids holds the draws of the pipeline's next call, which users take for those of the last one."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

from augreg.core.keys import numbered
from augreg.engine.route import Route
from augreg.ops.plan import Plan
from augreg.targets.base import Read

ToSource = Callable[[Any, Plan], Any]
_OTHER_CALLS = 16  # whose draws show whether the geometry is random


def warning_if_unused(to_source: ToSource, route: Route, plan: Plan, read: Read) -> ToSource:
    """`to_source`, with a warning if the geometry is random, and no call has had this plan's draws by then."""
    origin, number = place = route.counter.take(0)
    sizes, drawn = plan.source_sizes, _geometry(plan)

    def differs(start: int) -> bool:
        return (
            _geometry(
                route.plan(sizes, read.classes, numbered(origin, start, len(sizes)), regions=read.regions)
            )
            != drawn
        )

    def checked(predictions: Any, own: Plan) -> Any:
        starts = [max(number + call * len(sizes), 0) for call in range(-1, _OTHER_CALLS)]
        if route.counter.take(0) == place and any(map(differs, starts)):
            warnings.warn(
                "this plan holds the random draws of the pipeline's next call, so it can't undo an earlier one. Give "
                "the call and plan() the same ids= and epoch=, or use pipeline.for_eval()",
                stacklevel=3,
            )
        return to_source(predictions, own)

    return checked


def _geometry(plan: Plan) -> list[bytes]:
    lattices = (
        one for warp in plan.warps if warp.lattices is not None for one in warp.lattices if one is not None
    )
    return [array.tobytes() for array in (plan.matrices, *(warp.waves for warp in plan.warps), *lattices)]
