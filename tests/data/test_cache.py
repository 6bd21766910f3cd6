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
    names, read = [], cache.read_image
    monkeypatch.setattr(cache, "read_image", lambda path, mode: names.append(path[-5:]) or read(path, mode))
    return names


def cached(root, mode="RGB"):
    return ImageFolder(root, mode, cache=root.parent / "cache")


def assert_true_to_the_files(dataset):
    for (pixels, label), (expected, true) in zip(
        dataset, ImageFolder(dataset.root, dataset.mode), strict=True
    ):
        np.testing.assert_array_equal(pixels, expected, strict=True)
        assert label == true


def pixel_file(root):
    (path,) = (root.parent / "cache").glob("*.pixels")
    return path


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_each_image_is_decoded_once_and_never_copied(root, decoded, mode):
    dataset = cached(root, mode)
    assert not decoded
    for each in (dataset, dataset, pickle.loads(pickle.dumps(dataset)), cached(root, mode)):
        assert_true_to_the_files(each)
    assert len(decoded) == 6
    assert np.shares_memory(dataset[1][0], dataset[1][0])
    assert not dataset[1][0].flags.writeable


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
        # The stamp is packed after the pixels are written; spoil those, as if only some had been.
        start = int(dataset._cache._slots["start"][2])

        def die(_):
            with pixel_file(root).open("r+b") as file:
                os.pwrite(file.fileno(), bytes(1000), start + 1000)
            os.kill(os.getpid(), signal.SIGKILL)

        cache._STAMP = SimpleNamespace(unpack_from=cache._STAMP.unpack_from, pack=die)
        dataset[2]

    process = multiprocessing.get_context("fork").Process(target=fill_and_die)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert_true_to_the_files(cached(root))
    assert len(decoded) == 4


@pytest.mark.parametrize("damage", [lambda path: os.truncate(path, path.stat().st_size // 2), os.remove])
@pytest.mark.parametrize("pattern", ["*.pixels", "*.index"])
def test_damaged_cache_files_are_rebuilt(root, pattern, damage):
    list(cached(root))
    damage(*(root.parent / "cache").glob(pattern))
    assert_true_to_the_files(cached(root))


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


def test_a_broken_file_is_an_error_when_read(root):
    (root / "b/z.png").touch()
    dataset = cached(root)
    with pytest.raises(OSError, match=r"z\.png"):
        dataset[6]


def test_a_newer_cache_is_refused(root, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(cache, "VERSION", 2)
        cached(root)
    with pytest.raises(ValueError, match="version 2"):
        cached(root)
