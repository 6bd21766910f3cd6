"""Targets follow a plan, so that they stay true of the pixels."""

from augreg.targets.binary import BinaryMasks
from augreg.targets.keypoints import Keypoints
from augreg.targets.objects import Objects
from augreg.targets.paired import PairedImage
from augreg.targets.segmentation import Segmentation
from augreg.targets.target import Target
