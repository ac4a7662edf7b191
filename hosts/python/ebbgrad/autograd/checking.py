"""Checking gradients against finite differences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .. import _core
from .._ops import OPS
from .._tensor import Tensor, as_tuple


class GradcheckError(RuntimeError):
    """A gradient differs from its finite difference."""


def _floating_results(func: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Tensor, ...]:
    return tuple(
        x for x in as_tuple(func(*arguments)) if isinstance(x, Tensor) and x.is_floating_point()
    )


def _needs_gradient(argument: Any) -> bool:
    return isinstance(argument, Tensor) and argument.requires_grad


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Compares the whole Jacobian for the inputs that need gradients, which must be float64."""
    arguments = as_tuple(inputs)

    checked = [x.requires_grad for x in _floating_results(func, arguments)]
    if not checked:
        return True

    def block(*moved: Tensor | None) -> Tensor:
        # The inputs themselves are moved, so the objects at hand serve.
        results = zip(_floating_results(func, arguments), checked, strict=True)
        return OPS["cat"](
            [x.double().flatten() for x, wanted in results if wanted or not any(checked)]
        )

    try:
        moved = tuple(x if _needs_gradient(x) else None for x in arguments)
        _core.gradcheck(block, moved, eps, atol, rtol, GradcheckError)
    except GradcheckError:
        if raise_exception:
            raise
        return False
    return True


def gradgradcheck(
    func: Callable[..., Any], inputs: Any, grad_outputs: Any = None, **keywords: Any
) -> bool:
    """gradcheck of the gradients, as functions of the inputs and of the results' gradients."""
    arguments = as_tuple(inputs)
    if grad_outputs is None:
        grad_outputs = [
            x.randn_like().requires_grad_()
            for x in _floating_results(func, arguments)
            if x.requires_grad
        ]
    upstream = as_tuple(grad_outputs)

    def gradients(*unused: Any) -> tuple[Tensor | None, ...]:
        roots = tuple(x for x in _floating_results(func, arguments) if x.requires_grad)
        return _core.backward(
            roots, upstream, tuple(filter(_needs_gradient, arguments)), True, True, True, False
        )

    return gradcheck(gradients, arguments + upstream, **keywords)
