"""The steps of a pipeline. They draw parameters, and hold no pixel code."""

from augreg.steps.always import Always
from augreg.steps.augmix import AugMix
from augreg.steps.base import GeometricStep, PixelStep
from augreg.steps.blur import Blur, BoxBlur, Defocus, MedianBlur, MotionBlur
from augreg.steps.channels import ChannelDropout, ChannelMix, Channels, ChannelShuffle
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
from augreg.steps.crops import CenterCrop, RandomCrop, RandomResizedCrop
from augreg.steps.detail import JPEG, Downscale, Emboss, Sharpen, UnsharpMask
from augreg.steps.detection import IoUCrop, ZoomOut
from augreg.steps.distortions import GridDistortion, MeshDistortion, NoiseDistortion, OpticalDistortion
from augreg.steps.erasing import Erase, Mask
from augreg.steps.external import Albumentations
from augreg.steps.framing import BoxSafeCrop, CropAround, RandomResize
from augreg.steps.geometry import Elastic, Flip, Orient, Rotate, Rotate90, Scale, Shear, Shift, Tilt
from augreg.steps.holes import GridHoles, Holes
from augreg.steps.joining import CopyPaste, Mosaic
from augreg.steps.labels import LabelNoise, LabelSmoothing
from augreg.steps.mixing import CutMix, MixUp
from augreg.steps.noise import (
    ChannelGain,
    GaussianNoise,
    ISONoise,
    PoissonNoise,
    SaltAndPepper,
    SpeckleNoise,
    UniformNoise,
)
from augreg.steps.padding import Crop, CropAndPad, Pad
from augreg.steps.policies import AutoAugment, RandAugment, TrivialAugment
from augreg.steps.projective import Affine, Perspective
from augreg.steps.resample import Resample
from augreg.steps.resizing import Letterbox, Resize
from augreg.steps.some_of import SomeOf
from augreg.steps.tones import CLAHE, BrightnessContrast, HSVJitter, RGBShift, ToneCurve
from augreg.steps.weather import Fog, Rain, Shadow, Snow, SunFlare

__all__ = [
    "CLAHE",
    "JPEG",
    "Affine",
    "Albumentations",
    "Always",
    "AugMix",
    "AutoAugment",
    "AutoContrast",
    "Blur",
    "BoxBlur",
    "BoxSafeCrop",
    "BrightnessContrast",
    "CenterCrop",
    "ChannelDropout",
    "ChannelGain",
    "ChannelMix",
    "ChannelShuffle",
    "Channels",
    "ColorJitter",
    "CopyPaste",
    "Crop",
    "CropAndPad",
    "CropAround",
    "CutMix",
    "Defocus",
    "Downscale",
    "Elastic",
    "Emboss",
    "Equalize",
    "Erase",
    "Flip",
    "Fog",
    "Gamma",
    "GaussianNoise",
    "GeometricStep",
    "Grayscale",
    "GridDistortion",
    "GridHoles",
    "Group",
    "HSVJitter",
    "Holes",
    "ISONoise",
    "Identity",
    "Invert",
    "IoUCrop",
    "LabelNoise",
    "LabelSmoothing",
    "Letterbox",
    "Mask",
    "MedianBlur",
    "MeshDistortion",
    "MixUp",
    "Mosaic",
    "MotionBlur",
    "NoiseDistortion",
    "Normalize",
    "OneOf",
    "OpticalDistortion",
    "Orient",
    "Pad",
    "Perspective",
    "PixelStep",
    "PoissonNoise",
    "Posterize",
    "RGBShift",
    "Rain",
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
    "Shadow",
    "Sharpen",
    "Shear",
    "Shift",
    "Snow",
    "Solarize",
    "SomeOf",
    "SpeckleNoise",
    "SunFlare",
    "Tilt",
    "ToneCurve",
    "TrivialAugment",
    "UniformNoise",
    "UnsharpMask",
    "ZoomOut",
]  # fmt: skip
