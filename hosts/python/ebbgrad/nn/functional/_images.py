"""Resizing images, and cutting them into windows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ..._ops import OPS, public
from ..._tensor import Tensor
from ..._types import ArgumentError

__all__ = ["fold", "interpolate", "unfold", "upsample", "upsample_bilinear", "upsample_nearest"]

_BLENDING_AXES = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}


def _for_each_axis(name: str, value: Any, count: int) -> list[Any]:
    values = list(value) if isinstance(value, Sequence) else [value] * count
    if len(values) != count:
        raise ArgumentError(f"{name} has {len(values)} numbers, and the input has {count} axes")
    return values


def _resize(input: Tensor, sizes: list[Any], scales: list[float], *options: Any) -> Tensor:
    """The op resizes planes. A line is a plane of one row, and a volume takes two passes."""
    resize = OPS["interpolate"]
    if len(scales) == 2:
        return resize(input, sizes, *scales, *options)
    unchanged = 0 if sizes else 1
    if len(scales) == 1:
        line = input.unsqueeze(2)
        return resize(line, sizes and [1, *sizes], unchanged, *scales, *options).squeeze(2)
    channels_and_depth = input.shape[1:3]
    planes = resize(input.flatten(1, 2), sizes[1:], *scales[1:], *options)
    area = planes.shape[2:]
    columns = planes.flatten(2).unflatten(1, channels_and_depth)
    sizes = sizes and [sizes[0], columns.size(3)]
    return resize(columns, sizes, scales[0], unchanged, *options).unflatten(3, area)


@public
def interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the one to three axes after [batch, channels]. The modes are nearest, nearest-exact,
    area, linear, bilinear, bicubic and trilinear."""
    axes = input.dim() - 2
    suits = mode in ("nearest", "nearest-exact", "area") or _BLENDING_AXES.get(mode) == axes
    if axes not in (1, 2, 3) or not suits:
        raise NotImplementedError(f"interpolate() does not support mode {mode!r} on {axes} axes")
    if (size is None) == (scale_factor is None) or (
        align_corners is not None and mode not in _BLENDING_AXES
    ):
        raise ArgumentError("give size or scale_factor, and align_corners only with a linear mode")
    if antialias and mode not in ("bilinear", "bicubic"):
        raise ArgumentError("antialias is for the bilinear and bicubic modes")
    if recompute_scale_factor and size is not None:
        raise ArgumentError("recompute_scale_factor goes with scale_factor, and not with size")
    sizes, scales = [], [0.0] * axes
    if size is not None:
        sizes = _for_each_axis("size", size, axes)
    elif recompute_scale_factor or mode == "area":
        factors = enumerate(_for_each_axis("scale_factor", scale_factor, axes), 2)
        sizes = [math.floor(input.size(axis) * factor) for axis, factor in factors]
    else:
        scales = _for_each_axis("scale_factor", scale_factor, axes)
    if mode == "area":
        return OPS[f"adaptive_avg_pool{axes}d"](input, sizes[0] if axes == 1 else sizes)
    options = ("bilinear" if mode.endswith("linear") else mode, align_corners, antialias)
    return _resize(input, sizes, scales, *options)


@public
def upsample(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """An older name of interpolate."""
    return interpolate(input, size, scale_factor, mode, align_corners)


@public
def upsample_nearest(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
    """interpolate in the nearest mode."""
    return interpolate(input, size, scale_factor)


@public
def upsample_bilinear(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
    """interpolate in the bilinear mode, with the corners aligned."""
    return interpolate(input, size, scale_factor, "bilinear", True)


@public
def unfold(
    input: Tensor, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Tensor:
    """im2col: the windows of [batch, channels, h, w] as [batch, channels * kh * kw, windows]."""
    return OPS["im2col"](input, kernel_size, dilation, padding, stride)


@public
def fold(
    input: Tensor,
    output_size: Any,
    kernel_size: Any,
    dilation: Any = 1,
    padding: Any = 0,
    stride: Any = 1,
) -> Tensor:
    """col2im: adds each of unfold's columns to its window of images of output_size."""
    return OPS["col2im"](input, output_size, kernel_size, dilation, padding, stride)
