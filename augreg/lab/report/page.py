"""Rendering a template to a file."""

from __future__ import annotations

from typing import Any

import jinja2

from augreg import __version__
from augreg.io.files import PathLike, atomic_write


def percent(fraction: float | None, digits: int = 1) -> str:
    return "–" if fraction is None else f"{100 * fraction:.{digits}f}%"


def points(fraction: float | None, digits: int = 2) -> str:
    """A change, in signed percentage points."""
    return "–" if fraction is None else f"{round(100 * fraction, digits) + 0.0:+.{digits}f}".replace("-", "−")


def write_page(path: PathLike, template: str, **context: Any) -> None:
    """Render `template`, a path under augreg/lab/, with every value escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("augreg.lab", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=percent, points=points)
    page = environment.get_template(template).render(version=__version__, **context)
    with atomic_write(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")
