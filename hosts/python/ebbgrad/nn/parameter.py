"""Parameter."""

from __future__ import annotations

from typing import Self

from .. import overrides
from .._creation import zeros
from .._tensor import Tensor


class Parameter(Tensor):
    """A tensor that a module lists among its parameters when it is assigned to an attribute."""

    __torch_function__ = staticmethod(overrides.disabled)

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        if data is not None and not isinstance(data, Tensor):
            raise TypeError(f"a Parameter is made of a Tensor, not of {type(data).__name__}")
        source = zeros(0) if data is None else data.detach()
        return super().__new__(cls, source).requires_grad_(requires_grad)

    def __repr__(self) -> str:
        return "Parameter containing:\n" + super().__repr__()
