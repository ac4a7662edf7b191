"""Views, copies, joining and splitting, padding, and new tensors."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from .._builder import Builder, Value, is_real, require
from .table import maps

END = 2**63 - 1


def is_fixed(number: Any, value: int) -> bool:
    return not isinstance(number, Value) and number == value


@maps("cast clone contiguous detach")
def _same(g: Builder, x: Value, **attributes: Any) -> Value:
    return x


@maps("size")
def _size(g: Builder, x: Value, dim: int) -> Value:
    return g.scalar(x.size(dim))


@maps("copy")
def _copy(g: Builder, x: Value, source: Value) -> Value:
    return expand_to(g, source.to(x.dtype), x.sizes())


def expand_to(g: Builder, x: Value, sizes: Sequence[Any]) -> Value:
    if x.dtype == "bfloat16":  # which onnxruntime does not expand
        return g.Expand(x.widened(), sizes).to(x.dtype)
    return g.Expand(x, sizes)


@maps("expand_as")
def _expand_as(g: Builder, x: Value, like: Value) -> Value:
    return x if x.name == like.name else expand_to(g, x, like.sizes())


@maps("expand", symbolic="size")
def _expand(g: Builder, x: Value, size: list[Any]) -> Value:
    return expand_to(g, x, [g.Abs(n) if isinstance(n, Value) else abs(n) for n in size])


@maps("reshape", symbolic="shape")
def _reshape(g: Builder, x: Value, shape: list[Any]) -> Value:
    return x.reshape(shape)


@maps("reshape_as")
def _reshape_as(g: Builder, x: Value, like: Value) -> Value:
    return x.reshape(like.sizes())


@maps("flatten")
def flatten(g: Builder, x: Value, start_dim: int = 0, end_dim: int = -1) -> Value:
    sizes = x.sizes() or [1]
    start, end = start_dim % len(sizes), end_dim % len(sizes) + 1
    return x.reshape([*sizes[:start], math.prod(sizes[start:end]), *sizes[end:]])


@maps("unflatten", symbolic="sizes")
def _unflatten(g: Builder, x: Value, dim: int, sizes: list[Any]) -> Value:
    own, dim = x.sizes(), dim % x.rank
    given = [n for n in sizes if not is_fixed(n, -1)]
    sizes = [own[dim] // math.prod(given) if is_fixed(n, -1) else n for n in sizes]
    return x.reshape([*own[:dim], *sizes, *own[dim + 1 :]])


@maps("squeeze")
def _squeeze(g: Builder, x: Value, dim: list[int]) -> Value:
    """A capture has made sure that no dynamic size among them can be 1."""
    dims = [d for d in dim or range(x.rank) if x.rank and x.shape[d] == 1]
    return g.Squeeze(x, dims) if dims else x


maps("unsqueeze")(lambda g, x, dim: x.unsqueeze(dim))
maps("transpose")(lambda g, x, dim0, dim1: x.swap(dim0, dim1))
maps("permute")(lambda g, x, dims: x.permute(dim % x.rank for dim in dims))
maps("select", "index")(lambda g, x, dim, index: g.Gather(x, g.scalar(index), axis=dim))
maps("slice", "start end step")(lambda g, x, dim, start, end, step: x.cut(dim, start, end, step))


@maps("narrow", symbolic="start length")
def _narrow(g: Builder, x: Value, dim: int, start: Any, length: Any) -> Value:
    return x.cut(dim, start, END).cut(dim, 0, length)


@maps("flip")
def _flip(g: Builder, x: Value, dims: list[int]) -> Value:
    count = len(dims)
    return g.Slice(x, [-1] * count, [-END] * count, dims, [-1] * count) if x.rank and dims else x


@maps("roll", symbolic="shifts")
def _roll(g: Builder, x: Value, shifts: list[Any], dims: list[int]) -> Value:
    rolled = x if dims else flatten(g, x)
    for shift, dim in zip(shifts, dims or [0], strict=True):
        size = g.scalar(rolled.size(dim))
        rolled = g.Gather(rolled, g.Mod(g.count(size) - shift, g.Max(size, 1)), axis=dim)
    return rolled.reshape(x.sizes())


@maps("diagonal")
def _diagonal(g: Builder, x: Value, offset: int, dim1: int, dim2: int) -> Value:
    dims = [dim1 % x.rank, dim2 % x.rank]
    rows, columns = (g.scalar(x.size(dim)) for dim in dims)
    top, left = max(-offset, 0), max(offset, 0)
    along = g.count(g.Min(rows - top, columns - left))
    matrices = flatten(g, x.permute([*(d for d in range(x.rank) if d not in dims), *dims]), -2)
    return g.Gather(matrices, (along + top) * columns + along + left, axis=-1)


@maps("unfold")
def _unfold(g: Builder, x: Value, dimension: int, size: int, step: int) -> Value:
    if not x.rank:
        return x.reshape([1]).cut(0, 0, size)
    dim = dimension % x.rank
    starts = g.count((x.size(dim) - size) // step + 1) * step
    windows = g.Gather(x, starts.unsqueeze(1) + g.count(size), axis=dim)
    return windows.permute([*range(dim + 1), *range(dim + 2, x.rank + 1), dim + 1])


@maps("channel_shuffle")
def _channel_shuffle(g: Builder, x: Value, groups: int) -> Value:
    channels = g.count(x.size(1))
    return g.Gather(x, g.Mod(channels, groups) * (x.size(1) // groups) + channels // groups, axis=1)


@maps("cat")
def _cat(g: Builder, *tensors: Value, dim: int) -> Value:
    """As in PyTorch, an empty vector may stand among tensors of any rank."""
    rank = max(x.rank for x in tensors)
    return g.Concat(*(x.to(g.dtype) for x in tensors if x.rank == rank), axis=dim)


@maps("diagonal_blocks")
def _diagonal_blocks(g: Builder, *tensors: Value) -> Value:
    """Each block is padded to the whole width, and a vector or a number is one row."""
    blocks = [x.to(g.dtype).reshape([1, 1, *x.sizes()][-2:]).widened() for x in tensors]
    edges = list(itertools.accumulate((x.size(1) for x in blocks), initial=0))
    rows = (g.Pad(x, [0, edges[at], 0, edges[-1] - edges[at + 1]]) for at, x in enumerate(blocks))
    return g.Concat(*rows, axis=0)


@maps("split_with_sizes", symbolic="sizes")
def _split_with_sizes(g: Builder, x: Value, sizes: list[Any], dim: int) -> list[Value]:
    return g.multiple("Split", len(sizes), x, sizes, axis=dim)


@maps("chunk")
def _chunk(g: Builder, x: Value, chunks: int, dim: int) -> list[Value]:
    length = (x.size(dim) + (chunks - 1)) // chunks
    return [x.cut(dim, length * part, length * (part + 1)) for part in range(chunks)]


@maps("repeat tile", symbolic="repeats dims")
def _repeat(g: Builder, x: Value, **attributes: list[Any]) -> Value:
    (counts,) = attributes.values()
    counts = [*[1] * (x.rank - len(counts)), *counts]
    return g.Tile(x.unsqueeze(*range(len(counts) - x.rank)), counts) if counts else x


@maps("repeat_interleave", symbolic="repeats")
def repeat_interleave(g: Builder, x: Value, repeats: Any, dim: int) -> Value:
    x = x if x.rank else x.reshape([1])
    sources = g.count(x.size(dim) * repeats) // g.Max(g.scalar(repeats), 1)
    return g.Gather(x, sources, axis=dim)


@maps("tril triu", symbolic="diagonal")
def _triangle(g: Builder, x: Value, diagonal: Any) -> Value:
    offsets = g.count(x.size(-1)) - g.count(x.size(-2)).unsqueeze(1)
    return g.where(offsets <= diagonal if g.op == "tril" else offsets >= diagonal, x, 0)


@maps("pad", symbolic="pad value")
def _pad(g: Builder, x: Value, pad: list[Any], value: Any, mode: str) -> Value:
    """Pairs run from the last dimension to the first, and a negative number crops."""
    if mode == "constant":
        before, after = ([*[0] * (x.rank - len(pad) // 2), *pad[side::2][::-1]] for side in (0, 1))
        fill = g.scalar(value, x.dtype).widened()
        return g.Pad(x.widened(), [*before, *after], fill) if pad else x
    padded = x
    for pair in range(len(pad) // 2):
        dim, start, end = -1 - pair, pad[2 * pair], pad[2 * pair + 1]
        size = g.scalar(x.size(dim))
        sources = g.count(size + start + end) - start
        if mode == "reflect":
            sources = (size - 1) - g.Abs((size - 1) - g.Abs(sources))
        elif mode == "replicate":
            sources = g.Min(g.Max(sources, 0), size - 1)
        else:  # it crops first, and wraps what is left
            first = g.Max(-g.scalar(start), 0)
            sources = g.Mod(sources - first, size - first + g.Min(g.scalar(end), 0)) + first
        padded = g.Gather(padded, sources, axis=dim)
    return padded


@maps("full", symbolic="shape value")
def _full(g: Builder, shape: list[Any], value: Any, dtype: str) -> Value:
    return expand_to(g, g.scalar(value, dtype), shape)


@maps("full_like zeros_like ones_like", symbolic="value")
def _full_like(g: Builder, like: Value, value: Any = 0) -> Value:
    return _full(g, like.sizes(), 1 if g.op == "ones_like" else value, like.dtype)


@maps("arange", symbolic="start end step")
def _arange(g: Builder, start: Any, end: Any, step: Any, dtype: str) -> Value:
    """Range adds its step up, which gathers rounding errors, so this multiplies."""
    first, limit, stride = (g.scalar(number, "float64") for number in (start, end, step))
    return g.count(g.Ceil((limit - first) / stride)).to("float64") * stride + first


@maps("linspace", symbolic="start end steps")
def _linspace(g: Builder, start: Any, end: Any, steps: Any, dtype: str) -> Value:
    require(is_real(dtype), "its rounding to integers has no equal there")
    first, last, gaps = (g.scalar(number, "float64") for number in (start, end, steps - 1))
    return g.count(steps).to("float64") * ((last - first) / g.Max(gaps, 1)) + first


@maps("eye", symbolic="n m")
def _eye(g: Builder, n: Any, m: Any, dtype: str) -> Value:
    return g.Equal(g.count(n).unsqueeze(1), g.count(n if is_fixed(m, END) else m))


@maps("pixel_shuffle")
def _pixel_shuffle(g: Builder, x: Value, upscale_factor: int) -> Value:
    (*lead, channels, height, width), n, at = x.sizes(), upscale_factor, x.rank - 3
    x = x.reshape([*lead, channels // n**2, n, n, height, width])
    x = x.permute([*range(at + 1), at + 3, at + 1, at + 4, at + 2])
    return x.reshape([*lead, channels // n**2, height * n, width * n])


@maps("pixel_unshuffle")
def _pixel_unshuffle(g: Builder, x: Value, downscale_factor: int) -> Value:
    (*lead, channels, height, width), n, at = x.sizes(), downscale_factor, x.rank - 3
    x = x.reshape([*lead, channels, height // n, n, width // n, n])
    x = x.permute([*range(at + 1), at + 2, at + 4, at + 1, at + 3])
    return x.reshape([*lead, channels * n**2, height // n, width // n])
