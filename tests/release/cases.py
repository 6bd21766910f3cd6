"""Seeded programs whose results are on record. They use the first release's public interface only.

Each case takes `pictures`, a maker of images, and returns a list of `(images, targets)`.
"""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import albumentations as A
import numpy as np
import torch
from PIL import Image

import augreg as ar

SAMPLES = Path(__file__).parents[2] / "samples"
CLASSES = ["b", "d", "o", "6", "9", "cat"]
CASES = {}
NEED_IDS = ("every_step",)  # stored pipelines that can't be called on single images alone


@dataclass(frozen=True)
class Squeeze(ar.GeometricStep):
    most: float
    p: float = 1.0

    def draw(self, rng, size):
        matrices = np.tile(np.eye(2, 3), (len(size), 1, 1))
        matrices[:, 0, 0] = rng.uniform(1 - self.most, 1)
        matrices[:, 0, 1] = rng.uniform(-2 * self.most, 2 * self.most)
        matrices[:, 1, 2] = rng.integers(-2, 2) * size[:, 0] / 16
        return matrices


@dataclass(frozen=True)
class Tint(ar.PixelStep):
    most: float
    p: float = 1.0

    def draw(self, rng, size):
        return rng.uniform(1 - self.most, 1), rng.integers(0, 3)

    def apply(self, images, gain, lift):
        return images * gain + lift * (1 - gain) / 3


def exact_pictures(count, height=20, width=24, channels=3, seed=0):
    """Ramps under noise, in integer arithmetic, so that every NumPy and processor gives the same bytes."""
    n, y, x, c = np.indices((count, height, width, channels))
    n = n + 97 * seed
    noise = ((n * 7919 + y * 104729 + x * 1299709 + c * 15485863) ** 2 % 1000003) % 61
    ramp = (x * (3 + (n + c) % 5) + y * (2 + (2 * n + c) % 7) + 31 * n + 67 * c) % 320
    return (np.abs(ramp - 160) + noise + 3 * (n % 11)).astype(np.uint8)


def labels(count):
    return np.arange(count) * 5 // 4 % len(CLASSES)


def build(steps, **options):
    return ar.Pipeline(steps, **{"classes": CLASSES, "seed": 7} | options)


def keyed(pipeline, images, epoch=2):
    return pipeline(images, labels(len(images)), ids=np.arange(len(images)) * 3 + 1, epoch=epoch)


def add(name, *steps, count=8, shape=(), evaluate=False, into=CASES, **options):
    def run(pictures):
        pipeline = build(steps, **options)
        return [keyed(pipeline.for_eval() if evaluate else pipeline, pictures(count, *shape))]

    assert name not in into
    into[name] = run


def case(function):
    CASES[function.__name__] = function
    return function


NORMALIZE = ar.Normalize((0.5, 0.4, 0.3), (0.5, 0.6, 0.7))
JITTER = ar.ColorJitter(0.4, 0.4, 0.4, 0.1)
MOVES = (ar.Shift(3), ar.Rotate(25), ar.Scale(0.2))
GLYPHS, RELABEL = ar.Guard.glyphs(), ar.Guard.glyphs(relabel=True)
# Only transforms that copy bytes, as OpenCV's arithmetic differs between processors.
EXTERNAL = ar.Albumentations(A.Compose([A.HorizontalFlip(), A.CoarseDropout(p=0.7), A.ChannelShuffle()]))

