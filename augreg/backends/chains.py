"""Lower a chain of warps, which interpolates once.

An output pixel goes back through links. Each adds its displacement field, applies its matrix, and brings the result
inside its canvas by its border, and the last one's canvas is the source. The coverages multiply. A warp whose border
a sample never meets is merged into the next link, so most samples end up with one matrix and its cheapest path.

The filter is the best one among the warps that don't merely copy. It is widened by the most that the image has shrunk
after any warp that antialiases.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from augreg.backends import sampling
from augreg.backends.sampling import (
    AREA,
    BORDER,
    COPY,
    FILTER,
    FILTERED,
    FLOOR,
    INTERPOLATED,
    LANCZOS3,
    LINEAR,
    LINKS,
    NEAREST,
    PATH,
    POINT,
    RADIUS_X,
    RADIUS_Y,
    RESIZE,
    LoweredWarp,
    copies,
    snap,
    widest_radius,
)
from augreg.core.jit import helper, kernel
from augreg.ops.stages import CONSTANT, EDGE, FILLING, SHARP, WRAP, Bools, Warp

# A link's row has the matrix and the BORDER where a geometry row has them. HEIGHT and WIDTH are its canvas's. Its
# waves are a range of the chain's. LATTICE is an address or 0, and STEP_X and STEP_Y are its cells for one pixel.
HEIGHT, WIDTH = 9, 10
FIRST_WAVE, LAST_WAVE, LATTICE, ROWS, COLUMNS, STEP_X, STEP_Y, LINK = range(13, 21)

_IDENTITY = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
# From which shrink on a warp antialiases, if it is not along the axes.
_LEAST_SHRINKS = {None: 1.9999, True: 1.0001, False: math.inf}
_ON_THE_SIDE = 1e-6  # pixels


def lower(warps: Sequence[Warp], clamp: Bools | bool = False) -> LoweredWarp:
    """Its numbers are float64. A sample's unused links are all zeros."""
    first, count = warps[0], len(warps[0].sizes)
    fill, best = np.array(first.fill, np.float32), max(warps, key=sampling.filter_of).interpolation
    if len(warps) == 1 and first.is_plain:
        return LoweredWarp(*sampling.invert(first, clamp), first.sizes, fill, best)

    rows, sizes = np.empty((len(warps), count, sampling.COLUMNS)), np.empty((len(warps) + 1, count, 2))
    fields, lattices = np.zeros((len(warps), count, 3)), {}
    waves, settings, wave_count = [], [], 0
    sizes[0] = first.source_sizes
    for at, warp in enumerate(warps):
        waves.append(sampling.indexed_waves(warp))
        sampling.resolve(warp, waves[-1], rows[at])
        sizes[at + 1] = warp.sizes
        least = _LEAST_SHRINKS[warp.interpolation == "area" or warp.antialias]
        settings.append((least, wave_count, wave_count := wave_count + warp.waves.shape[1]))
        for n, lattice in enumerate(() if warp.lattices is None else warp.lattices):
            if lattice is not None:
                lattices[address := lattice.ctypes.data] = lattice
                fields[at, n] = address, *lattice.shape[:2]
    all_waves = np.concatenate(waves, axis=1) if wave_count else waves[0]
    geometry, links = np.empty((count, sampling.COLUMNS)), np.zeros((count, len(warps), LINK))
    # OpenCV enlarges by area too, with a box that is narrower than a pixel.
    narrowest = (
        1e-3 if any(warp.interpolation == "area" and warp.antialias is False for warp in warps) else 1.0
    )
    _join(
        rows,
        sizes,
        fields,
        np.array(settings),
        all_waves,
        sampling.reductions_of(first),
        narrowest,
        geometry,
        links,
    )
    geometry[:, sampling.CLAMP] = clamp
    return LoweredWarp(geometry, all_waves, warps[-1].sizes, fill, best, links, lattices)


