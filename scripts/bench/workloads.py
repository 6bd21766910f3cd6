"""What the benchmark asks of every library, and augreg's way to do it."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

import augreg as ar
from bench import ROOT

DEGREES, JITTER, NOISE = 15, 0.4, 0.05


@dataclass(frozen=True)
class Workload:
    name: str
    kind: str  # glyph, small, photo or trivial
    full: bool = False  # with rotation, color and noise

    @property
    def mean(self) -> tuple[float, ...]:
        return (0.13,) if self.kind == "glyph" else (0.485, 0.456, 0.406)

    @property
    def std(self) -> tuple[float, ...]:
        return (0.31,) if self.kind == "glyph" else (0.229, 0.224, 0.225)

    @property
    def side(self) -> int:
        return {"glyph": 28, "photo": 224}.get(self.kind, 32)

    def pipeline(self) -> ar.Pipeline:
        steps = {
            "glyph": [ar.Shift(2), ar.Rotate(DEGREES), ar.Scale(0.1), ar.GaussianNoise(NOISE)],
            "small": [ar.RandomCrop(32, padding=4), ar.Flip()],
            "photo": [ar.RandomResizedCrop(224), ar.Flip()],
            "trivial": [ar.TrivialAugment()],
        }[self.kind]
        if self.full:
            steps += [ar.Rotate(DEGREES), ar.ColorJitter(JITTER, JITTER, JITTER), ar.GaussianNoise(NOISE)]
        return ar.Pipeline([*steps, ar.Normalize(self.mean, self.std)], seed=0)

    def images(self, photos: Path) -> np.ndarray:
        if self.kind == "glyph":
            with np.load(ROOT / "augreg" / "data" / "digits" / "digits.npz") as digits:
                return digits["x_train"][:256].reshape(256, 28, 28, 1)
        large = read_photos(photos, 32, (500, 375))
        if self.kind == "photo":
            return np.stack(large)
        windows = [photo[40 * n % 200 :, 35 * n :][:160, :160] for photo in large for n in range(8)]
        return np.stack([Image.fromarray(window).resize((32, 32)) for window in windows])


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("glyph", "glyph"),
        Workload("small-basic", "small"),
        Workload("small-full", "small", full=True),
        Workload("photo-basic", "photo"),
        Workload("photo-full", "photo", full=True),
        Workload("trivial-augment", "trivial"),
    )
}


def photo_paths(folder: Path) -> list[Path]:
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg", ".png"))
    if not paths:
        raise SystemExit(f"{folder} holds no JPEG or PNG photos")
    return paths


def read_photos(folder: Path, count: int, size: tuple[int, int]) -> list[np.ndarray]:
    photos = [
        np.array(Image.fromarray(ar.read_image(path)).resize(size)) for path in photo_paths(folder)[:count]
    ]
    return [photos[n % len(photos)] for n in range(count)]


def jpeg_folder(root: Path, photos: Path, size: tuple[int, int], count: int, distinct: int) -> Path:
    """One class of `count` JPEGs, which repeat up to `distinct` photos.

    These are the photos themselves if they are JPEGs of that size, and otherwise resized, with a sensor's grain.
    """
    paths = photo_paths(photos)[:distinct]
    copies = [root / "photo" / f"{n}.jpg" for n in range(count)]
    copies[0].parent.mkdir(parents=True)
    ready = all(ar.read_image(path).shape[1::-1] == size and path.suffix != ".png" for path in paths)
    if not ready:
        for path, pixels in zip(copies, read_photos(photos, len(paths), size), strict=False):
            grain = np.random.default_rng(0).integers(-4, 5, (*pixels.shape[:2], 1), np.int16)
            Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(path, quality=90)
        paths = copies[: len(paths)]
    for n in range(0 if ready else len(paths), count):
        shutil.copyfile(paths[n % len(paths)], copies[n])
    return root
