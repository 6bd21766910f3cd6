"""`augreg doctor`: this machine, whether each back end is right on it, and how fast each route feeds a model."""

from __future__ import annotations

import os
import platform
import warnings
from collections.abc import Callable, Iterator
from importlib import metadata

import torch

from augreg import __version__
from augreg.backends.numba import vector
from augreg.lab.doctor import checks, routes

_PACKAGES = (
    *("torch", "numpy", "numba", "llvmlite", "triton", "pillow", "simplejpeg", "xxhash"),
    *("torchvision", "torchcodec", "timm", "albumentations"),
)


def examine(say: Callable[[str], None], seconds: float) -> bool:
    """Whether all is well. Each route is timed for about so many `seconds`."""
    found = torch.accelerator.current_accelerator(check_available=True)
    device = found or torch.device("cpu")
    for line in _machine():
        say(line)
    say("\nBack ends, against the reference operations. The first run on a machine compiles the kernels.")
    healthy = True
    with warnings.catch_warnings(record=True, action="default") as caught:
        for name, backend, place in checks.back_ends(found):
            faults = list(checks.faults(backend, place))
            healthy &= not faults
            say(f"  {name}: " + (f"{len(faults)} WRONG" if faults else f"all {checks.COUNT} checks passed"))
            for fault in faults:
                say(f"    {fault}")
        say(f"\nImages per second, training a small network on {device.type} from 500×375 JPEGs:")
        rates = {}
        for settings, result in routes.rates(device, seconds):
            if isinstance(result, str):
                healthy = False
            elif settings != routes.MODEL_ALONE:
                rates[settings] = result
            say(
                f"  {'FAILED':>8}  {settings}: {result}"
                if isinstance(result, str)
                else f"  {result:8,.0f}  {settings}"
            )
    if rates:
        say(f"\nThe fastest settings: {max(rates, key=rates.__getitem__)}")
    for message in dict.fromkeys(str(one.message) for one in caught):
        say(f"Warning: {message}")
    say("All is well." if healthy else "Something is wrong. Please report it, with all of this output.")
    return healthy


def _machine() -> Iterator[str]:
    yield f"augreg {__version__}, Python {platform.python_version()}, {platform.platform()}"
    installed = {one.name.lower(): one.version for one in metadata.distributions()}
    yield ", ".join(f"{name} {installed.get(name, '(not installed)')}" for name in _PACKAGES)
    yield (
        f"CPU: {platform.machine()} with {torch.backends.cpu.get_cpu_capability()}, {os.cpu_count()} cores, "
        f"{torch.get_num_threads()} torch threads. Vector width: {vector.LANES} floats"
    )
    for index in range(torch.cuda.device_count()):
        card = torch.cuda.get_device_properties(index)
        yield (
            f"Device cuda:{index}: {card.name}, {card.total_memory / 2**30:.0f} GiB, compute capability "
            f"{card.major}.{card.minor}, CUDA {torch.version.cuda}"
        )
    if not torch.cuda.device_count():
        yield f"Devices: {torch.accelerator.current_accelerator(check_available=True) or 'cpu only, no GPU'}"
