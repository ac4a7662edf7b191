"""Hooks around an optimizer's step and its state dict."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

from .._tensor import RemovableHandle
from .capturing import OPTIMIZERS

Hook = Callable[..., Any]

_NONE: Mapping[object, Hook] = MappingProxyType({})
_BEFORE_EVERY_STEP: dict[object, Hook] = {}
_AFTER_EVERY_STEP: dict[object, Hook] = {}
_STEPPING: set[int] = set()  # the optimizers whose hooks a call further out is running


def _add(hooks: dict[object, Hook], hook: Hook, prepend: bool = False) -> RemovableHandle:
    key, later = object(), dict(hooks) if prepend else {}
    hooks[key] = hook
    for other in later:
        hooks[other] = hooks.pop(other)
    return RemovableHandle(lambda: hooks.pop(key, None))


def register_optimizer_step_pre_hook(hook: Hook) -> RemovableHandle:
    """As Optimizer.register_step_pre_hook, for every optimizer, and ahead of its own hooks."""
    return _add(_BEFORE_EVERY_STEP, hook)


def register_optimizer_step_post_hook(hook: Hook) -> RemovableHandle:
    """As Optimizer.register_step_post_hook, for every optimizer, and after its own hooks."""
    return _add(_AFTER_EVERY_STEP, hook)


class Hooks:
    """The hooks of an optimizer. Each table is the class's empty one until a hook is registered,
    because a subclass that wraps another optimizer may never call __init__."""

    _optimizer_step_pre_hooks = _NONE
    _optimizer_step_post_hooks = _NONE
    _optimizer_state_dict_pre_hooks = _NONE
    _optimizer_state_dict_post_hooks = _NONE
    _optimizer_load_state_dict_pre_hooks = _NONE
    _optimizer_load_state_dict_post_hooks = _NONE

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle has no hooks."""
        return {name: x for name, x in vars(self).items() if getattr(Hooks, name, 0) is not _NONE}

    def _register(self, event: str, hook: Hook, prepend: bool = False) -> RemovableHandle:
        return _add(vars(self).setdefault(f"_optimizer_{event}_hooks", {}), hook, prepend)

    def register_step_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Calls hook(optimizer, args, kwargs) before each step. It may return a new (args, kwargs).
        The optimizer is the first of args."""
        return self._register("step_pre", hook)

    def register_step_post_hook(self, hook: Hook) -> RemovableHandle:
        """Calls hook(optimizer, args, kwargs) after each step."""
        return self._register("step_post", hook)

    def register_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Calls hook(optimizer) before a state dict is made."""
        return self._register("state_dict_pre", hook, prepend)

    def register_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Calls hook(optimizer, state_dict) on each state dict made. It may return another."""
        return self._register("state_dict_post", hook, prepend)

    def register_load_state_dict_pre_hook(
        self, hook: Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Calls hook(optimizer, state_dict) before a load. It may return another to be loaded."""
        return self._register("load_state_dict_pre", hook, prepend)

    def register_load_state_dict_post_hook(
        self, hook: Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Calls hook(optimizer) after a state dict is loaded."""
        return self._register("load_state_dict_post", hook, prepend)

    def _notify(self, hooks: Mapping[object, Hook]) -> None:
        for hook in list(hooks.values()):
            hook(self)

    def _filter(self, hooks: Mapping[object, Hook], state_dict: dict[str, Any]) -> dict[str, Any]:
        for hook in list(hooks.values()):
            if (replacement := hook(self, state_dict)) is not None:
                state_dict = replacement
        return state_dict


def with_step_hooks(step: Hook) -> Hook:
    """Runs the hooks once for a step, however many overrides of it call one another."""

    @functools.wraps(step)
    def hooked_step(*args: Any, **kwargs: Any) -> Any:
        self = args[0]
        before = [*self._optimizer_step_pre_hooks.values()]
        after = [*self._optimizer_step_post_hooks.values()]
        # A wrapper is not in OPTIMIZERS, so only the optimizer inside it runs the global hooks.
        if (_BEFORE_EVERY_STEP or _AFTER_EVERY_STEP) and self in OPTIMIZERS:
            before[:0] = _BEFORE_EVERY_STEP.values()
            after += _AFTER_EVERY_STEP.values()
        if not (before or after) or id(self) in _STEPPING:
            return step(*args, **kwargs)
        try:
            _STEPPING.add(id(self))
            for hook in before:
                if (changed := hook(self, args, kwargs)) is not None:
                    if not isinstance(changed, tuple) or len(changed) != 2:
                        raise RuntimeError(
                            f"a step pre-hook must return None or (args, kwargs), not {changed!r}"
                        )
                    args, kwargs = changed
            result = step(*args, **kwargs)
            for hook in after:
                hook(self, args, kwargs)
            return result
        finally:
            _STEPPING.discard(id(self))

    return hooked_step
