"""Optimizers. They keep PyTorch's param_groups and state; the library's update ops do the rest."""

from __future__ import annotations

import copy
import functools
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from .. import _core
from .._atomic import run_uninterrupted
from .._creation import zeros
from .._ops import OPS
from .._symbolic import is_capturing
from .._tensor import Tensor
from .._types import float32, int16, refuse
from ..autograd import enable_grad
from .capturing import OPTIMIZERS, guarded

Action = Callable[[], object]
Group = dict[str, Any]
Parameters = Iterable[Tensor] | Iterable[Group]


class Optimizer:
    _step_count = 0

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if "_init_group" in vars(cls) and hasattr(cls, "_update"):
            raise TypeError(f"{cls.__name__}._init_group would never be called: override step")
        if "step" in vars(cls):
            cls.step = guarded(cls.step)  # type: ignore[method-assign]

    def __init__(self, params: Parameters, defaults: Group) -> None:
        if isinstance(params, Tensor):
            raise TypeError("params must be an iterable of Tensors or dicts, not a Tensor")
        self.defaults = defaults
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[Group] = []
        given: list[Any] = list(params)
        if not given:
            raise ValueError("optimizer got an empty parameter list")
        # Nothing else edits the groups meanwhile, so a group per parameter needs no quadratic time.
        self._members: set[int] = set()
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)
        del self._members
        OPTIMIZERS.add(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        OPTIMIZERS.add(self)

    def _check_group(self, group: Group) -> None:
        """Raises for a setting that is out of range."""

    def _update_op(self) -> _core.Op | None:
        return None

    def add_param_group(self, param_group: Group) -> None:
        given = param_group["params"]
        if isinstance(given, (set, frozenset)):
            raise TypeError("the order of a set changes from run to run: give a list of parameters")
        parameters = [given] if isinstance(given, Tensor) else list(given)
        named = {}
        if parameters and all(isinstance(pair, tuple) for pair in parameters):
            named["param_names"] = [name for name, _ in parameters]
            parameters = [parameter for _, parameter in parameters]
        for parameter in parameters:
            if not isinstance(parameter, Tensor):
                raise TypeError(f"can only optimize Tensors, not {type(parameter).__name__}")
            if not parameter.is_leaf:
                raise ValueError("can't optimize a non-leaf Tensor")
        new = set(map(id, parameters))
        members = self._members if "_members" in vars(self) else set(map(id, self._parameters()))
        if len(new) < len(parameters) or new & members:
            raise ValueError("a parameter appears more than once")
        group = {**self.defaults, **param_group, **named, "params": parameters}
        self._check_group(group)
        param_group.update(group)  # the caller's own dict is the group
        self.param_groups.append(param_group)
        members |= new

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
                number[key] if isinstance(key, Tensor) else key: state
                for key, state in self.state.items()
                if not isinstance(key, Tensor) or state
            },
            "param_groups": [
                {**group, "params": [number[parameter] for parameter in group["params"]]}
                for group in self.param_groups
            ],
        }

    def _fit_state(self, key: str, value: Tensor, parameter: Tensor) -> Tensor:
        return value.to(parameter.dtype)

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
        state = {parameter_of.get(number, number): x for number, x in saved["state"].items()}
        for parameter in parameter_of.values():
            values = state.get(parameter, {})
            for key, value in values.items():
                if isinstance(value, Tensor) and key != "step":
                    values[key] = self._fit_state(key, value, parameter)
        self.__setstate__({"state": defaultdict(dict, state), "param_groups": groups})


class _Update:
    """An update op, and what its descriptor says of the state: each tensor's name, with any setting
    without which there is none, and whether it is a remainder; and whether steps are counted."""

    def __init__(self, name: str) -> None:
        self.op = _core.Op(name, in_place=True)
        self.states, self.counts_steps = _core.describe_update(self.op)


_describe = functools.cache(_Update)


def _plan(
    update: _Update,
    group: Group,
    parameter: Tensor,
    gradient: Tensor,
    old: dict[str, Any],
    changes: list[Action],
) -> tuple[Any, ...]:
    """The update's arguments. Adds to `changes` what must then happen to the state, in place."""
    state = dict(old) if old else {"step": zeros((), device="cpu")} if update.counts_steps else {}
    step: Any = 1
    tensors = []
    for name, condition, is_remainder in update.states:
        if is_remainder:
            if parameter.dtype._is_narrow and name not in state:
                state[name] = _core.zero_remainder(parameter)
            tensors.append(state.get(name))
            continue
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
            count = state["step"] + 1
            step = int(count)
            if isinstance(count, Tensor):
                changes.append(functools.partial(OPS["copy_"], state["step"], count))
            else:
                state["step"] = count
    changes.append(functools.partial(old.update, state))
    return (group, step, parameter, gradient, *tensors)


# Apart from the optimizers, so that a copy or a pickle of one has none. Hooks end with their entry.
_STEP_HOOKS: weakref.WeakKeyDictionary[Any, object] = weakref.WeakKeyDictionary()


class _FusedOptimizer(Optimizer):
    """The optimizer of an update op. A subclass names the op, and gives each of its settings a
    default. All parameters are updated in one call, so that a step happens whole or not at all."""

    _update: str
    _lacking: tuple[str, ...] = ("foreach", "differentiable", "fused")

    def _update_op(self) -> _core.Op:
        return _describe(self._update).op

    def _fit_state(self, key: str, value: Tensor, parameter: Tensor) -> Tensor:
        if any(
            name == key and is_remainder for name, _, is_remainder in _describe(self._update).states
        ):
            return value.to(int16)
        return value.to(float32 if parameter.dtype._is_narrow else parameter.dtype)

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
        changes: list[Action] = []
        states = {}
        for group, parameters in work:
            self._check_group(group)  # a script may have changed it
            for parameter in parameters:
                if (gradient := parameter.grad) is not None:
                    state = states[parameter] = self.state.get(parameter, {})
                    calls.append(_plan(update, group, parameter, gradient, state, changes))
                elif "_replaced" in vars(parameter):
                    raise RuntimeError(
                        "load_state_dict(assign=True) has replaced this optimizer's parameters: "
                        "make the optimizer after the load"
                    )
        run_uninterrupted(
            [
                functools.partial(_core.apply_updates, type(self).__name__, update.op, (*calls,)),
                *changes,
                functools.partial(self.state.update, states),
                functools.partial(vars(self).update, _step_count=self._step_count + steps),
            ]
        )

    def zero_grad(self, set_to_none: bool = True) -> None:
        super().zero_grad(set_to_none)
        self._forget_updates()

    @guarded
    def _step_one(self, group: Group, parameter: Tensor) -> None:
        self._apply([(group, [parameter])], steps=0)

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
                maximize=False,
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
        defaults["maximize"] = False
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

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:  # the state may be Adam's
            group["decoupled_weight_decay"] = True
