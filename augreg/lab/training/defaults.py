"""Regularizers at strengths that suit the data. None flips or turns far, so no label can break."""

from __future__ import annotations

from dataclasses import dataclass

import torch

from augreg.lab.training.models import ModelSpec
from augreg.lab.training.recipe import Recipe
from augreg.lab.training.splits import Splits, sample
from augreg.pipeline import Pipeline
from augreg.steps import GaussianNoise, LabelSmoothing, Normalize, Rotate, Scale, Shift

WEIGHT_DECAY = 2e-3
ADAMW_WEIGHT_DECAY = 0.05  # AdamW multiplies it by a far smaller rate


@dataclass(frozen=True)
class Appearance:
    """What the preprocessed images look like. `ground` is the gray of a plain background, if any."""

    height: int
    width: int
    deviation: float
    ground: float | None

    @classmethod
    def of(cls, splits: Splits, recipe: Recipe) -> Appearance:
        steps = recipe.make_pipeline(splits.classes, 0).for_eval().steps
        pipeline = Pipeline([step for step in steps if not isinstance(step, Normalize)], seed=0)
        some = sample(splits.train, 128)
        images = torch.stack([pipeline(some[index][0]) for index in range(len(some))])
        edges = torch.cat([images[:, :, [0, -1]].flatten(2), images[..., [0, -1]].flatten(2)], 2)
        ground = float(edges.median())
        plain = float(((edges - ground).abs().amax(1) < 0.04).float().mean()) > 0.5
        height, width = images.shape[2:]
        return cls(height, width, float(images.std(correction=0)), round(ground, 2) if plain else None)

    @property
    def noise(self) -> float:
        """A third of the pixels' own deviation, as a round number."""
        return float(f"{self.deviation / 3:.1g}")

    @property
    def test_noise(self) -> float:
        return 2 * self.noise


def baseline(recipe: Recipe) -> Recipe:
    """The recipe's model, budget and preprocessing, with nothing that regularizes."""
    steps = tuple(twin for step in recipe.pipeline.steps if (twin := step.for_eval()) is not None)
    bare = recipe.with_pipeline(steps=steps, guard=None)
    return Recipe(bare.pipeline, ModelSpec(*recipe.model.architecture), recipe.training.unregularized())


def with_weight_decay(recipe: Recipe) -> Recipe:
    adamw = recipe.training.optimizer == "adamw"
    return recipe.with_training(weight_decay=ADAMW_WEIGHT_DECAY if adamw else WEIGHT_DECAY)


def with_geometry(recipe: Recipe, look: Appearance) -> Recipe:
    shift = Shift(x=round(look.width / 14), y=round(look.height / 14))
    # The far ends of a long, thin image would leave the frame.
    squareness = min(look.height, look.width) / max(look.height, look.width)
    recipe = recipe.with_steps([shift, Rotate(max(1, round(12 * squareness))), Scale(0.1)])
    if look.ground is None:
        return recipe.with_pipeline(border="reflect")
    return recipe.with_pipeline(border="constant", fill=look.ground)


def with_noise(recipe: Recipe, look: Appearance) -> Recipe:
    return recipe.with_steps([GaussianNoise(look.noise)])


def with_smoothing(recipe: Recipe) -> Recipe:
    return recipe.with_steps([LabelSmoothing(0.1)])


def with_everything(recipe: Recipe, look: Appearance) -> Recipe:
    return with_weight_decay(with_smoothing(with_noise(with_geometry(recipe, look), look)))
