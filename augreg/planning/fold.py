"""Fold the drawn actions into as few passes over the pixels as their order allows."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from augreg.ops import plan
from augreg.ops.plan import Filter, Foreign, Mix, Pass, Sizes, Stage, Table
from augreg.planning.geometry import to_warp
from augreg.steps.base import Action, Effect, Move, Ripple


def fold(actions: Iterable[Action], sizes: Sizes, border: int, fill: float) -> tuple[list[Stage], Sizes]:
    """The stages, and the sizes that come out of them."""
    stages: list[Stage] = []
    motions: list[Move | Ripple] = []
    effects: list[Effect] = []

    def close_pass(convert: bool = True) -> None:
        nonlocal sizes
        # The user's pixels, and another library's, must be converted before anything works on them in place.
        raw = not stages or isinstance(stages[-1], Foreign)
        if motions or effects or (raw and convert):
            warp = to_warp(motions, sizes, border, fill) if motions or raw else None
            sizes = warp.sizes if warp else sizes
            stages.append(Pass(warp, *_program(effects, len(sizes))))
        motions.clear()
        effects.clear()

    for action in actions:
        if isinstance(action, (Move, Ripple)):
            if effects or (motions and isinstance(motions[-1], Move) and motions[-1].ends_warp):
                close_pass()
            motions.append(action)
        elif isinstance(action, Effect) and action.operation < plan.SHARPNESS:
            effects.append(action)
        else:
            close_pass(convert=not isinstance(action, Foreign))
            if isinstance(action, Effect):
                table = _program([action._replace(parameters=action.parameters or (0,))], len(sizes))[1]
                stages.append(Filter(action.operation, table))
            elif (
                isinstance(action, Mix)
                and isinstance(stages[-1], Mix)
                and not (stages[-1].shares * action.shares).any()
            ):
                stages[-1] = _either(stages[-1], action)
            else:
                stages.append(action)
            if isinstance(action, Foreign) and action.sizes is not None:
                sizes = action.sizes
    close_pass()
    return stages, sizes


def _program(effects: list[Effect], count: int) -> tuple[np.ndarray, Table]:
    program: list[tuple[int, int]] = []
    columns: list[Any] = []
    for operation, on, parameters in effects:
        program.append((operation, len(columns)))
        columns += [1 if on is None else on, *parameters]
    constants = [0 if isinstance(column, np.ndarray) else column for column in columns]
    table = np.array([constants], np.float32).repeat(count, axis=0)
    for index, column in enumerate(columns):
        if column is not constants[index]:
            table[:, index] = column
    return np.array(program, np.int32).reshape(-1, 2), table


def _either(first: Mix, second: Mix) -> Mix:
    """One stage for two that touch different samples, so that each partner is still unmixed."""
    takes = second.shares > 0
    return Mix(
        np.where(takes, second.partners, first.partners),
        np.where(takes[:, None], second.table, first.table),
        first.shares + second.shares,
    )
