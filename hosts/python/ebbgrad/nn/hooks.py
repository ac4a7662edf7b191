"""A module's tables of hooks, and the call that runs them."""

from __future__ import annotations

import contextlib
import itertools
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .. import _tensor
from .._tensor import Tensor
from ..autograd import Function, is_grad_enabled

if TYPE_CHECKING:
    from .module import Module

Hook = Callable[..., Any]
Hooks = OrderedDict[int, Any]

_IDS = itertools.count()


class RemovableHandle(_tensor.RemovableHandle):
    """Owns a new key of a table of hooks. A deep copy of a model gets handles of its own tables."""

    def __init__(self, hooks_dict: Hooks, *, extra_dict: Any = None) -> None:
        extra = [extra_dict] if isinstance(extra_dict, dict) else extra_dict or []
        self._tables = [hooks_dict, *extra]
        # A table from a pickle has the keys of another process.
        self.id = next(key for key in _IDS if key not in hooks_dict)

    def remove(self) -> None:
        """Removes the hook."""
        for table in self._tables:
            table.pop(self.id, None)


def _add(table: Hooks, hook: object, prepend: bool = False, *marked: Hooks) -> RemovableHandle:
    handle = RemovableHandle(table, extra_dict=marked)
    table[handle.id] = hook
    table.move_to_end(handle.id, last=not prepend)
    for marks in marked:
        marks[handle.id] = True
    return handle


class LoadHook:
    """A hook before load_state_dict, which may want its module first."""

    def __init__(self, hook: Hook, with_module: bool) -> None:
        self.hook, self.with_module = hook, with_module


class StateHook:
    """A hook after state_dict, which changes the dict in place."""

    def __init__(self, hook: Hook) -> None:
        self.hook = hook

    def __call__(self, *arguments: Any) -> None:
        if self.hook(*arguments) is not None:
            raise RuntimeError("a state_dict post-hook must return None")


