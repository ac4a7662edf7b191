"""Pooling in one to three dimensions."""

from __future__ import annotations

import math
from typing import Any

from ..._ops import OPS, public, several
from ..._tensor import Tensor
from ..._types import ArgumentError
from .._tuples import per_axis

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool1d_with_indices",
    "adaptive_max_pool2d",
    "adaptive_max_pool2d_with_indices",
    "adaptive_max_pool3d",
    "adaptive_max_pool3d_with_indices",
    "avg_pool2d",
    "avg_pool3d",
    "lp_pool1d",
    "lp_pool2d",
    "lp_pool3d",
    "max_pool1d",
    "max_pool1d_with_indices",
    "max_pool2d",
    "max_pool2d_with_indices",
    "max_pool3d",
    "max_pool3d_with_indices",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
]


def _max_pool(
    axes: int, input: Tensor, window: tuple[Any, ...], ceil_mode: bool, return_indices: bool
) -> Any:
    if not return_indices:
        return OPS[f"max_pool{axes}d"](input, *window, ceil_mode)
    if axes > 1:
        return OPS[f"max_pool{axes}d_with_indices"](input, *window, ceil_mode)
    kernel, stride, padding, dilation = window
    pairs = [
        (neutral, *per_axis(value, 1))
        for neutral, value in ((1, kernel), (1, stride or kernel), (0, padding), (1, dilation))
    ]
    results = several("max_pool2d_with_indices", input.unsqueeze(-2), *pairs, ceil_mode)
    return tuple(x.squeeze(-2) for x in results)


def _check_divisor(divisor_override: int | None) -> None:
    if divisor_override == 0:  # which the op would take for none
        raise ArgumentError("divisor_override must not be 0")


def _output_sizes(input: Tensor, output_size: Any, axes: int) -> list[Any]:
    if input.dim() - axes not in (1, 2):
        raise ArgumentError(f"expected {axes + 1} or {axes + 2} dimensions, and got {input.dim()}")
    sizes = enumerate(per_axis(output_size, axes, "output_size"), -axes)
    return [input.size(axis) if size is None else size for axis, size in sizes]


def _adaptive_max_pool(axes: int, input: Tensor, output_size: Any, return_indices: bool) -> Any:
    results = several("adaptive_max_pool", input, _output_sizes(input, output_size, axes))
    return results if return_indices else results[0]


def _lp_pool(
    axes: int, input: Tensor, power: float, kernel: Any, stride: Any, ceil_mode: bool
) -> Tensor:
    if power == 0:
        raise ArgumentError("norm_type must not be 0")
    if math.isinf(power):
        sign = math.copysign(1, power)
        return OPS[f"max_pool{axes}d"](input.abs() * sign, kernel, stride, 0, 1, ceil_mode) * sign
    means = OPS[f"avg_pool{axes}d"](input.pow(power), kernel, stride, 0, ceil_mode)
    sums = means * math.prod(per_axis(kernel, axes))
    return sums.masked_fill(sums == 0, 0).pow(1 / power)  # the fill stops an infinite gradient


def _max_unpool(
    axes: int, input: Tensor, indices: Tensor, window: tuple[Any, ...], output_size: Any
) -> Tensor:
    if input.dim() - axes not in (1, 2) or indices.shape != input.shape:
        raise ArgumentError(f"expected input and indices of one shape, with {axes} pooled axes")
    kernel, stride, padding = window
    kernel, stride, padding = (per_axis(x, axes) for x in (kernel, stride or kernel, padding))
    sizes = [(input.size(i) - 1) * stride[i] + kernel[i] - 2 * padding[i] for i in range(-axes, 0)]
    if output_size is not None:
        wanted = list(output_size[2:] if len(output_size) == axes + 2 else output_size)
        if len(wanted) != axes or any(abs(wanted[i] - sizes[i]) >= stride[i] for i in range(axes)):
            raise ArgumentError(f"output_size is {wanted}, and must be within a stride of {sizes}")
        sizes = wanted
    blank = input.new_zeros((*input.shape[:-axes], math.prod(sizes)))
    return blank.scatter_(-1, indices.flatten(-axes), input.flatten(-axes)).unflatten(-1, sizes)


@public
def max_pool1d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The greatest element of each window of [..., length], and on request its index."""
    return _max_pool(1, input, (kernel_size, stride, padding, dilation), ceil_mode, return_indices)


@public
def max_pool2d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The greatest element of each window of [..., h, w], and on request its index."""
    return _max_pool(2, input, (kernel_size, stride, padding, dilation), ceil_mode, return_indices)


