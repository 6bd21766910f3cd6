"""A pretrained DETR's loss, through presets.for_model and through its own processor."""

from pathlib import Path
from typing import Any

import torch
from bench.measure import print_table
from transformers import AutoImageProcessor, DetrForObjectDetection

import augreg as ar

NAME = "facebook/detr-resnet-50"


def _annotations(target: dict[str, Any]) -> dict[str, Any]:
    rows = zip(*(target[key].tolist() for key in ("boxes", "labels", "iscrowd")), strict=True)
    listed = [{"bbox": box, "category_id": label, "iscrowd": crowd, "area": 1} for box, label, crowd in rows]
    return {"image_id": 0, "annotations": listed}


@torch.no_grad()
def run(coco: ar.CocoDataset, scratch: Path, count: int = 4) -> None:
    processor, model = (
        AutoImageProcessor.from_pretrained(NAME),
        DetrForObjectDetection.from_pretrained(NAME).eval(),
    )
    ids, rows = torch.tensor(coco.category_ids).numpy(), []  # the model's classes are COCO's ids
    dataset = [
        (image, one | {"labels": ids[one["labels"]]}) for image, one in map(coco.__getitem__, range(count))
    ]
    loader = ar.DataLoader(dataset, ar.presets.for_model(processor), train=False, batch_size=2)
    for start, ((pixels, mask), labels) in zip(range(0, count, 2), loader, strict=True):
        images, targets = zip(*dataset[start : start + 2], strict=True)
        annotations = list(map(_annotations, targets))
        # Given a whole batch, the processor makes boxes relative to the padding, which is not what DETR learned.
        batch = processor(list(images), annotations=annotations, return_tensors="pt")
        alone = [
            processor(*pair, return_tensors="pt").labels[0] for pair in zip(images, annotations, strict=True)
        ]
        theirs = model(batch.pixel_values, batch.pixel_mask, labels=alone)
        of_batch = model.loss_function(theirs.logits, batch.labels, "cpu", theirs.pred_boxes, model.config)[0]
        rows.append(
            {
                "images": f"{start} and {start + 1}",
                "augreg": f"{model(pixels, mask, labels=labels).loss:.3f}",
                "processor, then padded": f"{theirs.loss:.3f}",
                "processor on the batch": f"{of_batch:.3f}",
                "same mask": str(torch.equal(mask, batch.pixel_mask.bool())),
            }
        )
    print_table(f"The loss of {NAME}", rows)
