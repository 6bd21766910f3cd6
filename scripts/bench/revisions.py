"""This checkout against another revision. Each runs in a process of its own, and they take turns."""

import contextlib
import fnmatch
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numba  # noqa: F401  (loaded once here, for both children)

from bench import ROOT
from bench.measure import interleaved, print_table


def checkout(revision: str) -> Path:
    """The revision's package, kept under out/ so that its kernels compile only once."""
    if (Path(revision) / "augreg").is_dir():
        return Path(revision).resolve()
    command = ["git", "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"]
    commit = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip()
    if not commit:
        raise SystemExit(f"{revision!r} is neither a git revision nor a folder that holds augreg/")
    folder = ROOT / "out" / "revisions" / commit
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "augreg").exists():
        archive = subprocess.check_output(["git", "archive", commit, "augreg"], cwd=ROOT)
        with tempfile.TemporaryDirectory(dir=folder) as partial:
            subprocess.run(["tar", "-x"], cwd=partial, input=archive, check=True)
            Path(partial, "augreg").rename(folder / "augreg")
    return folder


def _serve(source: Path, photos: Path, driver: Connection) -> None:
    """Send the names of the jobs. Then answer each name with one turn's seconds per image, until None."""
    sys.path.insert(0, str(source))
    import augreg
    from bench.own_jobs import JOBS

    assert Path(augreg.__file__).is_relative_to(source), f"{augreg.__file__} is not from {source}"
    driver.send(list(JOBS))
    name = driver.recv()
    while name is not None:
        with tempfile.TemporaryDirectory() as scratch:
            job, images = JOBS[name](photos, Path(scratch))
            job()  # kernels load, workers start and caches fill
            current = name
            while name == current:
                driver.send(interleaved({name: job}, rounds=1)[name] / images)
                name = driver.recv()
            del job  # its workers end before their files do


@contextlib.contextmanager
def _contender(source: Path, photos: Path) -> Iterator[Connection]:
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(source, photos, theirs))
    process.start()
    theirs.close()
    try:
        yield ours
    except EOFError:
        raise SystemExit("a contender failed, with the error above") from None
    finally:
        with contextlib.suppress(BrokenPipeError):
            ours.send(None)
        process.join()


def _ask(contender: Connection, name: str) -> Any:
    contender.send(name)
    return contender.recv()


def compare(revision: str, patterns: tuple[str, ...], photos: Path, rounds: int) -> None:
    rows = []
    with _contender(checkout(revision), photos) as old, _contender(ROOT, photos) as new:
        names, _ = new.recv(), old.recv()
        if unknown := [pattern for pattern in patterns if not fnmatch.filter(names, pattern)]:
            raise SystemExit(f"no workload matches {unknown[0]!r}. There are: {', '.join(names)}")
        for name in names:
            if patterns and not any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
                continue
            for contender in (old, new):  # both prepare at once, and that first turn doesn't count
                contender.send(name)
            old.recv(), new.recv()
            times: dict[Connection, list[float]] = {old: [], new: []}
            for number in range(rounds):
                for contender in (new, old) if number % 2 else (old, new):
                    times[contender].append(_ask(contender, name))
            ratios = [before / after for before, after in zip(times[old], times[new], strict=True)]
            rows.append(
                {
                    "workload": name,
                    revision: f"{1e6 * statistics.median(times[old]):,.2f}",
                    "this checkout": f"{1e6 * statistics.median(times[new]):,.2f}",
                    "× as fast": f"{statistics.median(ratios):.2f}",
                    "range of rounds": f"{min(ratios):.2f}–{max(ratios):.2f}",
                }
            )
    print_table(f"Against {revision}, in {rounds} rounds: µs per image, planning included", rows)
