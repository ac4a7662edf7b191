"""The hooks of an optimizer that steps in backward."""

from __future__ import annotations

import functools
import weakref
from typing import TYPE_CHECKING, Any

from .._core import transient_grad
from .._tensor import Tensor
from ..autograd import is_grad_enabled

if TYPE_CHECKING:
    from .optimizers import _FusedOptimizer


def _remove(hooks: list[tuple[Tensor, Any]]) -> None:
    for parameter, hook in hooks:
        hook.remove()
        transient_grad(parameter, False)


class StepHooks:
    """They do not keep their optimizer alive, and end with it."""

    def __init__(self, optimizer: _FusedOptimizer) -> None:
        self.optimizer = weakref.proxy(optimizer)
        self.done: set[int] = set()
        trained = [
            (number, x)
            for number, group in enumerate(optimizer.param_groups)
            for x in group["params"]
            if x.requires_grad
        ]
        if any(x.grad is not None or transient_grad(x) for _, x in trained):
            raise RuntimeError(
                "a parameter has a gradient, which cannot accumulate, "
                "or another optimizer that steps in backward"
            )
        hooks: list[tuple[Tensor, Any]] = []
        self.remove = weakref.finalize(optimizer, _remove, hooks)
        for number, x in trained:
            hooks.append(
                (x, x.register_post_accumulate_grad_hook(functools.partial(self.step, number)))
            )
            transient_grad(x, True)

    def step(self, group: int, parameter: Tensor) -> None:
        if id(parameter) in self.done:
            raise RuntimeError(
                "gradients cannot accumulate with step_in_backward, "
                "and this is a second backward since the last step or zero_grad"
            )
        if is_grad_enabled():
            raise RuntimeError("step_in_backward cannot serve a backward with create_graph")
        self.optimizer._apply([(self.optimizer.param_groups[group], [parameter])], steps=0)
        self.done.add(id(parameter))


# Apart from the optimizers, so that a copy or a pickle of one has none.
STEP_HOOKS: weakref.WeakKeyDictionary[Any, StepHooks] = weakref.WeakKeyDictionary()
