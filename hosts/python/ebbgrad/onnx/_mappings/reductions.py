"""Reductions, scans, softmax and sorting."""

import math
from typing import Any

from onnx import helper

from .._builder import Builder, Value, is_real, require, type_info
from .elementwise import is_infinite
from .indexing import with_a_dim
from .table import maps


def _dims(x: Value, dim: list[int]) -> list[int]:
    """An empty list means all."""
    return sorted(d % x.rank for d in dim or range(x.rank)) if x.rank else []


def _count(g: Builder, x: Value, dims: list[int]) -> Value:
    return g.scalar(math.prod(x.size(dim) for dim in dims), x.dtype)


def _total(g: Builder, x: Value, dims: list[int], keepdim: bool) -> Value:
    """onnxruntime's ReduceSum adds integers as float64. CumSum is exact."""
    if is_real(x.dtype):
        return g.reduce("ReduceSum", x, dims, keepdim)
    rank = x.rank
    for dim in dims:
        zero_first = g.Pad(x, [int(at == dim) for at in range(2 * rank)])
        x = g.Gather(g.CumSum(zero_first, g.constant(dim)), [-1], axis=dim)
    return g.Squeeze(x, dims) if dims and not keepdim else x


@maps("sum", promote=True)
def _sum(g: Builder, x: Value, dim: list[int], keepdim: bool) -> Value:
    return _total(g, x, _dims(x, dim), keepdim)


@maps("reduced_count")
def _reduced_count(g: Builder, like: Value, dim: list[int]) -> Value:
    return g.scalar(math.prod(like.size(d) for d in _dims(like, dim)))


@maps("reduce_as")
def _reduce_as(g: Builder, x: Value, like: Value) -> Value:
    extra = x.rank - like.rank
    require(None not in like.shape, "which dimensions it sums depends on a dynamic size")
    dims = [*range(extra), *(extra + dim for dim, size in enumerate(like.shape) if size == 1)]
    return _total(g, x.widened(), dims, True).reshape(like.sizes())


@maps("cosine_similarity", promote=True)
def _cosine_similarity(g: Builder, x: Value, y: Value, dim: int, eps: float) -> Value:
    shape, rank = g.Shape(x + y), max(x.rank, y.rank)
    dims = [dim % rank] if rank else []
    x, y = (g.Expand(part, shape) for part in (x, y))
    x, y = (v / g.Max(g.Sqrt(_total(g, v * v, dims, True)), eps) for v in (x, y))
    return _total(g, x * y, dims, False)


@maps("prod", promote=True)
def _prod(g: Builder, x: Value, dim: list[int], keepdim: bool) -> Value:
    """onnxruntime's ReduceProd multiplies integers as float64. A Scan is exact."""
    dims, rank = _dims(x, dim), x.rank
    if is_real(x.dtype):
        return g.reduce("ReduceProd", x, dims, keepdim)
    for along in dims:
        names = [g.fresh_name() for _ in range(3)]
        typed = [type_info(name, x.dtype, [None] * rank) for name in names]
        step = helper.make_node("Mul", names[:2], names[2:])
        body = helper.make_graph([step], g.fresh_name(), typed[:2], typed[2:])
        # A Scan needs at least one step.
        x = g.Pad(x, [int(at == along) for at in range(2 * rank)], g.constant(1, x.dtype))
        factors = x.unsqueeze(along)
        options = {"body": body, "num_scan_inputs": 1, "scan_input_axes": [along + 1]}
        x = g.Scan(x.cut(along, 0, 1), factors, **options)
    return g.Squeeze(x, dims) if dims and not keepdim else x


@maps("mean", promote=True)
def _mean(g: Builder, x: Value, dim: list[int], keepdim: bool) -> Value:
    """The mean of nothing is NaN, where ReduceMean's is undefined."""
    dims = _dims(x, dim)
    return _total(g, x, dims, keepdim) / _count(g, x, dims)


@maps("var std", promote=True)
def _variance(g: Builder, x: Value, dim: list[int], keepdim: bool, correction: float) -> Value:
    dims, centred = _dims(x, dim), x - _mean(g, x, dim, True)
    freedom = g.Max(_count(g, x, dims) - correction, 0)
    variance = _total(g, centred * centred, dims, keepdim) / freedom
    return g.Sqrt(variance) if g.op == "std" else variance


def _any(g: Builder, mask: Value, dims: list[int], keepdim: bool) -> Value:
    return g.reduce("ReduceSum", mask.to("float32"), dims, keepdim) > 0


