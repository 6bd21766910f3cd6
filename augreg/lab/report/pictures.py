"""Plots and images as data URIs."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

# The same as style.css, and distinct under the common kinds of color blindness.
COLORS = {"good": "#0b7a62", "bad": "#c2410c", "neutral": "#6b7280", "accent": "#2456b3", "ink": "#1c2330"}

_STYLE: Any = {
    "axes.edgecolor": "#c5cad3",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "font.size": 10,
    "grid.color": "#eceef2",
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser then draws names in any script
    "svg.hashsalt": "augreg",
    "text.color": COLORS["ink"],
    "text.parse_math": False,  # a `$` in a class name is text
    "text.usetex": False,
}


@contextmanager
def plot_style() -> Iterator[None]:
    """Make and save figures inside this block. It works as a decorator too."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield


def new_figure(width: float, height: float) -> Figure:
    """Sizes are in inches. Up to about 5 wide, the text stays legible on a phone."""
    return Figure(figsize=(width, height), layout="constrained")


def figure_uri(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return _uri("image/svg+xml", buffer)


def image_uri(pixels: np.ndarray) -> str:
    """A PNG of channels-last pixels: uint8, uint16, or floats in 0..1. Two channels show the first."""
    pixels = np.atleast_3d(pixels)
    scale = np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else 1
    shown = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    buffer = io.BytesIO()
    Image.fromarray(np.rint(np.clip(shown / scale, 0, 1) * 255).astype(np.uint8)).save(buffer, format="png")
    return _uri("image/png", buffer)


def _uri(kind: str, buffer: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
