"""Pooling, resizing and reshaping."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from .._tensor import Tensor
from . import functional
from ._tuples import per_axis
from .layer import Configured, Layer, Stateless, from_fields


class _Pool(Configured):
    _pool: ClassVar[Callable[..., Tensor]]  # called through the class, so that it is not bound


class _StridedPool(_Pool):
    kernel_size: Any
    stride: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        self.stride = self.kernel_size if self.stride is None else self.stride


@from_fields
class _MaxPoolNd(_StridedPool, Layer):
    kernel_size: Any
    stride: Any = None
    padding: Any = 0
    dilation: Any = 1
    return_indices: bool = False
    ceil_mode: bool = False

    def forward(self, input: Tensor) -> Any:
        return type(self)._pool(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.dilation,
            self.ceil_mode,
            self.return_indices,
        )


class MaxPool1d(_MaxPoolNd):
    """The greatest element of each window of sequences."""

    _pool = functional.max_pool1d


class MaxPool2d(_MaxPoolNd):
    """The greatest element of each window of images."""

    _pool = functional.max_pool2d


class MaxPool3d(_MaxPoolNd):
    """The greatest element of each window of volumes."""

    _pool = functional.max_pool3d


@from_fields
class _MaxUnpoolNd(_StridedPool):
    kernel_size: Any
    stride: Any = None
    padding: Any = 0

    def forward(self, input: Tensor, indices: Tensor, output_size: Any = None) -> Tensor:
        return type(self)._pool(
            input, indices, self.kernel_size, self.stride, self.padding, output_size
        )


class MaxUnpool1d(_MaxUnpoolNd):
    """Puts the maxima of sequences back at their indices, among zeros."""

    _pool = functional.max_unpool1d


class MaxUnpool2d(_MaxUnpoolNd):
    """Puts the maxima of images back at their indices, among zeros."""

    _pool = functional.max_unpool2d


class MaxUnpool3d(_MaxUnpoolNd):
    """Puts the maxima of volumes back at their indices, among zeros."""

    _pool = functional.max_unpool3d


class _AvgPoolNd(_StridedPool, Layer):
    pass


@from_fields
class AvgPool1d(_AvgPoolNd):
    """The mean of each window of sequences."""

    kernel_size: Any
    stride: Any = None
    padding: Any = 0
    ceil_mode: bool = False
    count_include_pad: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.kernel_size, self.stride, self.padding = (
            per_axis(x, 1) for x in (self.kernel_size, self.stride, self.padding)
        )

    def forward(self, input: Tensor) -> Tensor:
        return functional.avg_pool1d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.count_include_pad,
        )


@from_fields
class AvgPool2d(_AvgPoolNd):
    """The mean of each window of images."""

    kernel_size: Any
    stride: Any = None
    padding: Any = 0
    ceil_mode: bool = False
    count_include_pad: bool = True
    divisor_override: int | None = None

    def forward(self, input: Tensor) -> Tensor:
        return functional.avg_pool2d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.count_include_pad,
            self.divisor_override,
        )


@from_fields
class AvgPool3d(_AvgPoolNd):
    """The mean of each window of volumes."""

    kernel_size: Any
    stride: Any = None
    padding: Any = 0
    ceil_mode: bool = False
    count_include_pad: bool = True
    divisor_override: int | None = None

    def forward(self, input: Tensor) -> Tensor:
        return functional.avg_pool3d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.count_include_pad,
            self.divisor_override,
        )


@from_fields
class _LPPoolNd(_Pool):
    norm_type: float
    kernel_size: Any
    stride: Any = None
    ceil_mode: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return type(self)._pool(
            input, self.norm_type, self.kernel_size, self.stride, self.ceil_mode
        )


class LPPool1d(_LPPoolNd):
    """sum(x ^ p) ^ (1 / p) for each window of sequences."""

    _pool = functional.lp_pool1d


class LPPool2d(_LPPoolNd):
    """sum(x ^ p) ^ (1 / p) for each window of images."""

    _pool = functional.lp_pool2d


class LPPool3d(_LPPoolNd):
    """sum(x ^ p) ^ (1 / p) for each window of volumes."""

    _pool = functional.lp_pool3d


@from_fields
class _AdaptiveAvgPoolNd(_Pool, Layer):
    output_size: Any

    def forward(self, input: Tensor) -> Tensor:
        return type(self)._pool(input, self.output_size)


class AdaptiveAvgPool1d(_AdaptiveAvgPoolNd):
    """The means of as many windows as give sequences the output size."""

    _pool = functional.adaptive_avg_pool1d


class AdaptiveAvgPool2d(_AdaptiveAvgPoolNd):
    """The means of as many windows as give images the output size."""

    _pool = functional.adaptive_avg_pool2d


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd):
    """The means of as many windows as give volumes the output size."""

    _pool = functional.adaptive_avg_pool3d


@from_fields
class _AdaptiveMaxPoolNd(_Pool, Layer):
    output_size: Any
    return_indices: bool = False

    def forward(self, input: Tensor) -> Any:
        return type(self)._pool(input, self.output_size, self.return_indices)


class AdaptiveMaxPool1d(_AdaptiveMaxPoolNd):
    """The maxima of as many windows as give sequences the output size."""

    _pool = functional.adaptive_max_pool1d


class AdaptiveMaxPool2d(_AdaptiveMaxPoolNd):
    """The maxima of as many windows as give images the output size."""

    _pool = functional.adaptive_max_pool2d


class AdaptiveMaxPool3d(_AdaptiveMaxPoolNd):
    """The maxima of as many windows as give volumes the output size."""

    _pool = functional.adaptive_max_pool3d


@from_fields
class Upsample(Stateless):
    """Resizes sequences, images or volumes, as functional.interpolate does."""

    size: Any = None
    scale_factor: Any = None
    mode: str = "nearest"
    align_corners: bool | None = None
    recompute_scale_factor: bool | None = None

    def forward(self, input: Tensor) -> Tensor:
        return functional.interpolate(
            input,
            self.size,
            self.scale_factor,
            self.mode,
            self.align_corners,
            self.recompute_scale_factor,
        )


class UpsamplingNearest2d(Upsample):
    """Upsample in the nearest mode."""

    def __init__(self, size: Any = None, scale_factor: Any = None) -> None:
        super().__init__(size, scale_factor)


class UpsamplingBilinear2d(Upsample):
    """Upsample in the bilinear mode, with the corners aligned."""

    def __init__(self, size: Any = None, scale_factor: Any = None) -> None:
        super().__init__(size, scale_factor, "bilinear", True)


@from_fields
class Flatten(Stateless):
    """Joins a range of dimensions into one."""

    start_dim: int = 1
    end_dim: int = -1

    def forward(self, input: Tensor) -> Tensor:
        return functional.flatten(input, self.start_dim, self.end_dim)


@from_fields
class Unflatten(Stateless):
    """Splits one dimension into several."""

    dim: int
    unflattened_size: Any

    def forward(self, input: Tensor) -> Tensor:
        return functional.unflatten(input, self.dim, self.unflattened_size)


class Identity(Layer):
    """Returns its input. It accepts any arguments, so it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Tensor) -> Tensor:
        return input