for step in [
    *(ar.Shift(3), ar.Shift(x=(1, 5), y=2), ar.Shift(fraction=0.3, p=0.6), ar.Rotate(180), ar.Rotate(20, p=0.5)),
    *(ar.Rotate90(), ar.Flip(), ar.Flip("vertical"), ar.Scale(0.3), ar.Scale((0.2, 0.6)), ar.Shear(30)),
    *(ar.Shear((5, 40), axis="vertical", p=0.7), ar.Tilt(50), ar.Tilt(40, axis="horizontal")),
    *(ar.Tilt(60, axis="vertical", p=0.6), ar.Elastic(), ar.Elastic(80, 6, p=0.5), ar.RandomCrop(15)),
    *(ar.RandomCrop((20, 24), 4, p=0.6), ar.RandomCrop(17, (1, 2, 3, 4)), ar.RandomResizedCrop(9)),
    *(ar.RandomResizedCrop((28, 30), (0.3, 0.9), (0.5, 2), p=0.6), ar.Resize(9), ar.Resize((31, 7))),
    *(ar.CenterCrop(13), ar.CenterCrop((25, 10)), ar.Orient("transpose"), ar.Orient("rot90")),
    *(ar.ColorJitter(brightness=0.8), ar.ColorJitter(contrast=0.8), ar.ColorJitter(saturation=0.9)),
    *(ar.ColorJitter(hue=0.5), ar.ColorJitter(sharpness=0.9), ar.ColorJitter(0.4, 0.4, 0.4, 0.1, 0.4, p=0.7)),
    *(ar.Grayscale(0.5), ar.Solarize(), ar.Solarize((0.2, 0.9), p=0.7), ar.Posterize(), ar.Posterize((1, 7))),
    *(ar.AutoContrast(0.8), ar.Equalize(0.8), ar.Blur(), ar.Blur(3, p=0.5), NORMALIZE, ar.Normalize(0.5, 0.25)),
    *(ar.GaussianNoise(0.1), ar.GaussianNoise((0.1, 0.5), clip=True, p=0.6), ar.SaltAndPepper((0.1, 0.4))),
    *(ar.Erase(), ar.Erase((0.2, 0.6), (1, 2), 0.7, p=0.6), ar.Mask("time", 8, count=2)),
    *(ar.Mask("frequency", (2, 9), value=-1, p=0.7), ar.LabelSmoothing(0.1), ar.LabelSmoothing(0.2, "all")),
    *(ar.LabelNoise(0.5), ar.MixUp(), ar.MixUp(2, p=0.6), ar.CutMix(), ar.CutMix(0.4, p=0.6)),
    *(Squeeze(0.4), Squeeze(0.2, p=0.5), Tint(0.5), Tint(0.3, p=0.5)),
]:  # fmt: skip
    kind = type(step).__name__
    add(f"{kind}_{sum(name.split('_')[0] == kind for name in CASES)}", step)

add("nothing")
add("trivial", ar.TrivialAugment(), count=64, shape=(36, 40))
add("trivial_sometimes", ar.TrivialAugment(0.6), NORMALIZE, count=32, fill=0.5)
add("rand", ar.RandAugment(), count=64)
add("rand_strong_gray", ar.RandAugment(3, 24, p=0.8), count=48, shape=(28, 28, 1), border="edge")
add(
    "crop_then_trivial",
    ar.RandomResizedCrop(24),
    ar.Flip(),
    ar.TrivialAugment(),
    NORMALIZE,
    ar.Erase(),
    count=48,
)
add("crop_then_rand", ar.RandomCrop((20, 24), 4), ar.Flip(), ar.RandAugment(2, 14), NORMALIZE, count=48)
add("trivial_then_moves", ar.TrivialAugment(), ar.Rotate(20), ar.RandomCrop(16), count=48, border="reflect")
add("rand_between_moves", ar.Rotate(15), ar.RandAugment(), ar.Flip(), ar.Scale(0.2), count=48)
add("two_policies", ar.OneOf([ar.TrivialAugment(), ar.RandAugment()]), ar.Shift(2), count=48)

for border in ("constant", "reflect", "edge"):
    options = {"border": border, "fill": 0.4}
    add(f"{border}_copy", ar.Shift(40), ar.Rotate90(), ar.Flip(), **options)
    add(f"{border}_resize", ar.Scale((0.3, 1.4)), ar.Shift(5), ar.Flip(), **options)
    add(f"{border}_warp", *MOVES, ar.Shear(15), ar.Tilt(30), **options)
    add(f"{border}_shrunk", ar.Rotate(60), ar.Scale((0.15, 0.6)), **options)
    add(f"{border}_elastic", ar.Rotate(20), ar.Elastic(60, 5), ar.Scale(0.3), ar.RandomCrop(18, 3), **options)
    add(f"{border}_torch", *MOVES, JITTER, ar.GaussianNoise(0.1), ar.CutMix(), backend="torch", **options)
    add(f"{border}_guard", ar.Flip(), ar.Rotate(180), ar.Shift(1), guard=RELABEL, count=24, **options)

