"""What is wrong with a data set's annotations, gathered so that all of it is reported at once."""

import contextvars
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_MOST_ERRORS_SHOWN = 30
_MOST_PLACES_SHOWN = 3
_collector: contextvars.ContextVar["Problems | None"] = contextvars.ContextVar("collector", default=None)


class AnnotationWarning(UserWarning):
    """Some annotations are left out, were repaired, or may not mean what their author had in mind."""


class Problems:
    """Broken annotations are errors, doubts are warnings, and only `augreg check` shows notes.

    Doubts and notes are grouped by kind. A kind is a plural phrase, as in "boxes that lie outside their image".
    """

    def __init__(self) -> None:
        self.broken: list[str] = []
        self.doubts: dict[str, list[str]] = {}
        self.notes: dict[str, list[str]] = {}
        self._missing_files = 0

    def refuse(self, message: str, missing_file: bool = False) -> None:
        self.broken.append(message)
        self._missing_files += missing_file

    def doubt(self, kind: str, *places: object) -> None:
        if places:
            self.doubts.setdefault(kind, []).extend(map(str, places))

    def note(self, kind: str, *places: object) -> None:
        if places:
            self.notes.setdefault(kind, []).extend(map(str, places))

    def report(self, skip_broken: bool = False) -> None:
        """Raise one error for all that is broken, or else warn once for each kind of doubt."""
        if (collector := _collector.get()) is not None:
            collector.broken += self.broken
            collector._missing_files += self._missing_files
            for own, theirs in ((self.doubts, collector.doubts), (self.notes, collector.notes)):
                for kind, places in own.items():
                    theirs.setdefault(kind, []).extend(places)
            return
        if self.broken and not skip_broken:
            error = FileNotFoundError if self._missing_files == len(self.broken) else ValueError
            raise error(_listed_errors(self.broken))
        skipped = {"broken annotations, which are left out": self.broken} if self.broken else {}
        for kind, places in (skipped | self.doubts).items():
            warnings.warn(summary(kind, places), AnnotationWarning, stacklevel=3)


@contextmanager
def collected() -> Iterator[Problems]:
    """Data sets that are built in this block leave out what is broken, and hand over their problems."""
    token = _collector.set(problems := Problems())
    try:
        yield problems
    finally:
        _collector.reset(token)


def warn_now(kind: str, place: str) -> bool:
    """For a doubt that shows only once a sample is read. Tells whether it was a warning, or has been collected."""
    problems = Problems()
    problems.doubt(kind, place)
    problems.report()
    return _collector.get() is None


def summary(kind: str, places: list[str]) -> str:
    more = len(places) - _MOST_PLACES_SHOWN
    shown = "; ".join(places[:_MOST_PLACES_SHOWN]) + (f"; and {more:,} more" if more > 0 else "")
    return f"{kind}. Found {len(places):,}: {shown}"


def _listed_errors(errors: list[str]) -> str:
    if len(errors) == 1:
        return errors[0]
    lines = "".join(f"\n  {error}" for error in errors[:_MOST_ERRORS_SHOWN])
    return (
        f"the data set has {len(errors):,} problems:{lines}\n`augreg check` lists them all, and "
        "skip_broken=True in ar.open_dataset, or --skip-broken, leaves out what is broken"
    )
