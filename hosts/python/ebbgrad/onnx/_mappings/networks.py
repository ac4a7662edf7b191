"""Matrix products, norms, attention and losses."""

import math
from collections.abc import Sequence
from typing import Any

from ... import _types
from .._builder import Builder, Value, is_real, require
from .elementwise import refuse_dropout
from .shapes import END, repeat_interleave
from .table import maps, promoted


def _matrix(x: Value, dim: int) -> Value:
    return x.unsqueeze(dim) if x.rank == 1 else x


@maps("matmul", promote=True)
def _matmul(g: Builder, x: Value, y: Value) -> Value:
    """Vectors become matrices first, since onnxruntime's fusions mistake them."""
    product = g.MatMul(_matrix(x, 0), _matrix(y, 1))
    dims = [-2] * (x.rank == 1) + [-1] * (y.rank == 1)
    return g.Squeeze(product, dims) if dims else product


@maps("linear", promote=True)
def linear(g: Builder, x: Value, weight: Value, bias: Value | None) -> Value:
    product = _matmul(g, x, weight.swap(0, -1))
    return product if bias is None else product + bias


@maps("einsum", promote=True)
def _einsum(g: Builder, *operands: Value, equation: list[int]) -> Value:
    """Each operand is summed and permuted by Einsum's own rules, which are NumPy's."""
    text = bytes(equation).decode().replace(" ", "")
    left, arrow, right = text.partition("->")
    terms = left.split(",")
    spare = [letter for letter in "zyxwvutsrqponmlkjihgfedcba" if letter not in text.lower()]
    counts = [
        x.rank - len(term.replace("...", "")) for x, term in zip(operands, terms, strict=True)
    ]
    require(len(spare) >= max(counts), "its equation has too many letters")
    dots = "".join(spare[: max(counts)])
    if not arrow:
        right = "..." + "".join(sorted(x for x in left if x.isalpha() and left.count(x) == 1))
    terms = [t.replace("...", dots[len(dots) - n :]) for t, n in zip(terms, counts, strict=True)]
    right = right.replace("...", dots)
    is_exact = is_real(operands[0].dtype) or set("".join(terms)) <= set(right)
    require(is_exact, "runtimes round its sums of integers: use matmul or sum")
    return g.Einsum(*operands, equation=f"{','.join(terms)}->{right}")


def _affine(x: Value, weight: Value | None, bias: Value | None, trailing: int = 0) -> Value:
    dims = range(1, 1 + trailing)
    x = x if weight is None else x * weight.unsqueeze(*dims)
    return x if bias is None else x + bias.unsqueeze(*dims)


def _standardize(g: Builder, x: Value, dims: Sequence[int], eps: float) -> Value:
    centred = x - g.reduce("ReduceMean", x, dims, True)
    return centred / g.Sqrt(g.reduce("ReduceMean", centred * centred, dims, True) + eps)


def _normalized_dims(x: Value, shape: list[int], *parameters: Value | None) -> range:
    count = len(shape) or next((p.rank for p in parameters if p is not None), 1)
    return range(x.rank - count, x.rank)


@maps("layer_norm", symbolic="normalized_shape", promote=True)
def _layer_norm(
    g: Builder,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    normalized_shape: list[int],
    eps: float,
) -> Value:
    dims = _normalized_dims(x, normalized_shape, weight, bias)
    if g.opset >= 17 and weight is not None and x.dtype == "float32":
        given = [weight] if bias is None else [weight, bias]
        return g.LayerNormalization(x, *given, axis=dims[0], epsilon=eps)
    return _affine(_standardize(g, x, dims, eps), weight, bias)


@maps("rms_norm", symbolic="normalized_shape", promote=True)
def _rms_norm(
    g: Builder, x: Value, weight: Value | None, normalized_shape: list[int], eps: float
) -> Value:
    eps = _types.finfo(_types.DTYPES[x.dtype]).eps if math.isnan(eps) else eps
    square = g.reduce("ReduceMean", x * x, _normalized_dims(x, normalized_shape, weight), True)
    return _affine(x / g.Sqrt(square + eps), weight, None)


