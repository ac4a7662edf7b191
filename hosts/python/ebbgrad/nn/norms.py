"""Normalisation layers."""

from __future__ import annotations

import numbers
from typing import Any

from .. import _core, _types
from .._creation import ones, zeros
from .._tensor import Tensor
from . import functional, init
from .layer import Layer
from .module import Parameter


class _Norm(Layer):
    weight: Parameter | None
    bias: Parameter | None

    def _create(self, shape: Any, weight: bool, bias: bool, **keywords: Any) -> None:
        self.register_parameter("weight", Parameter(ones(shape, **keywords)) if weight else None)
        self.register_parameter(
            "bias", Parameter(zeros(shape, **keywords)) if weight and bias else None
        )

    def reset_parameters(self) -> None:
        for parameter, value in ((self.weight, 1), (self.bias, 0)):
            if parameter is not None:
                init.constant_(parameter, value)


def _as_shape(sizes: Any) -> tuple[int, ...]:
    return (int(sizes),) if isinstance(sizes, numbers.Integral) else tuple(sizes)


class LayerNorm(_Norm):
    _shown = ("normalized_shape", "eps", "elementwise_affine")

    def __init__(
        self,
        normalized_shape: Any,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__()
        self.normalized_shape, self.eps, self.elementwise_affine = (
            _as_shape(normalized_shape),
            eps,
            elementwise_affine,
        )
        self._create(self.normalized_shape, elementwise_affine, bias, device=device, dtype=dtype)
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return functional.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(_Norm):
    _shown = LayerNorm._shown

    def __init__(
        self,
        normalized_shape: Any,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Any = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__()
        self.normalized_shape, self.eps, self.elementwise_affine = (
            _as_shape(normalized_shape),
            eps,
            elementwise_affine,
        )
        self._create(self.normalized_shape, elementwise_affine, False, device=device, dtype=dtype)
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return functional.rms_norm(input, self.normalized_shape, self.weight, self.eps)


class GroupNorm(_Norm):
    _shown = ("num_groups", "num_channels", "eps", "affine")

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Any = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__()
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(
                f"num_groups={num_groups} must be positive and divide {num_channels} channels"
            )
        self.num_groups, self.num_channels, self.eps, self.affine = (
            num_groups,
            num_channels,
            eps,
            affine,
        )
        self._create(num_channels, affine, True, device=device, dtype=dtype)
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return functional.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class _BatchNorm(_Norm):
    _shown = ("num_features", "eps", "momentum", "affine", "track_running_stats")
    _version = 2
    _optional_state = ("num_batches_tracked",)  # version 1 of PyTorch's layer had none
    _ranks: tuple[int, ...]
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        self._create(num_features, affine, True, device=device, dtype=dtype)
        for name, buffer in (
            ("running_mean", zeros(num_features, device=device, dtype=dtype)),
            ("running_var", ones(num_features, device=device, dtype=dtype)),
            ("num_batches_tracked", zeros((), device=device, dtype=_types.int64)),
        ):
            self.register_buffer(name, buffer if track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        for buffer, value in (
            (self.running_mean, 0),
            (self.running_var, 1),
            (self.num_batches_tracked, 0),
        ):
            if buffer is not None:
                buffer.fill_(value)

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        if input.dim() not in self._ranks:
            raise ValueError(
                f"expected an input of {' or '.join(map(str, self._ranks))} dimensions, "
                f"and got {input.dim()}"
            )
        momentum, count = self.momentum or 0, self.num_batches_tracked
        if self.training and self.track_running_stats and count is not None:
            if not _core.get_settings()["recomputing"]:
                count.add_(1)
            if self.momentum is None:  # a plain average over all batches
                momentum = 1 / int(count)
        tracks = self.track_running_stats or not self.training
        mean, variance = (self.running_mean, self.running_var) if tracks else (None, None)
        return functional.batch_norm(
            input,
            mean,
            variance,
            self.weight,
            self.bias,
            self.training or mean is None,
            momentum,
            self.eps,
        )


class BatchNorm1d(_BatchNorm):
    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    _ranks = (4,)
