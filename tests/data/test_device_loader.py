"""`device=`: the CPU's batches, by the path that a GPU takes. Without one, that path runs with device="cpu"."""

import collections
import multiprocessing
import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils import data as stock

import augreg as ar
from augreg import backends
from augreg.core import threads
from augreg.data.loading import encoded, fetch, transfer
from tests.support import triton_on_cpu
from tests.support.strategies import pixels

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]
SIZES = [(150, 200), (200, 150), (131, 257), (160, 160)]
PHOTOS = [(pixels((*SIZES[n % 4], 3), seed=n), n) for n in range(8)]
SMALL, LABELS = pixels((40, 8, 8, 3)), np.arange(40) % 4


def crops(**options):
    return ar.Pipeline([ar.RandomResizedCrop(24, scale=(0.05, 0.2)), ar.Flip()], seed=0, **options)


def assert_same(dataset, pipeline, device, atol=1e-4, plain=None, **options):
    shared = {"train": options.pop("train", True), "batch_size": 4, "shuffle": True}
    here = ar.DataLoader(dataset if plain is None else plain, pipeline, mode=options.get("mode"), **shared)
    # All batches are kept, so one whose memory was reused would show.
    there = list(ar.DataLoader(dataset, pipeline, device=device, **shared, **options))
    assert there[0][1].device.type == device
    torch.testing.assert_close(there, list(here), atol=atol, rtol=0, check_device=False)


@pytest.fixture
def counts(monkeypatch):
    """The uploads' sizes and addresses, the back end's calls, and the threads that did either."""
    seen = collections.defaultdict(list)
    upload, render = transfer.upload, backends.lowering_of

    def counted_upload(buffer, device):
        seen["bytes"].append(buffer.nbytes)
        seen["threads"].append(threading.get_ident())
        seen["children"] += multiprocessing.active_children()
        return upload(buffer, device)

    def counted_render(backend, plan, batch):
        seen["runs"].append(batch)
        return render(backend, plan, batch)

    monkeypatch.setattr(transfer, "upload", counted_upload)
    monkeypatch.setattr(backends, "lowering_of", counted_render)
    return seen


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "photos" / "a").mkdir(parents=True)
    for image, n in PHOTOS:
        exif = Image.Exif()
        exif[0x0112] = n + 1
        Image.fromarray(image).save(tmp_path / "photos" / "a" / f"{n}.jpg", exif=exif)
    return tmp_path / "photos"


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("border", ["constant", "reflect", "edge"])
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "nearest"])
def test_cropping_before_the_upload_changes_no_pixel(device, border, interpolation):
    for steps in (
        [ar.RandomResizedCrop(24)],
        [ar.RandomResizedCrop(24, scale=(0.02, 0.5)), ar.Rotate(180), ar.Shift(30)],
        [ar.RandomCrop(24, padding=100), ar.Rotate90(expand=False)],
        [ar.Tilt(40), ar.RandomCrop(48), ar.Elastic(), ar.Scale((0.2, 3))],
        [ar.CenterCrop(32), ar.Blur(), ar.Rotate(20), ar.MixUp()],
    ):
        pipeline = ar.Pipeline(steps, classes=8, seed=1, border=border, interpolation=interpolation, fill=0.5)
        assert_same(PHOTOS, pipeline, device, atol=1e-4 if device == "cpu" else 1e-3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "form",
    [
        lambda image, n: torch.from_numpy(image).permute(2, 0, 1).contiguous(),
        lambda image, n: Image.fromarray(image).convert("L"),
        lambda image, n: image[::-1, :, ::-1] / 255,
        lambda image, n: [image, (257 * image.astype(np.uint16)).astype(">u2")][n % 2],
        lambda image, n: [image, torch.from_numpy(image).permute(2, 0, 1).bfloat16() / 256][n % 2],
    ],
    ids=["planar", "gray", "strided floats", "8 and 16 bits", "integers and floats"],
)
def test_any_form_of_image_is_packed(device, form):
    assert_same([(form(image, n), n) for image, n in PHOTOS], crops(), device)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("options", [{}, {"num_workers": 1}])
def test_views_share_one_upload(device, options, counts):
    assert_same(PHOTOS, [crops(), ar.Pipeline([ar.RandomCrop(9)], seed=0)], device, **options)
    assert len(counts["bytes"]) == 2


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("options", [{}, {"cache": True}, {"reduce": True}], ids=str)
def test_files_take_threads_one_upload_and_one_run(folder, device, options, counts):
    dataset = ar.ImageFolder(
        folder, **options | ({"cache": folder.parent / "cache"} if "cache" in options else {})
    )
    before = multiprocessing.active_children()
    loader = ar.DataLoader(dataset, crops(), train=True, batch_size=4, device=device, num_workers=2)
    for _ in range(3):
        list(loader)
    assert len(counts["bytes"]) == len(counts["runs"]) == 6
    assert all(len(batch.stacks) == 1 and batch.stacks[0].dtype == torch.uint8 for batch in counts["runs"])
    assert sum(counts["bytes"]) < 0.4 * 3 * sum(image.nbytes for image, _ in PHOTOS)
    assert threading.get_ident() not in counts["threads"] and set(counts["children"]) <= set(before)
    assert_same(stock.Subset(dataset, [7, 1, 2, 5, 4]), crops(), device, num_workers=2)


