"""The two stored forms of a loader: its state, and its pickle."""

from __future__ import annotations

import warnings
from typing import Any

from augreg import _old_pickles
from augreg.core.checks import integer, show
from augreg.data.loading.order import Order
from augreg.data.loading.position import MAX_EPOCH, Place, Position

_STATE_VERSION = 1
_PICKLE_VERSION = 3
_PARTS = {"dataset", "batch_sampler", "collate_fn", "_order", "_epochs", "_collate", "_schedule"}


def state(place: Place, seeds: list[int], size: int | None, length: int | None) -> dict[str, Any]:
    result: dict[str, Any] = {"version": _STATE_VERSION, "seed": seeds[0], **place._asdict()}
    result |= {"other_seeds": seeds[1:]} if seeds[1:] else {}
    return result | ({"batch_size": size and int(size), "length": length} if place.batch else {})


def read_state(
    state: dict[str, Any], size: int | None, length: int | None, one_order: bool
) -> tuple[Place, dict[int, int]]:
    """The place in the reader's batches, and each view's seed. With `one_order`, any size cuts the same order."""
    if not isinstance(state, dict) or state.get("version") != _STATE_VERSION:
        raise ValueError(f"this augreg reads loader states of version {_STATE_VERSION}, not {show(state)}")
    epoch, batch = integer("epoch", state["epoch"], 0, MAX_EPOCH), integer("batch", state["batch"], 0)
    saved_size, saved_length, change = state.get("batch_size"), state.get("length"), None
    if saved_size and size and saved_size != size:
        batch, repeated = divmod(batch * saved_size, size)
        change = (repeated or not one_order) and f"batches of {saved_size}, and this loader has {size}"
    elif saved_length and length and saved_length != length:
        change = f"{saved_length} batches in an epoch, and this loader has {length}"
    if change:
        warnings.warn(
            f"the state was saved with {change}, so the rest of that epoch may repeat or miss samples. "
            "Change that between epochs",
            stacklevel=3,
        )
    return Place(epoch, batch), dict(enumerate([state["seed"], *state.get("other_seeds", ())]))


def pickled(attributes: dict[str, Any], order: Order | None, position: Position) -> dict[str, Any]:
    saved = {"version": _PICKLE_VERSION, "dataset": attributes["dataset"].wrapped}
    saved |= {
        "reached": (*position.reached,),
        "upcoming": (*position.upcoming,),
        "explicit": position.explicit,
    }
    saved |= {"batches": order and order.batches, "replay": order and order.replay}
    return {name: value for name, value in attributes.items() if name not in _PARTS} | {"_saved": saved}


def unpickled(state: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The loader's plain attributes, and what its parts are built from."""
    attributes = dict(state) if "_saved" in state else _old_pickles.upgraded_loader(state)
    saved = attributes.pop("_saved")
    if (version := saved["version"]) > _PICKLE_VERSION:
        raise ValueError(f"this loader was pickled by a later augreg, in version {version}. Upgrade augreg")
    return attributes, saved
