"""The host's side of the Triton back end: what a batch costs, what compiles, and what happens when Triton fails."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import augreg as ar
from augreg import backends
from augreg.backends import plain
from augreg.backends.triton import fallback
from augreg.ops.batch import Batch, as_batch, of_buffer
from augreg.ops.packing import pack
from tests.support import triton_on_cpu
from tests.support.strategies import pixels

pytestmark = pytest.mark.slow

pytest.importorskip("triton")

BASIC = [ar.RandomCrop(8, padding=2), ar.Flip(), ar.Normalize(0.5, 0.5)]
DATA = torch.from_numpy(pixels((256, 3, 8, 8)))
SIZES = np.array([(8, 8)] * 256)


@pytest.fixture
def counts():
    with triton_on_cpu.interpreted(run=False) as counts:
        yield counts


def run(plan, batch):
    return backends.render(backends.choose("torch", None), plan, batch, backends.Output())


def plan_for(steps, sizes=SIZES, batches=4):
    return ar.Pipeline(steps, seed=0, classes=2).route.plan(
        sizes, None, None, [len(sizes) // batches] * batches
    )


@pytest.mark.parametrize(
    ("steps", "launches"),
    [
        (BASIC, 1),
        ([ar.RandomResizedCrop(8), ar.Rotate(15), ar.ColorJitter(0.4, 0.4, 0.4, 0.1), ar.Erase()], 2),
        ([ar.CutMix(), ar.Normalize(0.5, 0.5)], 2),
        ([ar.Blur()], 3),
        # For each round: the warp, the tables of those who equalize, and whatever read a whole image.
        ([ar.TrivialAugment(), ar.Normalize(0.5, 0.5)], 3),
        ([ar.RandomResizedCrop(8), ar.RandAugment(), ar.Normalize(0.5, 0.5)], 6),
    ],
)
def test_a_plan_is_uploaded_once_and_each_batch_is_only_launches(counts, steps, launches):
    plan = plan_for(steps)
    for batches, start in enumerate(range(0, 256, 64), 1):
        run(plan[start : start + 64], as_batch(DATA[start : start + 64]))
        assert (counts.uploads, counts.launches) == (1, batches * launches)


def test_only_the_samples_that_drew_a_filter_get_a_second_launch(counts, monkeypatch):
    programs, plan = [], plan_for([ar.AutoContrast(p=0.1)])
    monkeypatch.setattr(
        "augreg.backends.triton.launching.launch", lambda _, count, *a, **k: programs.append(count)
    )
    drew = [bool(plan.caption(row)) for row in range(256)]
    run(plan, as_batch(DATA))
    run(plan[drew.index(False) :][:1], as_batch(DATA[:1]))
    assert programs == [256, sum(drew), 1] and 0 < sum(drew) < 50


def test_many_batches_of_indexed_data_take_one_upload_and_one_launch(counts):
    out = run(plan_for(BASIC), Batch([DATA[:10]], SIZES, indexes=np.arange(256) % 10))
    assert (counts.uploads, counts.launches, len(out)) == (1, 1, 256)


@pytest.mark.parametrize("packed", [True, False])
def test_mixed_sizes_take_one_upload_and_one_launch(counts, packed):
    sizes = np.random.default_rng(0).integers(5, 30, (32, 2))
    packing, length = pack(sizes, 3)
    batch = of_buffer(torch.zeros(length, dtype=torch.uint8), sizes, packing)
    run(plan_for([ar.RandomResizedCrop(8), ar.Flip()], sizes), batch if packed else batch.unpacked())
    assert (counts.uploads, counts.launches) == (1, 1)


def test_an_index_out_of_range_never_reaches_a_kernel(counts):
    with pytest.raises(IndexError, match="index 255 is out of range for 10 samples"):
        run(plan_for(BASIC), Batch([DATA[:10]], SIZES, indexes=np.arange(256)))
    assert not counts.launches and not fallback.failed_devices


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_a_copy_is_asynchronous_only_from_fresh_pinned_memory(monkeypatch, device):
    empty, pinned, copies = torch.empty, [], []

    def allocate(*size, pin_memory, **options):
        pinned.append(pin_memory)
        return empty(*size, **options)

    monkeypatch.setattr(torch, "empty", allocate)
    monkeypatch.setattr(torch.Tensor, "to", lambda self, _, non_blocking: copies.append(non_blocking) or self)
    arrays = [
        np.arange(3, dtype=np.uint8),
        np.eye(3)[::-1],
        np.zeros((2, 0), np.float32),
        np.arange(4, dtype=">u2"),
    ]
    for _ in range(2):
        assert [one.tolist() for one in plain.upload_all(arrays, torch.device(device))] == [
            a.tolist() for a in arrays
        ]
    assert pinned == copies == [device == "cuda"] * 2


FAILURES = {
    "no Python.h": (0, subprocess.CalledProcessError(1, ["gcc", "cuda_utils.c"])),
    "no libcuda": (0, AssertionError("libcuda.so cannot found!")),
    "no compiler": (0, RuntimeError("Failed to find C compiler")),
    "a later kernel does not compile": (1, OSError("ptxas: " + "long " * 1000 + "unsupported")),
    "the last launch fails": (2, RuntimeError("Triton Error [CUDA]: no kernel image is available")),
}
STEPS = [ar.RandomResizedCrop(6), ar.ColorJitter(contrast=0.5), ar.CutMix()]


def assert_falls_back(cause):
    pipeline, keys = ar.Pipeline(STEPS, seed=0, classes=2, backend="torch"), {"ids": [0, 1], "epoch": 0}
    with pytest.warns(UserWarning, match="slower tensor code") as caught:
        results = [pipeline(DATA[:2], [0, 1], **keys) for _ in range(2)]
    assert len(caught) == 1 and cause in str(caught[0].message) and len(str(caught[0].message)) < 800
    expected = ar.Pipeline(STEPS, seed=0, classes=2)(DATA[:2], [0, 1], **keys)
    torch.testing.assert_close(results, [expected] * 2, atol=1e-5, rtol=0)


class Failing:
    """Stands for a kernel. Triton sets up its driver and compiles inside a launch."""

    def __init__(self, successes, error):
        self.successes, self.error = successes, error

    def __getitem__(self, grid):
        self.successes -= 1
        if self.successes < 0:
            raise self.error
        return lambda *arguments, **constants: None


@pytest.mark.parametrize("name", FAILURES)
def test_a_failed_launch_gives_one_warning_and_the_right_pixels(monkeypatch, name):
    monkeypatch.setattr("augreg.backends.triton.fused.sweep", Failing(*FAILURES[name]))
    monkeypatch.setattr(fallback, "failed_devices", set())
    monkeypatch.setattr(fallback, "TRITON_DEVICES", {"cpu"})
    monkeypatch.setattr(backends, "TRITON_DEVICES", {"cpu"})
    assert_falls_back(str(FAILURES[name][1])[-11:])


def test_a_missing_triton_gives_the_tensor_code(counts, monkeypatch):
    monkeypatch.setattr(fallback, "_load", fallback._load.__wrapped__)
    for name in [name for name in sys.modules if name.startswith("augreg.backends.triton.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "triton", None)
    monkeypatch.setitem(sys.modules, "triton.language", None)
    monkeypatch.delattr("augreg.backends.triton.constants", raising=False)
    assert_falls_back("ModuleNotFoundError")


def test_an_old_card_never_reaches_the_compiler(counts, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (6, 1))
    with pytest.warns(UserWarning, match=r"on cuda:7.*compute capability is 6\.1"):
        assert (
            fallback._with_fallback(torch.device("cuda", 7), set, pytest.fail, lambda: "tensor code")
            == "tensor code"
        )


def test_masks_fall_back_too(monkeypatch):
    monkeypatch.setattr("augreg.backends.triton.masks.sample_masks", Failing(*FAILURES["no libcuda"]))
    monkeypatch.setattr(fallback, "failed_devices", set())
    monkeypatch.setattr(fallback, "TRITON_DEVICES", {"cpu"})
    warps = plan_for([ar.Flip(p=1)], SIZES[:1], 1).warps
    with pytest.warns(UserWarning, match="libcuda"):
        assert torch.equal(backends.load("triton").warp_masks(warps, DATA[:1], 255), DATA[0].flip(-1).long())


def test_the_users_own_errors_are_not_taken_for_tritons(counts):
    with pytest.raises(ValueError, match="different sizes"):
        ar.Pipeline([], backend="torch")([DATA[0], DATA[0, :, 1:]])
    assert not fallback.failed_devices


def test_a_sample_of_the_kernels_compiles_for_a_real_gpu(request):
    root = Path(__file__).parents[2]
    cache = {"TRITON_CACHE_DIR": str(request.config.cache.mkdir("triton")), "PYTHONPATH": str(root)}
    command = [sys.executable, "scripts/compile_triton.py", "80", "--sample"]
    result = subprocess.run(command, cwd=root, env=os.environ | cache, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert {line.split()[1] for line in result.stdout.splitlines()} == {
        "sweep",
        "equalizing_tables",
        "sample_masks",
    }
