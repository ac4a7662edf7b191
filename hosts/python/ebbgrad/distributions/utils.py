"""What distributions share in handling their parameters."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Real
from typing import Any, Generic, TypeVar

from .._creation import as_tensor
from .._functions.shapes import broadcast_tensors
from .._tensor import Tensor
from .._types import finfo, get_default_dtype
from ..autograd import enable_grad

Value = TypeVar("Value")


class lazy_property(Generic[Value]):
    """An attribute that is computed at its first use, with its gradient whatever the mode then."""

    def __init__(self, wrapped: Callable[[Any], Value]) -> None:
        self.wrapped, self.__doc__ = wrapped, wrapped.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        with enable_grad():
            value = vars(instance)[self.wrapped.__name__] = self.wrapped(instance)
        return value


def broadcast_all(*values: Tensor | float) -> tuple[Tensor, ...]:
    """Tensors of one shape. A number takes the dtype of the first tensor, if that is floating."""
    for x in values:
        if not isinstance(x, (Tensor, Real)):
            raise ValueError(f"a parameter must be a Tensor or a number, not {type(x).__name__}")
    dtype = next((x.dtype for x in values if isinstance(x, Tensor)), get_default_dtype())
    if not dtype.is_floating_point:
        dtype = get_default_dtype()
    tensors = (x if isinstance(x, Tensor) else as_tensor(x, dtype) for x in values)
    return tuple(broadcast_tensors(*tensors))


def clamp_probs(probs: Tensor) -> Tensor:
    """Keeps probabilities off 0 and 1, so that their logarithms are finite."""
    margin = finfo(probs.dtype).eps
    return probs.clamp(margin, 1 - margin)


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """The softmax over the last dimension, or the sigmoid of log-odds."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """The logarithms of probabilities, or of their odds."""
    probs = clamp_probs(probs)
    return probs.log() - (-probs).log1p() if is_binary else probs.log()


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    return value.sum(tuple(range(-dim, 0))) if dim else value
