"""What is kept of a run, as plain JSON values."""

from __future__ import annotations

from typing import Any, TypedDict

Config = dict[str, Any]  # a training config, as its YAML file holds it


class CurvePoint(TypedDict):
    """`train_loss` is on augmented batches. `clean_loss` and `train_error` are on plain training images."""

    step: int
    train_loss: float
    val_loss: float | None
    val_error: float | None
    clean_loss: float | None
    train_error: float


class RunRecord(TypedDict, total=False):
    """A run that diverged has only the first group. The last comes with the test."""

    diverged: bool
    val_error: float | None
    val_loss: float | None
    best_step: int | None
    refit_steps: int
    seconds: float
    curve: list[CurvePoint]

    train_error: float
    val_scaled_loss: float
    val_predictions: list[int]
    val_scaled_losses: list[float]

    test_error: float
    test_loss: float
    ece: float
    confidence: float
    noisy_error: float
    weight_norm: float
    sparsity: float
    predictions: list[int]
    noisy_predictions: list[int]
    losses: list[float]
    confidences: list[float]


PER_IMAGE = (
    "val_predictions",
    "val_scaled_losses",
    "predictions",
    "noisy_predictions",
    "losses",
    "confidences",
)