add("crop_and_rotate", ar.RandomResizedCrop(12), ar.Flip(), ar.Rotate(30), JITTER, NORMALIZE, shape=(45, 60))
add("sideways_resize", ar.Rotate90(), ar.Resize((9, 11)))
add("center_crop_ends_the_warp", ar.Rotate(30), ar.CenterCrop(14), ar.Rotate(30), ar.Shift(3))
add("color_between_warps", ar.Rotate(20), JITTER, ar.Rotate(20), ar.Grayscale(0.3), ar.Shift(4), fill=1.0)
add("unlucky_color_ends_the_warp", ar.Shift(6), ar.Solarize(p=0.3), ar.Shift(6), count=16)
add("repeated_kinds", ar.Flip(), ar.Flip("vertical"), ar.Flip(), ar.GaussianNoise(0.1), ar.GaussianNoise(0.1))
add(
    "tones", JITTER, ar.AutoContrast(), ar.Blur(), ar.Equalize(), ar.Posterize(5), ar.Solarize(0.8), NORMALIZE
)
add(
    "contrast_twice", ar.Rotate(30), ar.ColorJitter(0.5, 0.7), ar.Erase(), ar.ColorJitter(0, 0.7, sharpness=1)
)
add(
    "after_normalize",
    NORMALIZE,
    ar.Rotate(30),
    ar.GaussianNoise(0.2),
    ar.SaltAndPepper(0.1),
    ar.Blur(),
    fill=0.3,
)
add("orient_first", ar.Orient("transpose"), ar.Flip(), *MOVES, guard=GLYPHS, count=16)
add("gray", *MOVES, ar.ColorJitter(0.4, 0.4, 0.4, 0.1, 0.5), ar.GaussianNoise(0.1), shape=(28, 28, 1))
add("five_channels", *MOVES, ar.Blur(), ar.GaussianNoise(0.1), ar.SaltAndPepper(0.1), shape=(13, 17, 5))
add(
    "wide",
    ar.RandomResizedCrop((50, 67), (0.5, 1)),
    ar.Rotate(10),
    JITTER,
    ar.GaussianNoise(0.1),
    shape=(90, 131),
)

add("one_of", ar.OneOf([ar.Blur(2), ar.Grayscale(), ar.Rotate(40), ar.Erase(), ar.Shift(5)]), count=24)
add("one_of_weights", ar.OneOf([ar.Flip(p=0.7), JITTER, ar.Scale(0.4)], [3, 1, 2], p=0.7), count=24)
add("one_of_crops", ar.OneOf([ar.RandomResizedCrop(14), ar.RandomCrop(14), ar.Resize((14, 14))]), count=16)
add("one_of_in_moves", ar.Rotate(20), ar.OneOf([JITTER, ar.Shear(30), ar.Elastic()]), ar.Shift(4), count=24)
add("one_of_moves", ar.Rotate(20), ar.OneOf([ar.Scale(0.3), ar.Shear(30)]), ar.Shift(4), count=16)
add(
    "one_of_nested",
    ar.OneOf([ar.OneOf([ar.Blur(), ar.Rotate(30)], p=0.8), ar.Solarize(), ar.OneOf([ar.Shift(4), JITTER])]),
    count=32,
)
add(
    "one_of_nested_in_moves",
    ar.Scale(0.3),
    ar.OneOf([ar.Shear(20), ar.OneOf([ar.Grayscale(), ar.Rotate(30)]), ar.Shift(4)]),
    ar.Rotate(15),
    count=32,
)
add("one_of_mixers", ar.Flip(), ar.OneOf([ar.MixUp(0.8), ar.CutMix()]), ar.LabelSmoothing(0.1), count=24)
add("one_of_mixer_or_flip", ar.OneOf([ar.MixUp(1.0), ar.Flip(p=1), ar.Erase()]), guard=RELABEL, count=24)
add("one_of_own_steps", ar.OneOf([Tint(0.5), Squeeze(0.4), ar.Blur()]), ar.Rotate(10), count=24)

add("mix_then_moves", ar.MixUp(1.0), *MOVES, ar.RandomResizedCrop(12))
add("mix_twice", ar.MixUp(1.0), ar.MixUp(0.5, p=0.7), count=12)
add("mixup_then_cutmix", ar.MixUp(1.0), ar.CutMix(p=0.8), NORMALIZE, count=12)
add("cutmix_then_mixup", ar.CutMix(), JITTER, ar.MixUp(1.0), count=12)
add(
    "all_label_steps",
    ar.LabelSmoothing(0.1),
    ar.Flip(),
    ar.CutMix(),
    ar.LabelNoise(0.3),
    guard=RELABEL,
    count=24,
)
add("mix_alone", ar.MixUp(1.0), count=1)

