"""Other libraries' trainers in one process: the batches of a plain loop, however they handle the loader."""

import copy
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils import data as stock

import augreg as ar

# The warnings are theirs, about workers, loggers and their own dependencies.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

DATA = ar.ArrayDataset(np.zeros((12, 2, 2), np.uint8), range(12))


class Stream(stock.IterableDataset):
    def __iter__(self):
        return iter([DATA[n] for n in range(12)])

    def __len__(self):
        return 12


class Backward(stock.BatchSampler):
    def __iter__(self):
        return (batch[::-1] for batch in super().__iter__())


def make_loader(kind="shuffle", size=4, **options):
    options |= {
        "shuffle": {"batch_size": size, "shuffle": True},
        "weighted": {"batch_size": size, "sampler": stock.WeightedRandomSampler([1] + [0] * 11, 12)},
        "custom": {"batch_sampler": Backward(stock.SequentialSampler(DATA), size, False)},
        "lists": {"batch_sampler": np.arange(12).reshape(-1, size).tolist()},
    }.get(kind, {"batch_size": size})
    pipeline = ar.Pipeline([ar.GaussianNoise(0.1)], seed=0)
    return ar.DataLoader(Stream() if kind == "stream" else DATA, pipeline, **{"train": True} | options)


def run(loader, epochs=3):
    return [images.tolist() for _ in range(epochs) for images, _ in loader]


@pytest.mark.parametrize(("kind", "workers"), [("shuffle", 0), ("shuffle", 1), ("lists", 0), ("stream", 0)])
def test_accelerate(kind, workers):
    from accelerate import Accelerator

    prepared = Accelerator(cpu=True).prepare(make_loader(kind, num_workers=workers))
    assert run(prepared) == run(make_loader(kind))


@pytest.mark.parametrize("kind", ["shuffle", "sequential"])
def test_accelerate_skips_batches_and_swaps_the_sampler(kind):
    from accelerate.data_loader import prepare_data_loader, skip_first_batches

    def prepare():
        return prepare_data_loader(make_loader(kind, 2), None, 2, 1, use_seedable_sampler=True, data_seed=0)

    unbroken, resumed = run(prepare()), prepare()
    resumed.set_epoch(2)
    assert len({str(image) for batch in unbroken for image in batch}) == 18
    assert run(skip_first_batches(resumed, 1), 1) == unbroken[7:]


@pytest.mark.parametrize(
    ("kind", "ranks", "options", "stops"),
    [
        ("shuffle", 1, {}, range(9)),
        ("weighted", 2, {}, range(9)),
        ("stream", 1, {}, range(9)),
        ("shuffle", 2, {"num_workers": 2}, [3, 5]),
        ("sequential", 1, {"num_workers": 1, "persistent_workers": True}, [4, 5]),
    ],
    ids=str,
)
def test_accelerates_stateful_loader_resumes_as_the_unbroken_run(kind, ranks, options, stops):
    from accelerate.data_loader import prepare_data_loader

    def prepare():
        loader = make_loader(kind, 4 // ranks, **options)
        return prepare_data_loader(loader, None, ranks, ranks - 1, use_stateful_dataloader=True)

    loader = prepare()
    steps = [(images.tolist(), copy.deepcopy(loader.state_dict())) for _ in range(4) for images, _ in loader]
    assert len({str(images) for images, _ in steps}) == 12
    for stop in stops:
        for explicit in (False, True)[: 1 if options else 2]:
            loader, rest = prepare(), []
            loader.load_state_dict(steps[stop][1])
            for epoch in range((stop + 1) // 3, 4):
                if explicit:
                    loader.set_epoch(epoch)
                rest += run(loader, 1)
            assert rest == [images for images, _ in steps[stop + 1 :]], (stop, explicit)


@pytest.fixture
def model():
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight, self.seen = torch.nn.Parameter(torch.ones(())), []

        def training_step(self, batch):
            self.seen.append(batch[0].tolist())
            return self.weight**2

        def predict_step(self, batch):
            return batch[1].tolist()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    return Model()


def trainer(**options):
    import lightning

    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return lightning.Trainer(
        accelerator="cpu", enable_checkpointing="max_epochs" in options, **quiet, **options
    )


@pytest.mark.parametrize(
    ("kind", "reload", "workers"),
    [
        ("shuffle", 0, 1),
        ("shuffle", 1, 0),
        ("sequential", 0, 0),
        ("sequential", 1, 0),
        ("weighted", 1, 0),
        ("custom", 1, 0),
        ("lists", 1, 0),
        ("stream", 1, 0),
    ],
)
def test_lightning_fits_and_resumes_as_a_plain_loop(tmp_path, model, kind, reload, workers):
    from lightning import LightningDataModule
    from lightning.pytorch.callbacks import ModelCheckpoint

    class Data(LightningDataModule):
        def train_dataloader(self):
            return make_loader(kind, num_workers=workers)

    def fit(folder, **resume):
        model.seen.clear()
        saving = [
            ModelCheckpoint(folder, "{step}", every_n_train_steps=1, save_top_k=-1),
            ModelCheckpoint(folder, "{epoch}", save_top_k=-1),
        ]
        options = {"max_epochs": 3, "reload_dataloaders_every_n_epochs": reload, "callbacks": saving}
        trainer(**options).fit(model, datamodule=Data(), **resume)
        return model.seen

    unbroken = run(make_loader(kind))
    assert fit(tmp_path) == unbroken
    for name, done in [("epoch=0", 3), ("step=4", 4), ("step=6", 6)]:
        assert fit(tmp_path / name, ckpt_path=tmp_path / f"{name}.ckpt") == unbroken[done:], name


@pytest.mark.parametrize("kind", ["sequential", "custom", "stream"])
@pytest.mark.parametrize("train", [False, True])
def test_lightning_predicts_and_tells_a_writer_the_indexes(model, kind, train):
    from lightning.pytorch.callbacks import BasePredictionWriter

    class Writer(BasePredictionWriter):
        def write_on_batch_end(self, trainer, module, prediction, indexes, *rest):
            written.append(indexes)

    written, expected = [], [labels.tolist() for _, labels in make_loader(kind)]
    assert trainer(callbacks=Writer()).predict(model, make_loader(kind, train=train)) == expected
    model.predict_dataloader = lambda: make_loader(kind, train=train)
    assert trainer(callbacks=Writer()).predict(model) == expected
    assert kind == "stream" or written == 2 * expected


def test_hugging_faces_trainer_has_the_right_loss_and_evaluates_without_augmentation(monkeypatch):
    def recorded(logits, targets):
        steps.append((logits.requires_grad, targets))
        return cross_entropy(logits, targets)

    steps, cross_entropy = [], torch.nn.functional.cross_entropy
    monkeypatch.setattr(torch.nn.functional, "cross_entropy", recorded)
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "hugging_face_trainer.py"))
    soft = torch.cat([targets for training, targets in steps if training])
    assert soft.shape == (len(example["samples"]), 4) and (soft.amax(1) < 1).any()
    assert not torch.equal(*soft.amax(1).chunk(2)) and example["model"].config.problem_type is None
    images, labels = zip(*(sample.values() for sample in example["samples"][1::2]), strict=True)
    logits = example["model"].eval()(ar.Pipeline([ar.Resize((16, 16))])(images)).logits
    assert example["metrics"]["eval_loss"] == pytest.approx(
        cross_entropy(logits, torch.tensor(labels)).item()
    )
