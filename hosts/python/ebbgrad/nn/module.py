"""Module."""

from __future__ import annotations

import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

from .. import _devices, _types
from .._creation import empty_like
from .._symbolic import CAPTURES, is_capturing
from .._tensor import RemovableHandle, Tensor
from ..autograd import no_grad
from .parameter import Parameter
from .state import EXTRA_STATE, IncompatibleKeys, load_own, load_tree, overrides, saved_members

__all__ = ["Module", "Parameter"]

_REGISTRIES = ("_parameters", "_buffers", "_modules")


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _once(convert: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """Converts a tied buffer once, so that it stays tied. A parameter does so by itself."""
    done: dict[int, tuple[weakref.ref[Tensor], Tensor]] = {}

    def convert_once(x: Tensor) -> Tensor:
        if id(x) not in done or done[id(x)][0]() is not x:
            done[id(x)] = (weakref.ref(x), convert(x))
        return done[id(x)][1]

    return convert_once


class Module:
    training: bool
    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Module | None]
    _unsaved_buffers: set[str]
    _forward_pre_hooks: dict[object, Callable[..., Any]]
    _forward_hooks: dict[object, Callable[..., Any]]
    forward: Callable[..., Any]
    call_super_init = False
    _version = 1
    _optional_state: tuple[str, ...] = ()  # members that a state dict may lack

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if (args or kwargs) and not self.call_super_init:
            raise TypeError(f"Module.__init__() of {type(self).__name__} takes no arguments")
        vars(self).update(
            training=True, _parameters={}, _buffers={}, _modules={}, _unsaved_buffers=set()
        )
        vars(self).update(_forward_pre_hooks={}, _forward_hooks={})
        if self.call_super_init:
            super().__init__(*args, **kwargs)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    @property
    def _non_persistent_buffers_set(self) -> set[str]:
        """PyTorch's name, which overrides of _save_to_state_dict use."""
        return self._unsaved_buffers

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self._forward_pre_hooks and not self._forward_hooks:
            return self.forward(*args, **kwargs)
        for hook in list(self._forward_pre_hooks.values()):
            changed = hook(self, args)
            if changed is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        output = self.forward(*args, **kwargs)
        for hook in list(self._forward_hooks.values()):
            changed = hook(self, args, output)
            if changed is not None:
                output = changed
        return output

    def _registries(self) -> Iterator[dict[str, Any]]:
        return (vars(self)[name] for name in _REGISTRIES if name in vars(self))

    def __getattr__(self, name: str) -> Any:
        own = self.__dict__  # with no generator, since every use of a parameter comes here
        for registry in _REGISTRIES:
            if name in own.get(registry, ()):
                return own[registry][name]
        if name == "forward":
            raise AttributeError(
                f'Module [{type(self).__name__}] is missing the required "forward" function'
            )
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if (
            is_capturing()
            and isinstance(old := getattr(self, name, None), Tensor)
            and old is not value
        ):
            CAPTURES[threading.get_ident()].rebound.append((f"{type(self).__name__}.{name}", old))
        if isinstance(value, (Parameter, Module)):
            if "_modules" not in vars(self):
                raise AttributeError(f"cannot assign {name!r} before Module.__init__() is called")
            home: dict[str, Any] = (
                self._parameters if isinstance(value, Parameter) else self._modules
            )
            for registry in (vars(self), *self._registries()):
                if registry is not home:
                    registry.pop(name, None)
            self._unsaved_buffers.discard(name)
            if isinstance(value, Parameter):
                self.register_parameter(name, value)
            else:
                home[name] = value
            return
        for registry in self._registries():
            if name in registry:
                if value is not None and not (
                    registry is self._buffers and isinstance(value, Tensor)
                ):
                    raise TypeError(
                        f"cannot assign {type(value).__name__} to {name!r}, which is registered"
                    )
                if registry is self._buffers:
                    self.register_buffer(name, value, name not in self._unsaved_buffers)
                else:
                    registry[name] = value
                return
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        for registry in self._registries():
            if name in registry:
                del registry[name]
                self._unsaved_buffers.discard(name)
                return
        super().__delattr__(name)

    def _register(self, registry: dict[str, Any], name: str, value: Any, kind: type) -> None:
        if value is not None and not isinstance(value, kind):
            raise TypeError(
                f"{name!r} must be a {kind.__name__} or None, not {type(value).__name__}"
            )
        if not isinstance(name, str):
            raise TypeError(f"a member's name is a str, not {name!r}")
        if not name or "." in name or (hasattr(self, name) and name not in registry):
            raise KeyError(f"{name!r} is empty, has a dot, or is already an attribute")
        registry[name] = value

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        self._register(self._parameters, name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        self._register(self._buffers, name, tensor, Tensor)
        (self._unsaved_buffers.discard if persistent else self._unsaved_buffers.add)(name)

    def add_module(self, name: str, module: Module | None) -> None:
        self._register(self._modules, name, module, Module)

    @staticmethod
    def _add_hook(
        hooks: dict[object, Callable[..., Any]], hook: Callable[..., Any]
    ) -> RemovableHandle:
        key = object()
        hooks[key] = hook
        return RemovableHandle(lambda: hooks.pop(key, None))

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        return self._add_hook(self._forward_pre_hooks, hook)

    def register_forward_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        return self._add_hook(self._forward_hooks, hook)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        seen = set()
        for name, child in self._modules.items():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def children(self) -> Iterator[Module]:
        return (child for _, child in self.named_children())

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, _join(prefix, name), remove_duplicate)

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def get_submodule(self, target: str) -> Module:
        module = self
        for name in target.split(".") if target else ():
            if (child := module._modules.get(name)) is None:
                raise AttributeError(f"{type(module).__name__} has no module {name!r}")
            module = child
        return module

    def _members(
        self, registry: str, prefix: str, recurse: bool, unique: bool
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        for path, module in (
            self.named_modules(None, prefix, unique) if recurse else [(prefix, self)]
        ):
            for name, member in vars(module)[registry].items():
                if member is not None and not (unique and id(member) in seen):
                    seen.add(id(member))
                    yield _join(path, name), member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return self._members("_parameters", prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._members("_buffers", prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def get_extra_state(self) -> Any:
        """An override gives whatever else the state dict should hold."""
        raise NotImplementedError(f"{type(self).__name__} has no extra state")

    def set_extra_state(self, state: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no extra state")

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        for name, member in saved_members(self).items():
            destination[prefix + name] = member if keep_vars else member.detach()
        if overrides(self, "get_extra_state"):
            destination[prefix + EXTRA_STATE] = self.get_extra_state()

    def state_dict(
        self, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> OrderedDict[str, Any]:
        state: OrderedDict[str, Any] = OrderedDict() if destination is None else destination
        if destination is None:
            vars(state)["_metadata"] = OrderedDict()
        getattr(state, "_metadata", {})[prefix[:-1]] = {"version": self._version}
        self._save_to_state_dict(state, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        return state

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        lists = (missing_keys, unexpected_keys) if strict else ([], [])
        load_own(self, state_dict, prefix, local_metadata, IncompatibleKeys(*lists), error_msgs)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Takes all values, or raises and takes none. With `assign` they replace the members."""
        return load_tree(self, state_dict, strict, assign)

    def train(self, mode: bool = True) -> Self:
        if not isinstance(mode, bool):
            raise ValueError("training mode is expected to be boolean")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def apply(self, fn: Callable[[Module], object]) -> Self:
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self.parameters():
            parameter._clear_grad(set_to_none)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Converts the members. A parameter stays the same object, and a buffer is replaced."""
        for child in self.children() if recurse else ():
            child._apply(fn)
        for parameter in self._parameters.values():
            if parameter is None:
                continue
            with no_grad():
                converted, gradient = fn(parameter), parameter.grad
                if converted is not parameter:
                    gradient = None if gradient is None else fn(gradient)
                    parameter.grad, parameter.data = None, converted
                    parameter.grad = gradient
        self._buffers.update({name: fn(x) for name, x in self._buffers.items() if x is not None})
        return self

    def to(self, *targets: Any, dtype: _types.dtype | None = None, device: Any = None) -> Self:
        wanted, place = _devices.targets_of_to(targets, dtype, device)
        if wanted is not None and not wanted.is_floating_point:
            raise TypeError(f"Module.to only accepts floating dtypes, not {wanted}")
        return self._apply(_once(lambda x: x.to(place, wanted if x.is_floating_point() else None)))

    def to_empty(self, *, device: Any, recurse: bool = True) -> Self:
        """Gives each member new data on this device, and copies none."""
        return self._apply(_once(lambda x: empty_like(x, device=device)), recurse)

    def cpu(self) -> Self:
        return self._apply(Tensor.cpu)

    def float(self) -> Self:
        return self.to(_types.float32)

    def double(self) -> Self:
        return self.to(_types.float64)

    def half(self) -> Self:
        return self.to(_types.float16)

    def bfloat16(self) -> Self:
        return self.to(_types.bfloat16)

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        return ""

    def __repr__(self) -> str:
        lines = [f"({name}): {child!r}" for name, child in self._modules.items()]
        if not lines:
            return f"{self._get_name()}({self.extra_repr()})"
        body = "\n".join([*self.extra_repr().splitlines(), *lines]).replace("\n", "\n  ")
        return f"{self._get_name()}(\n  {body}\n)"
