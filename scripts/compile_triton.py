"""Compile the Triton kernels for a GPU that need not be there. The interpreter accepts code that the compiler refuses.

    python scripts/compile_triton.py 80 90       # every variant, for these compute capabilities
    python scripts/compile_triton.py 80 --sample

Real pipelines make the launches, so the kernels are compiled with the arguments that they would get.
"""

import argparse
import itertools
import os
from types import SimpleNamespace

os.environ.pop("TRITON_INTERPRET", None)

import torch
import triton
from triton.backends.compiler import GPUTarget

import augreg as ar
from augreg import backends
from augreg.backends.triton import fallback, launching, masks, sources
from augreg.engine.spec import DTYPES
from augreg.ops.stages import INTERPOLATIONS

# Between them, these have every branch that is decided at compile time.
SAMPLE = [("bicubic", 3, torch.uint8, torch.bfloat16), ("nearest", 1, torch.uint16, torch.float32)]


def compile_all(capability: int, sample: bool) -> None:
    target, compiled = GPUTarget("cuda", capability, 32), set()
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: capability,
            get_current_stream=lambda _: 0,
            get_current_target=lambda: target,
        )
    )

    def compile_only(kernel, programs, *arguments, **constants):
        binary = kernel.run(*arguments, grid=(programs,), warmup=True, **constants)
        assert binary.asm["cubin"]
        if binary.hash not in compiled:
            compiled.add(binary.hash)
            print(f"sm_{capability} {kernel.__name__} {arguments[0].dtype} {constants}", flush=True)

    launching.launch = compile_only
    fallback.compare = lambda *_: None  # nothing runs, so there are no pixels to check
    every = itertools.product(INTERPOLATIONS, (3, 1), sources.DTYPES, DTYPES.values())
    for interpolation, channels, given, dtype in SAMPLE if sample else every:
        steps = [ar.Equalize()] if channels == 1 or not sample else []
        pipeline = ar.Pipeline(steps, interpolation=interpolation, dtype=dtype, backend="torch")
        # Other sizes, strides and alignments must compile nothing more.
        images = torch.zeros((17, channels, 16, 33), dtype=given)
        pipeline(images)
        known = len(compiled)
        pipeline(images[1:2, :, :1, 1:2])
        assert len(compiled) == known
    warps = ar.Pipeline([ar.Elastic()]).plan(torch.zeros((1, 1, 4, 4))).warps
    for given, dtype in itertools.islice(
        itertools.product(masks.DTYPES, (torch.int64, torch.uint8)), 1 if sample else None
    ):
        backends.load("triton").warp_masks(warps, [torch.zeros((1, 4, 4), dtype=given)], 255, dtype)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("capabilities", type=int, nargs="+", help="such as 80 for an A100, or 90 for an H100")
    parser.add_argument("--sample", action="store_true", help="only a few variants")
    options = parser.parse_args()
    backends.TRITON_DEVICES.add("cpu")
    for capability in options.capabilities:
        compile_all(capability, options.sample)
