"""A training step and a prediction of torchvision's Mask R-CNN and Keypoint R-CNN, on a COCO file.

python examples/detection_rcnn.py [IMAGES ANNOTATIONS]

Left out, the data is two drawn faces and an empty image. The models are tiny, and have no pretrained weights.
"""

import json
import sys
import tempfile
from pathlib import Path

import torch
from PIL import Image, ImageDraw
from torch import nn
from torchvision.models.detection import KeypointRCNN, MaskRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.keypoint_rcnn import KeypointRCNNHeads, KeypointRCNNPredictor
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor

import augreg as ar

SIDE, WIDTH = 64, 8


def drawn_faces(folder):
    images, annotations = [], []
    for n, shift in enumerate([0, None, 20]):
        image = Image.new("RGB", (96, 72), "gray")
        if shift is not None:
            outline, eyes = (
                [20 + shift, 15, 60 + shift, 15, 40 + shift, 60],
                [48 + shift, 25, 2, 32 + shift, 25, 2],
            )
            ImageDraw.Draw(image).polygon(outline, "orange")
            ImageDraw.Draw(image).point(eyes[:2] + eyes[3:5], "black")
            box = [20 + shift, 15, 40, 45]
            annotations.append(
                {"image_id": n, "category_id": 1, "bbox": box, "segmentation": [outline], "keypoints": eyes}
            )
        image.save(folder / f"{n}.png")
        images.append({"id": n, "file_name": f"{n}.png"})
    categories = [{"id": 1, "name": "face", "keypoints": ["left_eye", "right_eye"]}]
    (folder / "faces.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    return folder, folder / "faces.json"


def tiny(detector, classes, **heads):
    backbone = nn.Sequential(nn.Conv2d(3, WIDTH, 8, 8), nn.ReLU())
    backbone.out_channels = WIDTH
    options = {
        "min_size": SIDE,
        "max_size": SIDE,
        "rpn_post_nms_top_n_train": 16,
        "rpn_post_nms_top_n_test": 4,
    }
    anchors = AnchorGenerator([(16, 32)], [(1.0,)])
    heads |= {
        "box_head": TwoMLPHead(WIDTH * 7 * 7, WIDTH),
        "box_predictor": FastRCNNPredictor(WIDTH, classes),
    }
    return detector(backbone, rpn_anchor_generator=anchors, box_score_thresh=0, **options, **heads)


def main(images, annotations):
    torch.manual_seed(0)
    dataset = ar.CocoDataset(images, annotations, background=True)
    classes, names = len(dataset.classes), dataset.keypoint_names
    # There is no Normalize here, since torchvision's detectors normalize their input themselves.
    pipeline = ar.Pipeline(
        [ar.Letterbox(SIDE), ar.Flip(), ar.Rotate(15), ar.Scale(0.2), ar.ColorJitter(0.3, 0.3)],
        targets=ar.Objects("xywh", keypoints=names and ar.Keypoints(names), min_visibility=0.2),
        seed=0,
    )
    batch, targets = next(iter(ar.DataLoader(dataset, pipeline, train=True, batch_size=3)))
    print("objects in each image:", [len(target["boxes"]) for target in targets])

    mask_head, mask_predictor = MaskRCNNHeads(WIDTH, [WIDTH], 1), MaskRCNNPredictor(WIDTH, WIDTH, classes)
    models = [tiny(MaskRCNN, classes, mask_head=mask_head, mask_predictor=mask_predictor)]
    if names:
        head, predictor = KeypointRCNNHeads(WIDTH, [WIDTH]), KeypointRCNNPredictor(WIDTH, len(names))
        models.append(tiny(KeypointRCNN, classes, keypoint_head=head, keypoint_predictor=predictor))
    for model in models:
        losses = model(list(batch), targets)
        sum(losses.values()).backward()
        torch.optim.SGD(model.parameters(), 0.01).step()
        print(type(model).__name__, *(f"{name} {loss:.2f}" for name, loss in losses.items()))

        photo, evaluation = dataset[0][0], pipeline.for_eval()
        with torch.no_grad():
            (prediction,) = model.eval()([evaluation(photo)])
        in_photo = evaluation.plan(photo).to_source(prediction)
        print("  predicted in the photo:", {key: tuple(value.shape) for key, value in in_photo.items()})


with tempfile.TemporaryDirectory() as scratch:
    main(*(sys.argv[1:] or drawn_faces(Path(scratch))))
