"""Record what a revision does, for the tests in this folder to hold later code to it.

    python -m tests.release.record 4d22896 [OUT]

The revision may also be a folder that holds a checkout. OUT is tests/fixtures/v1/release by default.
"""

import importlib
import inspect
import json
import lzma
import os
import pickle
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.release import stored

ROOT = Path(__file__).parents[2]
JITTER = 1e-5  # several times what two processors differ by, before a threshold


def jittered(pattern):
    from tests.release.cases import exact_pictures

    def pictures(*arguments, **options):
        images = exact_pictures(*arguments, **options) / 255
        signs = np.random.default_rng(abs(pattern)).choice([-1, 1], images.shape) if abs(pattern) > 1 else 1
        return (images + np.sign(pattern) * signs * JITTER).clip(0, 1).astype(np.float32)

    return pictures


def stable(run):
    """The results, with NaN for each value that jumps when the input moves by a hair."""
    from tests.release.cases import exact_pictures

    results = [(images.numpy().copy(), targets) for images, targets in run(exact_pictures)]
    for pattern in (1, -1, 2, -2, 3, -3):
        for (images, _), (moved, _) in zip(results, run(jittered(pattern)), strict=True):
            images[np.abs(images - moved.numpy()) > 30 * JITTER] = np.nan
    return stored.pack(results)


def write_results(out):
    from tests.release import cases, own_gamma

    results = {name: stable(run) for name, run in cases.CASES.items()}
    with tempfile.TemporaryDirectory() as folder:
        pipelines = cases.stored_pipelines(folder) | {"own_gamma": own_gamma.pipeline()}
    for name, pipeline in pipelines.items():
        (out / f"{name}.pickle.xz").write_bytes(lzma.compress(pickle.dumps(pipeline)))
        if name != "evaluation":
            pipeline.save(out / f"{name}.yaml")
        results[f"stored {name}"] = stable(lambda pictures, p=pipeline: [cases.keyed(p, pictures(12))])
        if name != "every_step":  # LabelNoise needs ids
            cases.call_on_singles(pipeline, cases.exact_pictures(3))
            used = pickle.dumps(pipeline)
            (out / f"{name}-used.pickle.xz").write_bytes(lzma.compress(used))
            results[f"stored {name}-used"] = stable(
                lambda pictures, used=used: [cases.call_on_singles(pickle.loads(used), pictures(4))]
            )

    loader = cases.shuffled_loader(cases.exact_pictures)
    list(loader)
    batches = iter(loader)
    next(batches)
    write_json(out / "loader_state.json", loader.state_dict())
    results["stored loader_state"] = stored.pack(cases.joined([*batches, *loader]))
    np.savez_compressed(out / "results.npz", **results)
    values = np.concatenate(list(results.values()))
    print(
        f"{len(results)} results of {len(values):,} values, {(values == stored.UNSTABLE).sum()} on a threshold"
    )


def interface(manual):
    """Every exported name, and the members of its classes that the manual shows."""
    from augreg.cli import main

    signatures = {}
    for module in map(
        importlib.import_module, ("augreg", "augreg.presets", "augreg.regularize", "augreg.lab")
    ):
        for name in module.__all__:
            value = getattr(module, name)
            signatures[f"{module.__name__}:{name}"] = stored.parameters(value) if callable(value) else None
            for member in dir(value) if inspect.isclass(value) else ():
                owner = next((kind for kind in value.__mro__ if member in vars(kind)), object)
                shown = member == "__call__" or re.search(rf"[.`]{member}\b", manual)
                is_step = any(kind.__name__ == "Step" for kind in value.__mro__)
                if is_step and (name, member) != ("LabelSmoothing", "__call__"):
                    shown = name.endswith("Step") and member in ("draw", "apply")
                if shown and owner.__module__.startswith("augreg") and not re.match("_(?!_call)", member):
                    found = getattr(value, member)
                    signatures[f"{module.__name__}:{name}.{member}"] = (
                        stored.parameters(found) if inspect.isroutine(found) else None
                    )
    commands = {name: stored.command_line(main.get_command(None, name)) for name in main.list_commands(None)}
    return {"signatures": signatures, "commands": commands}


def write_json(path, value):
    """One entry a line."""

    def lines(value, depth):
        if not (isinstance(value, dict) and depth < 2):
            return json.dumps(value, ensure_ascii=False)
        entries = [
            f"{'  ' * (depth + 1)}{json.dumps(key)}: {lines(one, depth + 1)}" for key, one in value.items()
        ]
        return "{\n" + ",\n".join(entries) + "\n" + "  " * depth + "}"

    path.write_text(lines(value, 0) + "\n", "utf-8")


def write(source, out):
    import augreg

    assert Path(augreg.__file__).is_relative_to(source), f"{augreg.__file__} is not the revision's"
    out.mkdir(parents=True, exist_ok=True)
    pages = {
        page.relative_to(source).as_posix(): page.read_text("utf-8")
        for page in [source / "README.md", *sorted(source.glob("docs/*.md"))]
    }

    def blocks(page, language):
        return re.findall(rf"^```{language}\n(.*?)^```", pages[page], re.M | re.S)

    programs = {
        "examples": {path.name: path.read_text("utf-8") for path in sorted(source.glob("examples/*.py"))},
        "snippets": {page: blocks(page, "python") for page in pages if blocks(page, "python")},
        "files": {"pipeline.yaml": blocks("docs/guide.md", "yaml")[0]},
    }
    write_json(out / "programs.json", programs)
    del pages["docs/architecture.md"]  # it shows internals
    write_json(out / "interface.json", interface("".join(pages.values())))
    write_results(out)


def main(revision, out=stored.FOLDER):
    with tempfile.TemporaryDirectory() as folder:
        source = Path(revision if Path(revision).is_dir() else folder).resolve()
        if not Path(revision).is_dir():
            archive = subprocess.run(
                ["git", "archive", revision], cwd=ROOT, check=True, stdout=subprocess.PIPE
            )
            subprocess.run(["tar", "-x"], cwd=source, input=archive.stdout, check=True)
        # Run from there, so that `augreg` is the revision's. Only this checkout has `tests.release`.
        program = "import sys, pathlib, tests.release.record as r; r.write(*map(pathlib.Path, sys.argv[1:]))"
        environment = os.environ | {
            "PYTHONPATH": f"{source}{os.pathsep}{ROOT}",
            "NO_ALBUMENTATIONS_UPDATE": "1",
        }
        command = [sys.executable, "-c", program, source, Path(out).resolve()]
        subprocess.run(command, cwd=source, env=environment, check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
