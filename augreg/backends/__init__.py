"""Back ends: the only code that touches pixels. `cpu` is Numba kernels, and `tensor` is torch code."""
