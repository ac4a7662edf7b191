"""Dtypes, block types, sizes, layouts, and the exceptions that errors become."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from . import _core
from ._core import list_block_types, list_dtypes


class Alias:
    """Whether `import torch` gives this package."""

    is_on = False

    @classmethod
    def package(cls) -> str:
        """The name to show. Libraries parse a dtype's text, and expect PyTorch's prefix."""
        return "torch" if cls.is_on else "ebbgrad"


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
        """Whether it is a floating type, whose tensors can have gradients."""
        return self._kind in "fB"

    @property
    def is_complex(self) -> bool:
        """False for every dtype that a tensor can have."""
        return self._kind == "c"

    @property
    def is_signed(self) -> bool:
        """Whether it holds negative numbers."""
        return self._kind not in "ub"

    @property
    def _category(self) -> int:
        """In the order of promotion: bool, integer, floating."""
        return 2 if self.is_floating_point else int(self._kind != "b")

    def _holds(self, lowest: int, highest: int) -> bool:
        """Whether the integers of this range fit. A floating dtype takes them all, and rounds."""
        if self.is_floating_point or self is int64:
            return True
        limit = 1 << self._digits
        return (-limit if self._kind == "i" else 0) <= lowest and highest < limit

    def __repr__(self) -> str:
        return f"{Alias.package()}.{self.name}"

    def __reduce__(self) -> str:
        return "bool_" if self.name == "bool" else self.name


# In the order of ebb_dtype.
DTYPES = {row[0]: dtype(*row) for row in list_dtypes()}

# The ones that this package's own code names. Pickles find any other through __getattr__.
float32: dtype = DTYPES["float32"]
float64: dtype = DTYPES["float64"]
float16: dtype = DTYPES["float16"]
bfloat16: dtype = DTYPES["bfloat16"]
int64, int32, int16, int8 = map(DTYPES.__getitem__, ("int64", "int32", "int16", "int8"))
uint8, bool_ = DTYPES["uint8"], DTYPES["bool"]


def __getattr__(name: str) -> Any:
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


_PYTHON_TYPES: dict[object, dtype] = {int: int64, float: float64, bool: bool_}


def as_dtype(given: Any) -> dtype | None:
    """Python's int, float and bool stand for dtypes too."""
    if given is None or isinstance(given, dtype):
        return given
    if not isinstance(given, type) or given not in _PYTHON_TYPES:
        raise TypeError(f"{given!r} is not an ebbgrad.dtype")
    return _PYTHON_TYPES[given]


def get_default_dtype() -> dtype:
    """The dtype of new floating tensors, and of what Python's floats become."""
    return _core.set_default_dtype(None)


def set_default_dtype(d: dtype) -> None:
    """Sets that, for the whole process."""
    if not isinstance(d, dtype) or not d.is_floating_point:
        raise TypeError(f"only a floating dtype can be the default, not {d}")
    _core.set_default_dtype(d)


def promote_types(type1: dtype, type2: dtype) -> dtype:
    """The smallest dtype that is of no lower kind than either, and holds both."""
    return _core.promote_types(type1, type2)


def can_cast(from_: dtype, to: dtype) -> bool:
    """Whether a result may be written to a tensor of that dtype: one of no lower kind."""
    return from_._category <= to._category


class finfo:
    """The limits of a floating dtype."""

    def __init__(self, type: dtype | None = None) -> None:
        type = as_dtype(type) or get_default_dtype()
        if not type.is_floating_point:
            raise TypeError(f"finfo() takes a floating dtype, not {type}")
        exponent = 2 ** (type._exponent_bits - 1) - 1
        self.bits, self.dtype = 8 * type.itemsize, type.name
        self.eps = 2.0 ** (1 - type._digits)
        self.max = (2 - self.eps) * 2.0**exponent
        self.min = -self.max
        self.tiny = self.smallest_normal = 2.0 ** (1 - exponent)
        self.resolution = 10.0 ** -math.floor(-math.log10(self.eps))


class iinfo:
    """The limits of an integer dtype."""

    def __init__(self, type: dtype) -> None:
        own = as_dtype(type)
        if own is None or own._kind not in "iu":
            raise TypeError(f"iinfo() takes an integer dtype, not {type}")
        self.bits, self.dtype = 8 * own.itemsize, own.name
        self.max = 2**own._digits - 1
        self.min = -self.max - 1 if own.is_signed else 0


@dataclass(frozen=True, repr=False)
class _Constant:
    name: str

    def __repr__(self) -> str:
        return f"{Alias.package()}.{self.name}"

    def __reduce__(self) -> str:
        return self.name


class layout(_Constant):
    """Every tensor's is `strided`."""


class memory_format(_Constant):
    """An order of dimensions in memory. No result depends on it."""


strided = layout("strided")
contiguous_format = memory_format("contiguous_format")
preserve_format = memory_format("preserve_format")
channels_last = memory_format("channels_last")
channels_last_3d = memory_format("channels_last_3d")


class Size(tuple[int, ...]):
    """A tensor's sizes."""

    __slots__ = ()

    def numel(self) -> int:
        """The product of the sizes."""
        return math.prod(self)

    def __getitem__(self, index: Any) -> Any:
        part = tuple.__getitem__(self, index)
        return Size(part) if type(index) is slice else part

    def __add__(self, other: tuple[Any, ...]) -> Size:
        return Size(super().__add__(other))

    def __repr__(self) -> str:
        return f"{Alias.package()}.Size({list(self)})"


class ArgumentError(ValueError, RuntimeError):
    """A bad argument. PyTorch raises either base for one, so this is both."""


class OutOfMemoryError(MemoryError, RuntimeError):
    """The system or the budget has no room."""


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
    RuntimeError,  # interrupted, though the signal handler's own exception comes first
)


def refuse(function: str, **arguments: object) -> None:
    """Raises if any of these arguments of PyTorch's, which we lack, was given a true value."""
    for name, value in arguments.items():
        if value is not None and value is not False:
            raise NotImplementedError(f"{function}() does not support {name}")
