"""An optimizer's step inside a capture. A program repeats the step's ops, and not its Python: so
the step may change nothing but tensors, and the optimizer must stay as it was."""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from .._symbolic import CAPTURES, WATCHED, is_capturing
from .._tensor import Tensor

if TYPE_CHECKING:
    from .optimizer import Optimizer


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        value = [(key, x) for key, x in value.items() if not isinstance(x, dict) or x]
    if isinstance(value, (list, tuple)):
        return [leaf for part in value for leaf in _leaves(part)]
    return [value]


def _snapshot(optimizer: Optimizer) -> list[Any]:
    numbers = {
        name: x
        for name, x in vars(optimizer).items()
        if isinstance(x, (int, float)) and name != "_step_count"
    }
    return _leaves([optimizer.param_groups, optimizer.state, numbers])


def _settings(optimizer: Optimizer) -> list[Any]:
    leaves = _leaves([{**group, "params": None} for group in optimizer.param_groups])
    return [x for x in leaves if isinstance(x, (int, float, str))]


OPTIMIZERS: weakref.WeakSet[Optimizer] = weakref.WeakSet()
WATCHED.append(lambda: {id(optimizer): _settings(optimizer) for optimizer in OPTIMIZERS})


def _is_unchanged(optimizer: Optimizer, before: list[Any]) -> bool:
    now = _snapshot(optimizer)
    return len(now) == len(before) and all(
        a is b or (not isinstance(a, Tensor) and isinstance(b, (int, float, str)) and a == b)
        for a, b in zip(now, before, strict=True)
    )


def _guard_program(optimizer: Optimizer, before: list[Any]) -> None:
    held = weakref.ref(optimizer)

    def check() -> None:
        if (alive := held()) is not None and not _is_unchanged(alive, before):
            raise RuntimeError(
                "the optimizer's settings or state objects are not those that the program was "
                "captured with: capture it again, or return the gradients and step outside"
            )

    CAPTURES[threading.get_ident()].guards.append(check)


def guarded(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def guarded_step(self: Optimizer, *args: Any, **kwargs: Any) -> Any:
        if not is_capturing():
            return step(self, *args, **kwargs)
        now = _settings(self)
        was_changed = CAPTURES[threading.get_ident()].settings.get(id(self), now) != now
        if was_changed or any("initial_lr" in group for group in self.param_groups):
            raise RuntimeError(
                "the optimizer has a scheduler, or the function changes its settings, and the "
                "program would keep the example's: return the gradients, and step outside"
            )
        before = _snapshot(self)
        result = step(self, *args, **kwargs)
        if not _is_unchanged(self, before):
            raise RuntimeError(
                "this step makes or replaces the optimizer's state, or counts in Python, which a "
                "program cannot repeat: take one step before the capture, and keep all state in "
                "tensors that change in place"
            )
        _guard_program(self, before)
        return result

    return guarded_step
