"""The ops to which PyTorch gives more arguments, or other results, than the registry's have.

Each is both a function of the package and a method of Tensor. Some hide a builtin's name.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _types
from ._core import TensorBase
from ._ops import OPS, several, sizes_from

if TYPE_CHECKING:
    from ._tensor import Tensor

    Dtype = _types.dtype | None
    Dims = int | Sequence[int] | None

FUNCTIONS: dict[str, Callable[..., Any]] = {}


class ValuesAndIndices(NamedTuple):
    values: Tensor
    indices: Tensor


def offered(function: Callable[..., Any]) -> Callable[..., Any]:
    """Lists a function, and adds NumPy's names for dim and keepdim as PyTorch does."""

    @functools.wraps(function)
    def call(input: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(input, TensorBase):
            raise TypeError(
                f"{function.__name__}(): input must be a Tensor, not {type(input).__name__}"
            )
        if kwargs:
            names = {"axis": "dim", "keepdims": "keepdim"}
            kwargs = {names.get(name, name): value for name, value in kwargs.items()}
        return function(input, *args, **kwargs)

    FUNCTIONS[function.__name__] = call
    return call


def in_dtype(op: str, input: Tensor, dtype: Dtype, *args: Any) -> Tensor:
    return OPS[op](input, *args) if dtype is None else OPS[op](input.to(dtype), *args).to(dtype)


def _division(rounding_mode: str | None) -> str:
    names = {None: "div", "floor": "floor_divide", "trunc": "trunc_divide"}
    if rounding_mode not in names:
        raise _types.ArgumentError(f"rounding_mode must be one of {list(names)}")
    return names[rounding_mode]


def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    return OPS[_division(rounding_mode)](input, other)


FUNCTIONS["div"] = div  # whose input may be a number


@offered
def div_(input: Tensor, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    return OPS[_division(rounding_mode) + "_"](input, other)


@offered
def square(input: Tensor) -> Tensor:
    return OPS["pow"](input, 2)


@offered
def clamp_min(input: Tensor, min: Any) -> Tensor:
    return OPS["clamp"](input, min)


@offered
def clamp_max(input: Tensor, max: Any) -> Tensor:
    return OPS["clamp"](input, None, max)


@offered
def square_(input: Tensor) -> Tensor:
    return OPS["pow_"](input, 2)


@offered
def clamp_min_(input: Tensor, min: Any) -> Tensor:
    return OPS["clamp_"](input, min)


@offered
def clamp_max_(input: Tensor, max: Any) -> Tensor:
    return OPS["clamp_"](input, None, max)


@offered
def cumsum_(input: Tensor, dim: int) -> Tensor:
    return input.copy_(input.cumsum(dim))


def _softmax(op: str, input: Tensor, dim: int, dtype: Dtype) -> Tensor:
    return OPS[op](input if dtype is None else input.to(dtype), dim)


@offered
def softmax(input: Tensor, dim: int, dtype: Dtype = None) -> Tensor:
    return _softmax("softmax", input, dim, dtype)


@offered
def log_softmax(input: Tensor, dim: int, dtype: Dtype = None) -> Tensor:
    return _softmax("log_softmax", input, dim, dtype)


@offered
def sum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Dtype = None) -> Tensor:
    return in_dtype("sum", input, dtype, dim, keepdim)


@offered
def mean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Dtype = None) -> Tensor:
    return in_dtype("mean", input, dtype, dim, keepdim)


@offered
def cumsum(input: Tensor, dim: int, *, dtype: Dtype = None) -> Tensor:
    return in_dtype("cumsum", input, dtype, dim)


