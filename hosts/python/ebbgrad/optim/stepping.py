"""Optimizers that update each parameter on its own, and so can also do it during backward."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from .. import _core
from .._tensor import Tensor
from .._types import float32, int16, refuse
from ..autograd import enable_grad
from .capturing import guarded
from .optimizer import Group, Optimizer

Work = list[tuple[Group, list[Tensor]]]

# Apart from the optimizers, so that a copy or a pickle of one has none. Hooks end with their entry.
_STEP_HOOKS: weakref.WeakKeyDictionary[Any, object] = weakref.WeakKeyDictionary()


def settings_from(arguments: dict[str, Any]) -> Group:
    """A constructor's locals() as the defaults of its groups, which have the arguments' names."""
    return {name: x for name, x in arguments.items() if name not in ("self", "params", "__class__")}


def gradient_of(parameter: Tensor) -> Tensor | None:
    """The parameter's gradient. Raises if it has none because a model no longer uses it."""
    if (gradient := parameter.grad) is None and "_replaced" in vars(parameter):
        raise RuntimeError(
            "load_state_dict(assign=True) has replaced this optimizer's parameters: "
            "make the optimizer after the load"
        )
    return gradient


class ParameterwiseOptimizer(Optimizer):
    """A 16-bit parameter has float32 state, and an int16 remainder for what rounding loses."""

    def _apply_steps(self, work: Work, steps: int) -> None:
        """Updates those of the parameters that have a gradient, and adds `steps` to the count."""
        raise NotImplementedError

    def _is_remainder(self, key: str) -> bool:
        return key == "remainder"

    def _fit_state(self, key: str, value: Tensor, parameter: Tensor) -> Tensor:
        if self._is_remainder(key):
            return value.to(int16)
        return value.to(float32 if parameter.dtype._is_narrow else parameter.dtype)

    def _check_group(self, group: Group) -> None:
        if group.get("differentiable"):
            refuse(type(self).__name__, differentiable=True)
        if isinstance(rate := group.get("lr"), Tensor) and rate.numel() != 1:
            raise ValueError(f"a Tensor lr must have one element, not {rate.numel()}")

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates the parameters. Returns the loss that `closure`, if given, computes first."""
        with enable_grad():
            loss = closure() if closure else None
        self._apply_steps([(group, group["params"]) for group in self.param_groups], steps=1)
        self._forget_updates()
        return loss

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Releases the parameters' gradients, or else fills them with zeros."""
        super().zero_grad(set_to_none)
        self._forget_updates()

    @guarded
    def _step_one(self, group: Group, parameter: Tensor) -> None:
        self._apply_steps([(group, [parameter])], steps=0)

    def _forget_updates(self) -> None:
        if self in _STEP_HOOKS:
            _core.reset_step_hooks(_STEP_HOOKS[self])

    def step_in_backward(self, enabled: bool = True) -> None:
        """Makes backward update each parameter as soon as its gradient is whole, and release that.
        step() then only ends the step. One that fails may have changed some parameters. Clipping,
        create_graph and a parameter's second gradient in one step raise."""
        _STEP_HOOKS.pop(self, None)
        if not enabled:
            return
        optimizer = weakref.proxy(self)  # the hooks must not keep it alive
        members = [(n, x) for n, group in enumerate(self.param_groups) for x in group["params"]]

        def step_one(index: int) -> None:
            number, parameter = members[index]
            optimizer._step_one(optimizer.param_groups[number], parameter)

        _STEP_HOOKS[self] = _core.create_step_hooks(tuple(x for _, x in members), step_one)
