import hashlib
import multiprocessing
import os
import pickle
import shutil
import signal
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from augreg.data.datasets import cache
from augreg.data.datasets.folder import ImageFolder
from augreg.io.images import read_image


@pytest.fixture
def root(tmp_path):
    rng = np.random.default_rng(0)
    for index in range(6):
        path = tmp_path / "data" / "ab"[index % 2] / f"{index}.{'png' if index % 3 == 0 else 'bmp'}"
        path.parent.mkdir(parents=True, exist_ok=True)
        dtype, shape = (np.uint16, (50, 31)) if index == 0 else (np.uint8, (40 + index, 33, 3))
        Image.fromarray(rng.integers(0, np.iinfo(dtype).max, shape, dtype)).save(path)
    return tmp_path / "data"


@pytest.fixture
def decoded(monkeypatch):
    """The names of the files that the cache decodes in this process."""
    names, read = [], cache.read_shrunk
    monkeypatch.setattr(
        cache, "read_shrunk", lambda path, *rest: names.append(path[-5:]) or read(path, *rest)
    )
    return names


@pytest.fixture(params=[0, 15_000], ids=["no private copy", "a partial one"])
def any_size(request, monkeypatch):
    """As if the data set were too large for its private copy, or not."""
    monkeypatch.setattr(cache, "MAX_PRIVATE_BYTES", request.param)


def cached(root, mode="RGB", max_side=None):
    return ImageFolder(root, mode, cache=root.parent / "cache", max_side=max_side)


def assert_true_to_the_files(dataset):
    for (pixels, label), (expected, true) in zip(
        dataset, ImageFolder(dataset.root, dataset.mode, max_side=dataset.max_side), strict=True
    ):
        np.testing.assert_array_equal(pixels, expected, strict=True)
        assert label == true


def pixel_file(root):
    (path,) = (root.parent / "cache").glob("*.pixels")
    return path


@pytest.mark.parametrize("mode", ["RGB", "L", None])
@pytest.mark.parametrize("max_side", [None, 42])
def test_each_image_is_decoded_once_and_then_not_copied(root, decoded, mode, max_side):
    dataset = cached(root, mode, max_side)
    assert not decoded
    for each in (dataset, dataset, pickle.loads(pickle.dumps(dataset)), cached(root, mode, max_side)):
        assert_true_to_the_files(each)
    assert len(decoded) == 6
    assert np.shares_memory(dataset[1][0], dataset[1][0])
    assert not dataset[1][0].flags.writeable


@pytest.mark.slow
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_fill_it_for_everyone(root, decoded, start):
    dataset = cached(root)
    dataset[0]
    list(torch.utils.data.DataLoader(dataset, num_workers=2, collate_fn=len, multiprocessing_context=start))
    assert_true_to_the_files(dataset)
    assert decoded == ["0.png"]


def test_it_says_beforehand_how_much_disk_it_takes(root, capsys):
    dataset = cached(root)
    said = float(capsys.readouterr().err.split("will take ")[1].split("kB")[0]) * 1000
    assert said == pytest.approx(sum(pixels.nbytes for pixels, _ in dataset), rel=0.02)
    assert said == pytest.approx(pixel_file(root).stat().st_size, rel=0.01)


