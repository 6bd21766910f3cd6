"""Lightning: return ar.DataLoaders from a DataModule. `python lightning_loop.py 2` trains in two processes."""

import sys
from pathlib import Path

import lightning
import torch
import torch.nn.functional as F
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import BatchSampler, DataLoader, SequentialSampler

import augreg as ar


class Letters(lightning.LightningDataModule):
    def setup(self, stage: str) -> None:
        self.dataset = ar.ImageFolder(Path(__file__).parents[1] / "samples" / "letters", mode="L")
        self.pipeline = ar.Pipeline([ar.Resize((16, 16)), ar.Rotate(15), ar.GaussianNoise(0.05)], seed=0)

    def train_dataloader(self) -> DataLoader:
        return ar.DataLoader(self.dataset, self.pipeline, train=True, batch_size=16, shuffle=True)

    def predict_dataloader(self) -> DataLoader:
        batches = BatchSampler(SequentialSampler(self.dataset), batch_size=32, drop_last=False)
        return ar.DataLoader(self.dataset, self.pipeline, train=False, batch_sampler=batches)


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.linear = torch.nn.Linear(16 * 16, 4)
        self.seen: list[float] = []

    def training_step(self, batch: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        images, labels = batch
        self.seen += self.all_gather(images.double().sum((1, 2, 3))).flatten().tolist()
        return F.cross_entropy(self.linear(images.flatten(1)), labels)

    def predict_step(self, batch: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        return self.linear(batch[0].flatten(1)).argmax(1)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), 0.01)


def make_trainer(**options: int) -> lightning.Trainer:
    processes = int(sys.argv[1]) if len(sys.argv) > 1 else 1
    saving = ModelCheckpoint("checkpoints", "{step}", every_n_train_steps=8, enable_version_counter=False)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return lightning.Trainer(accelerator="cpu", devices=processes, callbacks=saving, **quiet, **options)


if __name__ == "__main__":
    model, data = Classifier(), Letters()
    make_trainer(max_steps=8).fit(model, data)  # stops within an epoch
    trainer = make_trainer(max_epochs=3)
    trainer.fit(model, data, ckpt_path="checkpoints/step=8.ckpt")
    trainer.print(f"{len(set(model.seen))} different images, checksum {sum(sorted(model.seen)):.4f}")
    predictions = torch.cat(trainer.predict(model, data))
    trainer.print(f"{len(predictions)} predictions on this rank")
