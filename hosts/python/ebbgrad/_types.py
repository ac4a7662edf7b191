"""Dtypes, sizes, the one device, and the exceptions that errors become."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False, repr=False)
class dtype:
    name: str
    itemsize: int

    @property
    def is_floating_point(self) -> bool:
        return "float" in self.name

    def __repr__(self) -> str:
        return f"ebbgrad.{self.name}"

    def __reduce__(self) -> str:
        return "bool_" if self.name == "bool" else self.name


float32 = dtype("float32", 4)
float64 = dtype("float64", 8)
int64 = dtype("int64", 8)
int32 = dtype("int32", 4)
uint8 = dtype("uint8", 1)
bool_ = dtype("bool", 1)
float16 = dtype("float16", 2)
bfloat16 = dtype("bfloat16", 2)

# In the order of ebb_dtype.
DTYPES = (float32, float64, int64, int32, uint8, bool_, float16, bfloat16)


class finfo:
    """The limits of a floating dtype."""

    def __init__(self, type: dtype = float32) -> None:
        layouts = {float16: (10, 15), bfloat16: (7, 127), float32: (23, 127), float64: (52, 1023)}
        if type not in layouts:
            raise TypeError(f"finfo() takes a floating dtype, not {type}")
        digits, exponent = layouts[type]
        self.bits = 8 * type.itemsize
        self.eps = 2.0**-digits
        self.max = (2 - self.eps) * 2.0**exponent
        self.min = -self.max
        self.tiny = self.smallest_normal = 2.0 ** (1 - exponent)


class Size(tuple[int, ...]):
    def numel(self) -> int:
        return math.prod(self)

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        return Size(part) if isinstance(index, slice) else part

    def __add__(self, other: tuple[Any, ...]) -> Size:
        return Size(super().__add__(other))

    def __repr__(self) -> str:
        return f"ebbgrad.Size({list(self)})"


@dataclass(frozen=True, init=False)
class device:
    """The CPU. Naming any other device raises."""

    type: str = "cpu"

    def __init__(self, type: str | device | None = "cpu") -> None:
        if type is not None and str(type) not in ("cpu", "cpu:0"):
            raise RuntimeError(f"ebbgrad runs on the CPU only, not on {type!r}")

    def __str__(self) -> str:
        return self.type


class ArgumentError(ValueError, RuntimeError):
    """A bad argument. PyTorch raises either base for one, so this is both."""


class OutOfMemoryError(MemoryError, RuntimeError):
    pass


class SizeOverflowError(OverflowError, RuntimeError):
    pass


# In the order of ebb_status.
ERRORS: tuple[type[Exception], ...] = (
    RuntimeError,  # no error
    ArgumentError,
    RuntimeError,  # shape
    RuntimeError,  # dtype
    IndexError,
    RuntimeError,  # handle
    SizeOverflowError,
    OutOfMemoryError,
    RuntimeError,  # gradient
    RuntimeError,  # version
    OSError,
    ArgumentError,  # file format
    NotImplementedError,
    RuntimeError,  # callback
    RuntimeError,  # anomaly
    RuntimeError,  # capture
    RuntimeError,  # world
)


def refuse(function: str, **arguments: object) -> None:
    """Raises if any of these arguments of PyTorch's, which we lack, was given a true value."""
    for name, value in arguments.items():
        if value is not None and value is not False:
            raise NotImplementedError(f"{function}() does not support {name}")
