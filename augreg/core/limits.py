"""The sizes past which augreg refuses input instead of exhausting memory. docs/limits.md explains them."""

MAX_IMAGE_PIXELS = 2**28
MAX_SIDE = 2**22  # float32 still counts half pixels exactly
MAX_IMAGE_VALUES = 2**31 - 64  # kernels index one image with 32-bit integers
MAX_BATCH_VALUES = 2**30  # 4 GiB as float32
MAX_CLASSES = 100_000
MAX_OBJECTS = 10_000  # in one image
MAX_MASK_VALUES = 2**32  # the pixels of a batch's object masks, at a byte each
MAX_STEPS = 1_000
MAX_CONFIG_BYTES = 8 * 2**20
MAX_CONFIG_VALUES = 500_000
MAX_CONFIG_DEPTH = 32
SEEDS = (-(2**63), 2**64 - 1)  # the least and the greatest, as in torch
