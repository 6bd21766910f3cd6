"""One small data set, written as each tool exports it.

Every image is 64×48. `a` and `b` are for training and `c` for validation, and only `c` has no cat.
"""

import json

import numpy as np
from PIL import Image

CLASSES = ["cat", "dog"]
OBJECTS = {
    "a": [("cat", (8, 6, 24, 30)), ("dog", (32, 12, 64, 48))],
    "b": [("cat", (0, 0, 16, 12))],
    "c": [("dog", (16, 24, 48, 36))],
}
SPLITS = {"train": "ab", "val": "c"}


def write(root, files):
    """Text, bytes, a dict as JSON, an array or a PIL image as a picture, or None for a photo of its own."""
    for name, content in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            content = np.random.default_rng(list(name.encode())).integers(0, 256, (48, 64, 3), np.uint8)
        if isinstance(content, np.ndarray | Image.Image):
            (Image.fromarray(content) if isinstance(content, np.ndarray) else content).save(path)
        else:
            text = json.dumps(content) if isinstance(content, dict | list) else content
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return root


def each(image, annotation=None, content=None, train="train", val="val"):
    """The files of every image. The paths have the places {split} and {name}."""
    files = {}
    for split, names in zip((train, val), SPLITS.values(), strict=True):
        for name in names:
            files[image.format(split=split, name=name)] = None
            files |= {annotation.format(split=split, name=name): content(name)} if annotation else {}
    return files


def yolo(name):
    return "".join(
        f"{CLASSES.index(kind)} {(x1 + x2) / 128} {(y1 + y2) / 96} {(x2 - x1) / 64} {(y2 - y1) / 48}\n"
        for kind, (x1, y1, x2, y2) in OBJECTS[name]
    )


def corners(name):
    return "".join(
        f"{CLASSES.index(kind)} "
        + " ".join(f"{x / 64} {y / 48}" for x, y in [(x1, y1), (x2, y1), (x2, y2), (x1, y2)])
        + "\n"
        for kind, (x1, y1, x2, y2) in OBJECTS[name]
    )


def voc(name, extra="", size=(64, 48)):
    objects = "".join(
        f"<object><name>{kind}</name><difficult>{int(kind == 'dog')}</difficult>{extra}<bndbox><xmin>{x1 + 1}</xmin>"
        f"<xmax>{x2}</xmax><ymin>{y1 + 1}</ymin><ymax>{y2}.0</ymax></bndbox></object>\n"
        for kind, (x1, y1, x2, y2) in OBJECTS[name]
    )
    stated = "<size><width>{}</width><height>{}</height></size>".format(*size)
    return f"<annotation>\n<filename>old.jpg</filename>{stated}\n{objects}</annotation>\n"


def coco(names, file_name="{}.jpg", ids=(1, 3), only_used=False):
    objects = [(at, kind, box) for at, name in enumerate(names) for kind, box in OBJECTS[name]]
    listed = [kind for kind in CLASSES if not only_used or any(kind == one[1] for one in objects)]
    return {
        "images": [
            {"id": at, "file_name": file_name.format(name), "width": 64, "height": 48}
            for at, name in enumerate(names)
        ],
        "annotations": [
            {
                "id": n,
                "image_id": at,
                "category_id": ids[CLASSES.index(kind)],
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "segmentation": [],
            }
            for n, (at, kind, (x1, y1, x2, y2)) in enumerate(objects)
        ],
        "categories": [{"id": ids[CLASSES.index(kind)], "name": kind} for kind in listed],
    }


def mask(name):
    pixels = np.zeros((48, 64), np.uint8)
    for kind, (x1, y1, x2, y2) in OBJECTS[name]:
        pixels[y1:y2, x1:x2] = 1 + CLASSES.index(kind)
    return pixels


COLORS = np.uint8([(0, 0, 0), (250, 50, 83), (51, 221, 255)])


def colored(name):
    return COLORS[mask(name)]


def palette(name):
    image = Image.fromarray(mask(name)).convert("P")
    image.putpalette(COLORS.ravel().tolist())
    return image
