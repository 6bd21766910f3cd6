"""A file of other libraries' pipelines, and one way to call them all.

The file is a JSON list. Each entry has a `library` ("albumentations" or "torchvision"), a `task`, and `steps`, each
with a `name`, and with `args`, `kwargs` and `steps` as needed. `compose` holds the arguments of an `A.Compose`.
"""

import random
import warnings

import albumentations as A
import numpy as np
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

DECLARATIONS = ("bbox_params", "keypoint_params")


def build(entry: dict, library=None, declare: bool = False):
    """With `declare`, an `A.Compose` gets the entry's `bbox_params` and `keypoint_params`."""
    library = library or (A if entry["library"] == "albumentations" else v2)

    def value(given):
        match given:
            case list():
                return tuple(map(value, given))
            case {"dtype": name}:
                return getattr(torch, name)
            case {"interpolation": name}:
                return v1.InterpolationMode(name)
        return given

    def step(name, args=(), kwargs=(), steps=None):
        members = [step(**one) for one in steps or ()]
        args = value(list(args)) if steps is None else members if name == "OneOrOther" else [members]
        return getattr(library, name)(*args, **{key: value(item) for key, item in dict(kwargs).items()})

    options = {
        key: item for key, item in entry.get("compose", {}).items() if declare or key not in DECLARATIONS
    }
    with warnings.catch_warnings(action="ignore"):
        transform = library.Compose([step(**one) for one in entry["steps"]], **options)
    if library is A:
        transform.set_random_state(np.random.default_rng(0), random.Random(0))
    return transform


def names(entry: dict) -> str:
    return " ".join(step["name"] + (f"[{names(step)}]" if "steps" in step else "") for step in entry["steps"])


def caller(entry: dict, transform, form: str = "pil"):
    """Two functions: one puts a sample in the form that `transform` takes, and one runs it and returns a dict.

    A sample is a dict of arrays: `image`, and maybe `mask`, `bboxes` and `keypoints`. `form` is for torchvision.
    """
    if entry["library"] == "albumentations":
        return dict, lambda sample: transform(**sample)
    takes_arrays = entry["steps"][0]["name"] == "ToPILImage"
    sanitizes = "Sanitize" in names(entry)

    def prepare(sample):
        image = sample["image"]
        if form == "tensor":
            image = torch.from_numpy(image).permute(2, 0, 1)
        given = {"image": image if takes_arrays or form == "tensor" else Image.fromarray(image)}
        if "mask" in sample:
            given["mask"] = tv_tensors.Mask(sample["mask"])
        if sanitizes:
            boxes = tv_tensors.BoundingBoxes(
                [[9, 9, 99, 99]], format="XYXY", canvas_size=sample["image"].shape[:2]
            )
            given |= {"boxes": boxes, "labels": torch.tensor([1])}
        return given

    return prepare, lambda given: transform(given) if len(given) > 1 else {"image": transform(given["image"])}


def forms(entry: dict, sample: dict) -> dict[str, tuple]:
    """Each way to run the original that works, as its transform and the form of its images."""
    if entry["library"] == "albumentations":
        return {"arrays": (build(entry), "array")}
    found = {}
    for name, library, form in (
        ("v2, PIL", v2, "pil"),
        ("v1, PIL", v1, "pil"),
        ("v2, tensors", v2, "tensor"),
    ):
        try:
            transform = build(entry, library)
            prepare, run = caller(entry, transform, form)
            for _ in range(3):
                run(prepare(sample))
        except (
            AttributeError,
            TypeError,
        ):  # v1 lacks some transforms, and ToTensor makes no floats of a tensor
            continue
        if not (form == "tensor" and "ToTensor " in names(entry) + " "):
            found[name] = transform, form
    return found


def mask_for(image: np.ndarray) -> np.ndarray:
    """The classes 1 to 3, in large regions."""
    y, x = np.indices(image.shape[:2]) / np.reshape(image.shape[:2], (2, 1, 1))
    return (1 + (x > 0.3) + ((x > 0.6) & (y < 0.4))).astype(np.uint8)