def test_too_little_disk_is_reported_before_any_decoding(root, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(OSError, match="needed"):
        cached(root)


def test_changed_added_and_removed_files_are_noticed(root, decoded):
    running = cached(root)
    list(running)
    before = (root / "a/2.bmp").stat()
    Image.new("RGB", (33, 42), "red").save(root / "a/2.bmp")
    os.utime(root / "a/2.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (root / "a/2.bmp").stat().st_size == before.st_size
    assert_true_to_the_files(running)

    Image.new("RGB", (5, 5), "blue").save(root / "a/1.png")
    (root / "b/5.bmp").unlink()
    decoded.clear()
    assert_true_to_the_files(cached(root))
    assert decoded == ["1.png", "2.bmp"]
    with pytest.raises(FileNotFoundError, match=r"5\.bmp"):
        running[5]


def test_it_does_not_grow_without_end(root):
    list(cached(root))
    size = pixel_file(root).stat().st_size
    for turn in range(5):
        for path in root.glob("*/*.bmp"):
            os.utime(path, (turn, turn))
        assert_true_to_the_files(cached(root))
    assert pixel_file(root).stat().st_size <= 2 * size


def test_a_kill_in_the_middle_of_an_image(root, decoded):
    dataset = cached(root)

    def fill_and_die():
        dataset[0], dataset[1]
        # The checksum is written after the pixels.
        cache._checksum = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        dataset[2]

    process = multiprocessing.get_context("fork").Process(target=fill_and_die)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert_true_to_the_files(cached(root))
    assert len(decoded) == 4


def overwrite(path, change):
    """In place, so that a map of the file would see it."""
    content = np.frombuffer(path.read_bytes(), np.uint8)
    with path.open("r+b") as file:
        file.write(change(content.copy()).tobytes())


def replace(path):
    size = path.stat().st_size
    path.unlink()
    path.write_bytes(bytes(size))


DAMAGE = {
    "deleted": os.remove,
    "replaced": replace,
    "emptied": lambda path: os.truncate(path, 0),
    "halved": lambda path: os.truncate(path, path.stat().st_size // 2),
    "zeroed": lambda path: overwrite(path, np.zeros_like),
    "bits flipped": lambda path: overwrite(path, lambda data: data ^ (np.arange(len(data)) % 997 == 500)),
    "shifted": lambda path: overwrite(path, lambda data: np.roll(data, 64)),
}


@pytest.mark.slow
@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("pattern", ["*.pixels", "*.index"])
def test_damage_at_any_time_leaves_every_pixel_true(root, any_size, decoded, pattern, damage):
    list(cached(root))
    dataset, unread = cached(root), cached(root)
    handed_out = [dataset[index][0] for index in (0, 1, 4, 0, 1, 4)]
    DAMAGE[damage](*(root.parent / "cache").glob(pattern))
    for index, pixels in zip((0, 1, 4, 0, 1, 4), handed_out, strict=True):
        np.testing.assert_array_equal(pixels, read_image(dataset.paths[index]))
    for each in (dataset, unread, pickle.loads(pickle.dumps(dataset)), cached(root)):
        assert_true_to_the_files(each)
    decoded.clear()
    assert_true_to_the_files(cached(root))
    assert not decoded


def test_a_deleted_pixel_file_that_another_data_set_makes_again(root, any_size):
    running = cached(root)
    running[0]
    pixel_file(root).unlink()
    other = cached(root)
    assert_true_to_the_files(running)
    assert_true_to_the_files(other)


def test_any_byte_of_the_index_may_flip(root):
    list(cached(root))
    (index,) = (root.parent / "cache").glob("*.index")
    for at in np.random.default_rng(0).integers(0, index.stat().st_size, 25):
        overwrite(index, lambda data, at=at: data ^ (np.arange(len(data)) == at))
        assert_true_to_the_files(cached(root))


def test_images_of_one_size_cannot_trade_places(tmp_path):
    root = tmp_path / "data"
    for name, color in (("a", "red"), ("b", "blue")):
        (root / name).mkdir(parents=True)
        Image.new("RGB", (8, 8), color).save(root / name / "1.bmp")
    running = cached(root)
    list(running)
    overwrite(pixel_file(root), lambda data: np.roll(data, len(data) // 2))
    assert_true_to_the_files(cached(root))
    for old, new in ("ac", "ba", "cb"):
        (root / old).rename(root / new)
    assert_true_to_the_files(running)


def test_max_side_makes_it_small(root):
    list(cached(root, max_side=10))
    assert pixel_file(root).stat().st_size < 6 * 10 * 10 * 3 * 1.25
    assert_true_to_the_files(cached(root, max_side=11))


def test_a_version_1_cache_is_rebuilt(root):
    dataset = cached(root)
    (index,) = (root.parent / "cache").glob("*.index")
    assert index.name == hashlib.blake2b(os.fsencode(root), digest_size=8).hexdigest() + "-RGB.index"
    slots = np.ones(
        6, [("stamp", "<u8"), *((name, "<i8") for name in ("start", "height", "width", "itemsize"))]
    )
    old = index.with_suffix(".0123456789abcdef.pixels")
    old.write_bytes(bytes(40_000))
    with index.open("wb") as file:
        np.savez(file, version=1, token="0123456789abcdef", end=40_000, slots=slots)
    assert_true_to_the_files(cached(root))
    assert_true_to_the_files(dataset)
    assert not old.exists()


def test_changing_the_list_of_files_or_the_mode_gives_true_pixels(root):
    dataset = cached(root)
    list(dataset)
    dataset.mode = "L"
    assert_true_to_the_files(dataset)
    dataset.mode, dataset.paths, dataset.labels = "RGB", dataset.paths[::-1] * 2, np.zeros(12, int)
    for index in range(-12, 12):
        np.testing.assert_array_equal(dataset[index][0], read_image(dataset.paths[index]))


def test_deleting_the_cache_during_a_run_only_slows_it(root):
    dataset = cached(root)
    dataset[0]
    shutil.rmtree(root.parent / "cache")
    assert_true_to_the_files(dataset)


def test_data_sets_share_a_folder_even_inside_the_data(root, decoded):
    for _ in range(2):
        for mode in ("RGB", "L"):
            dataset = ImageFolder(root, mode, cache=root / "_cache")
            assert (dataset.classes, len(list(dataset))) == (["a", "b"], 6)
    assert len(decoded) == 12
    assert ImageFolder(root).classes == ["a", "b"]


def test_a_broken_file_is_an_error_when_read(root):
    (root / "b/z.png").touch()
    dataset = cached(root)
    with pytest.raises(OSError, match=r"z\.png"):
        dataset[6]


def test_a_newer_cache_is_refused(root, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(cache, "VERSION", 3)
        cached(root)
    with pytest.raises(ValueError, match="version 3"):
        cached(root)
