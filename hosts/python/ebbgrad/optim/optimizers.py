"""Optimizers. They keep the books; the arithmetic is the library's update ops."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from .._core import Op
from .._creation import zeros, zeros_like
from .._symbolic import is_capturing
from .._tensor import Tensor
from .._types import refuse
from ..autograd import enable_grad
from .step_hooks import STEP_HOOKS, StepHooks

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


class _FusedOptimizer(Optimizer):
    """Updates all parameters in one call, so that a step happens whole or not at all."""

    _update: str
    _lacking: tuple[str, ...] = ("maximize", "foreach", "differentiable", "fused")

    def _check_group(self, group: Group) -> None:
        refuse(type(self).__name__, **{name: group.get(name) for name in self._lacking})
        for name in ("lr", "weight_decay", "momentum", "eps"):
            if not group.get(name, 0) >= 0:
                raise ValueError(f"Invalid {name} value: {group[name]}")

    def _plan(self, parameter: Tensor, group: Group) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The op's arguments after the gradient, and the parameter's state once it has run."""
        raise NotImplementedError

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with enable_grad():
            loss = closure() if closure else None
        self._apply([(group, group["params"]) for group in self.param_groups], steps=1)
        self._forget_updates()
        return loss

    def _apply(self, work: list[tuple[Group, list[Tensor]]], steps: int) -> None:
        calls, states = [], {}
        for group, parameters in work:
            self._check_group(group)  # a script may have changed it
            for parameter in parameters:
                gradient = parameter.grad
                if gradient is not None:
                    arguments, states[parameter] = self._plan(parameter, group)
                    calls.append((parameter, gradient, *arguments))
        try:
            Op(self._update, in_place=True).apply_together(tuple(calls))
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
        if self in STEP_HOOKS:
            STEP_HOOKS[self].done.clear()

    def step_in_backward(self, enabled: bool = True) -> None:
        """Makes backward update each parameter as soon as its gradient is whole, and release that.
        step() then only ends the step. One that fails may have changed some parameters. Clipping,
        create_graph and a parameter's second gradient in one step raise."""
        if self in STEP_HOOKS:
            STEP_HOOKS.pop(self).remove()
        if enabled:
            STEP_HOOKS[self] = StepHooks(self)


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

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        if group["nesterov"] and (group["momentum"] <= 0 or group["dampening"] != 0):
            raise ValueError("Nesterov momentum requires a momentum and zero dampening")

    def _plan(self, parameter: Tensor, group: Group) -> tuple[tuple[Any, ...], dict[str, Any]]:
        state = dict(self.state.get(parameter, {}))
        first = state.get("momentum_buffer") is None
        if group["momentum"] and first:
            state["momentum_buffer"] = zeros_like(parameter)
        velocity = state["momentum_buffer"] if group["momentum"] else None
        settings = (group["momentum"], group["dampening"], bool(group["nesterov"]))
        return (velocity, group["lr"], group["weight_decay"], 1 if first else 2, *settings), state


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

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        if len(group["betas"]) != 2 or not all(0 <= beta < 1 for beta in group["betas"]):
            raise ValueError(f"Invalid betas: {group['betas']}")

    def _plan(self, parameter: Tensor, group: Group) -> tuple[tuple[Any, ...], dict[str, Any]]:
        state = self.state.get(parameter) or {
            "step": zeros(()),
            "exp_avg": zeros_like(parameter),
            "exp_avg_sq": zeros_like(parameter),
        }
        if is_capturing():  # a program must count its steps in the tensor that it shares
            step = state["step"].add_(1).long()
        else:
            state = {**state, "step": state["step"] + 1}
            step = int(state["step"])
        common = (group["lr"], group["weight_decay"], step)
        settings = (*group["betas"], group["eps"], bool(group["decoupled_weight_decay"]))
        return (state["exp_avg"], state["exp_avg_sq"], *common, *settings), state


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
