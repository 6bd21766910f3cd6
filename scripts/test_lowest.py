"""Run the tests on the lowest version of every dependency that pyproject.toml declares.

    python scripts/test_lowest.py [--env FOLDER] [--install-only] [pytest's arguments]

The environment is built once and kept. It is updated when the declared versions change.
"""

import argparse
import os
import re
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NOT_FOR_TESTS = ("mypy", "ruff", "types-")


def lowest_requirements(pyproject: Path) -> list[str]:
    """Every dependency, optional ones included, pinned to its lower bound."""
    project = tomllib.loads(pyproject.read_text("utf-8"))["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    pins = set()
    for requirement in (requirement for group in groups for requirement in group):
        if requirement.startswith((f"{project['name']}[", *NOT_FOR_TESTS)):
            continue
        if not (match := re.fullmatch(r"([\w.\[\],-]+?)\s*>=\s*([\w.]+)[^;]*(;.*)?", requirement)):
            raise SystemExit(f"{requirement!r} in {pyproject} has no lower bound. Write it as name>=version")
        pins.add(f"{match[1]}=={match[2]}{match[3] or ''}")
    return sorted(pins)


def install(folder: Path) -> Path:
    """The environment's interpreter."""
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        venv.create(folder, with_pip=True)
    pins = lowest_requirements(ROOT / "pyproject.toml")
    record, wanted = folder / "installed.txt", "\n".join([str(ROOT), *pins])
    if not record.exists() or record.read_text("utf-8") != wanted:
        record.unlink(missing_ok=True)
        pip = [python, "-m", "pip", "install", "--prefer-binary"]
        if subprocess.call([*pip, *pins, "--editable", ROOT]):
            raise SystemExit(
                "the lowest versions can't be installed together. Raise a bound in pyproject.toml"
            )
        record.write_text(wanted, "utf-8")
    return python


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument(
        "--env", type=Path, default=ROOT / "out" / "lowest", help="where the environment is kept"
    )
    parser.add_argument("--install-only", action="store_true", help="build the environment and stop")
    options, for_pytest = parser.parse_known_args()
    folder = options.env.resolve()
    python = install(folder)
    if options.install_only:
        return 0
    environment = os.environ | {
        "PATH": os.pathsep.join([str(python.parent), os.environ.get("PATH", "")]),
        # Two versions of Numba would keep replacing each other's compiled kernels.
        "NUMBA_CACHE_DIR": str(folder / "numba"),
    }
    # Old packages call what the newest versions of their own dependencies have deprecated.
    pytest = [python, "-m", "pytest", "-q", "-W", "ignore::DeprecationWarning"]
    return subprocess.call([*pytest, *for_pytest], cwd=ROOT, env=environment)


if __name__ == "__main__":
    sys.exit(main())
