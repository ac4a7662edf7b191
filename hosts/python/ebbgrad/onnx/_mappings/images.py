"""Convolution, pooling and resizing."""

import math
from collections.abc import Callable
from typing import Any

from .._builder import Builder, Value, is_real, require
from .reductions import extreme
from .shapes import is_fixed
from .table import maps


def _per_axis(numbers: list[int], axes: int, usual: int) -> list[int]:
    return numbers if len(numbers) == axes else (numbers or [usual]) * axes


def _batched(g: Builder, x: Value, axes: int, function: Callable[[Value], Value]) -> Value:
    """ONNX requires the batch dimension."""
    if x.rank == axes + 2:
        return function(x)
    return g.Squeeze(function(x.unsqueeze(0).shaped([1, *x.shape])), [0])


@maps("conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d", promote=True)
def _convolve(
    g: Builder,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    groups: int,
    same_padding: bool = False,
    output_padding: list[int] | None = None,
) -> Value:
    axes = weight.rank - 2
    strides, dilations = _per_axis(stride, axes, 1), _per_axis(dilation, axes, 1)
    pads = _per_axis(padding, axes, 0) * 2
    if same_padding:
        require(None not in weight.shape[2:], "its kernel's size must be fixed")
        totals = [step * (weight.size(2 + axis) - 1) for axis, step in enumerate(dilations)]
        pads = [n // 2 for n in totals] + [n - n // 2 for n in totals]
    given = [weight] if bias is None else [weight, bias]
    options = {"strides": strides, "dilations": dilations, "group": groups}
    if output_padding is None:
        return _batched(g, x, axes, lambda x: g.Conv(x, *given, pads=pads, **options))
    extra = _per_axis(output_padding, axes, 0)
    if all(n < step for n, step in zip(extra, strides, strict=True)):
        options.update(pads=pads, output_padding=extra)
        return _batched(g, x, axes, lambda x: g.ConvTranspose(x, *given, **options))

    def padded_by_hand(x: Value) -> Value:
        """onnxruntime refuses an output padding that only the dilation allows."""
        ends = [n - pad for n, pad in zip(extra, pads[axes:], strict=True)]
        result = g.Pad(g.ConvTranspose(x, weight, **options), [0] * (axes + 4) + extra)
        kept = [result.size(2 + axis) - extra[axis] + ends[axis] for axis in range(axes)]
        result = g.Slice(result, pads[:axes], kept, range(2, 2 + axes))
        return result if bias is None else result + bias.unsqueeze(*range(1, 1 + axes))

    return _batched(g, x, axes, padded_by_hand)


def _overhang(g: Builder, x: Value, spans: list[int], strides: list[int], pads: list[int]) -> Any:
    """What ceil_mode adds at each axis's end. No window may start in the padding there, on which
    ONNX's own ceil_mode has changed between opsets."""
    added = []
    for axis, (span, stride, pad) in enumerate(zip(spans, strides, pads, strict=True)):
        size = g.scalar(x.size(2 + axis))
        last = g.Min((size + (2 * pad - span + stride - 1)) // stride, (size + (pad - 1)) // stride)
        added.append(g.Max(last * stride + (span - 2 * pad) - size, 0))
    return added


def _pad_axes(g: Builder, x: Value, before: list[Any], after: list[Any], fill: float) -> Value:
    return g.Pad(x, [0, 0, *before, 0, 0, *after], fill)


@maps("max_pool1d max_pool2d max_pool3d", promote=True)
def _max_pool(
    g: Builder,
    x: Value,
    kernel_size: list[int],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    ceil_mode: bool,
) -> Value:
    axes = int(g.op[-2])
    kernel, strides = _per_axis(kernel_size, axes, 1), _per_axis(stride or kernel_size, axes, 1)
    pads, dilations = _per_axis(padding, axes, 0), _per_axis(dilation, axes, 1)
    options = {"kernel_shape": kernel, "strides": strides, "dilations": dilations}

    def pool(x: Value) -> Value:
        x = x if is_real(x.dtype) else x.to("float64")
        if not ceil_mode and max(dilations) == 1:
            return g.MaxPool(x, pads=pads * 2, **options)
        spans = [step * (size - 1) + 1 for size, step in zip(kernel, dilations, strict=True)]
        added = _overhang(g, x, spans, strides, pads) if ceil_mode else [0] * axes
        after = [pad + more for pad, more in zip(pads, added, strict=True)]
        return g.MaxPool(_pad_axes(g, x, pads, after, -math.inf), **options)

    require(x.dtype != "int64", "ONNX's MaxPool takes no int64")
    greatest = _batched(g, x, axes, pool)
    if not is_real(x.dtype):
        return greatest
    # A NaN wins its window, which ONNX leaves open, and onnxruntime makes a window of -inf finite.
    kinds = g.IsNaN(x).to(x.dtype) - g.Equal(x, -math.inf).to(x.dtype)
    kind = _batched(g, kinds.shaped(x.shape), axes, pool)
    return g.Where(kind > 0, math.nan, g.Where(kind < 0, -math.inf, greatest))


@maps("avg_pool1d avg_pool2d avg_pool3d", promote=True)
def _avg_pool(
    g: Builder,
    x: Value,
    kernel_size: list[int],
    stride: list[int],
    padding: list[int],
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int = 0,
) -> Value:
    axes = int(g.op[-2])
    kernel, strides = _per_axis(kernel_size, axes, 1), _per_axis(stride or kernel_size, axes, 1)
    pads, options = _per_axis(padding, axes, 0), {"kernel_shape": kernel, "strides": strides}

    def pool(x: Value) -> Value:
        if not ceil_mode and not divisor_override:
            counts = int(count_include_pad)
            return g.AveragePool(x, pads=pads * 2, count_include_pad=counts, **options)
        added = _overhang(g, x, kernel, strides, pads) if ceil_mode else [0] * axes

        def means(x: Value, fill: int) -> Value:
            padded = _pad_axes(g, _pad_axes(g, x, pads, pads, fill), [0] * axes, added, 0)
            return g.AveragePool(padded, **options)

        if divisor_override:
            return means(x, 0) * (math.prod(kernel) / divisor_override)
        return means(x, 0) / means(g.full([1, 1, *x.sizes()[2:]], 1, x.dtype), count_include_pad)

    return _batched(g, x, axes, pool)


def _adaptive_windows(g: Builder, size: Any, count: Any) -> tuple[Value, Value]:
    """[count, longest]: each window's indices, which may run past its end. [count, 1]: the ends."""
    size, windows = g.scalar(size), g.count(count).unsqueeze(1)
    count = g.Max(count, 1) if isinstance(count, Value) else max(count, 1)
    starts, ends = windows * size // count, ((windows + 1) * size + (count - 1)) // count
    longest = g.reduce("ReduceMax", g.Concat(ends - starts, g.constant([[1]]), axis=0), [0, 1])
    return starts + g.count(longest), ends


@maps("adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d", "output_size", promote=True)
def _adaptive_avg_pool(g: Builder, x: Value, output_size: Any) -> Value:
    axes, result = int(g.op[-2]), x
    counts = _per_axis(output_size if isinstance(output_size, list) else [output_size], axes, 1)
    if all(is_fixed(count, 1) for count in counts):
        return g.reduce("ReduceMean", x, range(x.rank - axes, x.rank), True)
    for dim, count in enumerate(counts, x.rank - axes):
        taps, ends = _adaptive_windows(g, x.size(dim), count)
        counted = (taps < ends).unsqueeze(*range(2, 1 + x.rank - dim))
        inside = g.Where(counted, g.Gather(result, g.Min(taps, ends - 1), axis=dim), 0)
        lengths = g.reduce("ReduceSum", counted.to(x.dtype), [1])
        result = g.reduce("ReduceSum", inside, [dim + 1]) / lengths
    return result


@maps("adaptive_max_pool", symbolic="output_size", promote=True)
def _adaptive_max_pool(g: Builder, x: Value, output_size: list[Any]) -> Value:
    result = x
    for dim, count in enumerate(output_size, x.rank - len(output_size)):
        taps, ends = _adaptive_windows(g, x.size(dim), count)
        windows = g.Gather(result, g.Min(taps, ends - 1), axis=dim)
        result = extreme(g, "ReduceMax", windows, [dim + 1], False)
    return result


@maps("im2col")
def _im2col(
    g: Builder,
    x: Value,
    kernel_size: list[int],
    dilation: list[int],
    padding: list[int],
    stride: list[int],
) -> Value:
    kernel, pads = _per_axis(kernel_size, 2, 1), _per_axis(padding, 2, 0)
    strides, dilations = _per_axis(stride, 2, 1), _per_axis(dilation, 2, 1)
    (*lead, channels, height, width), at = x.sizes(), x.rank - 2
    windows, count = g.Pad(x.widened(), [*[0] * at, *pads] * 2), 1
    for axis, size in ((1, width), (0, height)):
        span = dilations[axis] * (kernel[axis] - 1) + 1
        places = (size + (2 * pads[axis] - span)) // strides[axis] + 1
        offsets = (g.count(kernel[axis]) * dilations[axis]).unsqueeze(1)
        windows = g.Gather(windows, offsets + g.count(places) * strides[axis], axis=at + axis)
        count = places * count
    columns = windows.permute([*range(at + 1), at + 2, at + 1, at + 3])
    return columns.reshape([*lead, channels * math.prod(kernel), count])


def _cubic_weight(distance: Value, is_near: bool) -> Value:
    """Keys's kernel, with a = -0.75."""
    if is_near:
        return (1.25 * distance - 2.25) * distance * distance + 1
    return ((-0.75 * distance + 3.75) * distance - 6) * distance + 3


def _resize_axis(
    g: Builder, x: Value, dim: int, count: Any, scale: float, mode: str, align_corners: bool
) -> Value:
    """Gathers the taps. Resize derives its sizes and coordinates with other roundings."""
    real = "float64" if x.dtype == "float64" and "nearest" not in mode else "float32"
    size, count = g.scalar(x.size(dim)), g.scalar(count)
    ratio = g.constant(1 / scale, real) if scale else size.to(real) / count.to(real)
    places = g.count(count).to(real)

    def taps(indices: Value) -> Value:
        return g.Gather(x, g.Min(g.Max(indices.to("int64"), 0), size - 1), axis=dim)

    if "nearest" in mode:
        return taps(g.Floor((places if mode == "nearest" else places + 0.5) * ratio))
    if align_corners:
        places = places * ((size - 1).to(real) / g.Max(count - 1, 1).to(real))
    else:
        places = (places + 0.5) * ratio - 0.5
    if mode == "bilinear":
        places = g.Where(g.Equal(size, count), g.count(count).to(real), g.Max(places, 0))
    low = g.Floor(places)
    share = (places - low).unsqueeze(*range(1, -dim))
    if mode == "bilinear":
        return taps(low) * (1 - share) + taps(low + 1) * share
    terms = [taps(low + at) * _cubic_weight(g.Abs(share - at), at in (0, 1)) for at in range(-1, 3)]
    return terms[0] + terms[1] + terms[2] + terms[3]


@maps("interpolate", symbolic="size")
def _interpolate(
    g: Builder,
    x: Value,
    size: list[Any],
    scale_height: float,
    scale_width: float,
    mode: str,
    align_corners: bool,
    antialias: bool,
) -> Value:
    require(not antialias, "its antialiasing has no exact equal there")
    require(is_real(x.dtype) or "nearest" in mode, "it interpolates integers in fixed point")
    x, scales = x.widened(), [scale_height, scale_width]
    is_whole = not size and all(scale == int(scale) for scale in scales)
    if is_whole and x.dtype == "float32" and x.rank == 4 and mode in ("nearest", "bilinear"):
        factors = g.constant([1, 1, *scales], "float32")
        centres = "align_corners" if align_corners else "half_pixel"
        return g.Resize(
            x,
            None,
            factors,
            mode="nearest" if mode == "nearest" else "linear",
            coordinate_transformation_mode="asymmetric" if mode == "nearest" else centres,
            nearest_mode="floor",
        )
    for dim, scale in zip((-2, -1), scales, strict=True):
        count = size[dim % len(size)] if size else g.scalar(x.size(dim), "float64") * scale
        x = _resize_axis(g, x, dim, count, scale, mode, align_corners)
    return x


@maps("grid_sample", promote=True)
def _grid_sample(
    g: Builder, x: Value, grid: Value, mode: str, padding_mode: str, align_corners: bool
) -> Value:
    require(mode != "bicubic", "runtimes differ on its bicubic mode at the borders")
    require(x.rank == 4 or g.opset >= 20, "for volumes it needs opset 20")
    mode = "linear" if mode == "bilinear" and g.opset >= 20 else mode
    options = {"padding_mode": padding_mode, "align_corners": int(align_corners)}
    return g.GridSample(x, grid, mode=mode, **options)
