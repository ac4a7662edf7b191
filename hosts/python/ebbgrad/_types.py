"""Dtypes, block types, sizes, devices, and the exceptions that errors become."""

from __future__ import annotations

import math
import threading
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from ._core import TensorBase, list_block_types, list_dtypes, set_meta


@dataclass(frozen=True, eq=False, repr=False)
class dtype:
    """A row of the library's table of dtypes (ebb_dtype_traits)."""

    name: str
    itemsize: int
    _kind: str
    _digits: int
    _exponent_bits: int
    _format: str  # the struct module's code
    _is_narrow: bool  # it is a 16-bit float, which is computed as float32

    @property
    def is_floating_point(self) -> bool:
        return self._exponent_bits > 0

    def _holds(self, lowest: int, highest: int) -> bool:
        """Whether the integers of this range fit. A floating dtype takes them all, and rounds."""
        if self.is_floating_point or self is int64:
            return True
        limit = 1 << self._digits
        return (-limit if self._kind == "i" else 0) <= lowest and highest < limit

    def __repr__(self) -> str:
        return f"ebbgrad.{self.name}"

    def __reduce__(self) -> str:
        return "bool_" if self.name == "bool" else self.name


# In the order of ebb_dtype.
DTYPES = {row[0]: dtype(*row) for row in list_dtypes()}

# The ones that this package's own code names. Pickles find any other through __getattr__.
float32, float64, float16, bfloat16 = map(
    DTYPES.__getitem__, ("float32", "float64", "float16", "bfloat16")
)
int64, int32, int16, int8 = map(DTYPES.__getitem__, ("int64", "int32", "int16", "int8"))
uint8, bool_ = DTYPES["uint8"], DTYPES["bool"]


def __getattr__(name: str) -> dtype:
    if name not in DTYPES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return DTYPES[name]


class BlockType(NamedTuple):
    """A row of the library's table of quantized blocks (ebb_block_traits)."""

    name: str
    values: int
    bytes: int


# In the order of ebb_block_type.
BLOCK_TYPES = {row[0]: BlockType(*row) for row in list_block_types()}


def block_type_named(name: object) -> BlockType:
    """llama.cpp writes the names in capitals."""
    if not isinstance(name, str) or name.lower() not in BLOCK_TYPES:
        raise ValueError(f"{name!r} is no block type: there are {', '.join(BLOCK_TYPES)}")
    return BLOCK_TYPES[name.lower()]


class finfo:
    """The limits of a floating dtype."""

    def __init__(self, type: dtype = float32) -> None:
        if not isinstance(type, dtype) or not type.is_floating_point:
            raise TypeError(f"finfo() takes a floating dtype, not {type}")
        exponent = 2 ** (type._exponent_bits - 1) - 1
        self.bits = 8 * type.itemsize
        self.eps = 2.0 ** (1 - type._digits)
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


class _OpenBlocks(threading.local):
    def __init__(self) -> None:
        self.were_meta: list[bool] = []


_DEVICE_BLOCKS = _OpenBlocks()


@dataclass(frozen=True, init=False)
class device:
    """ "cpu", or "meta", where tensors have shapes and no data. Any other device raises. In a
    with block, it is this thread's default."""

    type: str = "cpu"

    def __init__(self, type: str | device | None = "cpu") -> None:
        if type is not None and str(type) not in ("cpu", "cpu:0", "meta"):
            raise RuntimeError(f"ebbgrad runs on the CPU only, not on {type!r}")
        if str(type) == "meta":
            object.__setattr__(self, "type", "meta")

    def __str__(self) -> str:
        return self.type

    def __enter__(self) -> Self:
        _DEVICE_BLOCKS.were_meta.append(set_meta(self.type == "meta"))
        return self

    def __exit__(self, *exception: object) -> None:
        set_meta(_DEVICE_BLOCKS.were_meta.pop())


CPU, META = device("cpu"), device("meta")


def get_default_device() -> device:
    """Where this thread makes the tensors for which no device is named."""
    return META if set_meta(None) else CPU


def targets_of_to(
    targets: tuple[Any, ...], given: dtype | None, place: Any
) -> tuple[dtype | None, device | None]:
    """The dtype and the device that the arguments of a `to` ask for, if any."""
    chosen = None
    for target in (*targets, place):
        if isinstance(target, TensorBase):
            given, chosen = target.dtype, META if target.is_meta else CPU
        elif isinstance(target, dtype):
            given = target
        elif target is not None:
            chosen = device(target)
    return given, chosen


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


def refuse_protocols(cls: type, *methods: str) -> None:
    """Raises if a class defines one of these, which PyTorch would call and we would not."""
    for name in methods:
        if callable(getattr(cls, name, None)):
            raise NotImplementedError(
                f"{cls.__name__} defines {name}, which ebbgrad never calls: do that work in "
                "forward, in a hook or in an autograd.Function"
            )
