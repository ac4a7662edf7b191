"""Activations and dropout.

dropout, softmax and log_softmax run in every step of a model, so they are plain functions, and a
__torch_function__ sees the op that they call."""

from __future__ import annotations

from ... import _types
from ..._ops import OPS, public
from ..._tensor import Tensor

__all__ = [
    "dropout",
    "dropout1d",
    "dropout3d",
    "feature_alpha_dropout",
    "gumbel_softmax",
    "log_softmax",
    "rrelu",
    "rrelu_",
    "softmax",
    "softmin",
]

_SELU_LOWEST = -1.7580993408473766


def _softmax_dim(input: Tensor, dim: int | None) -> int:
    return dim if dim is not None else 0 if input.dim() in (0, 1, 3) else 1


def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _types.dtype | None = None
) -> Tensor:
    """exp(input) over its sum along dim, after a conversion to dtype."""
    return input.softmax(_softmax_dim(input, dim), dtype)


def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _types.dtype | None = None
) -> Tensor:
    """The logarithm of softmax, computed without overflow."""
    return input.log_softmax(_softmax_dim(input, dim), dtype)


@public
def softmin(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _types.dtype | None = None
) -> Tensor:
    """The softmax of -input."""
    return softmax(-input, dim, dtype=dtype)


@public
def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """A Gumbel-softmax draw at temperature tau, one-hot if `hard`. `eps` has no effect."""
    return OPS["gumbel_softmax"](logits, tau, hard, dim)


@public
def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Tensor:
    """leaky_relu whose slopes are drawn from lower to upper in training, and else are the mean."""
    if lower > upper:
        raise _types.ArgumentError(f"rrelu: lower is {lower}, which exceeds upper, {upper}")
    if not training:
        return OPS["leaky_relu_" if inplace else "leaky_relu"](input, (lower + upper) / 2)
    slopes = OPS["uniform_like"](input, lower, upper).masked_fill_(input > 0, 1)
    return input.mul_(slopes) if inplace else input * slopes


@public
def rrelu_(
    input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False
) -> Tensor:
    """rrelu in place."""
    return rrelu(input, lower, upper, training, True)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zeroes each element with probability p, and divides the rest by 1 - p."""
    result = OPS["dropout"](input, p, bool(training))
    if not inplace:
        return result
    return input.copy_(result) if training and p > 0 else input


def _drop_channels(input: Tensor, p: float, training: bool, inplace: bool, batched: bool) -> Tensor:
    op = OPS["dropout2d_" if inplace else "dropout2d"]
    if batched:
        return op(input, p, bool(training))
    result = op(input.unsqueeze(0), p, bool(training))
    return input if inplace else result.squeeze(0)


@public
def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Dropout of whole channels of [batch, channels, length] or [channels, length]."""
    if input.dim() not in (2, 3):
        raise _types.ArgumentError(f"dropout1d takes 2 or 3 dimensions, not {input.dim()}")
    return _drop_channels(input, p, training, inplace, input.dim() == 3)


@public
def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Dropout of whole channels of [batch, channels, d, h, w] or [channels, d, h, w]."""
    return _drop_channels(input, p, training, inplace, input.dim() == 5)


@public
def feature_alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """alpha_dropout of whole channels of [batch, channels, ...]."""
    if not 0 <= p <= 1:
        raise _types.ArgumentError(f"a dropout probability is from 0 to 1, not {p}")
    if not training or p == 0:
        return input
    if input.dim() < 2:
        raise _types.ArgumentError("feature_alpha_dropout needs at least 2 dimensions")
    dropped = input.new_empty((*input.shape[:2], *[1] * (input.dim() - 2))).bernoulli_(p).bool()
    scale = ((1 - p) * (1 + p * _SELU_LOWEST**2)) ** -0.5 if p < 1 else 0
    result = (input.masked_fill(dropped, _SELU_LOWEST) - p * _SELU_LOWEST) * scale
    return input.copy_(result) if inplace else result