def test_the_next_batches_travel_during_the_step_and_the_threads_end(folder, counts):
    def wait_for(condition):
        deadline = time.monotonic() + 100
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.005)

    loader = ar.DataLoader(ar.ImageFolder(folder), crops(), train=True, device="cpu")
    batches = iter(loader)
    next(batches)
    wait_for(lambda: len(counts["bytes"]) == len(counts["runs"]) == 3)
    assert loader.state_dict()["batch"] == 1
    del batches
    wait_for(lambda: not any(thread.name.startswith("augreg-loader") for thread in threading.enumerate()))
    assert len(counts["bytes"]) == 3


@pytest.mark.parametrize("decode", ["cpu", "device"])
@pytest.mark.parametrize(
    "damage", [lambda data: data[:2000], lambda data: data[:700] + b"\xff\xc0" * 9 + b"\xff\xd9"]
)
def test_a_broken_file_is_named_and_costs_only_its_batch(folder, decode, damage):
    path = folder / "a" / "5.jpg"
    path.write_bytes(damage(path.read_bytes()))
    dataset = ar.ImageFolder(folder, decode=decode)
    batches = iter(ar.DataLoader(dataset, crops(), train=True, batch_size=2, device="cpu"))
    next(batches), next(batches)
    with pytest.raises(OSError, match=r"5\.jpg"):
        next(batches)
    assert len(list(batches)) == 1


@pytest.fixture
def reading_threads(monkeypatch):
    asked, parallel_map = [], threads.parallel_map
    for module in (fetch, encoded):
        monkeypatch.setattr(
            module, "parallel_map", lambda *given: asked.append(given[2]) or parallel_map(*given)
        )
    return asked


