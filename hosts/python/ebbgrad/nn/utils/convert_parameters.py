"""All of a model's parameters as one vector."""

from __future__ import annotations

from collections.abc import Iterable

from ..._ops import OPS
from ..._tensor import Tensor

__all__ = ["parameters_to_vector", "vector_to_parameters"]


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The parameters' elements, end to end."""
    return OPS["cat"]([x.reshape(-1) for x in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Makes each parameter a view of its part of the vector."""
    if not isinstance(vec, Tensor):
        raise TypeError(f"expected a Tensor, and got {type(vec).__name__}")
    parameters = list(parameters)
    sizes = [x.numel() for x in parameters]
    parts = vec.detach().narrow(0, 0, sum(sizes)).split(sizes)
    for parameter, part in zip(parameters, parts, strict=True):
        parameter.data = part.view_as(parameter)
