"""Reading, writing and finding elements by index."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .. import _creation, _types
from .._ops import OPS, is_tensor, several
from .listing import add_in_place, function, offered

if TYPE_CHECKING:
    from .._tensor import Tensor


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


@offered
def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Any = None,
    *,
    value: Any = None,
    reduce: str | None = None,
) -> Tensor:
    return _scatter("", input, dim, index, value if src is None else src, reduce)


@offered
def scatter_(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Any = None,
    *,
    value: Any = None,
    reduce: str | None = None,
) -> Tensor:
    return _scatter("_", input, dim, index, value if src is None else src, reduce)


def _scatter(
    suffix: str, input: Tensor, dim: int, index: Tensor, src: Any, reduce: str | None
) -> Tensor:
    if index.dim() != input.dim() and index.numel() == 0:  # PyTorch checks no shape then
        return input if suffix else input.clone()
    if reduce is None:
        return OPS["scatter" + suffix](input, dim, index, src)
    if not is_tensor(src):
        src = input.new_full((), src).expand(index.shape)
    how = {"add": "sum", "multiply": "prod"}.get(reduce, f"{reduce}?")
    return OPS["scatter_reduce" + suffix](input, dim, index, src, how)


@offered
def index_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
) -> Tensor:
    """As index_add, with another way to combine: "prod", "mean", "amax" or "amin"."""
    sizes = [-1 if axis == dim % source.dim() else 1 for axis in range(source.dim())]
    places = index.reshape(sizes).expand(source.shape)
    return OPS["scatter_reduce"](input, dim, places, source, reduce, include_self)


add_in_place("index_reduce", index_reduce)


@offered
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    if input._sizes or index.numel() != 1:
        return OPS["index_select"](input, dim, index)
    return OPS["index_select"](input[None], dim, index)[0]


def _with_part(input: Tensor, src: Tensor, op: str, *args: Any) -> Tensor:
    result = input.clone()
    part = OPS[op](result, *args)
    if part.shape != src.shape:
        raise RuntimeError(f"src is {list(src.shape)}, and its place is {list(part.shape)}")
    part.copy_(src)
    return result


@offered
def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    """A copy in which `src` takes the place of what select would view."""
    return _with_part(input, src, "select", dim, index)


@offered
def slice_scatter(
    input: Tensor,
    src: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Tensor:
    """A copy in which `src` takes the place of a slice along dim."""
    return _with_part(input, src, "slice", dim, start, end, step)


@offered
def diagonal_scatter(
    input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    """A copy in which `src` takes the place of what diagonal would view."""
    return _with_part(input, src, "diagonal", offset, dim1, dim2)


@function
def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """A row for each choice of r elements of a vector."""
    if input.dim() != 1 or r < 0:
        raise RuntimeError(f"combinations() cannot choose {r} of {list(input.shape)}")
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    rows = _creation.tensor(list(choose(range(len(input)), r)), dtype=_types.int64)
    return input[rows.reshape(len(rows), r)] if r else input.new_empty(0)


@offered
def take(input: Tensor, index: Tensor) -> Tensor:
    """The elements at these positions in row-major order."""
    return OPS["index"](input.flatten(), [index])


@offered
def put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """A copy with `source` written or added at these positions in row-major order."""
    if index.numel() != source.numel():
        raise IndexError(f"put() has {index.numel()} positions for {source.numel()} elements")
    flat = index_put(input.flatten(), [index.flatten()], source.flatten(), accumulate)
    return flat.reshape(input.shape)


add_in_place("put", put)


@offered
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    if dim is None:
        return OPS["take_along_dim"](input.flatten(), indices.flatten())
    return OPS["take_along_dim"](input, indices, dim)


@function
def searchsorted(
    sorted_sequence: Tensor,
    input: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    if side not in (None, "right", *(() if right else ("left",))):
        raise _types.ArgumentError(f"side={side!r} is unknown, or contradicts right={right}")
    if sorter is not None:
        sorted_sequence = sorted_sequence.gather(-1, sorter)
    places = OPS["searchsorted"](sorted_sequence, input, right or side == "right")
    return places.int() if out_int32 else places


@function
def bucketize(
    input: Any, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    """The index of each element's bucket, between sorted boundaries."""
    if boundaries.dim() != 1:
        raise RuntimeError(f"the boundaries must be a vector, not {list(boundaries.shape)}")
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


def _distinct(
    input: Tensor, consecutive: bool, inverse: bool, counts: bool, dim: int | None
) -> Any:
    entries = input.flatten() if dim is None else input.movedim(dim, 0)
    values, places, tallies = several("unique", entries, consecutive)
    if dim is None:
        places = places.reshape(input.shape)
    else:
        values = values.movedim(0, dim)
    results = (values, *[places] * inverse, *[tallies] * counts)
    return results if inverse or counts else values


@offered
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or entries along dim, in order. It can also give each element's index
    among those, and how often each occurs."""
    return _distinct(input, False, return_inverse, return_counts, dim)


@offered
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """As unique, and merges only neighbours."""
    return _distinct(input, True, return_inverse, return_counts, dim)


@function
def unravel_index(indices: Tensor, shape: int | Sequence[int]) -> tuple[Tensor, ...]:
    """Positions in row-major order, as an index for each dimension."""
    sizes = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    return tuple(
        indices.long() // math.prod(sizes[dim + 1 :]) % size for dim, size in enumerate(sizes)
    )


def _triangle(op: str, row: int, col: int, offset: int, keywords: dict[str, Any]) -> Tensor:
    mask = OPS[op](_creation.ones(row, col, dtype=_types.bool_, device="cpu"), offset)
    return _creation.tensor(mask.nonzero().T, **keywords).contiguous()


@function
def tril_indices(row: int, col: int, offset: int = 0, **keywords: Any) -> Tensor:
    """[2, n]: the rows and columns of a matrix's lower triangle."""
    return _triangle("tril", row, col, offset, keywords)


@function
def triu_indices(row: int, col: int, offset: int = 0, **keywords: Any) -> Tensor:
    """[2, n]: the rows and columns of a matrix's upper triangle."""
    return _triangle("triu", row, col, offset, keywords)
