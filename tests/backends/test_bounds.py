"""No kernel reads or writes outside an image. `make test` runs this folder again with bounds checks on."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from augreg.backends.numba import memory
from augreg.backends.numba.spans import span_of
from augreg.backends.numba.vector import LANES, total
from augreg.core.jit import kernel

CHECKED = os.environ.get("NUMBA_BOUNDSCHECK") == "1"


@pytest.mark.skipif(not CHECKED, reason="bounds checks are off")
def test_canaries_are_caught():
    @kernel
    def plain(values):
        return span_of(values)[len(values)]

    @kernel
    def vector(values, at):
        memory.store(span_of(values), 0, memory.load(span_of(values), at))

    @kernel
    def wide(pixels, indexes):
        return total(memory.gather_run(span_of(pixels), span_of(indexes), 0, 0, 8, False)[1])

    floats = np.zeros(LANES + 8, np.float32)
    vector(floats, 8)
    wide(np.zeros(16, np.uint8), np.full(LANES, 8, np.int32))
    for call in (
        lambda: plain(floats),
        lambda: vector(floats, 9),
        lambda: vector(floats, -1),
        lambda: wide(np.zeros(16, np.uint8), np.full(LANES, 9, np.int32)),
    ):
        with pytest.raises(IndexError):
            call()


def test_runs_of_two_lengths_are_compiled_apart():
    @kernel
    def last_of_each(values, indexes):
        long = memory.gather_run(span_of(values), span_of(indexes), 0, 0, 4, False)
        short = memory.gather_run(span_of(values), span_of(indexes), 0, 0, 2, False)
        return total(long[3]), total(short[1])

    assert last_of_each(np.arange(4, dtype=np.float32), np.zeros(LANES, np.int32)) == (3 * LANES, LANES)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.skipif(CHECKED, reason="this is for the code that users run, which has no checks")
def test_images_between_protected_pages():
    script = """
        import ctypes, itertools, mmap, sys
        import numpy as np, torch
        import augreg as ar

        page = mmap.PAGESIZE
        memory = np.frombuffer(mmap.mmap(-1, 3 * page), np.uint8)
        for start in (0, 2 * page):
            assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + start), page, 0) == 0
        geometries = [
            [], [ar.Shift(9)], [ar.Rotate(180)], [ar.Resize((13, 11))], [ar.Resize((2, 3))],
            [ar.Rotate(180), ar.Scale((0.2, 0.4))], [ar.Tilt(80)], [ar.Elastic()],
        ]
        options = [{}, {"border": "edge"}, {"interpolation": "bicubic"}, {"interpolation": "nearest"}]
        pipelines = [ar.Pipeline(steps, **option) for steps in geometries for option in options]
        for shape in itertools.product((1, 2, 9), (1, 2, 3, 4, 8, 16, 17), (1, 3)):
            size = np.prod(shape)
            for flat in (memory[page : page + size], memory[2 * page - size : 2 * page]):
                for image in (flat.reshape(shape), torch.from_numpy(flat).view(shape[2], *shape[:2])):
                    for pipeline in pipelines:
                        pipeline(image)
        print("survived", flush=True)
        memory[2 * page]
    """
    result = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True)
    assert result.stdout.strip() == "survived", result.stderr
    assert result.returncode < 0, "the read at the end must crash, or the pages were not protected"
