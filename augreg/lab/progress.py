"""Progress bars that also suit a log file."""

from __future__ import annotations

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(description: str, total: int, unit: str, shown: bool = True, **options: Any) -> tqdm:
    interval = 0.1 if sys.stderr.isatty() else 10
    return tqdm(desc=description, total=total, unit=unit, disable=not shown, mininterval=interval, **options)
