"""The registry's ops as functions, so that a new op appears with no code here."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeGuard, TypeVar, cast

from ._core import Function, Op, TensorBase, list_ops
from ._types import Alias

if TYPE_CHECKING:
    from ._tensor import Tensor

Callee = TypeVar("Callee", bound=Callable[..., Any])


def _collect(with_inputs: bool) -> dict[str, Op]:
    ops = {}
    for name, inputs, has_in_place in list_ops():
        if bool(inputs) == with_inputs:
            ops[name] = Op(name)
            if has_in_place:
                ops[name + "_"] = Op(name, in_place=True)
    return ops


OPS: dict[str, Op] = _collect(with_inputs=True)
FACTORIES = _collect(with_inputs=False)


def is_tensor(value: object) -> TypeGuard[Tensor]:
    return isinstance(value, TensorBase)


def several(name: str, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
    """Calls an op that has more than one output."""
    return cast("tuple[Tensor, ...]", OPS[name](*args, **kwargs))


def sizes_from(given: tuple[Any, ...]) -> tuple[Any, ...]:
    """PyTorch takes sizes one by one, or as one sequence."""
    return tuple(given[0]) if len(given) == 1 and isinstance(given[0], (tuple, list)) else given


def public(function: Callee, needs_tensor: bool = False) -> Callee:
    """Gives a function what every op has: `out=`, NumPy's `axis` and `keepdims`, and
    __torch_function__. With no docstring of its own it has that of the op of its name."""
    wrapper = functools.update_wrapper(Function(function, needs_tensor), function)
    op = OPS.get(function.__name__) or OPS.get(function.__name__.removesuffix("_"))
    wrapper.__doc__ = function.__doc__ or (op.__doc__ if op else None)
    return cast("Callee", wrapper)


def missing_attribute(module: str, name: str) -> Callable[..., Tensor]:
    """A module's __getattr__, which also tells type checkers what the generated names are."""
    path = Alias.package() + module.removeprefix("ebbgrad")
    raise AttributeError(f"module {path!r} has no attribute {name!r}: ebbgrad lacks it", name=name)
