"""COCO: a JSON file for each split, in annotations/, beside its images or at the top."""

import collections
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from augreg.data.datasets import coco_files, layout
from augreg.data.datasets.coco import CocoDataset
from augreg.data.datasets.coco_files import Glance
from augreg.data.datasets.formats.reading import Evidence, Reading
from augreg.data.datasets.formats.tree import Tree, final_roles
from augreg.data.datasets.problems import Problems


def readings(tree: Tree, chosen: list[Path] | None = None) -> Iterator[Reading]:
    """`chosen` are the files that the user named, and by default all are considered."""
    seen = {path: own for path in chosen or tree.top_files(".json") if (own := coco_files.glance(path))}
    by_role = collections.defaultdict(list)
    for path, own in seen.items():
        if own.categories or len(seen) == 1:  # captions have none
            by_role[
                layout.role_of(path.stem)
                or (tree.role(path.parent) if path.is_relative_to(tree.root) else None)
            ].append(path)
    for role, paths in by_role.items():
        by_role[role] = [path for path in paths if path.name.lower().startswith("instances")] or paths
    roles = final_roles(by_role)
    for at in range(max((len(by_role[role]) for role in roles), default=0)):
        problems = Problems()
        others = (path for role, paths in by_role.items() if role not in roles for path in paths)
        problems.doubt("COCO files that name no split, and are left out. annotations= opens one", *others)
        files = {name: (role, by_role[role][min(at, len(by_role[role]) - 1)]) for role, name in roles.items()}
        telling = next(by_role[role][at] for role in roles if at < len(by_role[role]))
        yield _reading(tree, files, seen, telling, problems)


def _reading(
    tree: Tree,
    files: dict[str, tuple[str | None, Path]],
    seen: dict[Path, Glance],
    telling: Path,
    problems: Problems,
) -> Reading:
    folders, unusable = {}, {}
    for name, (role, path) in files.items():
        near = path.parent if path.is_relative_to(tree.root) else tree.root
        if found := tree.folders_with(seen[path].file_names, near, role):
            folders[name] = found[0]
        else:
            unusable[name] = (
                f"the images of {path}, such as {seen[path].file_names[0]}, are not under {tree.root}"
            )
    if not folders:
        problems.refuse(
            f"{next(iter(unusable.values()))}. Export them too, or give their folder and annotations=", True
        )
    elif "train" in unusable:
        problems.doubt(
            "training files whose images are missing, so that another split is opened", files["train"][1]
        )

    @functools.cache
    def categories() -> list[tuple[str, str]]:
        own = [path for _, path in files.values()]
        every = dict.fromkeys([*own, *(other for path in own for other in coco_files.other_splits(path))])
        # The same order whichever split was given, with the training split first.
        ordered = sorted(
            every, key=lambda path: ("train" not in map(layout.role_of, (path.stem, path.parent.name)), path)
        )
        return coco_files.merged(
            one.categories for path in ordered if (one := seen.get(path) or coco_files.glance(path))
        )

    def open_split(split: str, **options: Any) -> CocoDataset:
        if options.get("classes") or not categories():
            return CocoDataset(folders[split], files[split][1], **options)
        options["classes"] = [name for _, name in categories()]
        dataset = CocoDataset(folders[split], files[split][1], **options)
        taken = set(map(coco_files.id_text, dataset.category_ids))
        for at, (key, _) in enumerate(categories(), len(dataset.classes) - len(categories())):
            if dataset.category_ids[at] is None and key.isdecimal() and key not in taken:
                dataset.category_ids[at] = int(key)
        return dataset

    return Reading(
        "coco",
        f"{tree.name(telling)} is a COCO file",
        Evidence.LISTED if folders else Evidence.ANY_FOLDERS,
        {name: f"{files[name][1]}, with the images in {folder}" for name, folder in folders.items()},
        open_split,
        problems,
        unusable,
        tree.name(telling),
    )
