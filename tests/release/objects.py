"""An object of every public class, to be pickled by a release, and a use of each that shows its state.

`MAKERS` take the folder that `write_data` has filled. A release records those that it has the names for.
"""

import json
import pickle
from pathlib import Path

import albumentations as A
import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DistributedSampler, Subset, WeightedRandomSampler

import augreg as ar
from augreg import lab, regularize
from tests.release import cases, outputs
from tests.release.cases import exact_pictures

MAKERS, USES = {}, {}
STEP_ARGUMENTS = {
    **dict.fromkeys(["CenterCrop", "CropAround", "Letterbox", "RandomCrop", "RandomResizedCrop", "Resize"], (14,)),
    **dict.fromkeys(["GaussianNoise", "LabelNoise", "LabelSmoothing", "RandomResize", "Scale", "ColorJitter"], (0.3,)),
    **dict.fromkeys(["Rotate", "Shear", "Shift", "Tilt"], (9,)),
    **dict.fromkeys(["Group", "OneOf"], ([ar.RandomCrop(16), ar.RandomResizedCrop(16)],)),
    "Albumentations": (A.ChannelShuffle(p=1),),
    "Mask": ("time", 6),
    "Normalize": (0.5, 0.25),
    "Orient": ("rot90",),
}  # fmt: skip


def add(name, make, use):
    MAKERS[name], USES[name] = make, use


