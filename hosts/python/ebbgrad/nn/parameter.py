"""Parameter and Buffer."""

from __future__ import annotations

from typing import Any, Self, cast

from .. import overrides
from .._creation import zeros
from .._tensor import Tensor


class _Marked(type):
    """A tensor of another subclass keeps its class and its behaviour, and is marked instead."""

    def __instancecheck__(cls, instance: Any) -> bool:
        mark = vars(cls).get("_mark")
        return super().__instancecheck__(instance) or bool(
            mark and isinstance(instance, Tensor) and getattr(instance, mark, False)
        )


def _detached(data: Tensor | None, kind: str) -> Tensor:
    if data is not None and not isinstance(data, Tensor):
        raise TypeError(f"a {kind} is made of a Tensor, not of {type(data).__name__}")
    return zeros(0) if data is None else data.detach()


class Parameter(Tensor, metaclass=_Marked):
    """A tensor that a module lists among its parameters when it is assigned to an attribute."""

    __torch_function__ = staticmethod(overrides.disabled)
    _mark = "_is_param"

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        source = _detached(data, "Parameter")
        if cls is Parameter and type(source) is not Tensor:
            vars(source)["_is_param"] = True
            return cast("Self", source.requires_grad_(requires_grad))
        return super().__new__(cls, source).requires_grad_(requires_grad)

    def __repr__(self) -> str:
        return "Parameter containing:\n" + super().__repr__()


class Buffer(Tensor, metaclass=_Marked):
    """A plain tensor that a module lists among its buffers when it is assigned to an attribute."""

    _mark = "_is_buffer"
    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Self:
        source = _detached(data, "Buffer").requires_grad_(data is not None and data.requires_grad)
        vars(source).update(_is_buffer=True, persistent=persistent)
        return cast("Self", source)
