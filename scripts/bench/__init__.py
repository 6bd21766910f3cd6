"""The parts of scripts/benchmark.py."""

import os

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
