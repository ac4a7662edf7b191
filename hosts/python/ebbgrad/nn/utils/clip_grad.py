"""Clipping gradients. `foreach` chooses among GPU kernels in PyTorch, and has no effect here."""

from __future__ import annotations

import math
from collections.abc import Iterable

from ..._core import transient_grad
from ..._creation import zeros
from ..._ops import OPS
from ..._symbolic import is_capturing
from ..._tensor import Tensor, as_tuple
from ...autograd import no_grad

__all__ = ["clip_grad_norm_", "clip_grad_value_", "clip_grads_with_norm_", "get_total_norm"]


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    parameters = as_tuple(parameters)
    if any(map(transient_grad, parameters)):
        raise RuntimeError("a parameter steps in backward, which leaves no gradient to clip")
    return [gradient for x in parameters if (gradient := x.grad) is not None]


def get_total_norm(
    tensors: Tensor | Iterable[Tensor],
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of all the tensors' elements, as if they were one vector."""
    if not (tensors := as_tuple(tensors)):
        return zeros(())
    with no_grad():
        total = OPS["total_norm"](tensors, float(norm_type))
    if error_if_nonfinite and not math.isfinite(total):
        raise RuntimeError(f"the gradients' norm is {total.item()}, so it cannot be clipped")
    return total


def clip_grads_with_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    total_norm: Tensor,
    foreach: bool | None = None,
) -> None:
    """Scales the gradients by the factor that brings total_norm down to max_norm."""
    gradients = _gradients(parameters)
    with no_grad():
        scale = OPS["clip_coefficient"](total_norm, max_norm)
        for gradient in gradients if is_capturing() or scale != 1 else ():
            gradient.mul_(scale)


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scales the gradients down to a joint norm of at most max_norm, and returns the old norm."""
    parameters = as_tuple(parameters)
    total = get_total_norm(_gradients(parameters), norm_type, error_if_nonfinite)
    clip_grads_with_norm_(parameters, max_norm, total)
    return total


def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None
) -> None:
    """Clamps each element of each gradient to within clip_value of zero."""
    with no_grad():
        for gradient in _gradients(parameters):
            gradient.clamp_(-clip_value, clip_value)