for name, guard in {
    "glyphs": GLYPHS,
    "relabel": RELABEL,
    "list": ar.Guard(["6", 0], max_angle=15),
    "table": ar.Guard(
        {"b": {"hflip": "d"}, "cat": {"hflip": "cat", "rot90": "o"}}, max_angle=40, relabel=True
    ),
}.items():
    add(f"guard_{name}", ar.Flip(), ar.Flip("vertical"), ar.Rotate(180), ar.Shift(2), guard=guard, count=36)
    add(f"guard_{name}_policy", ar.Flip(), ar.TrivialAugment(), ar.Rotate90(0.5), guard=guard, count=48)
add("guard_blocks", ar.Flip(p=1), ar.Rotate(10), ar.RandomResizedCrop(12), JITTER, guard=GLYPHS, count=18)
add("guard_slants", ar.Shear(60), ar.Tilt(70), Squeeze(0.5), guard=GLYPHS, count=24)
add("guard_nested", ar.OneOf([ar.Rotate(170), ar.OneOf([ar.Flip(p=1), ar.Blur()])]), guard=RELABEL, count=36)
add("own_steps", ar.Rotate(15), Squeeze(0.3), Tint(0.4), ar.Shift(3), Tint(0.2, p=0.5), NORMALIZE)

add(
    "eval_resized_crop", ar.RandomResizedCrop(12), ar.Flip(), JITTER, NORMALIZE, shape=(37, 50), evaluate=True
)
add("eval_fraction", ar.RandomResizedCrop((10, 12), eval_fraction=0.6), ar.MixUp(), evaluate=True)
add(
    "eval_crop",
    ar.Orient("rot270"),
    ar.Resize(17),
    ar.RandomCrop(14, 2),
    ar.LabelSmoothing(0.1),
    evaluate=True,
)
add(
    "eval_one_of",
    ar.OneOf([ar.RandomCrop(14), ar.RandomResizedCrop(14)]),
    ar.Flip(p=1),
    guard=RELABEL,
    evaluate=True,
)


def mixed_sizes(pictures, count=12):
    return [pictures(1, 17 + 7 * n % 23, 19 + 11 * n % 29, seed=n)[0] for n in range(count)]


def usual(**options):
    return build(
        [ar.RandomResizedCrop(14, (0.3, 1)), ar.Flip(), ar.Rotate(20), JITTER, ar.GaussianNoise(0.05)],
        **options,
    )


@case
def presets(pictures):
    return [
        keyed(ar.presets.digits(CLASSES, seed=1), pictures(8, 28, 28, 1)),
        keyed(ar.presets.cifar(CLASSES, seed=2**40), pictures(8, 32, 32)),
        keyed(ar.presets.imagenet(CLASSES, size=16, seed=3), mixed_sizes(pictures), epoch=10**6),
        keyed(ar.presets.imagenet(CLASSES, size=16).for_eval(), mixed_sizes(pictures)),
    ]


@case
def seed_from_torch(pictures):
    with torch.random.fork_rng():
        torch.manual_seed(5)
        return [keyed(usual(seed=None), pictures(4))]


@case
def lists_of_sizes(pictures):
    late = [
        JITTER,
        ar.Blur(),
        ar.Erase(),
        ar.Rotate(20),
        ar.SaltAndPepper(0.1),
        ar.Resize(16),
        ar.CenterCrop(16),
    ]
    pipelines = [usual(), build([*late, ar.CutMix()]), build([ar.RandAugment(), ar.RandomCrop(16)])]
    return [keyed(pipeline, mixed_sizes(pictures)) for pipeline in pipelines]


@case
def dtypes_and_layouts(_):
    images = exact_pictures(4)
    forms = [
        images.astype(np.uint16) * 251,
        images / 255,
        (images / 255).astype(np.float32),
        (images / 255).astype(np.float16),
        torch.from_numpy(images).permute(0, 3, 1, 2).contiguous(),
        torch.from_numpy(images / 255).float().permute(0, 3, 1, 2),
        [Image.fromarray(image) for image in images],
        [Image.fromarray(image[..., 0]) for image in images],
        images[:, ::-1, ::2],
    ]
    unbounded = build([ar.Shift(3), ar.Rotate(10), ar.GaussianNoise(0.5), ar.Mask("time", 5, value=-4)])
    return [*(keyed(usual(), form) for form in forms), keyed(unbounded, (images / 40 - 3).astype(np.float32))]


