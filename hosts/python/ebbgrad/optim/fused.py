"""Optimizers whose arithmetic is one of the library's update ops."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from .. import _core
from .._atomic import run_uninterrupted
from .._creation import zeros
from .._ops import OPS
from .._symbolic import is_capturing
from .._tensor import Tensor
from .._types import float32
from .optimizer import Group
from .stepping import ParameterwiseOptimizer, Work, gradient_of

Action = Callable[[], object]
Call = tuple[Any, ...]  # a group, a step, and the op's inputs


def scalar(value: float = 0) -> Tensor:
    """A number in a parameter's state, as PyTorch keeps one."""
    return zeros((), dtype=float32, device="cpu").fill_(value)


class Update:
    """An update op, and what its descriptor says of the state: each tensor's name, with any setting
    without which there is none, and whether it is a remainder; and whether steps are counted."""

    def __init__(self, name: str) -> None:
        self.op = _core.Op(name, in_place=True)
        self.states, self.counts_steps = _core.describe_update(self.op)


describe = functools.cache(Update)


def plan(
    update: Update,
    group: Group,
    parameter: Tensor,
    gradient: Tensor,
    old: dict[str, Any],
    changes: list[Action],
) -> Call:
    """The update's arguments. Adds to `changes` what must then happen to the state, in place."""
    state = dict(old) if old else {"step": scalar()} if update.counts_steps else {}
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


class _FusedOptimizer(ParameterwiseOptimizer):
    """The optimizer of an update op. A subclass names the op, and gives each of its settings a
    default. All parameters that have the same op are updated in one call, so that their step
    happens whole or not at all."""

    _update: str

    def _update_of(self, group: Group) -> Update:
        return describe(self._update)

    def _update_op(self) -> _core.Op:
        return describe(self._update).op

    def _is_remainder(self, key: str) -> bool:
        return any(name == key and flag for name, _, flag in describe(self._update).states)

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        _core.check_settings(type(self).__name__, self._update_of(group).op, group)

    def _adjust(self, call: Call, state: dict[str, Any], changes: list[Action]) -> Call:
        """For an optimizer with state that the op knows nothing of. `state` is not yet changed."""
        return call

    def _apply_steps(self, work: Work, steps: int) -> None:
        plans: dict[Update, tuple[list[Call], list[Action], dict[Tensor, dict[str, Any]]]]
        plans = defaultdict(lambda: ([], [], {}))
        for group, parameters in work:
            self._check_group(group)  # a script may have changed it
            update = self._update_of(group)
            calls, changes, states = plans[update]
            for parameter in parameters:
                if (gradient := gradient_of(parameter)) is not None:
                    state = states[parameter] = self.state.get(parameter, {})
                    call = plan(update, group, parameter, gradient, state, changes)
                    calls.append(self._adjust(call, state, changes))
        actions: list[Action] = []
        for update, (calls, changes, states) in plans.items():
            actions += [
                functools.partial(_core.apply_updates, type(self).__name__, update.op, (*calls,)),
                *changes,
                functools.partial(self.state.update, states),
            ]
        actions.append(functools.partial(vars(self).update, _step_count=self._step_count + steps))
        run_uninterrupted(actions)
