"""Record what a release does, for the tests in this folder to hold later code to it.

    python -m tests.release.record v2 [CHECKOUT]

The release is one of `stored.RELEASES`. Only the parts that its folder lacks are written, so records never change.
"""

import contextlib
import importlib
import inspect
import io
import json
import lzma
import os
import pickle
import re
import shutil
import subprocess
import sys
import tarfile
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


def stored_pipelines(cases):
    with tempfile.TemporaryDirectory() as folder:
        yield from cases.stored_pipelines(folder).items()
    from tests.release import own_gamma  # last, since it changes how the built-in Gamma is written

    yield "own_gamma", own_gamma.pipeline()


def write_results(release, source):
    """Seeded results, pipelines as files and as pickles, and a loader's state."""
    from tests.release.cases import call_on_singles, exact_pictures

    out, cases = release.folder, release.cases
    results = {name: stable(run) for name, run in cases.CASES.items()}
    for name, pipeline in stored_pipelines(cases):
        (out / f"{name}.pickle.xz").write_bytes(lzma.compress(pickle.dumps(pipeline)))
        if name != "evaluation":
            pipeline.save(out / f"{name}.yaml")
        results[f"stored {name}"] = stable(lambda pictures, p=pipeline: cases.run_stored(p, pictures))
        if name not in cases.NEED_IDS:
            call_on_singles(pipeline, exact_pictures(3))
            used = pickle.dumps(pipeline)
            (out / f"{name}-used.pickle.xz").write_bytes(lzma.compress(used))
            results[f"stored {name}-used"] = stable(
                lambda pictures, used=used: [call_on_singles(pickle.loads(used), pictures(4))]
            )

    loader = cases.shuffled_loader(exact_pictures)
    list(loader)
    batches = iter(loader)
    next(batches)
    write_json(out / "loader_state.json", loader.state_dict())
    results["stored loader_state"] = stored.pack(cases.run_loader([*batches, *loader]))
    np.savez_compressed(out / "results.npz", **results)
    values = np.concatenate(list(results.values()))
    print(
        f"{len(results)} results of {len(values):,} values, {(values == stored.UNSTABLE).sum()} on a threshold"
    )


def write_objects(release, source):
    """A pickle of every public class, and what each object then did."""
    from tests.release import objects

    pickles, results = {}, {}
    with tempfile.TemporaryDirectory() as temporary:
        objects.write_data(folder := Path(temporary).resolve())
        for name, make in objects.MAKERS.items():
            try:
                value = make(folder)
            except (AttributeError, TypeError) as error:
                print(f"{name} is left out: {error}")
                continue
            objects.dump(value, file := io.BytesIO(), folder)
            pickles[name] = file.getvalue()
            copy = objects.load(io.BytesIO(pickles[name]), folder)
            results[f"object {name}"] = stored.pack(objects.USES[name](copy), count=0)
    assert pickles.keys() >= objects.public_classes().keys() - {"DataLoader"}
    np.savez_compressed(release.folder / "objects.npz", **results)
    write_archive(release.folder / "objects.tar.xz", pickles)


def write_outputs(release, source):
    """What the commands and a cache wrote, beside the files that they were given."""
    from tests.release import outputs

    with tempfile.TemporaryDirectory() as temporary, contextlib.chdir(temporary):
        for folder in ("configs", "studies"):
            shutil.copytree(source / "samples" / folder, folder)
        outputs.write()
        files = {path.as_posix(): path.read_bytes() for path in sorted(Path().rglob("*")) if path.is_file()}
    write_archive(release.folder / "outputs.tar.xz", files)


def write_archive(path, files):
    with tarfile.open(path, "w:xz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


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


def write_programs(release, source):
    """The examples, the manual's snippets, and the signatures and flags."""
    pages = {
        page.relative_to(source).as_posix(): page.read_text("utf-8")
        for page in [source / "README.md", *sorted(source.glob("docs/*.md"))]
    }

    def blocks(page, language):
        return re.findall(rf"^```{language}\n(.*?)^```", pages[page], re.M | re.S)

    programs = {
        "examples": {path.name: path.read_text("utf-8") for path in sorted(source.glob("examples/*.py"))},
        "snippets": {page: found for page in pages if (found := blocks(page, "py(?:thon)?"))},
        "files": dict(zip(["pipeline.yaml"], blocks("docs/guide.md", "yaml"), strict=False)),
    }
    write_json(release.folder / "programs.json", programs)
    del pages["docs/architecture.md"]  # it shows internals
    write_json(release.folder / "interface.json", interface("".join(pages.values())))


PARTS = {
    "interface.json": write_programs,
    "results.npz": write_results,
    "objects.tar.xz": write_objects,
    "outputs.tar.xz": write_outputs,
}


def find(name):
    return next(release for release in stored.RELEASES if release.name == name)


def write(name):
    import augreg

    release, source = find(name), Path.cwd()
    assert Path(augreg.__file__).is_relative_to(source), f"{augreg.__file__} is not the release's"
    release.folder.mkdir(parents=True, exist_ok=True)
    for last_file, write_part in PARTS.items():
        if not (release.folder / last_file).exists():
            write_part(release, source)


def main(name, checkout=None):
    with tempfile.TemporaryDirectory() as folder:
        source = Path(checkout or folder).resolve()
        if checkout is None:
            command = ["git", "archive", find(name).revision]
            archive = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE)
            subprocess.run(["tar", "-x"], cwd=source, input=archive.stdout, check=True)
        # Run from there, so that `augreg` is the release's, but with this checkout's `tests`.
        program = (
            f"import tests; tests.__path__ = [{str(ROOT / 'tests')!r}]; "
            f"import tests.release.record as record; record.write({name!r})"
        )
        environment = os.environ | {"PYTHONPATH": str(source), "NO_ALBUMENTATIONS_UPDATE": "1"}
        subprocess.run([sys.executable, "-c", program], cwd=source, env=environment, check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