@case
def repeated_ids(pictures):
    return [usual()(pictures(6), labels(6), ids=[4, 9, 4, 4, 0, 9], epoch=0)]


@case
def single_calls(pictures):
    """More than 128 of one size, then sizes that change, then batches, with a look at a plan in between."""
    pipeline, images = usual(), pictures(4)
    results = [pipeline(images[n % 4]) for n in range(140)]
    pipeline.plan(images)
    results += [pipeline(image) for image in mixed_sizes(pictures, 4)]
    results += [*pipeline(images), pipeline(images[0], 3)[0], *pipeline(images, labels(4))[0]]
    return [(torch.stack(results[:6] + results[124:]), None)]


@case
def single_calls_with_labels(pictures):
    pipeline = build([ar.Flip(), ar.RandAugment(), ar.LabelSmoothing(0.1)], guard=RELABEL)
    results = [pipeline(image, label) for image, label in zip(pictures(18), labels(18), strict=True)]
    return [tuple(map(torch.stack, zip(*results, strict=True)))]


@case
def albumentations(_):
    crop = ar.Albumentations(A.RandomCrop(15, 18))
    return [
        keyed(pipeline, exact_pictures(12))
        for pipeline in (
            build([EXTERNAL]),
            build([EXTERNAL, ar.Flip(), ar.Rotate(20), NORMALIZE], guard=RELABEL),
            build([ar.Rotate(20), crop, ar.RandomResizedCrop(12), EXTERNAL, ar.MixUp(1.0)]),
            build([ar.OneOf([EXTERNAL, ar.Shift(4)], p=0.8)]),
        )
    ]


@case
def collate(pictures):
    samples = list(zip(mixed_sizes(pictures), labels(12).tolist(), strict=True))
    pipeline = build([ar.RandomResizedCrop(12), ar.Flip(), ar.MixUp(1.0)], guard=RELABEL)
    loader = torch.utils.data.DataLoader(samples, batch_size=5, collate_fn=pipeline.collate)
    return joined([*loader, *loader])


def joined(batches):
    return [tuple(map(torch.cat, zip(*batches, strict=True)))]


def arrays(pictures, count=14):
    return ar.ArrayDataset(pictures(count), labels(count), CLASSES)


def shuffled_loader(pictures, seed=7, **options):
    steps = [ar.Flip(), *MOVES, ar.LabelNoise(0.3), ar.CutMix(p=0.7)]
    pipeline = build(steps, guard=RELABEL, seed=seed)
    return ar.DataLoader(arrays(pictures), pipeline, train=True, batch_size=4, shuffle=True, **options)


@case
def loader_epochs(pictures):
    loader = shuffled_loader(pictures)
    batches = [*loader, *loader]
    loader.set_epoch(9)
    return joined([*batches, *loader])


@case
def loader_workers(pictures):
    return joined(shuffled_loader(pictures, num_workers=2, drop_last=True))


@case
def loader_generator_and_device(pictures):
    return joined(shuffled_loader(pictures, generator=torch.Generator().manual_seed(3), device="cpu"))


@case
def loader_subsets_and_samplers(pictures):
    subset = torch.utils.data.Subset(arrays(pictures), [9, 2, 11, 5, 0, 7])
    ranked = torch.utils.data.DistributedSampler(subset, num_replicas=2, rank=1, seed=4)
    loaders = [
        ar.DataLoader(subset, usual(), train=True, batch_size=4, sampler=[3, 1, 3, 0, 3, 1, 5]),
        ar.DataLoader(subset, usual(), train=True, batch_sampler=[[0, 1, 0], [5], [1, 2]]),
        ar.DataLoader(subset, usual(), train=True, batch_size=2, sampler=ranked),
        ar.DataLoader(subset, usual(), train=False, batch_size=4),
    ]
    return [joined([*loader, *loader])[0] for loader in loaders]


