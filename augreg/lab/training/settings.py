"""How a model is trained: the `training:` section of a config."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from augreg.core.checks import choice, flag, integer, number

_WARM_UP = 0.2  # fraction of a one-cycle schedule in which the rate rises
_CHECKS = 6
SHORT_RUN = 256  # steps
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 15, 480, 1500  # where no number of steps is given


@dataclass(frozen=True, kw_only=True)
class Training:
    """The optimizer, and the regularizers that act through it: the `training:` section of a config.

    Every regularizer is off by default. Penalties and constraints leave out biases and normalization layers.

    Args:
        steps: Updates of the weights. By default 15 epochs, but from 480 to 1,500 steps.
        batch_size: Images in a step, over all processes.
        optimizer: "sgd" (with Nesterov momentum), "adamw", or "muon", which suits small networks trained from scratch.
        learning_rate: The peak. By default 0.1 for "sgd", 0.003 for "adamw" and 0.03 for "muon".
        momentum: For "adamw", this is the first beta.
        schedule: "one_cycle" rises for a fifth of the steps and then falls to zero. Or "constant".
        check_every: Steps between checks on the validation data. By default, a sixth of `steps`.
        workers: Loader processes.
        full_precision: Whether to use float32 on a GPU too, in place of mixed precision.
        balance_classes: Whether every class is sampled equally often, however many images it has.
        weight_decay: The optimizer's own.
        l2_penalty: Times half the weights' sum of squares, added to the loss.
        l1_penalty: Times the weights' sum of absolute values, added to the loss.
        l1_proximal: The same penalty under "sgd", by soft thresholding, which gives exact zeros.
        l2_radius: The L2 norm that the weights are held to after each step.
        l1_radius: The same for the L1 norm.
        max_norm: The same for each unit's incoming weights.
        weight_noise: The deviation of Gaussian noise on the weights.
        patience: Stop after this many checks without a lower error, and restore the best weights.
        refit: After early stopping, train on the validation images too. "restart" starts afresh, for the best number
            of steps. "continue" goes on from the best weights, until the loss on the validation images is below the
            training loss at the stop.
        refit_limit: The most steps for "continue". By default, the best number of steps.

    Examples:
        >>> ar.lab.Training(steps=2000, weight_decay=0.002, patience=5).peak_rate
        0.1
    """

    steps: int | None = None
    batch_size: int = 32
    optimizer: Literal["sgd", "adamw", "muon"] = "sgd"
    learning_rate: float | None = None
    momentum: float = 0.9
    schedule: Literal["one_cycle", "constant"] = "one_cycle"
    check_every: int | None = None
    workers: int = 0
    full_precision: bool = False
    balance_classes: bool = False

    weight_decay: float = 0.0
    l2_penalty: float = 0.0
    l1_penalty: float = 0.0
    l1_proximal: float = 0.0
    l2_radius: float | None = None
    l1_radius: float | None = None
    max_norm: float | None = None
    weight_noise: float = 0.0
    patience: int | None = None
    refit: Literal["restart", "continue"] | None = None
    refit_limit: int | None = None

    def __post_init__(self) -> None:
        whole = {"batch_size": (1, 2**20), "workers": (0, 256)}
        for name in ("steps", "check_every", "patience", "refit_limit"):
            if getattr(self, name) is not None:
                whole[name] = (1, 10**9)
        for name, (low, high) in whole.items():
            object.__setattr__(self, name, integer(name, getattr(self, name), low, high))
        choice("optimizer", self.optimizer, ("sgd", "adamw", "muon"))
        choice("schedule", self.schedule, ("one_cycle", "constant"))
        flag("full_precision", self.full_precision)
        flag("balance_classes", self.balance_classes)
        number("momentum", self.momentum, 0, 0.9999)
        for name in ("weight_decay", "l2_penalty", "l1_penalty", "l1_proximal", "weight_noise"):
            number(name, getattr(self, name), 0, 1e6)
        for name in ("learning_rate", "l2_radius", "l1_radius", "max_norm"):
            if getattr(self, name) is not None and not number(name, getattr(self, name), 0, 1e12):
                raise ValueError(
                    f"{name} must be above 0, or nothing could be learned. Raise it or leave it out"
                )
        if self.refit is not None:
            choice("refit", self.refit, ("restart", "continue"))
            if self.patience is None:
                raise ValueError("refit comes after early stopping, so it needs a patience too, such as 5")
        if self.refit_limit is not None and self.refit != "continue":
            raise ValueError("refit_limit applies only with 'refit: continue'. Set that, or leave it out")

    def sized(self, images: int) -> Training:
        """With a number of steps that suits `images` training images, unless it has one already."""
        suited = min(max(_EPOCHS * images // self.batch_size, _FEWEST_STEPS), _MOST_STEPS)
        return replace(self, steps=self.steps or suited)

    @property
    def length(self) -> int:
        return self.steps or _FEWEST_STEPS

    @property
    def check_interval(self) -> int:
        return self.check_every or max(1, self.length // _CHECKS)

    @property
    def peak_rate(self) -> float:
        return self.learning_rate or {"sgd": 0.1, "adamw": 0.003, "muon": 0.03}[self.optimizer]

    def rate(self, step: int) -> float:
        """The learning rate of `step`, counted from 1."""
        if self.schedule == "constant":
            return self.peak_rate
        done = (step - 0.5) / self.length
        return self.peak_rate * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))

    def decay_for(self, shrinkage: float) -> float:
        """The weight decay that alone would divide the weights by e^`shrinkage` over the run, as a round number.

        One shrinkage has much the same effect for any optimizer, rate and length.
        """
        mean_rate = self.peak_rate if self.schedule == "constant" else self.peak_rate / 2
        gain = 1 / (1 - self.momentum) if self.optimizer == "sgd" else 1
        return min(float(f"{shrinkage / (max(self.length, SHORT_RUN) * mean_rate * gain):.1g}"), 1e6)

    def unregularized(self) -> Training:
        kept = (
            "steps",
            "batch_size",
            "optimizer",
            "learning_rate",
            "momentum",
            "schedule",
            "check_every",
            "workers",
            "full_precision",
            "balance_classes",
        )
        return Training(**{name: getattr(self, name) for name in kept})
