"""Module."""

from __future__ import annotations

import builtins
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self, cast

from .. import _core, _devices, _types
from .._creation import empty_like
from .._symbolic import is_capturing
from .._tensor import Tensor
from ..autograd import no_grad
from ._capturing import note_assignment, note_new_module
from ._layer_paths import note_child, note_children
from .hooks import TABLES, Hooked, call_with_hooks, has_call_hooks
from .parameter import Buffer, Parameter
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


class Module(Hooked):
    """A part of a model: parameters, buffers, other modules, and a forward that uses them."""

    training: bool
    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Module | None]
    _non_persistent_buffers_set: set[str]
    forward: Callable[..., Any]
    call_super_init = False
    _version = 1
    _optional_state: tuple[str, ...] = ()  # members that a state dict may lack

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if (args or kwargs) and not self.call_super_init:
            raise TypeError(f"Module.__init__() of {type(self).__name__} takes no arguments")
        vars(self).update(
            training=True,
            _parameters={},
            _buffers={},
            _modules={},
            _non_persistent_buffers_set=set(),
        )
        vars(self).update({name: OrderedDict() for name in TABLES})
        if is_capturing():
            note_new_module(self)
        if self.call_super_init:
            super().__init__(*args, **kwargs)

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        # Module's __getattribute__ is only a shortcut, and must not hide that of a later base.
        others = (base for base in cls.__mro__[:-1] if base is not Module)
        definer: Any = next((base for base in others if "__getattribute__" in vars(base)), None)
        if definer and cls.__getattribute__ is Module.__getattribute__:
            builtins.type.__setattr__(cls, "__getattribute__", definer.__getattribute__)

    def __setstate__(self, state: dict[str, Any]) -> None:
        own = vars(self)
        own.update(state)
        # A pickle from version 0.1 has another name for that set, and two plain tables.
        own.setdefault("_non_persistent_buffers_set", own.pop("_unsaved_buffers", set()))
        for name in TABLES:
            if not isinstance(own.get(name), OrderedDict):
                own[name] = OrderedDict(own.get(name, ()))
        note_children(self)
        if is_capturing():
            note_new_module(self)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call_impl(*args, **kwargs)  # core/nn_module.c has a quicker one

    _wrapped_call_impl = __call__

    def _call_impl(self, *args: Any, **kwargs: Any) -> Any:
        if has_call_hooks(self):
            return call_with_hooks(self, args, kwargs)
        return self.forward(*args, **kwargs)

    def __dir__(self) -> list[str]:
        members = (name for registry in self._registries() for name in registry)
        return sorted(name for name in {*super().__dir__(), *members} if not name[0].isdigit())

    def _registries(self) -> Iterator[dict[str, Any]]:
        return (vars(self)[name] for name in _REGISTRIES if name in vars(self))

    def __getattr__(self, name: str) -> Any:
        own = self.__dict__
        for registry in _REGISTRIES:
            if name in own.get(registry, ()):
                return own[registry][name]
        if name == "forward":
            raise AttributeError(
                f'Module [{type(self).__name__}] is missing the required "forward" function'
            )
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if is_capturing():
            note_assignment(self, name, value)
        if isinstance(value, (Parameter, Module)):
            if "_modules" not in vars(self):
                raise AttributeError(f"cannot assign {name!r} before Module.__init__() is called")
            home: dict[str, Any] = (
                self._parameters if isinstance(value, Parameter) else self._modules
            )
            for registry in (vars(self), *self._registries()):
                if registry is not home:
                    registry.pop(name, None)
            self._non_persistent_buffers_set.discard(name)
            if isinstance(value, Parameter):
                self.register_parameter(name, value)
            else:
                home[name] = value
                note_child(self, name, value)
            return
        if isinstance(value, Buffer) and name not in self._parameters:
            vars(self).pop(name, None)
            self.register_buffer(name, value, value.persistent)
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
                    self.register_buffer(name, value, name not in self._non_persistent_buffers_set)
                else:
                    registry[name] = value
                return
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        for registry in self._registries():
            if name in registry:
                del registry[name]
                self._non_persistent_buffers_set.discard(name)
                return
        super().__delattr__(name)

    def _register(
        self, registry: dict[str, Any], name: str, value: Any, kind: builtins.type
    ) -> None:
        if value is not None and not isinstance(value, kind):
            raise TypeError(
                f"{name!r} must be a {kind.__name__} or None, not {type(value).__name__}"
            )
        if not isinstance(name, str):
            raise TypeError(f"a member's name is a str, not {name!r}")
        if not name or "." in name or (hasattr(self, name) and name not in registry):
            raise KeyError(f"{name!r} is empty, has a dot, or is already an attribute")
        if is_capturing():
            note_assignment(self, name, value)
        registry[name] = value

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Adds a parameter, or a place for one."""
        self._register(self._parameters, name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Adds a tensor that is not trained. A persistent one is in the state dict."""
        self._register(self._buffers, name, tensor, Tensor)
        (
            self._non_persistent_buffers_set.discard
            if persistent
            else self._non_persistent_buffers_set.add
        )(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Adds a child."""
        self._register(self._modules, name, module, Module)
        note_child(self, name, module)

    register_module = add_module

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """Each child once, with its name."""
        seen = set()
        for name, child in self._modules.items():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def children(self) -> Iterator[Module]:
        """Each child once."""
        return (child for _, child in self.named_children())

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, with their dotted paths."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, _join(prefix, name), remove_duplicate)

    def modules(self, remove_duplicate: bool = True) -> Iterator[Module]:
        """This module and all below it."""
        return (module for _, module in self.named_modules(remove_duplicate=remove_duplicate))

    def _get_member(self, target: str, kind: builtins.type, noun: str) -> Any:
        path, _, name = target.rpartition(".")
        module = self.get_submodule(path)
        member = getattr(module, name)
        if not (name in module._buffers if kind is Buffer else isinstance(member, kind)):
            raise AttributeError(f"{name!r} of {module._get_name()} is not a {noun}")
        return member

    def get_submodule(self, target: str) -> Module:
        """The module at a dotted path."""
        return cast("Module", self._get_member(target, Module, "module")) if target else self

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path."""
        return cast("Parameter", self._get_member(target, Parameter, "parameter"))

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a dotted path."""
        return cast("Tensor", self._get_member(target, Buffer, "buffer"))

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Puts a module at a dotted path. With `strict`, one must be there already."""
        if not target or not isinstance(module, Module):
            raise ValueError("set_submodule() takes a path that is not empty, and a Module")
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path)
        if strict or hasattr(parent, name):
            parent.get_submodule(name)
        setattr(parent, name, module)

    def _named_members(
        self,
        get_members_fn: Callable[[Module], Iterable[tuple[str, Any]]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        seen = {}  # which holds each member, so that no id is used twice
        modules = self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate)
        for path, module in modules if recurse else [(prefix, self)]:
            for name, member in get_members_fn(module):
                if member is not None and id(member) not in seen:
                    if remove_duplicate:
                        seen[id(member)] = member
                    yield _join(path, name), member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters, with their dotted paths."""
        return self._named_members(
            lambda x: x._parameters.items(), prefix, recurse, remove_duplicate
        )

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The parameters, each once."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers, with their dotted paths."""
        return self._named_members(lambda x: x._buffers.items(), prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The buffers, each once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def get_extra_state(self) -> Any:
        """An override gives whatever else the state dict should hold."""
        raise NotImplementedError(f"{type(self).__name__} has no extra state")

    def set_extra_state(self, state: Any) -> None:
        """An override takes that back."""
        raise NotImplementedError(f"{type(self).__name__} has no extra state")

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        for name, member in saved_members(self).items():
            destination[prefix + name] = member if keep_vars else member.detach()
        if overrides(self, "get_extra_state"):
            destination[prefix + EXTRA_STATE] = self.get_extra_state()

    def state_dict(
        self, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> OrderedDict[str, Any]:
        """The parameters and persistent buffers by their paths, as views."""
        state: OrderedDict[str, Any] = OrderedDict() if destination is None else destination
        if destination is None:
            vars(state)["_metadata"] = OrderedDict()
        metadata = getattr(state, "_metadata", {})[prefix[:-1]] = {"version": self._version}
        for hook in self._state_dict_pre_hooks.values():
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(state, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        for hook in self._state_dict_hooks.values():
            changed = hook(self, state, prefix, metadata)
            state = state if changed is None else changed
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
        lists: Any = (missing_keys, unexpected_keys, error_msgs)
        for entry in self._load_state_dict_pre_hooks.values():
            entry.hook(
                *[self] * entry.with_module, state_dict, prefix, local_metadata, strict, *lists
            )
        lists = (missing_keys, unexpected_keys) if strict else ([], [])
        load_own(self, state_dict, prefix, local_metadata, IncompatibleKeys(*lists), error_msgs)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Takes all values, or raises and takes none. With `assign` they replace the members."""
        return load_tree(self, state_dict, strict, assign)

    def train(self, mode: bool = True) -> Self:
        """Sets `training` here and below."""
        if not isinstance(mode, bool):
            raise ValueError("training mode is expected to be boolean")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """train(False)."""
        return self.train(False)

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Calls the function with each module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freezes or thaws every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the gradients, or fills them with zeros."""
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

    def to(
        self,
        *targets: Any,
        dtype: _types.dtype | None = None,
        device: Any = None,
        non_blocking: bool = False,
        memory_format: Any = None,
    ) -> Self:
        """Converts the floating members to a dtype, and moves all to a device."""
        wanted, place = _devices.targets_of_to(targets, dtype, device)
        if wanted is not None and not wanted.is_floating_point:
            raise TypeError(f"Module.to only accepts floating dtypes, not {wanted}")
        return self._apply(_once(lambda x: x.to(place, wanted if x.is_floating_point() else None)))

    def to_empty(self, *, device: Any, recurse: bool = True) -> Self:
        """Gives each member new data on this device, and copies none."""
        return self._apply(_once(lambda x: empty_like(x, device=device)), recurse)

    def cpu(self) -> Self:
        """Does nothing, unless a member is on the meta device and so has no data."""
        return self._apply(Tensor.cpu)

    def cuda(self, device: Any = None) -> Self:
        """Raises, since there is no GPU."""
        return self.to("cuda")

    def type(self, dst_type: Any) -> Self:
        """Converts every member, floating or not."""
        return self._apply(_once(lambda x: x.type(dst_type)))

    def share_memory(self) -> Self:
        """Raises: no tensor is shared between processes."""
        raise NotImplementedError("share_memory(): ebbgrad lacks it")

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Does nothing: the module runs as it is."""

    def float(self) -> Self:
        """to(float32)."""
        return self.to(_types.float32)

    def double(self) -> Self:
        """to(float64)."""
        return self.to(_types.float64)

    def half(self) -> Self:
        """to(float16)."""
        return self.to(_types.float16)

    def bfloat16(self) -> Self:
        """to(bfloat16)."""
        return self.to(_types.bfloat16)

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        """An override gives the settings that repr shows."""
        return ""

    def __repr__(self) -> str:
        lines = [f"({name}): {child!r}" for name, child in self._modules.items()]
        if not lines:
            return f"{self._get_name()}({self.extra_repr()})"
        body = "\n".join([*self.extra_repr().splitlines(), *lines]).replace("\n", "\n  ")
        return f"{self._get_name()}(\n  {body}\n)"


_core.speed_up_module(Module)
