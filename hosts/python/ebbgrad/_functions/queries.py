"""Questions about tensors, whose answers are not tensors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import _creation, _types
from .._ops import OPS, is_tensor
from .listing import function, method, offered

if TYPE_CHECKING:
    from .._tensor import Tensor


@offered
def is_complex(input: Tensor) -> bool:
    """Never."""
    return False


@offered
def is_floating_point(input: Tensor) -> bool:
    """Whether the dtype is floating."""
    return input.dtype.is_floating_point


@offered
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the shapes and all elements are equal."""
    return input.shape == other.shape and bool(OPS["all"](input == other))


@offered
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether isclose holds for every pair of elements."""
    return bool(OPS["all"](OPS["isclose"](input, other, rtol, atol, equal_nan)))


@function
def result_type(tensor1: Any, tensor2: Any) -> _types.dtype:
    """The dtype that arithmetic on these tensors or numbers gives."""
    operands = [
        _creation.zeros((1,) * bool(x._sizes), dtype=x.dtype) if is_tensor(x) else x
        for x in (tensor1, tensor2)
    ]
    return OPS["mul"](*operands).dtype


@offered
def is_conj(input: Tensor) -> bool:
    """Never: no view conjugates."""
    return False


@offered
def is_neg(input: Tensor) -> bool:
    """Never: no view negates."""
    return False


@method
def is_pinned(self: Tensor) -> bool:
    """Never: pinning serves only a GPU."""
    return False


@offered
def is_signed(input: Tensor) -> bool:
    """Whether the dtype has negative numbers."""
    return input.dtype.is_signed


@offered
def is_nonzero(input: Tensor) -> bool:
    """Whether the one element is not 0."""
    return bool(input)


@offered
def is_same_size(input: Tensor, other: Tensor) -> bool:
    """Whether the shapes are equal."""
    return input.shape == other.shape


@method
def is_set_to(self: Tensor, tensor: Tensor) -> bool:
    """Whether both are the same view of one storage."""
    views = {(x._storage_id, x._offset, x._sizes, x._strides) for x in (self, tensor)}
    return len(views) == 1
