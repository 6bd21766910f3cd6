"""`convert` and `drop_in` beside the pipelines that they are made from: their speed, and their outputs."""

import functools
import itertools
import statistics
import warnings

import numpy as np
import torch

import augreg as ar
from augreg.steps.libraries import is_albumentations
from bench import pipelines, two_sample
from bench.measure import figure, interleaved, print_table
from bench.workloads import read_photos

BATCH, DRAWS = 32, 200
WAYS = {"convert": BATCH, "drop_in": BATCH, "drop_in, new sizes": 2 * BATCH}  # with the images in a job
BOXES = np.array([[0.05, 0.1, 0.4, 0.5], [0.5, 0.3, 0.95, 0.7], [0.3, 0.75, 0.45, 0.9]])
POINTS = np.array([[0.1, 0.2], [0.55, 0.45], [0.8, 0.9]])


def samples_for(entry, photos):
    images = [image.copy() for image in read_photos(photos, BATCH, (500, 375))]
    has_masks = entry["task"] == "segmentation"
    return [{"image": image} | ({"mask": pipelines.mask_for(image)} if has_masks else {}) for image in images]


def with_new_sizes(samples):
    """Twice as many, padded by up to 7 pixels so that all sizes differ. augreg can then plan no call ahead."""
    return [
        {
            key: np.pad(value, [(0, n // 8), (0, n % 8), (0, 0)][: value.ndim], "edge")
            for key, value in sample.items()
        }
        for n, sample in enumerate(samples * 2)
    ]


def as_tensor(image):
    """(C, H, W), with no copy."""
    if isinstance(image, torch.Tensor):
        return image.as_subclass(torch.Tensor)
    return torch.from_numpy(np.atleast_3d(image)).permute(2, 0, 1)


class Collate:
    """The original's outputs as float images and int64 masks, in memory that is used again, as augreg's is."""

    def __init__(self):
        self.blocks = {"image": torch.empty(0), "mask": torch.empty(0, dtype=torch.int64)}

    def __call__(self, run, samples):
        starts = dict.fromkeys(self.blocks, 0)
        for result in map(run, samples):
            for key in starts.keys() & result.keys():
                given = as_tensor(result[key]) if key == "image" else torch.as_tensor(result[key])
                end = starts[key] + given.numel()
                if end > len(self.blocks[key]):
                    self.blocks[key] = self.blocks[key].new_empty(2 * end)
                out = self.blocks[key][starts[key] : end].view(given.shape).copy_(given)
                if key == "image" and given.dtype == torch.uint8:
                    out.div_(255)
                starts[key] = end


def convert(transform, sample, **options):
    """The pipeline, with a stack for a batch if it can have one, and whether it needed no wrapping."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pipeline = ar.convert(transform, seed=0, **options)
    sizes = pipeline.changed(targets=None, batching="list")([sample["image"]] * 4 * BATCH)
    pipeline = pipeline if len({one.shape for one in sizes}) == 1 else pipeline.changed(batching="list")
    return pipeline, not any("no native form" in str(one.message) for one in caught)


def time_one(entry, samples, rounds):
    """Whether it is native, and for each of WAYS the seconds for an image: the original's at its best, and ours."""
    masks = [sample["mask"] for sample in samples if "mask" in sample] or None
    pipeline, native = convert(pipelines.build(entry), samples[0], targets=masks and ar.Segmentation())
    images = [sample["image"] for sample in samples]
    jobs, unlike = {("convert", "ours", None): lambda: pipeline(images, masks)}, with_new_sizes(samples)
    for name, (transform, form) in pipelines.forms(entry, samples[0]).items():
        prepare, theirs = pipelines.caller(entry, transform, form)
        given = list(map(prepare, samples))
        jobs["convert", "theirs", name] = functools.partial(Collate(), theirs, given)
        for way, own in (("drop_in", given), ("drop_in, new sizes", list(map(prepare, unlike)))):
            ours = pipelines.caller(entry, ar.drop_in(transform, seed=0), form)[1]
            for side, run in (("theirs", theirs), ("ours", ours)):
                jobs[way, side, name] = lambda run=run, own=own: all(map(run, own))
    for (_, side, _), job in jobs.items():
        for _ in range(4 if side == "ours" else 1):  # so that every kernel is loaded
            job()
    seconds, result = interleaved(jobs, rounds, burst=0.03), {}
    for way, count in WAYS.items():
        best = min((key for key in seconds if key[:2] == (way, "theirs")), key=seconds.get)
        result[way] = (
            seconds[best] / count,
            seconds[way, "ours", None if way == "convert" else best[2]] / count,
        )
    return native, result


def run(photos, rounds, entries):
    rows, by_library = [], {}
    for number, entry in entries.items():
        with warnings.catch_warnings(action="ignore"):
            native, seconds = time_one(entry, samples_for(entry, photos), rounds)
        by_library.setdefault(entry["library"], []).append((native, seconds))
        rows.append({"pipeline": f"{number}{'' if native else ' (wrapped)'}"})
        for way, (theirs, ours) in seconds.items():
            rows[-1] |= {way: figure(ours * 1e6), f"× {way}": figure(theirs / ours)}
    print_table("Converted pipelines: microseconds for an image of 500×375, on one thread", rows)
    summary = []
    for (library, own), way in itertools.product(by_library.items(), WAYS):
        ratios = [seconds[way][0] / seconds[way][1] for _, seconds in own]
        summary.append(
            {
                "library": library,
                "native": f"{sum(native for native, _ in own)} of {len(own)}",
                "way": way,
                "× the original": figure(statistics.geometric_mean(ratios)),
                "least": figure(min(ratios)),
                "slower": str(sum(ratio < 1 for ratio in ratios)),
            }
        )
    print_table("Geometric means", summary)


def described(result, box_format=None):
    image = as_tensor(result["image"]).permute(1, 2, 0).numpy()
    image = image / np.float32(255) if image.dtype == np.uint8 else image
    boxes = result.get("bboxes")
    if boxes is not None:
        boxes = np.reshape(boxes, (-1, 4))
        if box_format == "yolo":
            boxes = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
            boxes = boxes * np.tile(image.shape[1::-1], 2)
    return image, result.get("mask"), boxes, result.get("keypoints")


def unfused(transform):
    """`drop_in` of each of its transforms, in a row, so that every warp interpolates as in the original."""
    parts = [ar.drop_in(one, seed=at) for at, one in enumerate(transform.transforms)]
    if not is_albumentations(transform):
        return lambda given: functools.reduce(lambda value, part: part(value), parts, given)
    return lambda **given: functools.reduce(lambda value, part: part(**value), parts, given)


def told_apart(entry, sample, ours=None, fused=True):
    """What tells `drop_in` of the entry `ours`, by default `entry` itself, from the original."""
    sample, declared = dict(sample), entry.get("compose", {}) if fused else {}
    box_format, size = declared.get("bbox_params", {}).get("format"), sample["image"].shape[1::-1]
    if box_format in ("yolo", "pascal_voc"):
        centered = np.hstack([(BOXES[:, :2] + BOXES[:, 2:]) / 2, BOXES[:, 2:] - BOXES[:, :2]])
        sample["bboxes"] = centered if box_format == "yolo" else BOXES * np.tile(size, 2)
    if "keypoint_params" in declared:
        sample["keypoints"] = (POINTS * size).round()
    torch.manual_seed(0)
    original, converted = (pipelines.build(one, declare=fused) for one in (entry, ours or entry))
    scale = two_sample.scale_of(original)
    sides = []
    for transform in (original, ar.drop_in(converted, seed=0) if fused else unfused(converted)):
        prepare, call = pipelines.caller(entry, transform)
        results = (described(call(prepare(sample)), box_format) for _ in range(DRAWS))
        sides.append([two_sample.describe(scale(image), *targets) for image, *targets in results])
    return two_sample.differences(*sides)


def fidelity(photos, rounds, entries):
    """One interpolation leaves a sharper image than several. That explains a difference if it goes without fusion."""
    rows, sharper = [], []
    for number, entry in entries.items():
        sample = samples_for(entry, photos)[0]
        with warnings.catch_warnings(action="ignore"):
            found = told_apart(entry, sample)
            if found and all(name.startswith("detail") for name in found):
                found = told_apart(entry, sample, fused=False)
                sharper += [number] * (not found)
        rows += [{"pipeline": str(number), "told apart by": name, "how": how} for name, how in found.items()]
    print_table(f"Two-sample tests of {DRAWS} draws", rows or [{"told apart by": "nothing"}])
    print(
        f"\n{len({row['pipeline'] for row in rows})} of {len(entries)} pipelines can be told from their originals."
    )
    print(f"{len(sharper)} more differ only in sharpness, and only because they interpolate once: {sharper}")