@public
def max_pool3d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The greatest element of each window of [..., d, h, w], and on request its index."""
    return _max_pool(3, input, (kernel_size, stride, padding, dilation), ceil_mode, return_indices)


@public
def max_unpool1d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    output_size: Any = None,
) -> Tensor:
    """Puts max_pool1d's results back at their indices, among zeros."""
    return _max_unpool(1, input, indices, (kernel_size, stride, padding), output_size)


@public
def max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    output_size: Any = None,
) -> Tensor:
    """Puts max_pool2d's results back at their indices, among zeros."""
    return _max_unpool(2, input, indices, (kernel_size, stride, padding), output_size)


@public
def max_unpool3d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    output_size: Any = None,
) -> Tensor:
    """Puts max_pool3d's results back at their indices, among zeros."""
    return _max_unpool(3, input, indices, (kernel_size, stride, padding), output_size)


@public
def avg_pool2d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window of [..., h, w]."""
    _check_divisor(divisor_override)
    options = (stride, padding, ceil_mode, count_include_pad, divisor_override)
    return OPS["avg_pool2d"](input, kernel_size, *options)


@public
def avg_pool3d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window of [..., d, h, w]."""
    _check_divisor(divisor_override)
    options = (stride, padding, ceil_mode, count_include_pad, divisor_override)
    return OPS["avg_pool3d"](input, kernel_size, *options)


@public
def adaptive_avg_pool1d(input: Tensor, output_size: Any) -> Tensor:
    """The means of as many windows as give [..., length] this size."""
    return OPS["adaptive_avg_pool1d"](input, *_output_sizes(input, output_size, 1))


@public
def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> Tensor:
    """The means of as many windows as give [..., h, w] these sizes. None keeps a size."""
    return OPS["adaptive_avg_pool2d"](input, _output_sizes(input, output_size, 2))


@public
def adaptive_avg_pool3d(input: Tensor, output_size: Any) -> Tensor:
    """The means of as many windows as give [..., d, h, w] these sizes. None keeps a size."""
    return OPS["adaptive_avg_pool3d"](input, _output_sizes(input, output_size, 3))


@public
def adaptive_max_pool1d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """The maxima of as many windows as give [..., length] these sizes. None keeps a size."""
    return _adaptive_max_pool(1, input, output_size, return_indices)


@public
def adaptive_max_pool2d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """The maxima of as many windows as give [..., h, w] these sizes. None keeps a size."""
    return _adaptive_max_pool(2, input, output_size, return_indices)


@public
def adaptive_max_pool3d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """The maxima of as many windows as give [..., d, h, w] these sizes. None keeps a size."""
    return _adaptive_max_pool(3, input, output_size, return_indices)


@public
def lp_pool1d(
    input: Tensor, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False
) -> Tensor:
    """sum(x ^ p) ^ (1 / p) for each window of [..., length], where p is norm_type."""
    return _lp_pool(1, input, norm_type, kernel_size, stride, ceil_mode)


@public
def lp_pool2d(
    input: Tensor, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False
) -> Tensor:
    """sum(x ^ p) ^ (1 / p) for each window of [..., h, w], where p is norm_type."""
    return _lp_pool(2, input, norm_type, kernel_size, stride, ceil_mode)


@public
def lp_pool3d(
    input: Tensor, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False
) -> Tensor:
    """sum(x ^ p) ^ (1 / p) for each window of [..., d, h, w], where p is norm_type."""
    return _lp_pool(3, input, norm_type, kernel_size, stride, ceil_mode)


@public
def max_pool1d_with_indices(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """max_pool1d and its indices, whatever return_indices says."""
    return _max_pool(1, input, (kernel_size, stride, padding, dilation), ceil_mode, True)


@public
def adaptive_max_pool1d_with_indices(
    input: Tensor, output_size: Any, return_indices: bool = False
) -> Any:
    """adaptive_max_pool1d and its indices, whatever return_indices says."""
    return _adaptive_max_pool(1, input, output_size, True)


@public
def max_pool2d_with_indices(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """max_pool2d and its indices, whatever return_indices says."""
    return _max_pool(2, input, (kernel_size, stride, padding, dilation), ceil_mode, True)


@public
def adaptive_max_pool2d_with_indices(
    input: Tensor, output_size: Any, return_indices: bool = False
) -> Any:
    """adaptive_max_pool2d and its indices, whatever return_indices says."""
    return _adaptive_max_pool(2, input, output_size, True)


@public
def max_pool3d_with_indices(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """max_pool3d and its indices, whatever return_indices says."""
    return _max_pool(3, input, (kernel_size, stride, padding, dilation), ceil_mode, True)


@public
def adaptive_max_pool3d_with_indices(
    input: Tensor, output_size: Any, return_indices: bool = False
) -> Any:
    """adaptive_max_pool3d and its indices, whatever return_indices says."""
    return _adaptive_max_pool(3, input, output_size, True)
