"""The steps of a pipeline. They draw parameters, and hold no pixel code."""

from augreg.steps.base import GeometricStep, PixelStep
from augreg.steps.blur import Blur
from augreg.steps.choices import Group, OneOf
from augreg.steps.color import (
    AutoContrast,
    ColorJitter,
    Equalize,
    Grayscale,
    Normalize,
    Posterize,
    Solarize,
)
from augreg.steps.crops import CenterCrop, Letterbox, Orient, RandomCrop, RandomResizedCrop, Resize
from augreg.steps.external import Albumentations
from augreg.steps.geometry import Elastic, Flip, Rotate, Rotate90, Scale, Shear, Shift, Tilt
from augreg.steps.labels import LabelNoise, LabelSmoothing
from augreg.steps.mixing import CutMix, MixUp
from augreg.steps.noise import Erase, GaussianNoise, Mask, SaltAndPepper
from augreg.steps.policies import RandAugment, TrivialAugment

__all__ = [
    "Albumentations", "AutoContrast", "Blur", "CenterCrop", "ColorJitter", "CutMix", "Elastic", "Equalize", "Erase",
    "Flip", "GaussianNoise", "GeometricStep", "Grayscale", "Group", "LabelNoise", "LabelSmoothing", "Letterbox",
    "Mask", "MixUp",
    "Normalize", "OneOf", "Orient", "PixelStep", "Posterize", "RandAugment", "RandomCrop", "RandomResizedCrop",
    "Resize", "Rotate", "Rotate90", "SaltAndPepper", "Scale", "Shear", "Shift", "Solarize", "Tilt", "TrivialAugment",
]  # fmt: skip
