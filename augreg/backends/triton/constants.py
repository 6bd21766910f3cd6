"""The numbers that the host and the kernels agree on. A kernel can read only globals that are marked constant."""

import math

import triton.language as tl

from augreg.backends import sampling
from augreg.ops import color, noise, stages


def _numbered(start: int, stop: int) -> list[tl.constexpr]:
    return [tl.constexpr(number) for number in range(start, stop)]


BLOCK = tl.constexpr(256)  # pixels for each program

# Opcodes. Each of those below FIRST_POINT reads other pixels than its own, so a new launch must begin with it.
NOTHING, MIX, SHARPNESS, CONVOLUTION, DOWN, ACROSS, CONTRAST, AUTOCONTRAST, EQUALIZE = _numbered(0, 9)
NORMALIZE, BRIGHTNESS, SOLARIZE, SOLARIZE_ADD, POSTERIZE, GAMMA, LOOKUP_TABLE = _numbered(9, 16)
ERASE, SALT_AND_PEPPER, CHANNEL_GAIN = _numbered(16, 19)
GAUSSIAN_NOISE, SPECKLE_NOISE, POISSON_NOISE, ERASE_WITH_NOISE = _numbered(
    19, 23
)  # a normal draw for each value
SATURATION, HUE, COLOR_MATRIX = _numbered(23, 26)  # these combine the channels
FIRST_POINT = NORMALIZE

# The columns of an instruction, of a job, and of a listed source. `lowering` and `sources` explain them.
OPCODE, PARAMETERS, PARAMETER_STRIDE, INSTRUCTION_COLUMNS = _numbered(0, 4)
SAMPLE, START, STOP, HEIGHT, WIDTH, PLACE, TARGET, NEXT_JOB, JOB_COLUMNS = _numbered(0, 9)
SOURCE_COLUMNS = tl.constexpr(7)

# How a sweep gets its pixels.
READ, BILINEAR, BICUBIC, NEAREST = _numbered(0, 4)

RADIUS_X, RADIUS_Y = tl.constexpr(sampling.RADIUS_X), tl.constexpr(sampling.RADIUS_Y)
PATH, COPY, BORDER = map(tl.constexpr, (sampling.PATH, sampling.COPY, sampling.BORDER))
CLAMP, GEOMETRY_COLUMNS = tl.constexpr(sampling.CLAMP), tl.constexpr(sampling.COLUMNS)
ROUND, LEAST_DEPTH, TAU = map(tl.constexpr, (sampling.ROUND, sampling.LEAST_DEPTH, math.tau))
CONSTANT, REFLECT, EDGE, SHARP = map(
    tl.constexpr, (stages.CONSTANT, stages.REFLECT, stages.EDGE, stages.SHARP)
)

RED, GREEN, BLUE, FLAT = map(tl.constexpr, (*color.LUMA, color.FLAT))
SPREAD, MULTIPLY_1, MULTIPLY_2 = map(tl.constexpr, (noise.SPREAD, noise.MULTIPLY_1, noise.MULTIPLY_2))
L4, L3, L2, L1, L0 = map(tl.constexpr, noise.LOG2_MANTISSA)
Q6, Q5, Q4, Q3, Q2, Q1, Q0 = map(tl.constexpr, noise.QUANTILE)
POISSON_EXACT_BELOW, POISSON_TERMS = map(tl.constexpr, (noise.POISSON_EXACT_BELOW, noise.POISSON_TERMS))
