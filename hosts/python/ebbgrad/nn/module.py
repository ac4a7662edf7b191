"""Module and Parameter."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Self

from .. import _types
from .._creation import zeros
from .._tensor import RemovableHandle, Tensor
from ..autograd import no_grad


class Parameter(Tensor):
    """A tensor that a module lists among its parameters when it is assigned to an attribute."""

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        if data is not None and not isinstance(data, Tensor):
            raise TypeError(f"a Parameter is made of a Tensor, not of {type(data).__name__}")
        source = zeros(0) if data is None else data.detach()
        return super().__new__(cls, source).requires_grad_(requires_grad)

    def __repr__(self) -> str:
        return "Parameter containing:\n" + super().__repr__()


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


_REGISTRIES = ("_parameters", "_buffers", "_modules")


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Module:
    training: bool
    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Module | None]
    _unsaved_buffers: set[str]
    _forward_pre_hooks: dict[object, Callable[..., Any]]
    _forward_hooks: dict[object, Callable[..., Any]]
    forward: Callable[..., Any]

    def __init__(self) -> None:
        vars(self).update(
            training=True, _parameters={}, _buffers={}, _modules={}, _unsaved_buffers=set()
        )
        vars(self).update(_forward_pre_hooks={}, _forward_hooks={})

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
        if isinstance(value, (Parameter, Module)):
            if "_modules" not in vars(self):
                raise AttributeError(f"cannot assign {name!r} before Module.__init__() is called")
            home: dict[str, Any] = (
                self._parameters if isinstance(value, Parameter) else self._modules
            )
            for registry in (vars(self), *self._registries()):
                if registry is not home:
                    registry.pop(name, None)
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
                registry[name] = value
                return
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        for registry in self._registries():
            if name in registry:
                del registry[name]
                return
        super().__delattr__(name)

    def _register(self, registry: dict[str, Any], name: str, value: Any, kind: type) -> None:
        if value is not None and not isinstance(value, kind):
            raise TypeError(
                f"{name!r} must be a {kind.__name__} or None, not {type(value).__name__}"
            )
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

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> OrderedDict[str, Tensor]:
        state: OrderedDict[str, Tensor] = OrderedDict()
        for path, module in self.named_modules(remove_duplicate=False):
            for name, member in {**module._parameters, **module._buffers}.items():
                if member is not None and name not in module._unsaved_buffers:
                    state[prefix + _join(path, name)] = member if keep_vars else member.detach()
        return state

    def _live_state(self) -> OrderedDict[str, Tensor]:
        """The state_dict with the tensors themselves, even if an override gives copies."""
        state, own = self.state_dict(keep_vars=True), Module.state_dict(self, keep_vars=True)
        members = set(map(id, own.values()))
        for name in [name for name, x in state.items() if id(x) not in members]:
            if name in own:
                state[name] = own[name]
            elif self.state_dict(keep_vars=True)[name] is not state[name]:
                raise RuntimeError(
                    f"{type(self).__name__}.state_dict makes {name!r} anew on each call, "
                    "so nothing can be loaded into it"
                )
        return state

    def load_state_dict(
        self, state_dict: Mapping[str, Tensor], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Takes all values, or raises and takes none. With `assign` it shares their memory."""
        own = self._live_state()
        keys = IncompatibleKeys(
            [key for key in own if key not in state_dict],
            [key for key in state_dict if key not in own],
        )
        faults = [
            f"{kind}: {', '.join(names)}"
            for kind, names in keys._asdict().items()
            if strict and names
        ]
        shared = [key for key in own if key in state_dict]
        for key in shared:
            value: object = state_dict[key]
            if not isinstance(value, Tensor):
                faults.append(f"{key} is a {type(value).__name__}, not a Tensor")
            elif value.shape != own[key].shape:
                faults.append(
                    f"size mismatch for {key}: {list(value.shape)}, not {list(own[key].shape)}"
                )
            elif assign and own[key].requires_grad and not value.is_floating_point():
                faults.append(f"{key} needs a gradient, and so cannot become {value.dtype}")
        if faults:
            raise RuntimeError(
                f"Error(s) in loading state_dict for {type(self).__name__}: " + "; ".join(faults)
            )
        with no_grad():
            for key in shared:
                if assign:
                    own[key].grad, own[key].data = None, state_dict[key]
                else:
                    own[key].copy_(state_dict[key])
        return keys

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

    def to(self, *targets: Any, dtype: _types.dtype | None = None, device: Any = None) -> Self:
        for member in (*self.parameters(), *self.buffers()):
            converted = member.detach().to(*targets, dtype=dtype, device=device)
            if not member.is_floating_point() or converted.dtype is member.dtype:
                continue
            if not converted.is_floating_point():
                raise TypeError(f"Module.to only accepts floating dtypes, not {converted.dtype}")
            gradient, member.data = member.grad, converted
            member.grad = None if gradient is None else gradient.to(converted.dtype)
        return self

    def cpu(self) -> Self:
        return self

    def float(self) -> Self:
        return self.to(_types.float32)

    def double(self) -> Self:
        return self.to(_types.float64)

    def half(self) -> Self:
        return self.to(_types.float16)

    def bfloat16(self) -> Self:
        return self.to(_types.bfloat16)

    def extra_repr(self) -> str:
        return ""

    def __repr__(self) -> str:
        lines = [f"({name}): {child!r}" for name, child in self._modules.items()]
        if not lines:
            return f"{type(self).__name__}({self.extra_repr()})"
        body = "\n".join([*self.extra_repr().splitlines(), *lines]).replace("\n", "\n  ")
        return f"{type(self).__name__}(\n  {body}\n)"