@maps("any all")
def _quantifier(g: Builder, x: Value, dim: list[int], keepdim: bool) -> Value:
    if g.op == "any":
        return _any(g, x.to("bool"), _dims(x, dim), keepdim)
    return ~_any(g, ~x.to("bool"), _dims(x, dim), keepdim)


def extreme(g: Builder, name: str, x: Value, dims: list[int], keepdim: bool) -> Value:
    """ONNX leaves open what a NaN does here."""
    result = g.reduce(name, x, dims, keepdim)
    if is_real(x.dtype):
        return g.Where(_any(g, g.IsNaN(x), dims, keepdim), math.nan, result)
    return result


@maps("amax amin max min", promote=True)
def _extremes(g: Builder, x: Value, dim: list[int] | None = None, keepdim: bool = False) -> Value:
    return extreme(g, f"Reduce{g.op[-3:].title()}", x, _dims(x, dim or []), keepdim)


@maps("argmax argmin")
def _arg_extreme(g: Builder, x: Value, dim: int, keepdim: bool) -> Value:
    if not x.rank:
        return g.constant(0)
    x, along = x.widened(), {"axis": dim % x.rank, "keepdims": int(keepdim)}
    index = g.node(f"Arg{g.op[-3:].title()}", x, **along)
    if not is_real(x.dtype):
        return index
    is_nan = g.IsNaN(x)
    first_nan = g.ArgMax(is_nan.to("int32"), **along)
    return g.Where(_any(g, is_nan, [dim % x.rank], keepdim), first_nan, index)


@maps("logsumexp", promote=True)
def _logsumexp(g: Builder, x: Value, dim: list[int], keepdim: bool) -> Value:
    dims = _dims(x, dim)
    shift = g.reduce("ReduceMax", x, dims, True)
    shift = g.Where(is_infinite(g, shift), 0, shift)
    result = g.Log(_total(g, g.Exp(x - shift), dims, True)) + shift
    return g.Squeeze(result, dims) if dims and not keepdim else result


@maps("vector_norm", promote=True)
def _vector_norm(g: Builder, x: Value, ord: float, dim: list[int], keepdim: bool) -> Value:
    dims = _dims(x, dim)
    if math.isinf(ord):
        result = extreme(g, "ReduceMax" if ord > 0 else "ReduceMin", g.Abs(x), dims, keepdim)
        return g.Where(result < 0, 0, result)  # the greatest of nothing
    if ord == 0:
        return _total(g, (~g.Equal(x, 0)).to(x.dtype), dims, keepdim)
    if ord == 2:
        return g.Sqrt(_total(g, x * x, dims, keepdim))
    return g.Pow(_total(g, g.Pow(g.Abs(x), ord), dims, keepdim), 1 / ord)


@maps("cumsum", promote=True)
def _cumsum(g: Builder, x: Value, dim: int) -> Value:
    return g.CumSum(x, g.constant(dim)) if x.rank else x


@maps("softmax log_softmax", promote=True)
def _softmax(g: Builder, x: Value, dim: int) -> Value:
    result = g.node("Softmax" if g.op == "softmax" else "LogSoftmax", with_a_dim(x), axis=dim)
    return result if x.rank else result.reshape([])


def _top(g: Builder, x: Value, count: Any, dim: int, largest: bool) -> Value:
    """The indices of the first `count` in sorted order. NaN is the greatest, and TopK is stable."""
    x = x.widened()

    def order(keys: Value, count: Any) -> Value:
        indices = g.multiple("TopK", 2, keys, [count], axis=dim, largest=int(largest))[1]
        return Value(g, indices.name, "int64")

    if not is_real(x.dtype):
        return order(x, count)
    is_nan = g.IsNaN(x)
    by_value = order(g.Where(is_nan, 0, x), x.size(dim))
    by_kind = order(g.GatherElements(is_nan.to("int32"), by_value, axis=dim), count)
    return g.GatherElements(by_value, by_kind, axis=dim)


@maps("argsort")
def _argsort(g: Builder, x: Value, dim: int, descending: bool) -> Value:
    return _top(g, x, x.size(dim), dim, descending) if x.rank else g.constant(0)


@maps("topk", symbolic="k")
def _topk(g: Builder, x: Value, k: Any, dim: int, largest: bool) -> list[Value]:
    if not x.rank:
        return [x, g.constant(0)]
    indices = _top(g, x, k, dim, largest)
    return [g.GatherElements(x, indices, axis=dim), indices]
