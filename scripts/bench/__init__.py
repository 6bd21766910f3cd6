"""The parts of scripts/benchmark.py."""

import os
from pathlib import Path

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

ROOT = Path(__file__).resolve().parents[2]
SAMPLE_PHOTOS = ROOT / "samples" / "photos"
