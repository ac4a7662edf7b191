"""Gather, scatter and NumPy's advanced indexing."""

import functools
import math
import operator
from typing import Any

from .._builder import Builder, Value, is_real, require
from .shapes import flatten
from .table import maps


def with_a_dim(x: Value) -> Value:
    return x if x.rank else x.reshape([1])


@maps("embedding")
def _embedding(g: Builder, x: Value, weight: Value, **for_backward: Any) -> Value:
    return g.Gather(weight, x)


@maps("embedding_bag")
def _embedding_bag(
    g: Builder,
    x: Value,
    weight: Value,
    offsets: Value,
    per_sample_weights: Value | None,
    mode: str,
    padding_idx: int,
) -> Value:
    """An index's bag is the count of offsets up to it, less 1. Padding goes to a spare last bag."""
    count, bags, x = x.size(0), offsets.size(0), x.to("int64")
    ones = g.full([bags], 1, "int64")
    starts = _scatter_into(g, g.full([count + 1], 0, "int64"), offsets, ones, 0, True)
    own = g.CumSum(starts, g.constant(0)).cut(0, 0, count) - 1
    targets = g.Where(g.Equal(x, padding_idx), g.scalar(bags), own).unsqueeze(1)
    rows = g.Gather(weight, x).widened()
    if per_sample_weights is not None:
        rows = rows * per_sample_weights.to(rows.dtype).unsqueeze(1)

    def combined(values: Value, first: float, reduction: str = "add") -> Value:
        width = values.size(1)
        start = g.full([bags + 1, width], first, values.dtype)
        index = g.Expand(targets, g.Shape(values))
        return g.ScatterElements(start, index, values, reduction=reduction).cut(0, 0, bags)

    if mode == "sum":
        return combined(rows, 0)
    sizes = combined(g.full([count, 1], 1, rows.dtype), 0)
    if mode == "mean":
        return combined(rows, 0) / g.Max(sizes, 1)
    require(mode == "amax" and g.opset >= 18, "its mode must be sum, mean, or from opset 18 max")
    has_nan = combined(g.IsNaN(rows).to(rows.dtype), 0) > 0
    return g.Where(has_nan, math.nan, g.Where(sizes > 0, combined(rows, -math.inf, "max"), 0))


@maps("index_select")
def _index_select(g: Builder, x: Value, index: Value, dim: int) -> Value:
    return g.Gather(x, with_a_dim(index), axis=dim) if x.rank else x


@maps("gather")
def _gather(g: Builder, x: Value, index: Value, dim: int) -> Value:
    gathered = g.GatherElements(with_a_dim(x), with_a_dim(index), axis=dim)
    return gathered if index.rank else gathered.reshape([])


def _scatter_into(g: Builder, x: Value, index: Value, source: Value, dim: int, adds: bool) -> Value:
    if adds:
        return g.ScatterElements(x.widened(), index, source.widened(), axis=dim, reduction="add")
    return g.ScatterElements(x, index, source, axis=dim)


def _one_per_index(g: Builder, source: Value, index: Value) -> Value:
    if source.rank:
        return g.Slice(source, [0] * source.rank, g.Shape(index))
    return g.Expand(source, g.Shape(index))


@maps("scatter scatter_add")
def _scatter(g: Builder, x: Value, index: Value, source: Value, dim: int) -> Value:
    index = with_a_dim(index)
    source = _one_per_index(g, source.to(x.dtype), index)
    result = _scatter_into(g, with_a_dim(x), index, source, dim, g.op == "scatter_add")
    return result if x.rank else result.reshape([])