@maps("channel_norm", promote=True)
def _channel_norm(
    g: Builder, x: Value, weight: Value | None, bias: Value | None, groups: int, eps: float
) -> Value:
    """With no groups, the statistics are each channel's over the batch."""
    if groups:
        batch, *rest = x.sizes()
        grouped = x.reshape([batch, groups, math.prod(rest) // groups])
        result = _standardize(g, grouped, [2], eps).reshape([batch, *rest])
    else:
        result = _standardize(g, x, [0, *range(2, x.rank)], eps)
    return _affine(result, weight, bias, x.rank - 2)


@maps("batch_norm", promote=True)
def _batch_norm(
    g: Builder,
    x: Value,
    mean: Value,
    variance: Value,
    weight: Value | None,
    bias: Value | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Value:
    if training:
        return _channel_norm(g, x, weight, bias, 0, eps)
    if weight is not None and bias is not None and x.dtype == "float32":
        return g.BatchNormalization(x, weight, bias, mean, variance, epsilon=eps)
    scaled = _affine(
        _affine(x, None, -mean, x.rank - 2), 1 / g.Sqrt(variance + eps), None, x.rank - 2
    )
    return _affine(scaled, weight, bias, x.rank - 2)


@maps("rope", promote=True)
def _rope(g: Builder, x: Value, cos: Value, sin: Value, interleaved: bool, inverse: bool) -> Value:
    half, sin = x.size(-1) // 2, -sin if inverse else sin
    first = x.cut(-1, 0, END, 2) if interleaved else x.cut(-1, 0, half)
    second = x.cut(-1, 1, END, 2) if interleaved else x.cut(-1, half, END)
    turned = (first * cos - second * sin, second * cos + first * sin)
    if interleaved:
        return g.Concat(*(part.unsqueeze(-1) for part in turned), axis=-1).reshape(x.sizes())
    return g.Concat(*turned, axis=-1)


@maps("scaled_dot_product_attention", symbolic="scale causal_offset")
def _attention(
    g: Builder,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    dropout_p: float,
    is_causal: bool,
    scale: Any,
    enable_gqa: bool,
    causal_offset: Any,
) -> Value:
    refuse_dropout(dropout_p)
    query, key, value = (promoted(x, g.dtype) for x in (query, key, value))
    if enable_gqa:
        key, value = (
            repeat_interleave(g, x, query.size(-3) // x.size(-3), -3).shaped([None] * x.rank)
            for x in (key, value)
        )
    if not isinstance(scale, Value) and math.isnan(scale):
        scale = 1 / g.Sqrt(g.Max(g.scalar(query.size(-1), query.dtype), 1))
    scores = g.MatMul(query, key.swap(-2, -1)) * g.scalar(scale, query.dtype)
    if mask is not None and is_real(mask.dtype):
        scores = scores + mask.to(scores.dtype)
    elif mask is not None:
        scores = g.Where(mask, scores, -math.inf)
    if is_causal:
        seen = g.count(key.size(-2)) <= g.count(query.size(-2)).unsqueeze(1) + causal_offset
        scores = g.Where(seen, scores, -math.inf)
    weights = g.Softmax(scores, axis=-1)
    if mask is not None or isinstance(causal_offset, Value) or causal_offset < 0:
        sees_none = g.Equal(g.reduce("ReduceMax", scores, [-1], True), -math.inf)
        weights = g.Where(sees_none, 0, weights)
    return g.MatMul(weights, value)


@maps("class_cross_entropy")
def _class_cross_entropy(
    g: Builder, logits: Value, target: Value, ignore_index: int, reduction: str
) -> Value:
    dim, target = min(1, logits.rank - 1), target.to("int64")
    counted = ~g.Equal(target, ignore_index)
    classes = g.Where(counted, target, 0).unsqueeze(dim)
    chosen = g.GatherElements(g.LogSoftmax(logits.widened(), axis=dim), classes, axis=dim)
    losses = g.Where(counted, -g.Squeeze(chosen, [dim]), 0)
    if reduction == "none":
        return losses
    total = g.reduce("ReduceSum", losses, range(target.rank))
    if reduction == "sum":
        return total
    return total / g.reduce("ReduceSum", counted.to(total.dtype), range(target.rank))
