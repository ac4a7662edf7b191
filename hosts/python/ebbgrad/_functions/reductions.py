"""Reductions, scans and sorting."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .. import _creation, _types, return_types
from .._ops import OPS, is_tensor, several
from ..return_types import ValuesAndIndices
from .listing import offered

if TYPE_CHECKING:
    from .._tensor import Tensor

    Dtype = _types.dtype | None
    Dims = int | Sequence[int] | None


def in_dtype(op: str, input: Tensor, dtype: Dtype, *args: Any) -> Tensor:
    return OPS[op](input, *args) if dtype is None else OPS[op](input.to(dtype), *args).to(dtype)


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
def prod(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Dtype = None) -> Tensor:
    return in_dtype("prod", input, dtype, dim, keepdim)


@offered
def nansum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Dtype = None
) -> Tensor:
    return in_dtype("nansum", input, dtype, dim, keepdim)


@offered
def nanmean(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Dtype = None
) -> Tensor:
    return in_dtype("nanmean", input, dtype, dim, keepdim)


@offered
def cumprod(input: Tensor, dim: int, *, dtype: Dtype = None) -> Tensor:
    return in_dtype("cumprod", input, dtype, dim)


def _scan_in_place(op: str, input: Tensor, dim: int, dtype: Dtype) -> Tensor:
    if dtype not in (None, input.dtype):
        raise RuntimeError(f"{op}_() cannot turn a tensor of {input.dtype} into {dtype}")
    # The gradient of cumprod reads the input, which the write would have changed.
    return input.copy_(OPS[op](input.clone() if input.requires_grad else input, dim))


@offered
def cumsum_(input: Tensor, dim: int, *, dtype: Dtype = None) -> Tensor:
    return _scan_in_place("cumsum", input, dim, dtype)


@offered
def cumprod_(input: Tensor, dim: int, *, dtype: Dtype = None) -> Tensor:
    return _scan_in_place("cumprod", input, dim, dtype)


@offered
def cumsum(input: Tensor, dim: int, *, dtype: Dtype = None) -> Tensor:
    return in_dtype("cumsum", input, dtype, dim)


@offered
def cummax(input: Tensor, dim: int) -> ValuesAndIndices:
    return ValuesAndIndices(*several("cummax", input, dim))


@offered
def cummin(input: Tensor, dim: int) -> ValuesAndIndices:
    return ValuesAndIndices(*several("cummin", input, dim))


@offered
def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    parts = [x for x in (prepend, input, append) if x is not None]
    return OPS["diff"](OPS["cat"](parts, dim) if n and len(parts) > 1 else input, n, dim)


def _spread(
    op: str, input: Tensor, dim: Dims, unbiased: bool | None, keepdim: bool, correction: Any
) -> Tensor:
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    if unbiased is not None and correction is not None:
        raise TypeError(f"{op}() takes unbiased or correction, and not both")
    return OPS[op](input, dim, keepdim, correction if unbiased is None else int(unbiased))


@offered
def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    return _spread("var", input, dim, unbiased, keepdim, correction)


@offered
def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    return _spread("std", input, dim, unbiased, keepdim, correction)


@offered
def var_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    **rest: Any,
) -> tuple[Tensor, Tensor]:
    """var and mean."""
    spread = var(input, dim, unbiased, keepdim, **rest)
    return spread, mean(input, None if isinstance(dim, bool) else dim, keepdim)


@offered
def std_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    **rest: Any,
) -> tuple[Tensor, Tensor]:
    """std and mean."""
    spread = std(input, dim, unbiased, keepdim, **rest)
    return spread, mean(input, None if isinstance(dim, bool) else dim, keepdim)


def matrix_norm_over(input: Tensor, ord: Any, dim: Sequence[int], keepdim: bool) -> Tensor:
    if len(dim) != 2 or input.dim() < 2:
        raise RuntimeError(f"a matrix norm is over two dimensions, not {dim} of {input.dim()}")
    if ord == "fro":
        return OPS["vector_norm"](input, 2, dim, keepdim)
    norms = OPS["matrix_norm"](
        input.movedim(dim, (-2, -1)), 2 if ord == "nuc" else ord, ord == "nuc"
    )
    for axis in sorted(axis % input.dim() for axis in dim) if keepdim else ():
        norms = norms.unsqueeze(axis)
    return norms


@offered
def norm(
    input: Tensor, p: Any = "fro", dim: Dims = None, keepdim: bool = False, *, dtype: Dtype = None
) -> Tensor:
    """The p-norm of the elements over dim, or with "nuc" the nuclear norm of matrices."""
    if p == "nuc":
        dims = dim if isinstance(dim, Sequence) else range(input.dim())
        return matrix_norm_over(input.to(dtype), p, tuple(dims), keepdim)
    return in_dtype("vector_norm", input, dtype, 2 if p in ("fro", None) else p, dim, keepdim)


@offered
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The p-norm of the difference."""
    return OPS["vector_norm"](input - other, p)


