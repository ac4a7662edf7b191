"""The bases of the layers that have weights. Libraries subclass _ConvNd and _ConvTransposeNd."""

from __future__ import annotations

import functools
import math
from typing import Any

from .. import _types
from .._creation import zeros
from .._tensor import Tensor
from . import init
from .layer import Builtin, Layer
from .module import Parameter


class _Weighted(Builtin):
    weight: Parameter
    bias: Parameter | None

    def _create(self, shape: tuple[int, ...], outputs: int, bias: bool, **keywords: Any) -> None:
        self.weight = Parameter(zeros(shape, **keywords))
        self.register_parameter("bias", Parameter(zeros(outputs, **keywords)) if bias else None)
        self.reset_parameters()

    def _fan_in(self) -> int:
        return math.prod(self.weight.shape[1:])

    def reset_parameters(self) -> None:
        """Draws the weight and the bias uniformly within 1 / sqrt(fan in) of zero."""
        bound = 1 / math.sqrt(fan_in) if (fan_in := self._fan_in()) else 0
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                init.uniform_(parameter, -bound, bound)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, bias={self.bias is not None}"


class _Table(Builtin):
    sparse = False

    def _create(
        self,
        shape: tuple[int, int],
        padding_idx: int | None,
        rows: Tensor | None,
        frozen: bool,
        device: Any,
        dtype: _types.dtype | None,
    ) -> None:
        _types.refuse(type(self).__name__, sparse=self.sparse)
        self.num_embeddings, self.embedding_dim = count, _ = shape
        if padding_idx is not None and not -count <= padding_idx < count:
            raise ValueError(f"padding_idx {padding_idx} is not among {count} rows")
        if rows is not None and rows.shape != shape:
            raise ValueError(f"the weight is {list(rows.shape)}, and not of the sizes given")
        self.padding_idx = None if padding_idx is None else padding_idx % count
        values = zeros(shape, device=device, dtype=dtype) if rows is None else rows
        self.weight = Parameter(values, requires_grad=not frozen)
        if rows is None:
            self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws standard normal vectors, and zeroes that of padding_idx."""
        init.normal_(self.weight)
        self._fill_padding_idx_with_zero()

    def _fill_padding_idx_with_zero(self) -> None:
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx] = 0

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{self.num_embeddings}, {self.embedding_dim}{padding}"


class _ConvNd(_Weighted, Layer):
    _shown = (
        "in_channels",
        "out_channels",
        "kernel_size",
        "stride",
        "padding",
        "dilation",
        "groups",
    )
    transposed = False
    output_padding: Any = 0

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: tuple[int, ...],
        stride: tuple[int, ...],
        padding: Any,
        dilation: tuple[int, ...],
        transposed: bool,
        output_padding: tuple[int, ...],
        groups: int,
        bias: bool,
        padding_mode: str,
        device: Any = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__()
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(f"groups={groups} must be positive and divide both channel counts")
        if isinstance(padding, str) and (
            transposed
            or padding not in ("same", "valid")
            or (padding == "same" and max(stride) > 1)
        ):
            raise ValueError(
                f"padding={padding!r} is unknown, or does not go with this layer's stride"
            )
        if padding_mode != "zeros" and (
            transposed or padding_mode not in ("reflect", "replicate", "circular")
        ):
            raise ValueError(f"this layer has no padding_mode {padding_mode!r}")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride, self.dilation = kernel_size, stride, dilation
        self.padding, self.padding_mode = padding, padding_mode
        self.transposed, self.output_padding = transposed, output_padding
        first, second = (in_channels, out_channels) if transposed else (out_channels, in_channels)
        shape = (first, second // groups, *kernel_size)
        self._create(shape, out_channels, bias, device=device, dtype=dtype)

    @functools.cached_property
    def _reversed_padding_repeated_twice(self) -> list[int]:
        """The padding as functional.pad takes it."""
        amounts: list[int] = []
        for axis in reversed(range(len(self.kernel_size))):
            if self.padding == "same":
                span = self.dilation[axis] * (self.kernel_size[axis] - 1)
                amounts += [span // 2, span - span // 2]
            else:
                amounts += [0 if self.padding == "valid" else self.padding[axis]] * 2
        return amounts


class _ConvTransposeNd(_ConvNd):
    transposed = True

    def _output_padding(
        self,
        input: Tensor,
        output_size: Any,
        stride: Any,
        padding: Any,
        kernel_size: Any,
        num_spatial_dims: int,
        dilation: Any = None,
    ) -> Any:
        """The output padding that gives the result this size."""
        if output_size is None:
            return self.output_padding
        if len(output_size) not in (num_spatial_dims, input.dim()):
            raise ValueError(f"output_size must have {num_spatial_dims} or {input.dim()} numbers")
        extra = []
        for axis in range(-num_spatial_dims, 0):
            span = (dilation[axis] if dilation else 1) * (kernel_size[axis] - 1) + 1
            least = (input.size(axis) - 1) * stride[axis] - 2 * padding[axis] + span
            extra.append(output_size[axis] - least)
            if type(extra[-1]) is int and not 0 <= extra[-1] < stride[axis]:
                most = least + stride[axis] - 1
                raise _types.ArgumentError(
                    f"output_size has {output_size[axis]}, not from {least} to {most}"
                )
        return extra
