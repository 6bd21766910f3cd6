"""The finished runs of a study, kept so that an interrupted one resumes."""

from __future__ import annotations

import hashlib
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from augreg import __version__
from augreg.data.datasets.image_files import ImageFiles
from augreg.io import config
from augreg.io.files import atomic_write
from augreg.lab import outputs
from augreg.lab.training.features import FeatureRequest, Views
from augreg.lab.training.run_config import RunConfig
from augreg.lab.training.splits import Splits

RESULTS = ("results.json", "report.html", "best.yaml")
FORMAT = 2  # of the runs. Raise it when old runs and new ones can no longer be compared


def run_name(run: RunConfig, seed: int) -> str:
    """Equal configs share their runs, whichever arms they are in."""
    return f"run-{_digest(run.to_config())}-{seed}"


def features_name(request: FeatureRequest, part: int) -> str:
    return f"features-{_digest(request)}-{part}"


class Store:
    def __init__(self, out: Path) -> None:
        self.out = out
        self.folder = out / "study-runs"
        self.manifest = self.folder / "study.json"

    def refuse_foreign_results(self) -> None:
        if not self.manifest.exists():
            outputs.refuse_existing(self.out, RESULTS)

    def open(self, settings: Any, splits: Splits, seeds: list[int], overwrite: bool) -> int:
        """Go on with the same study, with any seeds that lose no result, and count its finished runs.

        Anything else needs `overwrite`.
        """
        identity = {"data set": _data_digest(splits), "config": _digest(settings)}
        earlier = [
            *(self.out / name for name in RESULTS),
            *self.folder.glob("run-*"),
            *self.folder.glob("features-*"),
            *self.folder.glob("choice-*"),
        ]
        if overwrite:
            for path in earlier:
                path.unlink(missing_ok=True)
        elif any(path.exists() for path in earlier):
            known = outputs.read_json(self.manifest) if self.manifest.exists() else {}
            self._refuse_other_formats(known)
            changed = [what for what, value in identity.items() if known.get(what) != value]
            finished = self.out / "results.json"
            if finished.exists() and not set(outputs.read_json(finished).get("seeds", ())) <= set(seeds):
                changed.append("choice of seeds")
            if changed:
                raise FileExistsError(
                    f"{self.out} holds a study with a different {changed[0]}, and their results can't be "
                    "mixed. Choose another --out, or pass --overwrite to start afresh"
                )
        for leftover in self.folder.glob(".partial-*"):
            leftover.unlink()
        outputs.write_json(self.manifest, {**identity, "format": FORMAT})
        return len(list(self.folder.glob("run-*.json")))

    def _refuse_other_formats(self, manifest: dict[str, Any]) -> None:
        """The first two releases named no format. The first one's runs have no scores for single images."""
        writer = f"augreg {manifest.get('augreg')}" if manifest.get("format", FORMAT) != FORMAT else None
        if "format" not in manifest:
            records = map(outputs.read_json, self.folder.glob("run-*.json"))
            if any("clean_loss" not in one["curve"][0] for one in records if not one["diverged"]):
                writer = "the first release of augreg"
        if writer:
            raise FileExistsError(
                f"{self.out} holds a study that {writer} wrote, and augreg {__version__} can't resume its runs. "
                "It is left as it is. Choose another --out, or pass --overwrite to start afresh"
            )

    def record(self, name: str) -> dict[str, Any] | None:
        path = self.folder / f"{name}.json"
        return outputs.read_json(path) if path.exists() else None

    def weights(self, name: str) -> bytes | None:
        path = self.folder / f"{name}.pt"
        return path.read_bytes() if path.exists() else None

    def save(self, name: str, record: Mapping[str, object], weights: bytes | None) -> None:
        if weights is not None:
            with atomic_write(self.folder / f"{name}.pt") as partial:
                partial.write_bytes(weights)
        outputs.write_json(self.folder / f"{name}.json", record, indent=None)

    def features(self, name: str) -> Views | None:
        path = self.folder / f"{name}.npz"
        if not path.exists():
            return None
        try:
            with np.load(path) as arrays:
                return Views(arrays["features"], arrays["targets"])
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
            return None  # damaged, so they are computed again

    def save_features(self, name: str, views: Views) -> None:
        with atomic_write(self.folder / f"{name}.npz") as partial:
            np.savez(partial, version=outputs.VERSION, features=views.features, targets=views.targets)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(config.plain(value)).encode()).hexdigest()[:16]


def _data_digest(splits: Splits) -> str:
    """Of the contents, so that data may move but not change."""
    digest = hashlib.sha256(json.dumps([splits.classes, splits.counts()]).encode())
    for groups in splits.groups.values():  # which decide the folds
        digest.update(np.unique(groups, return_inverse=True)[1].astype("<i8").tobytes())
    for split in splits.present().values():
        digest.update(split.labels.astype("<i8").tobytes())
        if isinstance(split, ImageFiles):
            for path in split.paths:
                digest.update(Path(path).read_bytes())
        else:
            for image in (split[index][0] for index in range(len(split))):
                digest.update(str(image.shape).encode() + image.tobytes())
    return digest.hexdigest()[:16]
