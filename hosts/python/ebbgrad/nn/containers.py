"""Modules that hold others, or parameters."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

from .._tensor import Tensor
from .hooks import has_call_hooks
from .layer import Layer
from .module import Module, Parameter


def _reordering(name: str) -> Any:
    def method(self: _Members, *arguments: Any, **keywords: Any) -> Any:
        self._names = None
        return getattr(dict, name)(self, *arguments, **keywords)

    return method


class _Members(dict[str, Any]):
    """A dict that finds a name by its place in constant time."""

    def __init__(self) -> None:
        super().__init__()
        self._names: list[str] | None = []

    def names(self) -> list[str]:
        if self._names is None:
            self._names = list(self)
        return self._names

    def __setitem__(self, name: str, member: Any) -> None:
        if self._names is not None and name not in self:
            self._names.append(name)
        super().__setitem__(name, member)

    def popitem(self) -> tuple[str, Any]:
        if self._names:
            self._names.pop()
        return super().popitem()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (), None, None, iter(self.items())

    __delitem__, __ior__, pop = map(_reordering, ("__delitem__", "__ior__", "pop"))
    clear, update, setdefault = map(_reordering, ("clear", "update", "setdefault"))


def _names(members: dict[str, Any]) -> list[str]:
    return members.names() if isinstance(members, _Members) else list(members)


def _name_at(members: dict[str, Any], index: int) -> str:
    """The name of a list's member. That is its number, but for some of a Sequential's."""
    return _names(members)[index]


class _List(Module):
    def __init__(self) -> None:
        super().__init__()
        vars(self)["_modules"] = _Members()

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._modules.values())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._part(
                [(name, self._modules[name]) for name in _names(self._modules)[index]]
            )
        return self._modules[_name_at(self._modules, index)]

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(_name_at(self._modules, index), module)

    def __delitem__(self, index: int | slice) -> None:
        if index in (-1, len(self) - 1) and str(len(self) - 1) == _name_at(self._modules, -1):
            self._modules.popitem()
            return
        modules = list(self)
        del modules[index]
        self._modules.clear()
        self.extend(modules)

    def _part(self, members: list[tuple[str, Any]]) -> Module:
        raise NotImplementedError

    def append(self, module: Module) -> Self:
        """Adds a module at the end."""
        number = len(self)
        while str(number) in self._modules:
            number += 1
        self.add_module(str(number), module)
        return self

    def insert(self, index: int, module: Module) -> Self:
        """Adds a module before `index`."""
        if not isinstance(module, Module):  # before the others are taken out
            raise TypeError(f"only a Module can be inserted, not a {type(module).__name__}")
        modules = list(self)
        modules.insert(index, module)
        self._modules.clear()
        return self.extend(modules)

    def pop(self, index: int = -1) -> Any:
        """Removes the module at `index`, and returns it."""
        module = self[index]
        del self[index]
        return module

    def __iadd__(self, modules: Iterable[Module]) -> Self:
        return self.extend(modules)

    def __add__(self, modules: Iterable[Module]) -> Module:
        return self._part([(str(place), x) for place, x in enumerate((*self, *modules))])

    def extend(self, modules: Iterable[Module]) -> Self:
        """Adds each of the modules at the end."""
        for module in list(modules):
            self.append(module)
        return self


class ModuleList(_List):
    """A list whose modules are its children."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(modules or ())

    def _part(self, members: list[tuple[str, Any]]) -> Module:
        return type(self)(module for _, module in members)


