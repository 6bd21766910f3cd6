"""Lightning and Accelerate in one process: the batches of a plain loop, however they handle the loader."""

import numpy as np
import pytest
import torch

import augreg as ar

pytestmark = pytest.mark.filterwarnings("ignore")  # theirs, about workers, loggers and their own dependencies


def make_loader(**options):
    data = ar.ArrayDataset(np.zeros((8, 2, 2), np.uint8), range(8))
    pipeline = ar.Pipeline([ar.GaussianNoise(0.1)], seed=0)
    return ar.DataLoader(data, pipeline, train=True, batch_size=4, shuffle=True, **options)


def three_epochs(loader):
    return [images.tolist() for _ in range(3) for images, _ in loader]


@pytest.mark.parametrize("workers", [0, 1])
def test_accelerate(workers):
    from accelerate import Accelerator

    prepared = Accelerator(cpu=True).prepare(make_loader(num_workers=workers))
    assert three_epochs(prepared) == three_epochs(make_loader())


@pytest.mark.parametrize("reload", [0, 1])
def test_lightning_with_a_stop_and_a_new_loader_each_epoch_or_not(tmp_path, reload):
    import lightning

    seen = []

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(()))

        def train_dataloader(self):
            return make_loader(num_workers=1)

        def training_step(self, batch):
            seen.append(batch[0].tolist())
            return self.weight**2

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    options = {"accelerator": "cpu", "barebones": True, "reload_dataloaders_every_n_epochs": reload}
    trainer = lightning.Trainer(max_epochs=1, **options)
    trainer.fit(Model())
    trainer.save_checkpoint(tmp_path / "first.ckpt")
    lightning.Trainer(max_epochs=3, **options).fit(Model(), ckpt_path=tmp_path / "first.ckpt")
    assert seen == three_epochs(make_loader())
