"""A slow float64 pipeline that takes one sample and one step at a time, and shares no code with augreg.

It starts from the steps and a seed, so a mistake in the planner shows as well as one in a kernel. Beside each value
it carries a bound on what float32 rounding can do to it, which is large only where the value lies on a threshold.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

import augreg as ar
from tests.support.reference import geometry, tones, values
from tests.support.reference.draws import Draws, sample_key
from tests.support.reference.tones import Bounded
from tests.support.reference.warp import Canvas

LEFT_OUT = -1  # the branch of the samples that a choice passes over
MIXERS = (ar.MixUp, ar.CutMix)


def assert_matches(out, expected, name=""):
    """`expected` is a result of `run`."""
    right, slack = expected
    assert tuple(out.shape) == right.shape
    error = np.abs(np.asarray(out, np.float64) - right)
    if (wrong := ~(error <= slack)).any():
        at = np.unravel_index(np.where(wrong, error, 0).argmax(), error.shape)
        raise AssertionError(
            f"{name}: {wrong.sum()} of {wrong.size} values are wrong. At {tuple(map(int, at))}: {float(out[at]):.6f}, "
            f"not {right[at]:.6f} ± {slack[at]:.1e}"
        )


def run(
    images, ids, epoch, *, steps, seed, border="constant", fill=0.0, interpolation="bilinear", classes=None
):
    """What `ar.Pipeline` makes of channels-last `images`: (N, C, H, W) values, and how far off each may be."""
    keys = [sample_key(seed, epoch, one, list(ids[:n]).count(one)) for n, one in enumerate(ids)]
    canvases = [Canvas(image, border, fill, interpolation) for image in images]
    taken = [set() for _ in images]  # each sample's (choice, branch) pairs
    in_warp, unmixed, mixed = [], None, set()
    for entry in _in_order(steps):
        step = entry.step
        stream = entry.path[-1][0] if isinstance(step, Turn) else entry.name
        reached = {n: Draws(key, stream) for n, key in enumerate(keys) if taken[n] >= set(entry.path)}
        lucky = {n: draws for n, draws in reached.items() if draws.uniform() < getattr(step, "p", 1)}
        if _branches(step):
            for n in reached:
                taken[n].add((entry.name, _pick(step, lucky[n]) if n in lucky else LEFT_OUT))
            continue
        if _does_nothing(step):
            continue
        moves = type(step).__name__ in geometry.STEPS
        # A warp ends for the whole batch, also for the samples that don't get the step that ends it.
        if not (moves and _joins(entry, in_warp)):
            in_warp.clear()
            for canvas in canvases:
                canvas.finish()
        if moves:
            in_warp.append(entry)
            for n, draws in reached.items():
                if form := step if n in lucky else step.for_eval():
                    geometry.STEPS[type(form).__name__](form, draws, canvases[n])
        elif isinstance(step, MIXERS):
            boxes = {n: tones.mixing(step, draws, n, canvases) for n, draws in lucky.items()}
            boxes = {n: box for n, box in boxes.items() if box[1].any()}
            if unmixed is None or mixed & set(boxes):  # mixers in a row that share no sample act at once
                unmixed, mixed = [canvas.image for canvas in canvases], set()
                clamped = [canvas.clamps for canvas in canvases]
            mixed |= set(boxes)
            for n, (partner, weights) in boxes.items():
                canvases[n].clamps &= clamped[partner]
                pairs = zip(unmixed[n], unmixed[partner], strict=True)
                canvases[n].image = Bounded(
                    *(own + weights * (other - own) for own, other in pairs)
                ).rounded()
            continue
        else:
            for n, draws in lucky.items():
                canvases[n].clamps &= tones.keeps_unit_range(step)
                canvases[n].image = tones.STEPS[type(step).__name__](step, draws, canvases[n].image).rounded()
        unmixed = None
    return tuple(
        np.stack(part).transpose(0, 3, 1, 2) for part in zip(*(one.finish() for one in canvases), strict=True)
    )


class Entry(NamedTuple):
    step: object
    name: str  # of its random stream
    path: tuple  # the (choice, branch) pairs that lead to it


def _branches(step):
    if isinstance(step, ar.OneOf | ar.Group):
        own = [[one] for one in step.steps] if isinstance(step, ar.OneOf) else [step.steps]
        crops = step.for_eval() if step.p < 1 else None
        crops = () if crops is None else crops.steps if isinstance(step, ar.Group) else [crops]
        return {**dict(enumerate(own)), **({LEFT_OUT: crops} if crops else {})}
    if isinstance(step, ar.Always):
        return {0: step.steps}
    if isinstance(step, ar.SomeOf):
        turns = (step.n or len(step.steps)) if step.shuffle or step.replace else len(step.steps)
        return {0: [Turn(step, index) for index in range(turns)]}
    if isinstance(step, Turn):
        steps = step.owner.steps
        return {n: [one] for n, one in enumerate(steps if step.takes_any else [steps[step.index]])}
    return {0: step.expand()} if isinstance(step, ar.TrivialAugment | ar.RandAugment) else {}


class Turn(NamedTuple):
    """One place in the order of a SomeOf."""

    owner: object
    index: int

    @property
    def takes_any(self):
        return self.owner.shuffle or self.owner.replace

    def pick(self, draws):
        owner, count = self.owner, len(self.owner.steps)
        if owner.replace:
            picks = [draws.integer(0, count - 1) for _ in range(owner.n or count)]
        else:
            picks = draws.several(count).argsort().tolist()[: owner.n]
        if not self.takes_any:
            return 0 if self.index in picks else LEFT_OUT
        return (picks if owner.shuffle else sorted(picks))[self.index]


def _pick(step, draws):
    if isinstance(step, Turn):
        return step.pick(draws)
    if not isinstance(step, ar.OneOf):
        return 0
    weights = np.array(step.weights or [1] * len(step.steps))
    return int((weights.cumsum() / weights.sum() <= draws.uniform()).sum())


def _in_order(steps, prefix="", path=(), seen=None):
    entries, seen = [], Counter() if seen is None else seen
    for step in steps:
        kind = type(step).__name__
        name, inside = f"{prefix}{kind}#{seen[kind]}", Counter()
        seen[kind] += 1
        branches = [
            _in_order(branch, f"{name}/", (*path, (name, number)), inside)
            for number, branch in _branches(step).items()
        ]
        entries += [Entry(step, name, path), *_interleaved(branches)]
    return entries


def _interleaved(branches):
    """Geometry that opens a branch acts first, unless a OneOf is nested there. Mixing waits for the other branches."""
    as_written = any(isinstance(entry.step, ar.OneOf) for branch in branches for entry in branch)
    ranked = []
    for branch in branches:
        opening = not as_written or branch[0].path[-1][1] == LEFT_OUT
        ranks = np.cumsum(np.diff([False, *(isinstance(entry.step, MIXERS) for entry in branch)]))
        for entry, rank in zip(branch, ranks, strict=True):
            step = entry.step
            opening &= type(step).__name__ in geometry.STEPS or bool(_branches(step)) or _does_nothing(step)
            ranked.append((-1 if opening else rank, entry))
    return [entry for _, entry in sorted(ranked, key=lambda pair: pair[0])]


def _does_nothing(step):
    return step == ar.Identity() or step == ar.ColorJitter(p=getattr(step, "p", 1))


def _joins(entry, earlier):
    if earlier and isinstance(earlier[-1].step, ar.CenterCrop):
        return False
    # A letterbox's padding must not show what an earlier step has cut away.
    return not isinstance(entry.step, ar.Letterbox) or all(
        isinstance(one.step, ar.Flip | ar.Resize | ar.RandomResize | ar.Orient)
        or any(dict(entry.path).get(choice, branch) != branch for choice, branch in one.path)
        for one in earlier
    )