class _Dict(Module):
    def __init__(self, members: Any = None) -> None:
        super().__init__()
        self.update(members or {})

    def _members_by_name(self) -> dict[str, Any]:
        raise NotImplementedError

    def __setitem__(self, key: str, member: Any) -> None:
        raise NotImplementedError

    def __getitem__(self, key: str) -> Any:
        return self._members_by_name()[key]

    def __delitem__(self, key: str) -> None:
        del self._members_by_name()[key]

    def __len__(self) -> int:
        return len(self._members_by_name())

    def __iter__(self) -> Iterator[str]:
        return iter(self._members_by_name())

    def __contains__(self, key: object) -> bool:
        return key in self._members_by_name()

    def keys(self) -> KeysView[str]:
        """The members' names, in order."""
        return self._members_by_name().keys()

    def values(self) -> ValuesView[Any]:
        """The members, in order."""
        return self._members_by_name().values()

    def items(self) -> ItemsView[str, Any]:
        """Each name with its member, in order."""
        return self._members_by_name().items()

    def pop(self, key: str) -> Any:
        """Removes the member of this name, and returns it."""
        return self._members_by_name().pop(key)

    def clear(self) -> None:
        """Removes all members."""
        self._members_by_name().clear()

    def update(self, members: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> None:
        """Adds or replaces members, from a mapping or from pairs."""
        for key, member in dict(members).items():
            self[key] = member


class ModuleDict(_Dict):
    """A dict whose modules are its children."""

    def _members_by_name(self) -> dict[str, Any]:
        return self._modules

    def __setitem__(self, key: str, member: Module) -> None:
        self.add_module(key, member)


def _as_parameter(value: Tensor | None) -> Parameter | None:
    return value if value is None or isinstance(value, Parameter) else Parameter(value)


class ParameterDict(_Dict):
    """A dict of parameters."""

    def _members_by_name(self) -> dict[str, Any]:
        return self._parameters

    def __setitem__(self, key: str, member: Tensor) -> None:
        self.register_parameter(key, _as_parameter(member))

    def get(self, key: str, default: Any = None) -> Any:
        """The parameter of this name, or `default`."""
        return self._parameters.get(key, default)

    def update(self, members: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> None:
        # PyTorch sorts a plain dict, and an optimizer's saved state goes by the order.
        if isinstance(members, Mapping) and not isinstance(members, OrderedDict):
            members = sorted(members.items(), key=lambda pair: pair[0])
        super().update(members)


class ParameterList(Module):
    """A list of parameters."""

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        super().__init__()
        vars(self)["_parameters"] = _Members()
        self.extend(() if values is None else values)

    def __len__(self) -> int:
        return len(self._parameters)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._parameters.values())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return ParameterList(list(self)[index])
        return self._parameters[_name_at(self._parameters, index)]

    def __setitem__(self, index: int, value: Tensor) -> None:
        self.register_parameter(_name_at(self._parameters, index), _as_parameter(value))

    def append(self, value: Tensor) -> Self:
        """Adds a parameter at the end. A plain tensor becomes one."""
        self.register_parameter(str(len(self)), _as_parameter(value))
        return self

    def extend(self, values: Iterable[Tensor]) -> Self:
        """Appends each of the values."""
        for value in list(values):
            self.append(value)
        return self


def _is_transparent(module: Module, kind: type[Module]) -> bool:
    """Whether calling it runs only our own code, which lets no tensor escape."""
    forward = getattr(module.forward, "__func__", None)
    return (
        isinstance(module, kind)
        and all(
            getattr(code, "__module__", "").startswith(f"{__package__}.")
            for code in (type(module), forward)
        )
        and not has_call_hooks(module)
    )


class Sequential(_List):
    """Modules, each of which is called with the result of the one before."""

    def __init__(self, *modules: Any) -> None:
        super().__init__()
        if len(modules) == 1 and isinstance(modules[0], OrderedDict):
            for name, module in modules[0].items():
                self.add_module(name, module)
        else:
            self.extend(modules)

    def _part(self, members: list[tuple[str, Any]]) -> Module:
        return type(self)(OrderedDict(members))

    def _layers(self) -> Iterator[Module]:
        for module in self:
            if _is_transparent(module, Sequential):
                yield from module._layers()
            else:
                yield module

    def forward(self, input: Any) -> Any:
        """Calls each module in turn."""
        # A result that passes from one built-in layer to the next is known to nobody else, so it is
        # moved as in C: the next op can take over its buffer.
        private = False
        for layer in self._layers():
            built_in = _is_transparent(layer, Layer)
            moving = private and built_in and not getattr(layer, "inplace", False)
            if moving:
                input._set_moved(True)
            output = layer(input)
            if moving:
                input._set_moved(False)
            private = built_in and (private or output is not input)
            input = output
        return input
