"""Clipping gradients."""

from __future__ import annotations

import math
from collections.abc import Iterable

from ..._core import transient_grad
from ..._creation import zeros
from ..._ops import OPS
from ..._symbolic import is_capturing
from ..._tensor import Tensor, as_tuple
from ...autograd import no_grad

__all__ = ["clip_grad_norm_", "clip_grad_value_"]


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    parameters = as_tuple(parameters)
    if any(map(transient_grad, parameters)):
        raise RuntimeError("a parameter steps in backward, which leaves no gradient to clip")
    return [gradient for x in parameters if (gradient := x.grad) is not None]


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scales the gradients down to a joint norm of at most max_norm, and returns the old norm."""
    gradients = _gradients(parameters)
    if not gradients:
        return zeros(())
    with no_grad():
        total = OPS["total_norm"](gradients, float(norm_type))
        if error_if_nonfinite and not math.isfinite(total):
            raise RuntimeError(f"the gradients' norm is {total.item()}, so it cannot be clipped")
        scale = OPS["clip_coefficient"](total, max_norm)
        for gradient in gradients if is_capturing() or scale != 1 else ():
            gradient.mul_(scale)
    return total


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    with no_grad():
        for gradient in _gradients(parameters):
            gradient.clamp_(-clip_value, clip_value)
