"""The CUDA back end. Wherever Triton fails, it warns once and runs the torch back end's tensor code instead."""

from augreg.backends.triton.fallback import TritonBackend

BACKEND = TritonBackend()
