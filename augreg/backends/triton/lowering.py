"""Lower stages to the tables that the fused kernel reads.

A pass is a warp or a mix, and all operations up to the next one. Most operations read only their own pixel, but
contrast or a blur needs the whole image so far. Each sample's work is cut into jobs at just those of them that it
drew. A sweep is one launch: every sample's first job, then the second of those that have one, and so on. So one
round of RandAugment takes two sweeps, however many operations it could have drawn.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from augreg.backends import sampling
from augreg.backends.sampling import LoweredWarp
from augreg.backends.triton import constants as c
from augreg.core.rng import Ints
from augreg.ops import color, filters, noise
from augreg.ops.stages import Bools, Effect, Mix, Parameter, Sizes, Stage, Warp

OPCODES = {
    color.normalize: [c.NORMALIZE],
    color.brightness: [c.BRIGHTNESS],
    color.contrast: [c.CONTRAST],
    color.saturation: [c.SATURATION],
    color.hue: [c.HUE],
    color.solarize: [c.SOLARIZE],
    color.solarize_add: [c.SOLARIZE_ADD],
    color.gamma: [c.GAMMA],
    color.posterize: [c.POSTERIZE],
    color.color_matrix: [c.COLOR_MATRIX],
    color.lookup_table: [c.LOOKUP_TABLE],
    color.autocontrast: [c.AUTOCONTRAST],
    color.equalize: [c.EQUALIZE],
    filters.sharpness: [c.SHARPNESS],
    filters.separable_convolution: [c.DOWN, c.ACROSS],
    filters.convolution: [c.CONVOLUTION],
    noise.gaussian_noise: [c.GAUSSIAN_NOISE],
    noise.speckle_noise: [c.SPECKLE_NOISE],
    noise.poisson_noise: [c.POISSON_NOISE],
    noise.channel_gain: [c.CHANNEL_GAIN],
    noise.salt_and_pepper: [c.SALT_AND_PEPPER],
    noise.erase: [c.ERASE],
    noise.erase_with_noise: [c.ERASE_WITH_NOISE],
}
_SAMPLERS = {"bilinear": c.BILINEAR, "bicubic": c.BICUBIC, "nearest": c.NEAREST}
HISTOGRAM_BINS = 256

_BINS = np.zeros(c.FIRST_POINT.value, np.int64)  # how many statistics of each channel an opcode needs
_BINS[[c.CONTRAST.value, c.AUTOCONTRAST.value, c.EQUALIZE.value]] = 2, 2, HISTOGRAM_BINS


class Sweep(NamedTuple):
    """A job runs instruction START - 1, which may read the whole image, and then those up to STOP.

    It reads at PLACE and writes at TARGET, both counted in the pixels of one plane. If it has a NEXT_JOB, it writes
    to the next sweep's buffer, and otherwise to the pass's output.
    """

    jobs: Ints  # (JOB_COLUMNS, jobs), in the order of their samples
    places: Ints  # PLACE, and the end of the last image
    bins: Ints  # of the statistics that each job needs from the one before it

    def span(self, rows: slice) -> slice:
        return slice(*self.jobs[c.SAMPLE.value].searchsorted((rows.start, rows.stop)).tolist())


class FusedPass(NamedTuple):
    sampler: int
    geometry: NDArray[np.floating]  # each row ends with its waves
    fill: NDArray[np.float32]
    code: Ints  # (instructions, INSTRUCTION_COLUMNS). The first is a mix or nothing, and the last is nothing
    parameters: NDArray[np.float32]
    sweeps: list[Sweep]
    sizes: Sizes
    mix: Mix | None

    @property
    def arrays(self) -> list[NDArray[Any]]:
        """What the device needs."""
        return [self.geometry, self.fill, self.code, self.parameters, *(sweep.jobs for sweep in self.sweeps)]


def lower(stages: Sequence[Stage], count: int, channels: int) -> Iterator[FusedPass | Effect]:
    """An operation that has no opcode stays as it is, for its own torch code."""
    clamps, at = iter(sampling.clamped(stages, count)), 0
    while at < len(stages):
        stage = stages[at]
        if isinstance(stage, Effect) and stage.operation not in OPCODES:
            yield stage
            at += 1
            continue
        warp = sampling.lower_warp(stage, next(clamps)) if isinstance(stage, Warp) else None
        if isinstance(stage, Warp | Mix):
            sizes, at = stage.sizes, at + 1
        effects = []
        while at < len(stages) and isinstance(effect := stages[at], Effect) and effect.operation in OPCODES:
            effects.append(effect)
            at += 1
        yield _fuse(warp, stage if isinstance(stage, Mix) else None, effects, sizes, channels)


def geometry_rows(warp: LoweredWarp) -> NDArray[np.floating]:
    if not warp.waves.size:
        return warp.geometry
    return np.concatenate([warp.geometry, warp.waves.reshape(len(warp.waves), -1)], axis=1)


def _fuse(
    warp: LoweredWarp | None, mix: Mix | None, effects: list[Effect], sizes: Sizes, channels: int
) -> FusedPass:
    blocks = [_block([] if mix is None else [mix.offsets, mix.amounts, mix.boxes])]
    code = [((c.NOTHING if mix is None else c.MIX).value, 0, blocks[0].shape[1])]
    cuts: dict[int, Bools | None] = {}
    start = blocks[0].size
    for effect in effects:
        blocks.append(block := _block(_parameters(effect), effect.on))
        for opcode in OPCODES[effect.operation]:
            if opcode.value < c.FIRST_POINT.value:
                cuts[len(code)] = effect.on
            code.append((opcode.value, start, block.shape[1] if len(block) > 1 else 0))
        start += block.size
    instructions = np.array([*code, (c.NOTHING.value, 0, 0)], np.int64)
    parameters = np.concatenate([block.ravel() for block in blocks])
    sweeps = _sweeps(instructions[:, c.OPCODE.value], cuts, sizes)
    if warp is None:
        unused = np.zeros((1, sampling.COLUMNS), np.float32)
        return FusedPass(c.READ.value, unused, unused, instructions, parameters, sweeps, sizes, mix)
    sampler, fill = _SAMPLERS[warp.interpolation].value, np.full(channels, warp.fill)
    return FusedPass(sampler, geometry_rows(warp), fill, instructions, parameters, sweeps, sizes, None)


def _parameters(effect: Effect) -> list[Parameter]:
    """In their declared order. An array is the length of its first axis, and then its values."""
    values: list[Parameter] = []
    for name in effect.operation.parameters:
        value = effect.parameters[name]
        values += [np.shape(value)[1], value] if name in effect.operation.arrays else [value]
    return values


def _block(values: Sequence[Parameter], on: Bools | None = None) -> NDArray[np.float32]:
    """Whether an operation is on, and then its parameters: a row for each sample, or one row that all share."""
    parts = [
        value.reshape(len(value), -1)
        if isinstance(value, np.ndarray) and value.ndim
        else np.full((1, 1), value)
        for value in (1 if on is None else on, *values)
    ]
    block = np.empty((max(map(len, parts)), sum(part.shape[1] for part in parts)), np.float32)
    column = 0
    for part in parts:
        block[:, column : column + part.shape[1]] = part
        column += part.shape[1]
    return block


def _sweeps(opcodes: Ints, cuts: dict[int, Bools | None], sizes: Sizes) -> list[Sweep]:
    count, end = len(sizes), len(opcodes) - 1
    pixels, samples, starts = sizes[:, 0] * sizes[:, 1], np.arange(count), np.ones(count, np.int64)
    places = finished = _running_total(pixels)
    sweeps = []
    while True:
        jobs = np.empty((c.JOB_COLUMNS.value, len(samples)), np.int64)
        jobs[c.SAMPLE.value], jobs[c.START.value], jobs[c.PLACE.value] = samples, starts, places[:-1]
        jobs[c.HEIGHT.value : c.WIDTH.value + 1] = sizes.take(samples, 0).T
        jobs[c.STOP.value], jobs[c.TARGET.value], jobs[c.NEXT_JOB.value] = end, finished[samples], -1
        stops = jobs[c.STOP.value]
        for at, on in reversed(cuts.items()):
            np.putmask(stops, starts <= at if on is None else (starts <= at) & on[samples], at)
        sweeps.append(Sweep(jobs, places, _BINS[opcodes[starts - 1]]))
        if not len(unfinished := np.flatnonzero(stops < end)):
            return sweeps
        samples, starts = samples[unfinished], stops[unfinished] + 1
        places = _running_total(pixels[samples])
        jobs[c.TARGET.value, unfinished] = places[:-1]
        jobs[c.NEXT_JOB.value, unfinished] = np.arange(len(unfinished))


def _running_total(values: Ints) -> Ints:
    totals = np.zeros(len(values) + 1, np.int64)
    np.cumsum(values, out=totals[1:])
    return totals
