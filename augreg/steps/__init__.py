"""The steps of a pipeline. They draw parameters, and hold no pixel code."""

from augreg.steps.always import Always
from augreg.steps.base import GeometricStep, PixelStep
from augreg.steps.blur import Blur, MotionBlur
from augreg.steps.choices import Group, Identity, OneOf
from augreg.steps.color import (
    AutoContrast,
    ColorJitter,
    Equalize,
    Gamma,
    Grayscale,
    Invert,
    Normalize,
    Posterize,
    Solarize,
)
from augreg.steps.crops import CenterCrop, Letterbox, Orient, RandomCrop, RandomResizedCrop, Resize
from augreg.steps.external import Albumentations
from augreg.steps.framing import CropAround, RandomResize
from augreg.steps.geometry import Elastic, Flip, Rotate, Rotate90, Scale, Shear, Shift, Tilt
from augreg.steps.labels import LabelNoise, LabelSmoothing
from augreg.steps.mixing import CutMix, MixUp
from augreg.steps.noise import (
    ChannelGain,
    Erase,
    GaussianNoise,
    Mask,
    PoissonNoise,
    SaltAndPepper,
    SpeckleNoise,
)
from augreg.steps.policies import RandAugment, TrivialAugment
from augreg.steps.resample import Resample
from augreg.steps.some_of import SomeOf

__all__ = [
    "Albumentations",
    "Always",
    "AutoContrast",
    "Blur",
    "CenterCrop",
    "ChannelGain",
    "ColorJitter",
    "CropAround",
    "CutMix",
    "Elastic",
    "Equalize",
    "Erase",
    "Flip",
    "Gamma",
    "GaussianNoise",
    "GeometricStep",
    "Grayscale",
    "Group",
    "Identity",
    "Invert",
    "LabelNoise",
    "LabelSmoothing",
    "Letterbox",
    "Mask",
    "MixUp",
    "MotionBlur",
    "Normalize",
    "OneOf",
    "Orient",
    "PixelStep",
    "PoissonNoise",
    "Posterize",
    "RandAugment",
    "RandomCrop",
    "RandomResize",
    "RandomResizedCrop",
    "Resample",
    "Resize",
    "Rotate",
    "Rotate90",
    "SaltAndPepper",
    "Scale",
    "Shear",
    "Shift",
    "Solarize",
    "SomeOf",
    "SpeckleNoise",
    "Tilt",
    "TrivialAugment",
]  # fmt: skip