def _logic(op: str, input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    result = input.bool() if dim in ((), []) else OPS[op](input, dim, keepdim)
    return result.byte() if input.dtype is _types.uint8 else result


@offered
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _logic("any", input, dim, keepdim)


@offered
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _logic("all", input, dim, keepdim)


def _extreme(op: str, input: Tensor, dim: Any, keepdim: bool, other: Any) -> Any:
    if other is not None or is_tensor(dim):
        return OPS[op + "imum"](input, dim if other is None else other)
    if dim is None and not keepdim:
        return OPS[op](input)
    return ValuesAndIndices(*several(op + "_along", input, dim, keepdim))


@offered
def max(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
    """The greatest element; or that along dim, with its index; or with a tensor, maximum."""
    return _extreme("max", input, dim, keepdim, other)


@offered
def min(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
    """The least element; or that along dim, with its index; or with a tensor, minimum."""
    return _extreme("min", input, dim, keepdim, other)


@offered
def aminmax(
    input: Tensor, *, dim: int | None = None, keepdim: bool = False
) -> return_types.aminmax:
    """amin and amax."""
    return return_types.aminmax(input.amin(dim, keepdim), input.amax(dim, keepdim))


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
    """The elements in order along dim, and their indices. It is always stable."""
    return ValuesAndIndices(*several("sort", input, dim, descending))


@offered
def argsort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    return OPS["argsort"](input, dim, descending)


@offered
def topk(
    input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> ValuesAndIndices:
    """The k greatest or least elements along dim, and their indices. They are always sorted."""
    return ValuesAndIndices(*several("topk", input, k, dim, largest))


@offered
def msort(input: Tensor) -> Tensor:
    """Sorted along the first dimension."""
    return sort(input, 0).values


@offered
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    return ValuesAndIndices(*several("kthvalue", input, k, dim, keepdim))


@offered
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle element, or the lower of two; along a dimension, with its index."""
    if dim is None:
        return OPS["median"](input)
    return ValuesAndIndices(*several("median_along", input, dim, keepdim))


def _quantile(input: Tensor, q: Any, dim: int | None, keepdim: bool, *how: Any) -> Tensor:
    if not is_tensor(q):
        q = _creation.tensor(q, dtype=input.dtype, device=input.device)
    if dim is not None:
        return OPS["quantile"](input, q, dim, keepdim, *how)
    result = OPS["quantile"](input.flatten(), q, 0, False, *how)
    return result.reshape(*result.shape, *[1] * input.dim()) if keepdim and input.dim() else result


@offered
def quantile(
    input: Tensor,
    q: Any,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """The quantiles q, from 0 to 1, of all elements or along dim."""
    return _quantile(input, q, dim, keepdim, interpolation, False)


@offered
def nanquantile(
    input: Tensor,
    q: Any,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """As quantile, and leaves NaN out."""
    return _quantile(input, q, dim, keepdim, interpolation, True)
