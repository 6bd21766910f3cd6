"""Fast, reproducible image augmentation and noise injection for PyTorch that keeps labels true."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from augreg import _old_pickles

__version__ = "0.3.0"

if TYPE_CHECKING:
    from augreg import presets, regularize
    from augreg.conversion.drop_in import drop_in
    from augreg.conversion.pipelines import convert
    from augreg.data.datasets.arrays import ArrayDataset
    from augreg.data.datasets.coco import CocoDataset
    from augreg.data.datasets.folder import ImageFolder
    from augreg.data.datasets.formats import open_dataset
    from augreg.data.datasets.segmentation import SegmentationFolder
    from augreg.data.datasets.table import ImageTable
    from augreg.data.datasets.voc import VocDataset
    from augreg.data.datasets.yolo import YoloFolder
    from augreg.data.loading.loader import DataLoader
    from augreg.guard import Guard
    from augreg.inference import tta
    from augreg.io.images import read_image
    from augreg.pipeline import Pipeline
    from augreg.steps import *  # noqa: F403
    from augreg.targets import BinaryMasks, Keypoints, Objects, PairedImage, Segmentation, Target

_STEPS = """
    Albumentations AutoContrast Blur CenterCrop ChannelGain ColorJitter CropAround CutMix Elastic Equalize Erase
    Flip Gamma GaussianNoise GeometricStep Grayscale Group Invert LabelNoise LabelSmoothing Letterbox Mask MixUp
    MotionBlur Normalize OneOf Orient PixelStep PoissonNoise Posterize RandAugment RandomCrop RandomResize
    RandomResizedCrop Resize Rotate Rotate90 SaltAndPepper Scale Shear Shift Solarize SpeckleNoise Tilt
    TrivialAugment CopyPaste IoUCrop Mosaic ZoomOut
    BoxBlur BrightnessContrast CLAHE ChannelDropout ChannelMix ChannelShuffle Channels Defocus Downscale Emboss
    Fog GridHoles HSVJitter Holes ISONoise JPEG MedianBlur RGBShift Rain Shadow Sharpen Snow SunFlare ToneCurve
    UniformNoise UnsharpMask
    Always AugMix AutoAugment Identity SomeOf
    Affine BoxSafeCrop Crop CropAndPad GridDistortion MeshDistortion NoiseDistortion OpticalDistortion Pad
    Perspective Resample
""".split()  # noqa: SIM905

# Names load on first use, so that `augreg --help` does not wait for torch.
_HOMES = {
    "ArrayDataset": "data.datasets.arrays",
    "CocoDataset": "data.datasets.coco",
    "DataLoader": "data.loading.loader",
    "Guard": "guard",
    "ImageFolder": "data.datasets.folder",
    "ImageTable": "data.datasets.table",
    "Pipeline": "pipeline",
    "SegmentationFolder": "data.datasets.segmentation",
    "VocDataset": "data.datasets.voc",
    "YoloFolder": "data.datasets.yolo",
    "convert": "conversion.pipelines",
    "drop_in": "conversion.drop_in",
    "open_dataset": "data.datasets.formats",
    "read_image": "io.images",
    "tta": "inference",
    **dict.fromkeys(_STEPS, "steps"),
    **dict.fromkeys(
        ["BinaryMasks", "Keypoints", "Objects", "PairedImage", "Segmentation", "Target"], "targets"
    ),
}
_MODULES = ["presets", "regularize"]

__all__ = [*_HOMES, *_MODULES]

_old_pickles.install()


def __getattr__(name: str) -> Any:
    if name in (*_MODULES, "lab"):
        return import_module(f"augreg.{name}")
    if name not in _HOMES:
        from augreg.core.checks import suggest

        raise AttributeError(f"module 'augreg' has no attribute {name!r}.{suggest(name, __all__)}")
    globals()[name] = value = getattr(import_module(f"augreg.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
