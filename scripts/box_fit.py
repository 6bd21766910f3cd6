"""How well boxes fit their objects after a rotation, with each shape that augreg can take a box from.

python scripts/box_fit.py IMAGES ANNOTATIONS.json

The truth is the box of each object's rotated polygons, computed here without augreg. The canvas is large enough
to cut nothing, and crowd regions are left out.
"""

import argparse

import numpy as np

import augreg as ar

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("images")
parser.add_argument("annotations")
parser.add_argument("--degrees", type=float, default=30)
arguments = parser.parse_args()

cos, sin = np.cos(np.radians(arguments.degrees)), np.sin(np.radians(arguments.degrees))
scores = {"corners": [], "ellipse": [], "polygons": []}
for image, target in ar.CocoDataset(arguments.images, arguments.annotations, mode="L"):
    rows = [row for row, shape in enumerate(target["polygons"]) if isinstance(shape, list) and shape]
    size, shapes = np.array(image.shape[1::-1]), [target["polygons"][row] for row in rows]
    canvas = size + 2 * (size.max() // 2)  # with an even margin, so that the centers coincide
    rotated = [
        (np.hstack(shape).reshape(-1, 2) - size / 2) @ [[cos, -sin], [sin, cos]] + canvas / 2
        for shape in shapes
    ]
    truth = np.array([[*points.min(0), *points.max(0)] for points in rotated]).reshape(-1, 4)
    steps = [ar.CenterCrop(canvas[::-1].tolist()), ar.Rotate((arguments.degrees, arguments.degrees))]
    for name, found in scores.items():
        given = {"boxes": target["boxes"][rows], "labels": rows} | (
            {"polygons": shapes} if name == "polygons" else {}
        )
        objects = ar.Objects(
            "xywh", min_size=0, fit="corners" if name == "corners" else "ellipse", rasterize=False
        )
        boxes = ar.Pipeline(steps, targets=objects, interpolation="nearest")(image, given)[1]["boxes"].numpy()
        both = (np.minimum(boxes, truth)[:, 2:] - np.maximum(boxes, truth)[:, :2]).clip(min=0).prod(1)
        found += (
            both / (sum((each[:, 2:] - each[:, :2]).prod(1) for each in (boxes, truth)) - both)
        ).tolist()
for name, found in scores.items():
    print(f"{name}: mean IoU {np.mean(found):.4f}, lowest {min(found):.4f}, over {len(found)} objects")