def lower_for_masks(warps: Sequence[Warp]) -> LoweredWarp:
    """All of a plan's warps as one chain, by the nearest rule."""
    return lower([warp._replace(interpolation="nearest") for warp in warps])


@helper
def _matrix(row: Any) -> Any:
    return row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7], row[8]


@helper
def _product(m: Any, n: Any) -> Any:
    return (
        snap(m[0] * n[0] + m[1] * n[3] + m[2] * n[6], 1e-10),
        snap(m[0] * n[1] + m[1] * n[4] + m[2] * n[7], 1e-10),
        snap(m[0] * n[2] + m[1] * n[5] + m[2] * n[8], 1e-9),
        snap(m[3] * n[0] + m[4] * n[3] + m[5] * n[6], 1e-10),
        snap(m[3] * n[1] + m[4] * n[4] + m[5] * n[7], 1e-10),
        snap(m[3] * n[2] + m[4] * n[5] + m[5] * n[8], 1e-9),
        m[6] * n[0] + m[7] * n[3] + m[8] * n[6],
        m[6] * n[1] + m[7] * n[4] + m[8] * n[7],
        m[6] * n[2] + m[7] * n[5] + m[8] * n[8],
    )


@helper
def _copies(m: Any) -> bool:
    return m[6] == 0 and m[7] == 0 and copies(m[0], m[1], m[2], m[3], m[4], m[5])


@helper
def _overhangs(m: Any, size: Any, source: Any) -> tuple[float, float]:
    """The least and the most by which the map puts a canvas's corners outside the source, along either axis."""
    least, most = math.inf, -math.inf
    for corner in range(4):
        x, y = (corner & 1) * size[1] - 0.5, (corner >> 1) * size[0] - 0.5
        depth = max(m[6] * x + m[7] * y + m[8], sampling.LEAST_DEPTH)
        across = abs((m[0] * x + m[1] * y + m[2]) / depth - (source[1] - 1) / 2) - source[1] / 2
        down = abs((m[3] * x + m[4] * y + m[5]) / depth - (source[0] - 1) / 2) - source[0] / 2
        least, most = min(least, across, down), max(most, across, down)
    return least, most


@helper
def _shrinks(m: Any, size: Any) -> tuple[float, float]:
    """How far the source moves along each of its axes for one pixel, at the center of a canvas."""
    x, y = (size[1] - 1) / 2, (size[0] - 1) / 2
    depth = max(m[6] * x + m[7] * y + m[8], sampling.LEAST_DEPTH)
    u, v = (m[0] * x + m[1] * y + m[2]) / depth, (m[3] * x + m[4] * y + m[5]) / depth
    across, down = (
        (m[0] - u * m[6]) ** 2 + (m[1] - u * m[7]) ** 2,
        (m[3] - v * m[6]) ** 2 + (m[4] - v * m[7]) ** 2,
    )
    return math.sqrt(across) / depth, math.sqrt(down) / depth


@helper
def _is_bent(field: Any, settings: Any, waves: Any) -> bool:
    bent = field[0] != 0
    for k in range(int(settings[1]), int(settings[2])):
        bent = bent or waves[k, 3] != 0 or waves[k, 4] != 0
    return bent