@case
def loader_views_and_dicts(pictures):
    samples = [{"img": image, "label": n % 3} for n, image in enumerate(mixed_sizes(pictures, 6))]
    loader = ar.DataLoader(samples, usual(), train=True, batch_size=4, views=2, image_key="img")
    return joined([(view, batch["label"]) for batch in loader for view in batch["img"]])


class Streamed(torch.utils.data.IterableDataset):
    def __init__(self, images):
        self.images = images

    def __iter__(self):
        return zip(self.images, labels(len(self.images)).tolist(), strict=True)


@case
def loader_iterable(pictures):
    loader = ar.DataLoader(Streamed(pictures(7)), usual(), train=True, batch_size=3)
    return joined([*loader, *loader])


@case
def loader_folders(_):
    letters = ar.ImageFolder(SAMPLES / "letters", mode="L")
    pipeline = ar.Pipeline([ar.Flip(), *MOVES], classes=letters.classes, guard=RELABEL, seed=0)
    results = [next(iter(ar.DataLoader(letters, pipeline, train=True, batch_size=12, shuffle=True)))]
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(SAMPLES / "photos", Path(folder, "data", "photo"))
        for options in ({}, {"reduce": True}, {"cache": Path(folder, "cache")}):
            photos = ar.ImageFolder(Path(folder, "data"), **options)
            for pipeline, train in (
                (ar.presets.imagenet(size=24, seed=1), True),
                (usual(), True),
                (usual(), False),
            ):
                results += joined(ar.DataLoader(photos, pipeline, train=train, batch_size=3))
    return results


def stored_pipelines(folder):
    """Pipelines that were saved and pickled. A guard read from a file holds the reader's own types."""
    Path(folder, "guard.yaml").write_text(
        "version: 1\nrelabel: true\nclasses:\n  6: {rot180: 9}\n  b: {hflip: d}\n  o:\n"
    )
    Path(folder, "pipeline.yaml").write_text(
        "version: 1\nsteps:\n  - Flip\n  - Rotate: 170\n  - RandomCrop: {size: [16, 18], padding: 2}\n"
        "  - OneOf: [Grayscale, {Blur: 1}]\n  - Mask: {axis: time, width: 4}\n"
        "classes: [b, d, o, 6, 9, cat]\nguard: [6, b]\nseed: 0\nborder: edge\n"
    )
    every = [
        *(ar.Orient("vflip"), ar.Resize((26, 26)), ar.RandomResizedCrop(24, (0.7, 1)), ar.RandomCrop(22, 1), *MOVES),
        *(ar.Rotate90(0.3), ar.Flip(), ar.Shear(5), ar.Tilt(10), ar.Elastic(), ar.CenterCrop(20), JITTER),
        *(ar.Grayscale(0.2), ar.Solarize(p=0.2), ar.Posterize(p=0.2), ar.AutoContrast(0.2), ar.Equalize(0.2)),
        *(ar.Blur(p=0.3), ar.GaussianNoise(0.05), ar.SaltAndPepper(), NORMALIZE, ar.Erase(), ar.Mask("time", 3)),
        *(ar.OneOf([ar.MixUp(), ar.CutMix()], [1, 2]), ar.LabelNoise(0.2), ar.LabelSmoothing(0.1)),
    ]  # fmt: skip
    return {
        "every_step": build(every, guard=GLYPHS, fill=0.25),
        "usual": usual(border="reflect", classes=None),
        "evaluation": ar.presets.imagenet(6, size=12, seed=0).for_eval(),
        "torch_backend": usual(backend="torch"),
        "policies": build([ar.TrivialAugment(), ar.RandAugment(1, 12), ar.Elastic(p=0.3)]),
        "guard_file": build([ar.Flip(), ar.Rotate(180)], guard=ar.Guard.load(Path(folder, "guard.yaml"))),
        "pipeline_file": ar.Pipeline.load(Path(folder, "pipeline.yaml")),
        "own_steps": build([Squeeze(0.3), Tint(0.4, p=0.8), ar.Blur()]),
        "albumentations": build([EXTERNAL, ar.Rotate(10)]),
    }


def run_stored(pipeline, pictures):
    return [keyed(pipeline, pictures(12))]


def run_loader(batches):
    return joined(batches)


def call_on_singles(pipeline, images):
    """Calls without ids, which use up the pipeline's count of samples. A guard needs labels."""
    return torch.stack(
        [pipeline(image, 0)[0] if pipeline.guard else pipeline(image) for image in images]
    ), None
