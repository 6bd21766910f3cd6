"""Old pickles name modules and classes that have moved or gone. This maps them to their new homes.

To move a class that a release has pickled, add it to `_HOMES`. If its old module stays, end that module with
`__getattr__ = _old_pickles.module_getattr(__name__)`. Nothing here is built or imported until a pickle asks for it.
"""

import dataclasses
import functools
import importlib
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# A key is a module that is gone, or "module:Class". Its value is the new module, or "module:Class" if the name has
# changed too. None gives a `Discarded`, for an internal class whose owner builds itself again.
_HOMES: dict[str, str | None] = {
    "data.arrays": "data.datasets.arrays",
    "data.batches:Shuffle": "data.loading.order",
    "data.folder": "data.datasets.folder",
    "data.loader": "data.loading.loader",
    "data.loading.batches:Shuffle": "data.loading.order",
    "lab.auditing.evidence:Share": "lab.auditing.evidence:Proportion",
    "lab.auditing.results:Audit": "lab.auditing",
    "lab.checkpoint": "lab.training.checkpoint",
    "lab.models": "lab.training.models",
    "lab.trainer": "lab.training.trainer",
    "lab.training:Training": "lab.training.settings",
    "steps.choices:RandAugment": "steps",
    "steps.choices:TrivialAugment": "steps",
    "steps.color:Blur": "steps",
    **{
        f"steps.crops:{name}": "steps.resizing"
        for name in ("Letterbox", "Resize", "ResizeKeepRatio", "SharpResize")
    },
    "steps.crops:Orient": "steps",
    "steps.noise:Erase": "steps",
    "steps.noise:Mask": "steps",
    "steps.foreign": "steps.external",
    "yaml_text": "io.yaml_text",
    **dict.fromkeys(["data.batches", "data.cache", "data.collate", "data.fetch"]),
    **dict.fromkeys(["data.loading.batches", "data.loading.collate", "data.loading.epochs"]),
    **dict.fromkeys(["data.loading.transfer:Sender", "data.loading.wrappers"]),
    **dict.fromkeys(["numbering", "pipeline:_Ahead", "pipeline_file", "plan"]),
    **dict.fromkeys(["planner", "planner.recipe", "planner.slots"]),
}


class Discarded:
    """Takes any pickled state, as attributes. Each old class gets a subclass of its own name."""

    def __new__(cls, *fields: Any) -> "Discarded":
        return super().__new__(cls)


def module_getattr(module: str) -> Callable[[str], Any]:
    """A `__getattr__` for the module of that name."""
    old = module.removeprefix("augreg.")

    @functools.cache
    def lookup(name: str) -> Any:
        key = f"{old}:{name}"
        if key not in _HOMES and (old not in _HOMES or name.startswith("__")):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        home = _HOMES[key if key in _HOMES else old]
        if home is None:
            return type(name, (Discarded,), {})
        home, _, new_name = home.partition(":")
        return getattr(importlib.import_module(f"augreg.{home}"), new_name or name)

    return lookup


class _GoneModules:
    """The last of the import system's finders, so it is asked only for modules that don't exist."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.startswith("augreg.") and name.removeprefix("augreg.") in _HOMES:
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = module_getattr(module.__name__)


def install() -> None:
    sys.meta_path.append(_GoneModules())


def set_fields(self: Any, state: Any) -> None:
    """A `__setstate__` for dataclasses. Fields that are newer than the pickle get their defaults, and are checked."""
    for part in state if isinstance(state, tuple) else (state,):  # with `__slots__`, there are two
        for name, value in (part or {}).items():
            object.__setattr__(self, name, value)
    if not (dataclasses.is_dataclass(self) and isinstance(state, dict)):
        return
    added = [field for field in dataclasses.fields(self) if field.name not in state]
    for field in added:
        if field.default_factory is not dataclasses.MISSING:
            object.__setattr__(self, field.name, field.default_factory())
        elif field.default is not dataclasses.MISSING:
            object.__setattr__(self, field.name, field.default)
    if added and hasattr(self, "__post_init__"):
        self.__post_init__()


def upgraded_loader(state: dict[str, Any]) -> dict[str, Any]:
    """Versions 1 and 2 of a pickled DataLoader are its attributes, with its parts as `Discarded` objects."""
    from torch.utils.data import BatchSampler

    old, batches, replay, explicit = state["_epochs"], None, None, False
    if "_batches" in state:  # version 2
        reached, upcoming, explicit = old._position, old._next, old.named
        if (keyed := state["_batches"]) is not None:
            batches, replay = keyed.batches, keyed.replay
    elif old is None:  # an iterable data set
        reached, upcoming = state["_position"], state["_stream_start"]
    else:
        reached, upcoming, sampler = state["_position"], (old._epoch, old._skip), old.sampler
        custom = "_batches" in vars(old)
        batches = old._batches if custom else BatchSampler(sampler, old.batch_size, old.drop_last)
        if hasattr(sampler, "set_epoch") and getattr(sampler, "epoch", old._told) != old._told:
            reached = upcoming = (sampler.epoch, 0)
    dataset = state["dataset"].wrapped
    if getattr(state["sampler"], "data_source", None) is state["dataset"]:  # torch's placeholder
        state["sampler"].data_source = dataset
    saved = {"version": 3, "dataset": dataset, "batches": batches, "replay": replay}
    saved |= {"reached": reached, "upcoming": upcoming, "explicit": explicit}
    parts = {"dataset", "batch_sampler", "collate_fn", "_epochs", "_batches", "_collate", "_sender", "_seeds"}
    parts |= {"_peeked", "_position", "_stream_start"}
    return {"mode": None, "_saved": saved} | {name: state[name] for name in state.keys() - parts}
