"""An operation is declared once: its kind, its named parameters, what it needs, and plain torch code."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor

Kind = Literal["point", "filter"]


@dataclass(frozen=True, eq=False, repr=False)
class Operation:
    """A change of pixel values. A back end that has no kernel for it runs `apply`.

    `apply(images, **parameters)` returns new float32 images of the same shape, (n, T, C, H, W), where T counts the
    frames of a clip and is otherwise 1. A parameter arrives as (n, 1, 1, 1, 1), or as (n, ...) if it is among `arrays`.
    Those among `integers` set shapes or choose code, and arrive as Python ints, so that reading them never waits for
    a device. `apply` is called once for each group of samples that agree on them.

    A "point" operation reads no neighboring pixel, so a kernel can fuse it with a warp. A "filter" needs whole images.
    """

    name: str
    parameters: tuple[str, ...]
    apply: Callable[..., Tensor]
    kind: Kind = "point"
    arrays: tuple[str, ...] = ()
    needs_unit_range: bool = False
    needs_rgb: bool = False  # gray counts as RGB
    integers: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<operation {self.name}({', '.join(self.parameters)})>"

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A declared operation is pickled by name, so that back ends in another process find its kernel."""
        return self.name if "__module__" in vars(self) else super().__reduce_ex__(protocol)


def operation(
    kind: Kind = "point",
    *,
    arrays: tuple[str, ...] = (),
    needs_unit_range: bool = False,
    needs_rgb: bool = False,
    integers: tuple[str, ...] = (),
) -> Callable[[Callable[..., Tensor]], Operation]:
    """Declare a module-level function `f(images, first_parameter, ...)` as an operation."""

    def declare(function: Callable[..., Tensor]) -> Operation:
        _, *parameters = inspect.signature(function).parameters
        declared = Operation(
            function.__name__,
            tuple(parameters),
            function,
            kind,
            arrays,
            needs_unit_range,
            needs_rgb,
            integers,
        )
        vars(declared)["__module__"] = function.__module__
        return declared

    return declare


def per_channel(values: Tensor) -> Tensor:
    """An (n, C) or (n, 1) parameter, shaped to broadcast over images."""
    return values.unsqueeze(1)[..., None, None]  # in torch 2.7, a slice of the batch axis fails to export
