"""Regularizers that suit the data, each at any strength. None flips or rotates far, so no label can break."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch

from augreg.lab.training.run_config import RunConfig, sets_size
from augreg.lab.training.splits import Splits, sample
from augreg.steps import GaussianNoise, LabelSmoothing, Normalize, RandomResizedCrop, Rotate, Scale, Shift


@dataclass(frozen=True)
class Appearance:
    """What the preprocessed images look like.

    `ground` is the gray of a plain background, if any, and `energy` the sum of squares of a model's input.
    """

    height: int
    width: int
    deviation: float
    ground: float | None
    energy: float = 0
    channels: int = 1
    mean: float = 0.5
    unit_range: bool = True  # whether the pixels are in 0..1, as color steps need

    @classmethod
    def of(cls, splits: Splits, run: RunConfig) -> Appearance:
        whole = run.make_pipeline(splits.classes, 0).for_eval()
        unnormalized = whole.changed(steps=[step for step in whole.steps if not isinstance(step, Normalize)])
        some = sample(splits.train, 32 if run.model.pretrained else 128)
        pairs = [
            (unnormalized([image]), whole([image])) for image in (some[at][0] for at in range(len(some)))
        ]
        images, inputs = (torch.cat(column).float() for column in zip(*pairs, strict=True))
        edges = torch.cat([images[:, :, [0, -1]].flatten(2), images[..., [0, -1]].flatten(2)], 2)
        ground = float(edges.median())
        plain = 0 <= ground <= 1 and float(((edges - ground).abs().amax(1) < 0.04).float().mean()) > 0.5
        channels, height, width = images.shape[1:]
        deviation, energy = float(images.std(correction=0)), float(inputs.square().sum()) / len(inputs)
        # Bicubic resizing overshoots a little.
        mean, unit_range = float(images.mean()), bool(images.min() > -0.25 and images.max() < 1.25)
        return cls(
            height, width, deviation, round(ground, 2) if plain else None, energy, channels, mean, unit_range
        )

    def noise(self, fraction: float) -> float:
        """A fraction of the pixels' own deviation, as a round number."""
        return float(f"{self.deviation * fraction:.1g}")

    @property
    def test_noise(self) -> float:
        return 2 * self.noise(1 / 3)


def baseline(run: RunConfig) -> RunConfig:
    """The config's model, budget and preprocessing, with nothing that regularizes."""
    pipeline = replace(run.pipeline, steps=run.preprocessing, eval_steps=None, guard=None)
    return RunConfig(pipeline, run.model.unregularized(), run.training.unregularized())


def with_weight_decay(run: RunConfig, strength: float) -> RunConfig:
    return run.with_training(weight_decay=strength)


def with_geometry(run: RunConfig, strength: float, look: Appearance) -> RunConfig:
    """At strength 1: shifts of 1/14 of each side, rotations up to 12°, and scales of ±10%."""
    shift = Shift(x=round(strength * look.width / 14), y=round(strength * look.height / 14))
    # The far ends of a long, thin image would leave the frame.
    squareness = min(look.height, look.width) / max(look.height, look.width)
    degrees = max(1, round(12 * strength * squareness))
    run = run.with_steps([shift, Rotate(degrees), Scale(round(0.1 * strength, 3))])
    if look.ground is None:
        return run.with_pipeline(border="reflect")
    return run.with_pipeline(border="constant", fill=look.ground)


def with_crop(run: RunConfig, look: Appearance, least_area: float, p: float = 1.0) -> RunConfig:
    """A random crop in place of the model's own resizing, which stays for evaluation."""
    crop = RandomResizedCrop((look.height, look.width), (least_area, 1.0), eval_fraction=1, p=p)
    others = [step for step in run.pipeline.steps if not sets_size([step])]
    cropped = run.with_pipeline(steps=others, eval_steps=None).with_first_steps([crop])
    return cropped.with_pipeline(eval_steps=run.preprocessing)


def with_noise(run: RunConfig, strength: float) -> RunConfig:
    return run.with_steps([GaussianNoise(strength)])


def with_smoothing(run: RunConfig, strength: float) -> RunConfig:
    return run.with_steps([LabelSmoothing(strength)])


def for_one_run(run: RunConfig, look: Appearance) -> RunConfig:
    """What `augreg train` uses without a config: a little of each regularizer."""
    if run.model.pretrained:
        return with_weight_decay(with_smoothing(run, 0.1), 0.05)
    run = with_noise(with_geometry(run, 1, look), look.noise(1 / 3))
    return with_weight_decay(with_smoothing(run, 0.1), run.training.decay_for(1.2))
