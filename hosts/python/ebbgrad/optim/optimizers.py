"""Optimizers. They keep PyTorch's param_groups and state; the library's update ops do the rest."""

from __future__ import annotations

import copy
import functools
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from .. import _core
from .._creation import zeros
from .._symbolic import is_capturing
from .._tensor import Tensor
from .._types import refuse
from ..autograd import enable_grad

Group = dict[str, Any]
Parameters = Iterable[Tensor] | Iterable[Group]


class Optimizer:
    _step_count = 0

    def __init__(self, params: Parameters, defaults: Group) -> None:
        if isinstance(params, Tensor):
            raise TypeError("params must be an iterable of Tensors or dicts, not a Tensor")
        self.defaults = defaults
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[Group] = []
        given: list[Any] = list(params)
        if not given:
            raise ValueError("optimizer got an empty parameter list")
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def _check_group(self, group: Group) -> None:
        """Raises for a setting that is out of range."""

    def _update_op(self) -> _core.Op | None:
        return None

    def add_param_group(self, param_group: Group) -> None:
        given = param_group["params"]
        parameters = [given] if isinstance(given, Tensor) else list(given)
        known = set(map(id, self._parameters()))
        for parameter in parameters:
            if not isinstance(parameter, Tensor):
                raise TypeError(f"can only optimize Tensors, not {type(parameter).__name__}")
            if not parameter.is_leaf:
                raise ValueError("can't optimize a non-leaf Tensor")
            if id(parameter) in known:
                raise ValueError("a parameter appears more than once")
            known.add(id(parameter))
        group = {**self.defaults, **param_group, "params": parameters}
        self._check_group(group)
        self.param_groups.append(group)

    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self._parameters():
            parameter._clear_grad(set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        number = {parameter: index for index, parameter in enumerate(self._parameters())}
        return {
            "state": {
                number[parameter]: dict(state) for parameter, state in self.state.items() if state
            },
            "param_groups": [
                {**group, "params": [number[parameter] for parameter in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        saved = copy.deepcopy(state_dict)
        pairs = list(zip(saved["param_groups"], self.param_groups, strict=True))
        if any(len(old["params"]) != len(own["params"]) for old, own in pairs):
            raise ValueError("a loaded parameter group does not match the size of the optimizer's")
        groups = [{**own, **old, "params": own["params"]} for old, own in pairs]
        for group in groups:
            self._check_group(group)
        numbers = [number for old, _ in pairs for number in old["params"]]
        parameter_of = dict(zip(numbers, self._parameters(), strict=True))
        state = {parameter_of[number]: values for number, values in saved["state"].items()}
        for parameter, values in state.items():
            for key, value in values.items():
                if isinstance(value, Tensor) and key != "step":
                    values[key] = value.to(parameter.dtype)
        self.state, self.param_groups = defaultdict(dict, state), groups


class _Update:
    """An update op, and what its descriptor says of the state: each tensor's name, with any setting
    without which there is none; and whether the steps are counted."""

    def __init__(self, name: str) -> None:
        self.op = _core.Op(name, in_place=True)
        self.states, self.counts_steps = _core.describe_update(self.op)


_describe = functools.cache(_Update)


def _plan(
    update: _Update, group: Group, parameter: Tensor, gradient: Tensor, old: dict[str, Any] | None
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The update's arguments, and the parameter's state once it has been made."""
    state = dict(old) if old else {"step": zeros(())} if update.counts_steps else {}
    step: Any = 1
    tensors = []
    for name, condition in update.states:
        x = state[name] if old and not condition else state.get(name)
        if x is not None:
            step = 2  # all that an op which does not count them needs to know
        if condition and not group[condition]:
            x = None
        elif x is None:
            x = state[name] = _core.zero_state(parameter)
        tensors.append(x)
    if update.counts_steps:
        if is_capturing():  # a program must count its steps in the tensor that it shares
            step = state["step"].add_(1).long()
        else:
            state["step"] = state["step"] + 1
            step = int(state["step"])
    return (group, step, parameter, gradient, *tensors), state


# Apart from the optimizers, so that a copy or a pickle of one has none. Hooks end with their entry.
_STEP_HOOKS: weakref.WeakKeyDictionary[Any, object] = weakref.WeakKeyDictionary()


class _FusedOptimizer(Optimizer):
    """The optimizer of an update op. A subclass names the op, and gives each of its settings a
    default. All parameters are updated in one call, so that a step happens whole or not at all."""

    _update: str
    _lacking: tuple[str, ...] = ("maximize", "foreach", "differentiable", "fused")

    def _update_op(self) -> _core.Op:
        return _describe(self._update).op

    def _check_group(self, group: Group) -> None:
        for name in self._lacking:
            if name in group and group[name] is not False:
                refuse(type(self).__name__, **{name: group[name]})
        _core.check_settings(type(self).__name__, self._update_op(), group)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with enable_grad():
            loss = closure() if closure else None
        self._apply([(group, group["params"]) for group in self.param_groups], steps=1)
        self._forget_updates()
        return loss

    def _apply(self, work: list[tuple[Group, list[Tensor]]], steps: int) -> None:
        update = _describe(self._update)
        calls: list[tuple[Any, ...]] = []
        states = {}
        for group, parameters in work:
            self._check_group(group)  # a script may have changed it
            for parameter in parameters:
                gradient = parameter.grad
                if gradient is not None:
                    old = self.state.get(parameter)
                    call, states[parameter] = _plan(update, group, parameter, gradient, old)
                    calls.append(call)
        try:
            _core.apply_updates(type(self).__name__, update.op, tuple(calls))
        except KeyboardInterrupt:
            # Python delivers it as the call returns, when the parameters have already changed.
            self._commit(states, steps)
            raise
        self._commit(states, steps)

    def _commit(self, states: dict[Tensor, dict[str, Any]], steps: int) -> None:
        self.state.update(states)
        self._step_count += steps

    def zero_grad(self, set_to_none: bool = True) -> None:
        super().zero_grad(set_to_none)
        self._forget_updates()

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
            optimizer._apply([(optimizer.param_groups[number], [parameter])], steps=0)

        _STEP_HOOKS[self] = _core.create_step_hooks(tuple(x for _, x in members), step_one)


class SGD(_FusedOptimizer):
    _update = "sgd_update"

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        super().__init__(
            params,
            dict(
                lr=lr,
                momentum=momentum,
                dampening=dampening,
                weight_decay=weight_decay,
                nesterov=nesterov,
            ),
        )


class Adam(_FusedOptimizer):
    _update = "adam_update"
    _lacking = (*_FusedOptimizer._lacking, "amsgrad", "capturable")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        decoupled_weight_decay: bool = False,
    ) -> None:
        defaults = dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, amsgrad=amsgrad)
        super().__init__(params, {**defaults, "decoupled_weight_decay": decoupled_weight_decay})


class AdamW(Adam):
    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, decoupled_weight_decay=True)