def test_a_failing_decoder_is_one_warning_and_all_threads_decode(folder, monkeypatch, reading_threads):
    def decode_jpeg(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setitem(sys.modules, "torchcodec.decoders", None)
    monkeypatch.setattr("torchvision.io.decode_jpeg", decode_jpeg)
    dataset, options = ar.ImageFolder(folder, decode="device"), {"train": True, "batch_size": 4}
    with pytest.warns(UserWarning, match="decoded on the CPU: CUDA out of memory") as warned:
        batches = list(ar.DataLoader(dataset, crops(), device="cpu", num_workers=3, **options))
    assert sum("decode=" in str(one.message) for one in warned) == 1 and reading_threads == [3] * 4
    torch.testing.assert_close(batches, list(ar.DataLoader(dataset, crops(), **options)), atol=1e-4, rtol=0)


def test_under_torchrun_a_rank_reads_on_its_share_of_the_cores(folder, monkeypatch, reading_threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(12), raising=False)
    loader = ar.DataLoader(ar.ImageFolder(folder), crops(), train=True, batch_size=8, device="cpu")
    list(loader)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    list(loader)
    assert reading_threads == [1, 3]


@pytest.mark.slow
def test_an_open_iterator_at_exit_is_silent(folder):
    script = f"""
import augreg as ar
batches = iter(ar.DataLoader(ar.ImageFolder({str(folder)!r}), ar.Pipeline([]), train=True, device="cpu"))
next(batches)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("kind", ["soft targets", "objects"])
def test_targets_follow_in_the_background(monkeypatch, kind):
    if kind == "objects":
        objects = {"boxes": [[10, 10, 90, 90]], "labels": [0], "polygons": [[10, 10, 90, 10, 50, 90]]}
        dataset, workers = [(image, objects) for image, _ in PHOTOS], 1
        pipeline = crops(targets=ar.Objects("xyxy"))
    else:
        dataset, workers, pipeline = ar.ArrayDataset(SMALL, LABELS), 0, ar.Pipeline([ar.MixUp()], classes=4)
    target, used = pipeline.route.target, []
    follow = target.follow
    monkeypatch.setattr(target, "follow", lambda *given: used.append(threading.get_ident()) or follow(*given))
    list(ar.DataLoader(dataset, pipeline, train=True, batch_size=4, device="cpu", num_workers=workers))
    assert used and threading.get_ident() not in used


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("options", [{}, {"mode": "L"}, {"max_side": 170}], ids=str)
def test_decoding_on_the_device_with_every_orientation_and_other_files(folder, device, options, monkeypatch):
    import torchvision.io

    def decode_jpeg(data, *args, decode=torchvision.io.decode_jpeg):
        decoded.extend(data)
        return decode(data, *args)

    decoded = []
    monkeypatch.setitem(sys.modules, "torchcodec.decoders", None)
    monkeypatch.setattr(torchvision.io, "decode_jpeg", decode_jpeg)
    for image, n in PHOTOS:  # smooth, so that decoders agree
        exif, path = Image.Exif(), folder / "a" / f"{n}.jpg"
        exif[0x0112] = n + 1
        photo = Image.fromarray(image[:5, :5]).resize(image.shape[1::-1], Image.Resampling.BICUBIC)
        photo.convert("L" if n % 2 else "RGB").save(path, exif=exif, subsampling=0)
    photo.save(folder / "a" / "8.png")
    photo.convert("CMYK").save(folder / "a" / "9.jpg")
    dataset, plain = ar.ImageFolder(folder, decode="device", **options), ar.ImageFolder(folder, **options)
    assert_same(dataset, crops(), device, 0.02, plain)
    assert len(decoded) == {"mode": 4, "max_side": 2}.get(next(iter(options), None), 8)
    assert_same(dataset, [crops(), crops()], device, 0.02, plain, mode="RGB", train=False)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("resident", [False, True])
def test_arrays_take_one_run_for_many_batches(device, resident, counts):
    images = torch.from_numpy(SMALL).permute(0, 3, 1, 2).to(device) if resident else SMALL
    dataset = stock.Subset(ar.ArrayDataset(images, LABELS), range(-1, -38, -1))
    pipeline = ar.Pipeline([ar.RandomCrop(8, padding=2), ar.Flip(), ar.CutMix()], classes=4, seed=0)
    assert len(list(ar.DataLoader(dataset, pipeline, train=True, batch_size=4, device=device))) == 10
    (run,) = counts["runs"]
    if resident:
        assert (
            not counts["bytes"] and run.stacks[0].data_ptr() == images.data_ptr() and len(run.indexes) == 37
        )
    else:
        assert counts["bytes"] == [37 * SMALL[0].nbytes]
    assert_same(dataset, pipeline, device, plain=list(dataset))


def test_a_row_past_the_end_never_reaches_a_kernel():
    dataset = ar.ArrayDataset(torch.from_numpy(SMALL).permute(0, 3, 1, 2), LABELS)
    with pytest.raises(IndexError):
        list(ar.DataLoader(dataset, crops(), train=True, sampler=[0, 40], device="cpu"))


def test_other_devices_get_blocking_copies_on_the_callers_thread(folder, monkeypatch):
    def to(self, device=None, *args, real=torch.Tensor.to, **options):
        if isinstance(device, torch.device) and device.type == "meta":
            copies.append((options.get("non_blocking", False), threading.get_ident()))
            return self.clone()
        return real(self, device, *args, **options)

    copies = []
    monkeypatch.setattr(torch.Tensor, "to", to)
    list(
        ar.DataLoader(
            ar.ImageFolder(folder, decode="device"), crops(), train=True, batch_size=4, device="meta"
        )
    )
    assert copies == [(False, threading.get_ident())] * 4  # the pixels and the labels of two batches


@pytest.mark.parametrize("device", DEVICES)
def test_large_arrays_are_cropped_too(device, counts):
    dataset = ar.ArrayDataset(pixels((6, 150, 140, 3)), range(6))
    assert_same(dataset, crops(), device)
    assert len(counts["bytes"]) == 1 and counts["bytes"][0] < 0.4 * dataset.images.nbytes


@pytest.mark.parametrize(
    ("kind", "runs"), [("files", 2), ("decoded", 2), ("samples", 2), ("arrays", 1), ("tensor", 1)]
)
def test_triton_gives_the_cpus_batches_with_one_launch_and_one_table_a_run(folder, kind, runs):
    dataset = {
        "files": ar.ImageFolder(folder),
        "decoded": ar.ImageFolder(folder, decode="device"),
        "samples": PHOTOS,
        "arrays": ar.ArrayDataset(SMALL, LABELS),
        "tensor": ar.ArrayDataset(torch.from_numpy(SMALL).permute(0, 3, 1, 2), LABELS),
    }[kind]
    steps, options = [ar.RandomCrop(4), ar.Flip()], {"train": True, "batch_sampler": [[5, 0], [6]]}
    with triton_on_cpu.interpreted() as counts:
        there = list(
            ar.DataLoader(dataset, ar.Pipeline(steps, seed=0, backend="torch"), device="cpu", **options)
        )
    here = list(ar.DataLoader(dataset, ar.Pipeline(steps, seed=0), **options))
    torch.testing.assert_close(there, here, atol=0.02 if kind == "decoded" else 1e-6, rtol=0)
    assert (counts.launches, counts.uploads) == (runs, runs)


def test_a_segmentation_folder_takes_threads_too(tmp_path, counts):
    for name, mode in (("images", "RGB"), ("masks", "L")):
        (tmp_path / name).mkdir()
        for image, n in PHOTOS[:4]:
            Image.fromarray(image if mode == "RGB" else image[..., 0] // 64).save(
                tmp_path / name / f"{n}.png"
            )
    dataset = ar.SegmentationFolder(tmp_path / "images", tmp_path / "masks")
    before = multiprocessing.active_children()
    assert_same(dataset, crops(targets=ar.Segmentation()), "cpu", plain=list(dataset), num_workers=2)
    assert len(counts["bytes"]) == 1 and set(counts["children"]) <= set(before)
