"""Export a model with its preprocessing, for photos of any size. Loading the file needs only torch."""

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

# The example needs two images or more, or torch fixes the batch size. torch.onnx.export takes the same arguments.
whole, free = nn.Sequential(pipeline.to_module(), model), torch.export.Dim.DYNAMIC
program = torch.export.export(
    whole, (photos[:2],), dynamic_shapes=[{0: free, 2: free, 3: free}], strict=False
)

with tempfile.TemporaryDirectory() as folder:
    torch.export.save(program, Path(folder) / "classifier.pt2")
    served = torch.export.load(Path(folder) / "classifier.pt2").module()

photos = photos[..., :150, 20:]  # another size
with torch.no_grad():
    print("the same logits:", torch.allclose(served(photos), model(pipeline.for_eval()(photos)), atol=1e-3))
