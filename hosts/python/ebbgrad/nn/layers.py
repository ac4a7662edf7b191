"""Linear, embedding and convolution layers."""

from __future__ import annotations

import math
from typing import Any, Self

from .. import _types
from .._creation import zeros
from .._tensor import Tensor
from . import functional, init
from .layer import Layer
from .module import Module, Parameter


class _Weighted(Layer):
    weight: Parameter
    bias: Parameter | None

    def _create(self, shape: tuple[int, ...], outputs: int, bias: bool, **keywords: Any) -> None:
        self.weight = Parameter(zeros(shape, **keywords))
        self.register_parameter("bias", Parameter(zeros(outputs, **keywords)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        fan_in = math.prod(self.weight.shape[1:])
        bound = 1 / math.sqrt(fan_in) if fan_in else 0
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                init.uniform_(parameter, -bound, bound)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, bias={self.bias is not None}"


class Linear(_Weighted):
    _shown = ("in_features", "out_features")

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self._create((out_features, in_features), out_features, bias, device=device, dtype=dtype)

    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input, self.weight, self.bias)


class Embedding(Module):
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Any = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__()
        _types.refuse("Embedding", sparse=sparse)
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise ValueError(f"padding_idx {padding_idx} is not among {num_embeddings} rows")
        if _weight is not None and _weight.shape != (num_embeddings, embedding_dim):
            raise ValueError(f"the weight is {list(_weight.shape)}, and not of the sizes given")
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings
        self.max_norm, self.norm_type, self.scale_grad_by_freq = (
            max_norm,
            norm_type,
            scale_grad_by_freq,
        )
        rows = (
            zeros(num_embeddings, embedding_dim, device=device, dtype=dtype)
            if _weight is None
            else _weight
        )
        self.weight = Parameter(rows, requires_grad=not _freeze)
        if _weight is None:
            self.reset_parameters()

    @classmethod
    def from_pretrained(cls, embeddings: Tensor, freeze: bool = True, **keywords: Any) -> Self:
        count, width = embeddings.shape
        return cls(count, width, _weight=embeddings, _freeze=freeze, **keywords)

    def reset_parameters(self) -> None:
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx] = 0

    def forward(self, input: Tensor) -> Tensor:
        return functional.embedding(
            input,
            self.weight,
            self.padding_idx,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
        )

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}"


class _Convolution(_Weighted):
    _shown = (
        "in_channels",
        "out_channels",
        "kernel_size",
        "stride",
        "padding",
        "dilation",
        "groups",
    )
    _axes = 2
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__()
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(f"groups={groups} must be positive and divide both channel counts")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride, self.dilation = map(
            self._per_axis, (kernel_size, stride, dilation)
        )
        self.padding, self.padding_mode = (
            padding if isinstance(padding, str) else self._per_axis(padding),
            padding_mode,
        )
        if isinstance(padding, str) and (
            self.transposed
            or padding not in ("same", "valid")
            or (padding == "same" and max(self.stride) > 1)
        ):
            raise ValueError(
                f"padding={padding!r} is unknown, or does not go with this layer's stride"
            )
        if padding_mode not in (
            "zeros",
            *(() if self.transposed else ("reflect", "replicate", "circular")),
        ):
            raise ValueError(f"this layer has no padding_mode {padding_mode!r}")
        channels = (
            (in_channels, out_channels // groups)
            if self.transposed
            else (out_channels, in_channels // groups)
        )
        self._create((*channels, *self.kernel_size), out_channels, bias, device=device, dtype=dtype)

    def _per_axis(self, value: Any) -> tuple[int, ...]:
        values = tuple(value) if isinstance(value, (tuple, list)) else (value,)
        return values * self._axes if len(values) == 1 else values

    def _amounts(self) -> list[int]:
        amounts: list[int] = []
        for axis in reversed(range(self._axes)):
            span = (
                self.dilation[axis] * (self.kernel_size[axis] - 1) if self.padding == "same" else 0
            )
            amounts += (
                [span // 2, span - span // 2]
                if isinstance(self.padding, str)
                else [self.padding[axis]] * 2
            )
        return amounts

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding: Any = self.padding
        if self.padding_mode != "zeros":
            input, padding = functional.pad(input, self._amounts(), self.padding_mode), 0
        convolve = functional.conv1d if self._axes == 1 else functional.conv2d
        return convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)


class Conv1d(_Convolution):
    _axes = 1


class Conv2d(_Convolution):
    pass


class ConvTranspose2d(_Convolution):
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Any = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            padding,
            dilation,
            groups,
            bias,
            padding_mode,
            device,
            dtype,
        )
        self.output_padding = self._per_axis(output_padding)

    def forward(self, input: Tensor, output_size: Any = None) -> Tensor:
        extra: Any = self.output_padding
        if output_size is not None:
            axes = zip(
                output_size[-2:],
                input.shape[-2:],
                self.kernel_size,
                self.stride,
                self._per_axis(self.padding),
                self.dilation,
                strict=True,
            )
            extra = [
                wanted - ((size - 1) * stride - 2 * padding + dilation * (kernel - 1) + 1)
                for wanted, size, kernel, stride, padding, dilation in axes
            ]
        return functional.conv_transpose2d(
            input,
            self.weight,
            self.bias,
            self.stride,
            self.padding,
            extra,
            self.groups,
            self.dilation,
        )
