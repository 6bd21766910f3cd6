"""The contents of a study's results.json. A list has a value for each seed, which is None where the run diverged."""

from __future__ import annotations

from typing import Any, Literal, NotRequired, TypedDict

from augreg.lab.training.records import Config, CurvePoint

Measure = Literal["test_error", "test_loss", "noisy_error"]
PerSeed = list[float | None]


class Effect(TypedDict):
    """The mean change against the baseline, and its interval. One seed gives no interval."""

    change: float
    low: float | None
    high: float | None
    verdict: str


class ClassResults(TypedDict):
    error: float
    change: NotRequired[float]
    low: NotRequired[float | None]
    high: NotRequired[float | None]
    verdict: NotRequired[str]


class Validation(TypedDict):
    helped: bool
    favored: bool
    harmed_pair: list[str] | None


class ConfusedPair(TypedDict):
    classes: list[str]
    rate: PerSeed


class Strength(TypedDict):
    setting: str
    values: list[Any]
    val_error: PerSeed
    val_scaled_loss: PerSeed
    chosen: bool


class ArmResults(TypedDict):
    test_error: PerSeed
    balanced_error: PerSeed
    val_error: PerSeed
    train_error: PerSeed
    test_loss: PerSeed
    ece: PerSeed
    confidence: PerSeed
    noisy_error: PerSeed
    weight_norm: PerSeed
    sparsity: PerSeed
    best_step: PerSeed
    refit_steps: PerSeed
    seconds: PerSeed
    diverged: list[bool]
    effect: Effect | None
    effects: dict[Measure, Effect] | None
    validation: Validation
    worst_class: str | None
    per_class: dict[str, ClassResults]
    confusions: list[ConfusedPair]
    strengths: list[Strength]
    setting: dict[str, Any]
    network: str
    config: Config
    curves: list[list[CurvePoint]]


class StudyResults(TypedDict):
    version: int
    augreg: str
    conclusion: list[str]
    warnings: list[str]
    baseline: str
    winner: str | None
    network: str
    seeds: list[int]
    images: dict[str, int]
    folds: int
    views: int | None
    comparisons: int
    classes: list[str]
    test_images_per_class: list[int]
    test_noise: float | None
    notes: list[str]
    default_arms: bool
    arms: dict[str, ArmResults]