@maps("scatter_reduce")
def _scatter_reduce(
    g: Builder, x: Value, index: Value, source: Value, dim: int, reduce: str, include_self: bool
) -> Value:
    is_extreme = reduce in ("amax", "amin")
    require(g.opset >= 18 or not is_extreme, f"{reduce} needs opset 18")
    require(is_real(x.dtype) or reduce != "mean", "it takes a mean of integers")
    index, result = with_a_dim(index), with_a_dim(x).widened()
    source = _one_per_index(g, source.to(x.dtype).widened(), index)

    def combined(start: Value, terms: Value, reduction: str) -> Value:
        return g.ScatterElements(start, index, terms, axis=dim, reduction=reduction)

    def filled(like: Value, number: int) -> Value:
        return g.Expand(g.constant(number, like.dtype), g.Shape(like))

    if not include_self:  # an extreme may start from any of its own terms
        first = source if is_extreme else filled(source, int(reduce == "prod"))
        result = g.ScatterElements(result, index, first, axis=dim)
    start = result
    result = combined(
        start, source, {"amax": "max", "amin": "min", "prod": "mul"}.get(reduce, "add")
    )
    if reduce == "mean":
        counts = combined(filled(start, int(include_self)), filled(source, 1), "add")
        result = result / g.Max(counts, 1)
    elif is_extreme and is_real(x.dtype):  # onnxruntime's extremes may pass over a NaN
        nans = combined(g.IsNaN(start).to("int64"), g.IsNaN(source).to("int64"), "add")
        result = g.Where(nans > 0, math.nan, result)
    return result if x.rank else result.reshape([])


@maps("take_along_dim")
def _take_along_dim(g: Builder, x: Value, indices: Value, dim: int) -> Value:
    """The two broadcast in the other dimensions."""

    def spread(own: Value, other: Value) -> Value:
        return g.Expand(own, [1 if d == dim % x.rank else n for d, n in enumerate(other.sizes())])

    return g.GatherElements(spread(x, indices), spread(indices, x), axis=dim) if x.rank else x


@maps("nonzero")
def _nonzero(g: Builder, x: Value) -> Value:
    return g.NonZero(with_a_dim(x).to("bool")).permute([1, 0]).cut(1, 0, x.rank)


@maps("one_hot", symbolic="num_classes")
def _one_hot(g: Builder, x: Value, num_classes: Any) -> Value:
    if not isinstance(num_classes, Value) and num_classes < 0:
        num_classes = g.reduce("ReduceMax", x, range(x.rank)).to("int64") + 1
    return g.Equal(x.to("int64").unsqueeze(-1), g.count(num_classes))


@maps("index pick")
def _index(g: Builder, x: Value, *indices: Value | None) -> Value:
    parts: list[Value | None] = []
    for index in indices:
        if index is not None and index.dtype in ("bool", "uint8"):
            rows = g.NonZero(index.to("bool"))
            parts += [g.Gather(rows, g.constant(row)).shaped([None]) for row in range(index.rank)]
        else:
            parts.append(None if index is None else index.to("int64"))
    given = {dim: part for dim, part in enumerate(parts) if part is not None}
    dims, rank = list(given), max(part.rank for part in given.values())
    if len(dims) == 1:
        return g.Gather(x, given[dims[0]], axis=dims[0])
    shape = g.Shape(functools.reduce(operator.add, given.values()))
    points = g.Concat(*(g.Expand(part, shape).unsqueeze(-1) for part in given.values()), axis=-1)
    others = [dim for dim in range(x.rank) if dim not in given]
    result = g.GatherND(x.permute([*dims, *others]), points)
    start = dims[0] if dims[-1] - dims[0] == len(dims) - 1 else 0
    rest = range(rank, rank + len(others))
    return result.permute([*rest[:start], *range(rank), *rest[start:]])


@maps("index_put put put_add")
def _index_put(
    g: Builder, x: Value, values: Value, *indices: Value | None, accumulate: bool = False
) -> Value:
    """Indexing the elements' numbers says which of them are written."""
    sizes = x.sizes()
    targets = _index(g, g.count(math.prod(sizes)).reshape(sizes), *indices)
    values = g.Expand(values.to(x.dtype), g.Shape(targets)).reshape([-1])
    adds = accumulate or g.op == "put_add"
    return _scatter_into(g, flatten(g, x), targets.reshape([-1]), values, 0, adds).reshape(sizes)


@maps("masked_select")
def _masked_select(g: Builder, x: Value, mask: Value) -> Value:
    x = g.Expand(x, g.Shape(mask))
    return g.Compress(x.reshape([-1]), g.Expand(mask, g.Shape(x)).reshape([-1]), axis=0)
