"""Stop in the middle of an epoch, and go on with the batches of an unbroken run."""

import io
from pathlib import Path

import torch

import augreg as ar


def make_loader() -> ar.DataLoader:
    dataset = ar.ImageFolder(Path(__file__).parents[1] / "samples" / "letters", mode="L")
    pipeline = ar.Pipeline([ar.Resize((16, 16)), ar.Rotate(15)])
    return ar.DataLoader(dataset, pipeline, train=True, batch_size=4, shuffle=True)


loader, checkpoint, unbroken = make_loader(), io.BytesIO(), []
for epoch in range(3):
    for step, (images, _) in enumerate(loader):
        unbroken.append(images)
        if (epoch, step) == (1, 1):
            torch.save({"loader": loader.state_dict()}, checkpoint)  # beside the model and the optimizer

state = torch.load(io.BytesIO(checkpoint.getvalue()), weights_only=True)["loader"]
loader = make_loader()
loader.load_state_dict(state)
resumed = [images for _ in range(state["epoch"], 3) for images, _ in loader]
print("the same batches:", torch.equal(torch.cat(resumed), torch.cat(unbroken[len(loader) + 2 :])))
