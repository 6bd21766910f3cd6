"""`device="cuda"`, with tensors that only pretend to be on a card: the right card, no waits, and the CPU's batches."""

import threading
import warnings

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils._pytree import tree_leaves, tree_map_only

import augreg as ar
from augreg.data.loading import transfer
from tests.support.pretend_cuda import CARDS, pretend_cuda
from tests.support.strategies import pixels

IMAGES = [pixels((130 + n % 2, 140, 3), seed=n) for n in range(4)]
PHOTOS = [(image, n) for n, image in enumerate(IMAGES)]
ARRAYS = ar.ArrayDataset(pixels((4, 8, 8, 3)), range(4))


@pytest.fixture
def cuda():
    with pretend_cuda() as mode:
        yield mode
    transfer._side.cache_clear()


def load(dataset, pipeline=None, **options):
    pipeline = pipeline or ar.Pipeline([ar.RandomCrop(6)], seed=0)
    return ar.DataLoader(dataset, pipeline, train=True, batch_size=2, **options)


def cards(batches):
    return {leaf.device for leaf in tree_leaves(list(batches)) if isinstance(leaf, torch.Tensor)}


def test_a_bare_cuda_is_the_card_that_is_current_when_an_epoch_starts(cuda):
    torch.cuda.set_device(0)
    loaders = [load(PHOTOS, device="cuda"), load(ARRAYS, device="cuda"), load(ARRAYS, device="cuda:0")]
    torch.cuda.set_device(1)
    assert list(map(cards, loaders)) == [{CARDS[1]}, {CARDS[1]}, {CARDS[0]}]
    torch.cuda.set_device(0)
    assert cards(loaders[1]) == {CARDS[0]}


def test_all_loaders_share_one_stream_for_each_card(cuda):
    for device in ("cuda", "cuda:1", "cuda:0", "cuda:1"):
        list(load(ARRAYS, device=device))
    assert [stream.device for stream in cuda.streams] == [CARDS[1], CARDS[0]]


def test_a_batch_is_packed_while_the_last_is_still_being_copied(cuda, monkeypatch):
    buffers, upload = [], transfer.upload
    monkeypatch.setattr(transfer, "upload", lambda *given: buffers.append(given[0]) or upload(*given))
    list(load(PHOTOS, device="cuda"))
    assert len({buffer.data_ptr() for buffer in buffers}) == 2
    assert all(buffer.is_pinned() for buffer in buffers) and not cuda.waits


def test_the_cpu_back_end_is_refused_when_the_loader_is_built(cuda):
    with pytest.raises(ValueError, match="backend='cpu' runs on the CPU only, and device='cuda'"):
        load(PHOTOS, ar.Pipeline([], backend="cpu"), device="cuda")


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_mode_converts_images_on_the_card_with_no_wait(cuda, mode):
    images = torch.from_numpy(pixels((4, 8, 8, 4))).permute(0, 3, 1, 2)
    expected, there = list(load(ar.ArrayDataset(images, range(4)), mode=mode)), images.cuda()
    for dataset in (ar.ArrayDataset(there, range(4)), list(zip(there, range(4), strict=True))):
        cuda.waits.clear()
        assert_as_on_the_cpu(list(load(dataset, mode=mode, device="cuda")), expected, cuda, atol=1.01 / 255)


def assert_as_on_the_cpu(batches, expected, cuda, atol=1e-3):
    assert not cuda.waits and cards(batches) == {CARDS[1]}
    on_host = tree_map_only(torch.Tensor, lambda tensor: tensor.cpu(), batches)
    torch.testing.assert_close(on_host, expected, atol=atol, rtol=0)
    cuda.waits.clear()


def wrapped(**options):
    import albumentations as A

    own = type("Own", (A.RandomCrop,), {})
    with warnings.catch_warnings(action="ignore"):
        return ar.convert(
            A.Compose([A.HorizontalFlip(), own(20, 20), A.RandomCrop(12, 12)]), seed=0, **options
        )


def objects(n):
    polygon = [20 + n, 20, 120, 30, 60, 110 - n]
    return {"boxes": [[20 + n, 20, 120, 110 - n]], "labels": [n], "polygons": [polygon]}


def made_of(*steps, **options):
    return lambda: ar.Pipeline(steps, seed=0, **options)


MASKS = [(image, image[..., 0] // 64) for image in IMAGES]
OBJECTS = [(image, objects(n)) for n, image in enumerate(IMAGES)]
CASES = {
    "list": (PHOTOS, made_of(ar.Resize(8, max_size=12), batching="list")),
    "pad": (MASKS, made_of(ar.Resize(14), batching="pad", pad_multiple=4, targets=ar.Segmentation())),
    "wrapped": (MASKS, lambda: wrapped(targets=ar.Segmentation())),
    "mosaic of classes": (PHOTOS, made_of(ar.Mosaic(16), ar.MixUp(), classes=4)),
    "mosaic and pastes": (OBJECTS, made_of(ar.Mosaic(16), ar.CopyPaste(1), targets=ar.Objects("xyxy"))),
    "lattices": (PHOTOS, made_of(ar.RandomCrop(12), ar.GridDistortion())),
}


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("case", CASES)
def test_any_pipeline_gives_a_calls_batches_with_no_wait(cuda, case, workers):
    dataset, pipeline = CASES[case][0], CASES[case][1]()
    images, targets = map(list, zip(*dataset, strict=True))
    expected = [pipeline(images[n : n + 2], targets[n : n + 2], [n, n + 1], 0) for n in (0, 2)]
    assert_as_on_the_cpu(list(load(dataset, pipeline, device="cuda", num_workers=workers)), expected, cuda)
    if workers:
        torch.testing.assert_close(list(load(dataset, pipeline, num_workers=1)), expected, atol=0, rtol=0)


def test_wrapped_steps_read_host_pixels_and_never_run_beside_the_training_step(cuda, tmp_path, monkeypatch):
    (tmp_path / "a").mkdir()
    for image, n in PHOTOS:
        Image.fromarray(image).save(tmp_path / "a" / f"{n}.bmp")
    there = ar.ArrayDataset(torch.from_numpy(np.stack(IMAGES[::2])).permute(0, 3, 1, 2).cuda(), [0, 1])
    pipeline, threads = wrapped(), []
    prepare = pipeline.route.prepare
    monkeypatch.setattr(
        pipeline.route, "prepare", lambda *given: threads.append(threading.get_ident()) or prepare(*given)
    )
    for dataset, workers in ((ar.ImageFolder(tmp_path), 1), (ar.ImageFolder(tmp_path), 0), (there, 0)):
        expected = list(load(dataset, pipeline))
        cuda.waits.clear()
        assert_as_on_the_cpu(
            list(load(dataset, pipeline, device="cuda", num_workers=workers)), expected, cuda
        )
    assert set(threads) == {threading.get_ident()}
