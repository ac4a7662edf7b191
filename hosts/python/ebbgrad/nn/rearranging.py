"""Layers that move elements about: padding, shuffles and im2col."""

from __future__ import annotations

from typing import Any

from .._tensor import Tensor
from . import functional
from ._tuples import _ntuple
from .layer import Layer, Stateless, from_fields


class _PadNd(Layer):
    _shown: tuple[str, ...] = ("padding",)
    _axes: int
    _mode: str

    def __init__(self, padding: Any) -> None:
        super().__init__()
        self.padding = _ntuple(2 * self._axes)(padding)

    def forward(self, input: Tensor) -> Tensor:
        return functional.pad(input, self.padding, self._mode)


class _ConstantPadNd(_PadNd):
    _shown = ("padding", "value")

    def __init__(self, padding: Any, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def forward(self, input: Tensor) -> Tensor:
        return functional.pad(input, self.padding, "constant", self.value)


class ConstantPad1d(_ConstantPadNd):
    """Pads sequences with a value."""

    _axes = 1


class ConstantPad2d(_ConstantPadNd):
    """Pads images with a value."""

    _axes = 2


class ConstantPad3d(_ConstantPadNd):
    """Pads volumes with a value."""

    _axes = 3


class ZeroPad1d(ConstantPad1d):
    """Pads sequences with zeros."""

    def __init__(self, padding: Any) -> None:
        super().__init__(padding, 0.0)


class ZeroPad2d(ConstantPad2d):
    """Pads images with zeros."""

    def __init__(self, padding: Any) -> None:
        super().__init__(padding, 0.0)


class ZeroPad3d(ConstantPad3d):
    """Pads volumes with zeros."""

    def __init__(self, padding: Any) -> None:
        super().__init__(padding, 0.0)


class ReflectionPad1d(_PadNd):
    """Pads sequences with their mirror image."""

    _axes, _mode = 1, "reflect"


class ReflectionPad2d(_PadNd):
    """Pads images with their mirror image."""

    _axes, _mode = 2, "reflect"


class ReflectionPad3d(_PadNd):
    """Pads volumes with their mirror image."""

    _axes, _mode = 3, "reflect"


class ReplicationPad1d(_PadNd):
    """Pads sequences with copies of their edge."""

    _axes, _mode = 1, "replicate"


class ReplicationPad2d(_PadNd):
    """Pads images with copies of their edge."""

    _axes, _mode = 2, "replicate"


class ReplicationPad3d(_PadNd):
    """Pads volumes with copies of their edge."""

    _axes, _mode = 3, "replicate"


class CircularPad1d(_PadNd):
    """Pads sequences with their opposite side."""

    _axes, _mode = 1, "circular"


class CircularPad2d(_PadNd):
    """Pads images with their opposite side."""

    _axes, _mode = 2, "circular"


class CircularPad3d(_PadNd):
    """Pads volumes with their opposite side."""

    _axes, _mode = 3, "circular"


@from_fields
class PixelShuffle(Stateless):
    """[..., channels * r * r, h, w] as [..., channels, h * r, w * r]."""

    upscale_factor: int

    def forward(self, input: Tensor) -> Tensor:
        return functional.pixel_shuffle(input, self.upscale_factor)


@from_fields
class PixelUnshuffle(Stateless):
    """The inverse of PixelShuffle."""

    downscale_factor: int

    def forward(self, input: Tensor) -> Tensor:
        return functional.pixel_unshuffle(input, self.downscale_factor)


@from_fields
class ChannelShuffle(Stateless):
    """Interleaves groups of channels."""

    groups: int

    def forward(self, input: Tensor) -> Tensor:
        return functional.channel_shuffle(input, self.groups)


@from_fields
class Unfold(Stateless):
    """im2col: the windows of images as columns."""

    kernel_size: Any
    dilation: Any = 1
    padding: Any = 0
    stride: Any = 1

    def forward(self, input: Tensor) -> Tensor:
        return functional.unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)


@from_fields
class Fold(Stateless):
    """col2im: adds each of Unfold's columns to its window of an image."""

    output_size: Any
    kernel_size: Any
    dilation: Any = 1
    padding: Any = 0
    stride: Any = 1

    def forward(self, input: Tensor) -> Tensor:
        return functional.fold(
            input, self.output_size, self.kernel_size, self.dilation, self.padding, self.stride
        )
