"""Every registered op, and PyTorch's arguments for those that have more than the op does."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .. import _ops, _types
from .._ops import OPS
from .._tensor import Tensor
from .._types import refuse


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    return OPS["relu_" if inplace else "relu"](input)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    result = OPS["dropout"](input, p, bool(training))
    if not inplace:
        return result
    return input.copy_(result) if training and p > 0 else input


def softmax(input: Tensor, dim: int | None = None, *, dtype: _types.dtype | None = None) -> Tensor:
    if dim is None:
        dim = 0 if input.dim() in (0, 1, 3) else 1
    return OPS["softmax"](input if dtype is None else input.to(dtype), dim)


def max_pool2d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    refuse("max_pool2d", return_indices=return_indices)
    return OPS["max_pool2d"](input, kernel_size, stride, padding, dilation, ceil_mode)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: None = None,
    ignore_index: int = -100,
    reduce: None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    refuse(
        "cross_entropy",
        weight=weight,
        size_average=size_average is not None,
        reduce=reduce is not None,
        label_smoothing=label_smoothing != 0,
    )
    return OPS["cross_entropy"](input, target, ignore_index, reduction)


for _name, _op in OPS.items():
    globals().setdefault(_name, _op)


def __getattr__(name: str) -> Callable[..., Tensor]:
    return _ops.missing_attribute(__name__, name)
