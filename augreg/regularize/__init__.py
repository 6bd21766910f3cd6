"""Regularizers for any torch model. `params` is an iterable of tensors; a trailing `_` means in place."""

from augreg.regularize.constraints import max_norm_, project_l1_, project_l2_, soft_threshold_
from augreg.regularize.early_stopping import EarlyStopping
from augreg.regularize.noise import Noise, weight_noise
from augreg.regularize.penalties import decay_groups, l1_penalty, l2_penalty

__all__ = [
    "EarlyStopping",
    "Noise",
    "decay_groups",
    "l1_penalty",
    "l2_penalty",
    "max_norm_",
    "project_l1_",
    "project_l2_",
    "soft_threshold_",
    "weight_noise",
]
