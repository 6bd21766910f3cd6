"""Export a model together with its preprocessing. Loading the file needs only torch."""

import tempfile
from pathlib import Path

import timm
import torch
from torch import nn

import augreg as ar

model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
pipeline = ar.presets.for_model(model)
photo = ar.read_image(Path(__file__).parents[1] / "samples" / "photos" / "chelsea.jpg")
photos = torch.tensor(photo).permute(2, 0, 1).repeat(3, 1, 1, 1)  # (N, C, H, W) uint8

# The export takes this height and width. The example needs two images or more, or torch fixes the batch size too.
whole = nn.Sequential(pipeline.to_module(), model)
program = torch.export.export(whole, (photos[:2],), dynamic_shapes=[{0: torch.export.Dim("batch")}])

with tempfile.TemporaryDirectory() as folder:
    torch.export.save(program, Path(folder) / "classifier.pt2")
    served = torch.export.load(Path(folder) / "classifier.pt2").module()

with torch.no_grad():
    print("the same logits:", torch.allclose(served(photos), model(pipeline.for_eval()(photos)), atol=1e-3))
