"""Lightning: hand `fit` an ar.DataLoader. With `python lightning_loop.py 2` it trains in two processes."""

import sys
from pathlib import Path

import lightning
import torch
import torch.nn.functional as F

import augreg as ar


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.linear = torch.nn.Linear(16 * 16, 4)
        self.seen: list[float] = []

    def training_step(self, batch: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        images, labels = batch
        self.seen += self.all_gather(images.double().sum((1, 2, 3))).flatten().tolist()
        return F.cross_entropy(self.linear(images.flatten(1)), labels)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), 0.01)


if __name__ == "__main__":
    dataset = ar.ImageFolder(Path(__file__).parents[1] / "samples" / "letters", mode="L")
    pipeline = ar.Pipeline([ar.Resize((16, 16)), ar.Rotate(15), ar.GaussianNoise(0.05)], seed=0)
    loader = ar.DataLoader(dataset, pipeline, train=True, batch_size=4, shuffle=True)

    model, processes = Classifier(), int(sys.argv[1]) if len(sys.argv) > 1 else 1
    trainer = lightning.Trainer(accelerator="cpu", devices=processes, max_epochs=3, barebones=True)
    trainer.fit(model, loader)
    trainer.print(f"{len(set(model.seen))} different images, checksum {sum(sorted(model.seen)):.4f}")
