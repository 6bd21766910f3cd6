"""A COCO data set in YOLO's layout, and ultralytics' own training data set for it."""

import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np

import augreg as ar


def export(coco: ar.CocoDataset, folder: Path, polygons: bool, copies: int = 1) -> Path:
    """Without crowd regions, and with each object's largest polygon."""
    for name in ("images", "labels"):
        (folder / name).mkdir(parents=True)
    for n in range(len(coco)):
        (image, target), lines = coco[n], []
        size = np.array(image.shape[1::-1])
        for box, label, crowd, parts in zip(
            *map(target.get, ("boxes", "labels", "iscrowd", "polygons")), strict=True
        ):
            if not crowd:
                points = (
                    np.reshape(max(parts, key=len), (-1, 2)) if polygons else [box[:2] + box[2:] / 2, box[2:]]
                )
                lines.append(
                    " ".join([str(label), *(f"{value:.6f}" for value in (points / size).clip(0, 1).flat)])
                )
        for copy in range(copies):
            shutil.copy(coco.paths[n], folder / "images" / f"{copy}_{n}.jpg")
            (folder / "labels" / f"{copy}_{n}.txt").write_text("\n".join(lines))
    return folder


def ultralytics_dataset(folder: Path, classes: int, polygons: bool, cache: bool) -> Any:
    """With its default recipe, less the rare albumentations steps that it adds where that library is installed."""
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    os.environ.setdefault("YOLO_CONFIG_DIR", str(folder))
    import ultralytics
    from ultralytics.cfg import get_cfg
    from ultralytics.data import build_yolo_dataset

    ultralytics.settings.update(sync=False)
    config = get_cfg(overrides={"task": "segment" if polygons else "detect", "cache": cache})
    config.augmentations = []
    data = {"names": dict(enumerate(map(str, range(classes)))), "channels": 3}
    return build_yolo_dataset(config, str(folder / "images"), 16, data)