@kernel
def _join(
    rows: Any, sizes: Any, fields: Any, settings: Any, waves: Any, reductions: Any, narrowest_box: float,
    geometry: Any, links: Any,
) -> None:  # fmt: skip
    last = len(rows) - 1
    for n in range(len(geometry)):
        kind, bent = -1.0, False
        for k in range(last + 1):
            bent = bent or _is_bent(fields[k, n], settings[k], waves[n])
            if rows[k, n, PATH] != COPY or fields[k, n, 0] != 0:
                kind = max(kind, rows[k, n, FILTER])

        # From the source on: the whole map, and how far its filter is widened.
        whole, radius_x, radius_y, aliases = _IDENTITY, 0.0, 0.0, False
        for k in range(last + 1):
            row = rows[k, n]
            if kind == FLOOR and row[PATH] != COPY:
                row[2], row[5] = row[2] - abs(row[0] + row[1]) / 2, row[5] - abs(row[3] + row[4]) / 2
            whole = _product(whole, _matrix(row))
            if row[PATH] != COPY and settings[k, 0] < math.inf:
                across, down = _shrinks(whole, sizes[k + 1, n])
                radius_x, radius_y = max(radius_x, across), max(radius_y, down)
                sideways = whole[0] == 0 and whole[4] == 0 and not bent
                shrink = max(across, down) * (reductions[n] if len(reductions) else 1.0)
                aliases = aliases or shrink > (1.0001 if sideways else settings[k, 0])

        # From the output back: the links.
        count, pending, canvas = 0, _IDENTITY, sizes[last + 1, n]
        for k in range(last, -1, -1):
            link, source = links[n, count], sizes[k, n]
            pending, is_bent = (
                _product(_matrix(rows[k, n]), pending),
                _is_bent(fields[k, n], settings[k], waves[n]),
            )
            meets_border = is_bent or _overhangs(pending, canvas, source)[1] > _ON_THE_SIDE
            if meets_border or k == 0 or _is_bent(fields[k - 1, n], settings[k - 1], waves[n]):
                for column in range(9):
                    link[column] = pending[column]
                link[HEIGHT], link[WIDTH] = source[0], source[1]
                link[BORDER] = rows[k, n, BORDER] if meets_border else EDGE
                if is_bent:
                    link[FIRST_WAVE], link[LAST_WAVE] = settings[k, 1], settings[k, 2]
                    link[LATTICE], link[ROWS], link[COLUMNS] = (
                        fields[k, n, 0],
                        fields[k, n, 1],
                        fields[k, n, 2],
                    )
                    link[STEP_X] = (link[COLUMNS] - 1) / max(canvas[1] - 1, 1)
                    link[STEP_Y] = (link[ROWS] - 1) / max(canvas[0] - 1, 1)
                count, pending, canvas = count + 1, _IDENTITY, source

        outer, inner, border = links[n, 0], links[n, count - 1], links[n, 0, BORDER]
        single = count == 1 and not bent and border != WRAP
        if count == 1 and not bent and _overhangs(whole, sizes[last + 1, n], sizes[0, n])[1] <= _ON_THE_SIDE:
            border = CONSTANT  # which has the shortest loop
        elif count == 2 and not bent and border in FILLING:
            # Where a canvas is the whole source, resized, a sharp side of the one is a sharp side of the other.
            least, most = _overhangs(_matrix(inner), (outer[HEIGHT], outer[WIDTH]), sizes[0, n])
            if max(-least, most) <= _ON_THE_SIDE and (
                border == SHARP or kind <= POINT or _copies(_matrix(outer))
            ):
                single, border = True, SHARP

        if single and _copies(whole):
            path = COPY
        elif kind <= POINT:
            path = NEAREST
        elif single and whole[1] == 0 and whole[3] == 0 and whole[6] == 0 and whole[7] == 0:
            path = RESIZE
        else:
            path = FILTERED if aliases or kind >= LANCZOS3 else INTERPOLATED
        row, widest = geometry[n], widest_radius(sizes[0, n], sizes[last + 1, n])
        narrowest = narrowest_box if kind == AREA and path == RESIZE else 1.0
        widest = widest if path == RESIZE or (path == FILTERED and aliases) else 1.0
        for column in range(9):
            row[column] = whole[column]
        row[RADIUS_X], row[RADIUS_Y] = (
            min(max(radius_x, narrowest), widest),
            min(max(radius_y, narrowest), widest),
        )
        row[PATH], row[BORDER], row[LINKS] = path, border if single else EDGE, 0 if single else count
        row[FILTER] = LINEAR if path == COPY or (kind == AREA and path == INTERPOLATED) else max(kind, POINT)
