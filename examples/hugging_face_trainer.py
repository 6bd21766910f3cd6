"""Hugging Face's Trainer, with soft targets in training and no augmentation in evaluation.

Don't give it `data_collator=pipeline.collate`: it would use that for evaluation too.
"""

import tempfile
from pathlib import Path

import torch.nn.functional as F
from transformers import Trainer, TrainingArguments, ViTConfig, ViTForImageClassification

import augreg as ar


class AugmentingTrainer(Trainer):
    """For samples that are dicts of "pixel_values", a raw image, and "labels"."""

    def __init__(self, *args, pipeline, **kwargs):
        super().__init__(*args, **kwargs)
        self.pipeline = pipeline
        self.model_accepts_loss_kwargs = False  # the loss is a mean, which gradient accumulation must divide

    def make_loader(self, dataset, train):
        size = self.args.train_batch_size if train else self.args.eval_batch_size
        options = {"batch_size": size, "shuffle": train, "num_workers": self.args.dataloader_num_workers}
        keys = {"image_key": "pixel_values", "label_key": "labels"}
        return self.accelerator.prepare(ar.DataLoader(dataset, self.pipeline, train=train, **options, **keys))

    def get_train_dataloader(self):
        return self.make_loader(self.train_dataset, train=True)

    def get_eval_dataloader(self, eval_dataset=None):
        return self.make_loader(self.eval_dataset if eval_dataset is None else eval_dataset, train=False)

    def get_test_dataloader(self, test_dataset):
        return self.make_loader(test_dataset, train=False)

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        # Given soft targets, the model would take the task for multi-label, and switch to a binary loss.
        outputs = model(pixel_values=inputs["pixel_values"])
        loss = F.cross_entropy(outputs.logits, inputs["labels"])
        return (loss, outputs) if return_outputs else loss


letters = ar.ImageFolder(Path(__file__).parents[1] / "samples" / "letters", mode="L")
samples = [{"pixel_values": image, "labels": label} for image, label in letters]
pipeline = ar.Pipeline([ar.Resize((16, 16)), ar.Rotate(15), ar.MixUp()], classes=letters.classes, seed=0)

sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
model = ViTForImageClassification(
    ViTConfig(image_size=16, patch_size=8, num_channels=1, num_labels=4, **sizes)
)
with tempfile.TemporaryDirectory() as folder:
    arguments = TrainingArguments(folder, num_train_epochs=2, learning_rate=1e-3, use_cpu=True, report_to=[])
    trainer = AugmentingTrainer(
        model, arguments, train_dataset=samples[::2], eval_dataset=samples[1::2], pipeline=pipeline
    )
    trainer.train()
    metrics = trainer.evaluate()
print(f"validation loss {metrics['eval_loss']:.4f}")
