"""Dtypes, sizes, the one device, and the exceptions that errors become."""

from __future__ import annotations

import array
import math
from dataclasses import dataclass


@dataclass(frozen=True, eq=False, repr=False)
class dtype:
    name: str
    _code: str  # the array module's

    @property
    def is_floating_point(self) -> bool:
        return self._code in "fd"

    @property
    def itemsize(self) -> int:
        return array.array(self._code).itemsize

    def __repr__(self) -> str:
        return f"ebbgrad.{self.name}"

    def __reduce__(self) -> str:
        return "bool_" if self.name == "bool" else self.name


float32 = dtype("float32", "f")
float64 = dtype("float64", "d")
int64 = dtype("int64", "q")
int32 = dtype("int32", "i")
uint8 = dtype("uint8", "B")
bool_ = dtype("bool", "B")

# In the order of ebb_dtype.
DTYPES = (float32, float64, int64, int32, uint8, bool_)


class Size(tuple[int, ...]):
    def numel(self) -> int:
        return math.prod(self)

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
    ValueError,  # file format
    NotImplementedError,
    RuntimeError,  # callback
)


def refuse(function: str, **arguments: object) -> None:
    """Raises if any of these arguments of PyTorch's, which we lack, was given a true value."""
    for name, value in arguments.items():
        if value is not None and value is not False:
            raise NotImplementedError(f"{function}() does not support {name}")