def _spread(
    op: str,
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    if unbiased is not None and correction is not None:
        raise TypeError(f"{op}() takes unbiased or correction, and not both")
    return OPS[op](input, dim, keepdim, correction if unbiased is None else int(unbiased))


@offered
def var(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return _spread("var", input, *args, **kwargs)


@offered
def std(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return _spread("std", input, *args, **kwargs)


@offered
def norm(
    input: Tensor, p: Any = "fro", dim: Dims = None, keepdim: bool = False, *, dtype: Dtype = None
) -> Tensor:
    return in_dtype("vector_norm", input, dtype, 2 if p == "fro" else p, dim, keepdim)


def _logic(op: str, input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    result = input.bool() if dim in ((), []) else OPS[op](input, dim, keepdim)
    return result.byte() if input.dtype is _types.uint8 else result


@offered
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _logic("any", input, dim, keepdim)


@offered
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _logic("all", input, dim, keepdim)


def _extreme(
    op: str, input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Any = None
) -> Any:
    if other is not None or isinstance(dim, TensorBase):
        return OPS[op + "imum"](input, dim if other is None else other)
    if dim is None and not keepdim:
        return OPS[op](input)
    return ValuesAndIndices(*several(op + "_along", input, dim, keepdim))


@offered
def max(input: Tensor, *args: Any, **kwargs: Any) -> Any:
    return _extreme("max", input, *args, **kwargs)


@offered
def min(input: Tensor, *args: Any, **kwargs: Any) -> Any:
    return _extreme("min", input, *args, **kwargs)


def _place(op: str, input: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    if dim is not None:
        return OPS[op](input, dim, keepdim)
    return OPS["reshape"](OPS[op](input.flatten(), 0), [1] * input.dim() if keepdim else [])


@offered
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _place("argmax", input, dim, keepdim)


@offered
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _place("argmin", input, dim, keepdim)


@offered
def sort(
    input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False
) -> ValuesAndIndices:
    """It is stable whatever is asked for."""
    return ValuesAndIndices(*several("sort", input, dim, descending))


@offered
def argsort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    return OPS["argsort"](input, dim, descending)


@offered
def topk(
    input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> ValuesAndIndices:
    """It is sorted whatever is asked for."""
    return ValuesAndIndices(*several("topk", input, k, dim, largest))


def _listed(op: str, input: Tensor, given: tuple[Any, ...], named: dict[str, Any]) -> Tensor:
    """An op whose one list may come number by number."""
    if not given:
        return OPS[op](input, **named)
    return OPS[op](input, sizes_from(given), **named)


@offered
def reshape(input: Tensor, *shape: Any, **named: Any) -> Tensor:
    return _listed("reshape", input, shape, named)


@offered
def view(input: Tensor, *shape: Any, size: Any = None) -> Tensor:
    return _listed("view", input, shape, {} if size is None else {"shape": size})


@offered
def permute(input: Tensor, *dims: Any, **named: Any) -> Tensor:
    return _listed("permute", input, dims, named)


@offered
def expand(input: Tensor, *size: Any, **named: Any) -> Tensor:
    return _listed("expand", input, size, named)


@offered
def repeat(input: Tensor, *repeats: Any, **named: Any) -> Tensor:
    return _listed("repeat", input, repeats, named)


@offered
def tile(input: Tensor, *dims: Any, **named: Any) -> Tensor:
    return _listed("tile", input, dims, named)


@offered
def flip(input: Tensor, *dims: Any, **named: Any) -> Tensor:
    return _listed("flip", input, dims, named)


@offered
def sum_to_size(input: Tensor, *size: Any, **named: Any) -> Tensor:
    return _listed("sum_to_size", input, size, named)


@offered
def squeeze(input: Tensor, *dims: Any, **named: Any) -> Tensor:
    if (named["dim"] if "dim" in named else sizes_from(dims) if dims else None) in ((), []):
        return OPS["expand_as"](input, input)  # to the op, no dimensions would mean all
    return _listed("squeeze", input, dims, named)


@offered
def t(input: Tensor) -> Tensor:
    if input.dim() > 2:
        raise RuntimeError(f"t() takes at most 2 dimensions, and got {input.dim()}")
    return OPS["transpose"](input, 0, -1)


@offered
def split(
    input: Tensor, split_size_or_sections: Any = None, dim: int = 0, *, split_size: Any = None
) -> tuple[Tensor, ...]:
    sizes = split_size_or_sections if split_size is None else split_size
    return several(
        "split_with_sizes" if isinstance(sizes, Sequence) else "split", input, sizes, dim
    )


@offered
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    if not as_tuple:
        return OPS["nonzero"](input)
    return several("unbind", OPS["nonzero"](input if input.dim() else input[None]), 1)


@offered
def index_put(
    input: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    return OPS["index_put"](input, values, indices, accumulate)


@offered
def index_put_(
    input: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    return OPS["index_put_"](input, values, indices, accumulate)


def _product(name: str, rank: int, input: Tensor, other: Tensor) -> Tensor:
    if input.dim() != rank or other.dim() != rank or input._sizes[:-2] != other._sizes[:-2]:
        raise RuntimeError(f"{name}() cannot multiply {list(input.shape)} and {list(other.shape)}")
    return OPS["matmul"](input, other)


@offered
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    return _product("dot", 1, input, tensor)


@offered
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    return _product("mm", 2, input, mat2)


@offered
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    return _product("bmm", 3, input, mat2)


@offered
def equal(input: Tensor, other: Tensor) -> bool:
    return input.shape == other.shape and bool(OPS["all"](input == other))


@offered
def allclose(input: Tensor, other: Tensor, *args: Any, **kwargs: Any) -> bool:
    return bool(OPS["all"](OPS["isclose"](input, other, *args, **kwargs)))


# PyTorch's other names for ops.
ALIASES = {
    "clip": "clamp",
    "clip_": "clamp_",
    "concat": "cat",
    "swapaxes": "transpose",
    "broadcast_to": "expand",
}
