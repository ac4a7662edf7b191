"""Parametrizations: a module's tensor that is computed from others each time it is read."""

from __future__ import annotations

import contextlib
import copy
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from ..._tensor import Tensor, as_tuple
from ...autograd import no_grad
from ..containers import ModuleDict, ModuleList
from ..module import Module, Parameter

__all__ = [
    "ParametrizationList",
    "cached",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
    "type_before_parametrizations",
]


class _Cache(threading.local):
    values: dict[Module, Tensor] | None = None  # by their lists of parametrizations


_CACHE = _Cache()


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """In a with block, each parametrized tensor is computed once."""
    outer = _CACHE.values
    _CACHE.values = {} if outer is None else outer
    try:
        yield
    finally:
        _CACHE.values = outer


def _register(module: Module, name: str, x: Tensor) -> None:
    if isinstance(x, Parameter):
        module.register_parameter(name, x)
    else:
        module.register_buffer(name, x)


def _check_alike(new: Tensor, old: Tensor) -> None:
    if (new.dtype, new.shape) != (old.dtype, old.shape):
        raise ValueError(
            f"a parametrization made {new.dtype} {list(new.shape)} of {old.dtype} "
            f"{list(old.shape)}: pass unsafe=True if that is meant"
        )


class ParametrizationList(ModuleList):
    """The parametrizations of one tensor, and what they start from: `original`, or `original0`
    and so on if a right_inverse gives several."""

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        super().__init__(modules)
        self.unsafe, like = unsafe, original.detach()
        sources: Any = original
        with no_grad():
            for module in reversed(modules):
                with contextlib.suppress(NotImplementedError):
                    sources = getattr(module, "right_inverse", lambda x: x)(sources)
        self.is_tensor, self.ntensors = isinstance(sources, Tensor), len(as_tuple(sources))
        if self.is_tensor:  # it stays the object that an optimizer may hold
            original.data = sources
            _register(self, "original", original)
        else:
            for name, x in zip(self._names(), sources, strict=True):
                is_trained = isinstance(original, Parameter)
                _register(self, name, Parameter(x, original.requires_grad) if is_trained else x)
        if not unsafe:
            _check_alike(self(), like)

    def _names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{n}" for n in range(self.ntensors)]

    def right_inverse(self, value: Any) -> None:
        """Sets the originals so that the result is this value."""
        with no_grad():
            for module in reversed(list(self)):
                if not hasattr(module, "right_inverse"):
                    raise RuntimeError(f"{type(module).__name__} has no right_inverse")
                value = module.right_inverse(value)
        for name, x in zip(self._names(), as_tuple(value), strict=True):
            getattr(self, name).data = x

    def forward(self) -> Any:
        """Computes the tensor from its originals, through each parametrization in turn."""
        values = [getattr(self, name) for name in self._names()]
        for module in self:
            values = [module(*values)]
        return values[0]


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether this tensor is, or with no name, any of the module's own."""
    lists = getattr(module, "parametrizations", None)
    return isinstance(lists, ModuleDict) and bool(
        len(lists) if tensor_name is None else tensor_name in lists
    )


def type_before_parametrizations(module: Module) -> type:
    """The class that the module was made of."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def _property(name: str) -> property:
    def get(module: Module) -> Any:
        chain, values = module.parametrizations[name], _CACHE.values
        if values is not None and chain not in values:
            values[chain] = chain()
        return chain() if values is None else values[chain]

    return property(get, lambda module, value: module.parametrizations[name].right_inverse(value))


def _refuse_pickling(module: Module, protocol: int) -> NoReturn:
    raise RuntimeError("a parametrized module cannot be pickled: save its state_dict()")


def _deep_copy(module: Module, memo: dict[int, Any]) -> Module:
    twin = memo[id(module)] = object.__new__(type(module))
    vars(twin).update(copy.deepcopy(vars(module), memo))
    return twin


def _set_class(module: Module, base: type) -> None:
    """Properties belong to a class, and so each set of parametrized names has one of its own."""
    members: dict[str, Any] = {name: _property(name) for name in module.parametrizations}
    if members:
        members.update(__reduce_ex__=_refuse_pickling, __deepcopy__=_deep_copy)
        module.__class__ = type(f"Parametrized{base.__name__}", (base,), members)
    else:
        del module.parametrizations
        module.__class__ = base


def register_parametrization(
    module: Module, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> Module:
    """Makes the module's tensor the result of `parametrization` on what it was."""
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            _check_alike(parametrization(old := getattr(module, tensor_name)), old)
        module.parametrizations[tensor_name].append(parametrization)
        return module
    if tensor_name not in module._parameters and tensor_name not in module._buffers:
        raise ValueError(f"{module._get_name()} has no parameter or buffer {tensor_name!r}")
    chain = ParametrizationList([parametrization], getattr(module, tensor_name), unsafe)
    base = type_before_parametrizations(module)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
    module.parametrizations[tensor_name] = chain
    _set_class(module, base)
    return module


def remove_parametrizations(
    module: Module, tensor_name: str, leave_parametrized: bool = True
) -> Module:
    """Makes it an ordinary member again: with its present value, or else with the original's."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{tensor_name!r} of {module._get_name()} is not parametrized")
    chain, base = module.parametrizations[tensor_name], type_before_parametrizations(module)
    if chain.is_tensor:
        member = chain.original
        if leave_parametrized:
            member.data = chain()
    elif leave_parametrized:
        value, first = chain(), chain.original0
        member = Parameter(value, first.requires_grad) if isinstance(first, Parameter) else value
    else:
        raise ValueError(f"{tensor_name!r} has several originals, and so none to go back to")
    del module.parametrizations[tensor_name]
    _set_class(module, base)
    _register(module, tensor_name, member)
    return module
