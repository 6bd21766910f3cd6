"""Where training runs: a device, and under torchrun a group of processes."""

from __future__ import annotations

import datetime
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

Device = str | torch.device
T = TypeVar("T")

_LONGEST_WAIT = datetime.timedelta(days=7)  # for another rank to finish a run of its own
_alone: ContextVar[bool] = ContextVar("alone", default=False)


def checked_device(name: Device) -> torch.device:
    try:
        device = torch.device(name)
    except RuntimeError:
        raise ValueError(f"there is no device {name!r}. Use one such as cpu, cuda or cuda:1") from None
    if device.type != "cpu":
        found = torch.accelerator.current_accelerator(check_available=True)
        if (
            found is None
            or found.type != device.type
            or (device.index or 0) >= torch.accelerator.device_count()
        ):
            raise ValueError(
                f"torch finds no device {str(name)!r} on this machine. Use cpu, or check the driver"
            )
    return device


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's generators for the block, and leave the caller's streams as they were."""
    if device.type == "cpu":
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
        return
    # Some of cuDNN's convolutions add in another order on each call, and a seed would not repeat.
    before, torch.backends.cudnn.deterministic = torch.backends.cudnn.deterministic, True
    try:
        with torch.random.fork_rng(range(torch.accelerator.device_count()), device_type=device.type):
            torch.manual_seed(seed)
            yield
    finally:
        torch.backends.cudnn.deterministic = before


@contextmanager
def process_group(name: Device, separate_runs: bool = False) -> Iterator[torch.device]:
    """Join the group that torchrun set up, if it did, and yield this process's device.

    With `separate_runs`, the ranks exchange only results, which go through the CPU.
    """
    device = checked_device(name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or world_size() > 1:
        yield device
        return
    if device.type != "cpu":
        device = checked_device(f"{device.type}:{os.environ['LOCAL_RANK']}")
        torch.accelerator.set_device_index(device)
    if separate_runs:
        dist.init_process_group("gloo", timeout=_LONGEST_WAIT)
    else:
        dist.init_process_group(dist.get_default_backend_for_device(device))
    try:
        yield device
    finally:
        # Gloo's threads need the GIL to free their last tensors. If one is late, torch 2.7 hangs as it joins them, and
        # a thread that outlives the group aborts the process when Python exits.
        time.sleep(0.5)
        dist.destroy_process_group()


@contextmanager
def alone() -> Iterator[None]:
    """Within the block this process trains by itself, though it is in a group."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def _in_group() -> bool:
    return dist.is_available() and dist.is_initialized() and not _alone.get()


def rank() -> int:
    return dist.get_rank() if _in_group() else 0


def world_size() -> int:
    return dist.get_world_size() if _in_group() else 1


def averaged(values: Tensor) -> list[float]:
    """The mean over all processes."""
    if world_size() > 1:
        dist.all_reduce(values)
    return (values / world_size()).tolist()


def agreed(value: T) -> T:
    """The first process's value, since all must agree on whatever decides when to stop."""
    box = [value]
    if world_size() > 1:
        dist.broadcast_object_list(box, 0)
    return box[0]
