"""Modules that hold a list of others."""

from __future__ import annotations

import operator
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import Any, Self

from .layers import _Layer
from .module import Module


class _List(Module):
    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._modules.values())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._part(list(self._modules.items())[index])
        return list(self)[operator.index(index)]

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(list(self._modules)[index], module)

    def __delitem__(self, index: int | slice) -> None:
        modules = list(self)
        del modules[index]
        self._modules.clear()
        self.extend(modules)

    def _part(self, members: list[tuple[str, Any]]) -> Module:
        raise NotImplementedError

    def append(self, module: Module) -> Self:
        number = len(self)
        while str(number) in self._modules:
            number += 1
        self.add_module(str(number), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        for module in list(modules):
            self.append(module)
        return self


class ModuleList(_List):
    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(modules or ())

    def _part(self, members: list[tuple[str, Any]]) -> Module:
        return ModuleList(module for _, module in members)


def _is_transparent(module: Module, kind: type[Module]) -> bool:
    """Whether calling it runs only our own code, which lets no tensor escape."""
    forward = getattr(module.forward, "__func__", None)
    return (
        isinstance(module, kind)
        and type(module).__module__ == getattr(forward, "__module__", None) == kind.__module__
        and not (module._forward_hooks or module._forward_pre_hooks)
    )


class Sequential(_List):
    def __init__(self, *modules: Any) -> None:
        super().__init__()
        if len(modules) == 1 and isinstance(modules[0], OrderedDict):
            for name, module in modules[0].items():
                self.add_module(name, module)
        else:
            self.extend(modules)

    def _part(self, members: list[tuple[str, Any]]) -> Module:
        return Sequential(OrderedDict(members))

    def _layers(self) -> Iterator[Module]:
        for module in self:
            if _is_transparent(module, Sequential):
                yield from module._layers()
            else:
                yield module

    def forward(self, input: Any) -> Any:
        # A result that passes from one built-in layer to the next is known to nobody else, so it is
        # moved as in C: the next op can take over its buffer.
        private = False
        for layer in self._layers():
            built_in = _is_transparent(layer, _Layer)
            moving = private and built_in and not getattr(layer, "inplace", False)
            if moving:
                input._set_moved(True)
            output = layer(input)
            if moving:
                input._set_moved(False)
            private = built_in and (private or output is not input)
            input = output
        return input