def write_data(folder):
    """Six images of two classes, in each layout that a data set reads."""
    for name in ("classes/a", "classes/b", "images", "masks", "labels"):
        (folder / name).mkdir(parents=True)
    rows, coco = ["image,label"], {"images": [], "annotations": [], "categories": []}
    for n, image in enumerate(exact_pictures(6)):
        for place in (f"classes/{'ab'[n % 2]}", "images"):
            Image.fromarray(image).save(folder / place / f"{n}.png")
        Image.fromarray(image[..., 0] // 100 * 100).save(folder / "masks" / f"{n}.png")
        (folder / "labels" / f"{n}.txt").write_text(f"{n % 2} 0.5 0.25 0.25 0.{n + 1}\n")
        rows.append(f"images/{n}.png,{'ab'[n // 4]}")
        coco["images"].append({"id": n, "file_name": f"{n}.png", "height": 20, "width": 24})
        shape = {"bbox": [n, 2, 8, 6], "segmentation": [[n, 2, n + 8, 2, n, 8]], "area": 24, "iscrowd": 0}
        coco["annotations"].append({"id": n, "image_id": n, "category_id": 3 + 4 * (n % 2), **shape})
    coco["categories"] = [{"id": 3, "name": "a"}, {"id": 7, "name": "b"}]
    (folder / "table.csv").write_text("\n".join(rows))
    (folder / "coco.json").write_text(json.dumps(coco))


def dump(value, file, folder):
    """A pickle whose paths below `folder` are relative, so that it can be opened with the data elsewhere."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, item):
            if isinstance(item, str | Path) and str(item).startswith(str(folder)):
                return isinstance(item, Path), Path(item).relative_to(folder).as_posix()

    Pickler(file).dump(value)


def load(file, folder):
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, place):
            return folder / place[1] if place[0] else str(folder / place[1])

    return Unpickler(file).load()


def row(*values):
    return [(torch.tensor([values], dtype=torch.float32), None)]


def public_classes():
    found = {name: getattr(module, name) for module in (ar, regularize, lab) for name in module.__all__}
    return {name: value for name, value in found.items() if isinstance(value, type)}


def use_step(step):
    if type(step).__name__ == "CropAround":
        return use_target(ar.Keypoints(swap=[]), step)
    crop = [ar.CenterCrop(14)] * (type(step).__name__ == "RandomResize")
    return [cases.keyed(cases.build([step, *crop]), exact_pictures(4))]


for name, kind in public_classes().items():
    if any(base.__name__ == "Step" for base in kind.__mro__) and not name.endswith("Step"):
        add(name, lambda _, kind=kind: kind(*STEP_ARGUMENTS.get(kind.__name__, ())), use_step)
add("GeometricStep", lambda _: cases.Squeeze(0.3), use_step)
add("PixelStep", lambda _: cases.Tint(0.3), use_step)
add("RandomResizedCrop for evaluation", lambda _: ar.RandomResizedCrop(12).for_eval(), use_step)
add("RandAugment from timm", lambda _: ar.RandAugment.from_timm("rand-m9-mstd0.5-inc1"), use_step)


def use_target(target, *steps):
    from tests.release import cases_v2 as new

    values = {
        "Segmentation": new.masks(4),
        "Objects": new.objects(4, "keypoints", "iscrowd"),
        "Keypoints": new.keypoints(4),
        "PairedImage": exact_pictures(4, channels=1),
        "Heading": np.arange(4.0),
    }[type(target).__name__]
    pipeline = cases.build([*steps, *new.GENTLE, ar.Resize(10)], targets=target)
    return [new.followed(pipeline, exact_pictures(4), values)]


def own_target(_):
    from tests.release.cases_v2 import Heading

    return Heading(2.0)


POINTS = ["nose", "left_eye", "right_eye"]
add("Segmentation", lambda _: ar.Segmentation(100, swap=[(0, 1)]), use_target)
add("Objects", lambda _: ar.Objects("xyxy", "yolo", ar.Keypoints(POINTS), fit="corners"), use_target)
add("Keypoints", lambda _: ar.Keypoints(POINTS, origin="center"), use_target)
add("PairedImage", lambda _: ar.PairedImage("nearest", 0.5), use_target)
add("Target", own_target, use_target)


def use_guard(guard):
    return [cases.keyed(cases.build([ar.Flip(), ar.Rotate(180)], guard=guard), exact_pictures(12))]


def guard_from_a_file(folder):
    (folder / "guard.yaml").write_text("version: 1\nrelabel: true\nclasses:\n  6: {rot180: 9}\n  o:\n")
    return ar.Guard.load(folder / "guard.yaml")


add("Guard", lambda _: ar.Guard({"b": {"hflip": "d"}, 5: {}}, 20, relabel=True), use_guard)
add("Guard of glyphs", lambda _: ar.Guard.glyphs(), use_guard)
add("Guard from a file", guard_from_a_file, use_guard)
add("Pipeline", lambda _: cases.usual(), lambda pipeline: [cases.keyed(pipeline, exact_pictures(4))])
add(
    "Pipeline's collate",
    lambda _: cases.usual().collate,
    lambda collate: [collate(list(zip(exact_pictures(4), range(4), strict=True)))],
)
add(
    "Pipeline's module",
    lambda _: ar.presets.imagenet(size=12).to_module(),
    lambda module: [(module(torch.from_numpy(exact_pictures(2)).permute(0, 3, 1, 2)), None)],
)


def use_labeled(dataset):
    loader = ar.DataLoader(dataset, cases.usual(classes=dataset.classes), train=True, batch_size=4)
    image, label = dataset[len(dataset) - 1]
    return [
        *cases.joined(loader),
        (torch.tensor(np.asarray(image))[None] / 255, [label, len(dataset.classes)]),
    ]


def use_annotated(dataset):
    from tests.release.cases_v2 import numbers

    images, targets = zip(*(dataset[n] for n in range(len(dataset))), strict=True)
    if isinstance(targets[0], dict):
        targets = [[one["boxes"], one["labels"], len(one.get("polygons", ()))] for one in targets]
    return [(torch.tensor(np.stack(images)) / 255, numbers([*targets, len(dataset.classes)]))]


def used(dataset):
    for n in range(3):
        dataset[n]
    return dataset


def tensors():
    return torch.from_numpy(exact_pictures(6)).permute(0, 3, 1, 2), torch.arange(6) % 2


def segmentation_folder(at):
    return ar.SegmentationFolder(at / "images", at / "masks", classes=list("abc"), mapping={100: 1, 200: 2})


add("ArrayDataset", lambda _: cases.arrays(exact_pictures, 6), use_labeled)
add("ArrayDataset of tensors", lambda _: ar.ArrayDataset(*tensors()), use_labeled)
add("ImageFolder", lambda at: ar.ImageFolder(at / "classes", "L"), use_labeled)
add("ImageFolder reduced", lambda at: ar.ImageFolder(at / "classes", reduce=True), use_labeled)
add("ImageFolder cached", lambda at: used(ar.ImageFolder(at / "classes", cache=at / "cache")), use_labeled)
add("ImageTable", lambda at: ar.ImageTable(at / "table.csv"), use_labeled)
add("SegmentationFolder", segmentation_folder, use_annotated)
add("CocoDataset", lambda at: ar.CocoDataset(at / "images", at / "coco.json", True), use_annotated)
add("YoloFolder", lambda at: ar.YoloFolder(at / "images", at / "labels", True), use_annotated)


def add_loader(name, dataset=lambda _: cases.arrays(exact_pictures, 7), epochs=1, peek=False, **options):
    """A loader that has run for some epochs. It goes on with the next."""

    def make(folder):
        given = {key: value() if callable(value) else value for key, value in options.items()}
        loader = ar.DataLoader(dataset(folder), cases.usual(), **{"train": True, "batch_size": 3} | given)
        for _ in range(epochs):
            list(loader)
        if peek:
            next(iter(loader))
        return loader

    def use(loader):
        batches = [(torch.cat(x, -1) if isinstance(x, list) else x, y) for x, y in (*loader, *loader)]
        return cases.joined(batches) + row(loader.state_dict()["epoch"], loader.num_workers)

    add(f"DataLoader {name}", make, use)


add_loader("unused", epochs=0, shuffle=True, drop_last=True)
add_loader("shuffled", shuffle=True, views=2)
add_loader("with a generator", shuffle=True, generator=lambda: torch.Generator().manual_seed(3))
add_loader("with a sampler", sampler=lambda: DistributedSampler(range(7), 2, 1, seed=4))
add_loader("with a batch sampler", batch_size=1, batch_sampler=[[0, 1, 0], [5]])
add_loader("left after one batch", peek=True, shuffle=True)
add_loader(
    "with a weighted sampler",
    peek=True,
    sampler=lambda: WeightedRandomSampler(range(1, 8), 7, generator=torch.Generator().manual_seed(2)),
)
add_loader("with workers", lambda at: Subset(ar.ImageFolder(at / "classes"), [4, 1, 2]), num_workers=1)
add_loader("on a device", device="cpu", train=False)
add_loader("of a stream", lambda _: cases.Streamed(exact_pictures(5)))


def linear():
    model = nn.Sequential(nn.Flatten(), nn.Linear(20 * 24 * 3, 2))
    nn.init.zeros_(model[1].weight), nn.init.zeros_(model[1].bias)
    return model


def early_stopping(_):
    stopper = regularize.EarlyStopping(linear(), 2)
    stopper.update(0.25, 10), stopper.update(0.5, 20)
    nn.init.ones_(stopper.model[1].bias)
    return stopper


def use_early_stopping(stopper):
    stops = stopper.update(0.5, 30)
    stopper.restore()
    return row(stops, stopper.best_step, stopper.best_error, stopper.model[1].bias[0].item())


def use_noise(noise):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return [(noise(torch.full((2, 4), 2.0)), None)]


def use_checkpoint(checkpoint):
    images = checkpoint.pipeline(exact_pictures(2, 32, 32, 1 if checkpoint.mode == "L" else 3))
    return [(images, [len(checkpoint.classes), len(checkpoint.model.state_dict())])]


def training_run(at):
    data = ar.ImageFolder(at / "classes")
    return lab.train(linear, data, data, training=lab.Training(steps=4, batch_size=3, learning_rate=1e-4))


add("EarlyStopping", early_stopping, use_early_stopping)
add("Noise", lambda _: regularize.Noise(0.3, multiplicative=True), use_noise)
add(
    "Training",
    lambda _: lab.Training(steps=50, optimizer="adamw", patience=3),
    lambda training: row(training.rate(7), training.steps, training.patience, len(repr(training)) > 0),
)
add("train's result", training_run, lambda run: row(run.val_error, run.diverged, len(run.model.state_dict())))
add(
    "load_checkpoint's result",
    lambda _: lab.load_checkpoint(Path(__file__).parents[1] / "fixtures" / "v1" / "checkpoint.pt"),
    use_checkpoint,
)


def use_audit(found):
    assert str(found) and found.to_dict()
    return use_guard(found.guard) + row(len(found.swaps), found.conclusive)


def audit(folder):
    np.savez(folder / "bars.npz", classes=["6", "9"], **outputs.bars())
    pipeline = ar.Pipeline([ar.Rotate(180)], seed=0)
    return lab.audit(folder / "bars.npz", pipeline=pipeline, steps=60, progress=False)


add("audit's result", audit, use_audit)
