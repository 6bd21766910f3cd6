"""The CPU back end: kernels compiled by Numba, on (N, C, H, W) NumPy arrays."""

from augreg.backends.numba.schedule import NumbaBackend

BACKEND = NumbaBackend()