class Hooked:
    """The part of Module that registers hooks. Libraries read the tables by these names."""

    _forward_pre_hooks: Hooks
    _forward_pre_hooks_with_kwargs: Hooks
    _forward_hooks: Hooks
    _forward_hooks_with_kwargs: Hooks
    _forward_hooks_always_called: Hooks
    _backward_pre_hooks: Hooks
    _backward_hooks: Hooks
    _state_dict_pre_hooks: Hooks
    _state_dict_hooks: Hooks
    _load_state_dict_pre_hooks: Hooks
    _load_state_dict_post_hooks: Hooks

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Calls hook(module, args) before forward. It may return other arguments. With
        `with_kwargs` it takes, and returns, both args and kwargs."""
        marked = [self._forward_pre_hooks_with_kwargs] * with_kwargs
        return _add(self._forward_pre_hooks, hook, prepend, *marked)

    def register_forward_hook(
        self,
        hook: Hook,
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Calls hook(module, args, output) after forward, or with `always_call` even if that
        raises. It may return another output. With `with_kwargs` they come before the output."""
        marked = [self._forward_hooks_with_kwargs] * with_kwargs
        marked += [self._forward_hooks_always_called] * always_call
        return _add(self._forward_hooks, hook, prepend, *marked)

    def register_full_backward_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Calls hook(module, grad_output) before the module's backward. It may replace those."""
        return _add(self._backward_pre_hooks, hook, prepend)

    def register_full_backward_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Calls hook(module, grad_input, grad_output) after it. It may replace grad_input."""
        return _add(self._backward_hooks, hook, prepend)

    def register_backward_hook(self, hook: Hook) -> RemovableHandle:
        """Raises. Its grad_input is that of whichever op came last in the module."""
        raise NotImplementedError(
            "ebbgrad lacks register_backward_hook: use register_full_backward_hook"
        )

    def register_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Calls hook(module, prefix, keep_vars) before state_dict."""
        return _add(self._state_dict_pre_hooks, hook)

    def register_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Calls hook(module, state_dict, prefix, local_metadata) after it."""
        return _add(self._state_dict_hooks, StateHook(hook))

    def _register_state_dict_hook(self, hook: Hook) -> RemovableHandle:
        return _add(self._state_dict_hooks, hook)

    def register_load_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Calls the hook with the module and the arguments of _load_from_state_dict, first."""
        return self._register_load_state_dict_pre_hook(hook, with_module=True)

    def _register_load_state_dict_pre_hook(
        self, hook: Hook, with_module: bool = False
    ) -> RemovableHandle:
        return _add(self._load_state_dict_pre_hooks, LoadHook(hook, with_module))

    def register_load_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Calls hook(module, incompatible_keys) once the module and its children have loaded."""
        return _add(self._load_state_dict_post_hooks, hook)


TABLES = tuple(Hooked.__annotations__)


def has_call_hooks(module: Hooked) -> bool:
    return bool(
        module._forward_pre_hooks
        or module._forward_hooks
        or module._backward_pre_hooks
        or module._backward_hooks
    )


class _Tap(Function):
    """Passes tensors through, and shows their gradients to a function, which may replace them."""

    @staticmethod
    def forward(ctx: Any, look: Hook, *tensors: Tensor) -> Any:
        ctx.look = look
        ctx.set_materialize_grads(False)
        return tensors

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        return None, *ctx.look(gradients)


def _tap(values: tuple[Any, ...], look: Hook) -> tuple[Any, ...] | None:
    """`look` sees one gradient for each value. None if no value needs one."""
    places = [n for n, x in enumerate(values) if isinstance(x, Tensor) and x.requires_grad]

    def spread(parts: Any, others: Any) -> tuple[Any, ...]:
        by_place = dict(zip(places, parts, strict=True))
        return tuple(by_place.get(place, other) for place, other in enumerate(others))

    def look_at_all(gradients: Any) -> list[Any]:
        return list(map(look(spread(gradients, nothing)).__getitem__, places))

    nothing = (None,) * len(values)
    tensors = [values[place] for place in places]
    return spread(_Tap.apply(look_at_all, *tensors), values) if places else None


class _BackwardHooks:
    """Those of one call. A tap on the outputs runs the pre-hooks, one on the inputs the rest."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.before = list(module._backward_pre_hooks.values())
        self.after = list(module._backward_hooks.values())
        self.of_outputs: tuple[Any, ...] | None = None
        self.untapped: tuple[None, ...] | None = None  # the gradients of inputs that need none

    def run(self, hooks: list[Hook], gradients: tuple[Any, ...], *rest: Any) -> tuple[Any, ...]:
        for hook in hooks:
            changed = hook(self.module, gradients, *rest)
            if changed is not None and len(changed) != len(gradients):
                raise RuntimeError(
                    f"a backward hook returned {len(changed)} gradients, not {len(gradients)}"
                )
            gradients = gradients if changed is None else tuple(changed)
        return gradients

    def at_inputs(self, gradients: tuple[Any, ...]) -> tuple[Any, ...]:
        of_outputs, self.of_outputs = self.of_outputs, None
        return gradients if of_outputs is None else self.run(self.after, gradients, of_outputs)

    def at_outputs(self, gradients: tuple[Any, ...]) -> tuple[Any, ...]:
        self.of_outputs = gradients = self.run(self.before, gradients)
        if self.untapped is not None:
            self.at_inputs(self.untapped)
        return gradients

    def call(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        tapped = _tap(args, self.at_inputs)
        self.untapped = None if tapped else (None,) * len(args)
        return tapped or args

    def result(self, output: Any) -> Any:
        if not isinstance(output, (Tensor, tuple)):
            raise TypeError(
                f"{type(self.module).__name__} has backward hooks, and so must return a Tensor or "
                f"a tuple, not a {type(output).__name__}"
            )
        tapped = _tap(_tensor.as_tuple(output), self.at_outputs)
        if tapped is None or isinstance(output, Tensor):
            return output if tapped is None else tapped[0]
        return type(output)(*tapped) if hasattr(output, "_fields") else tapped


def call_with_hooks(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    def after(key: int, hook: Hook) -> Any:
        called.add(key)
        keywords = [kwargs] * (key in module._forward_hooks_with_kwargs)
        changed = hook(module, args, *keywords, output)
        return output if changed is None else changed

    output, called, backward = None, set[int](), None
    try:
        for key, hook in list(module._forward_pre_hooks.items()):
            if key in module._forward_pre_hooks_with_kwargs:
                args, kwargs = hook(module, args, kwargs) or (args, kwargs)
            elif (changed := hook(module, args)) is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        if (module._backward_pre_hooks or module._backward_hooks) and is_grad_enabled():
            backward = _BackwardHooks(module)
            args = backward.call(args)
        output = module.forward(*args, **kwargs)
        for key, hook in list(module._forward_hooks.items()):
            output = after(key, hook)
    except Exception:
        for key, hook in list(module._forward_hooks.items()):
            if key in module._forward_hooks_always_called and key not in called:
                with contextlib.suppress(Exception):  # the first error is the one to raise
                    after(key, hook)
        raise
    return backward.result(output) if backward else output
