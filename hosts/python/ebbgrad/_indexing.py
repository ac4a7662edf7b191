"""Python's indexing, in terms of ops."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, cast

from . import _creation
from ._core import TensorBase
from ._ops import OPS
from ._symbolic import SymbolicNumber, is_capturing
from ._types import bool_, uint8

if TYPE_CHECKING:
    from ._tensor import Tensor

FARTHEST = 2**62


def _is_mask(part: Any) -> bool:
    return isinstance(part, TensorBase) and part.dtype in (bool_, uint8)


def _normalise(part: Any) -> Any:
    """Gives None, Ellipsis, a slice, a bool, a whole number, or a tensor of rank 1 or more."""
    if part is None or part is Ellipsis or isinstance(part, (slice, int, SymbolicNumber)):
        return part
    if isinstance(part, (list, tuple, range)) or hasattr(part, "__array_interface__"):
        part = _creation.tensor(part)
        if part.numel() == 0 and part.is_floating_point():
            part = part.long()
    if isinstance(part, TensorBase):
        if part.dtype.is_floating_point:
            raise IndexError("a tensor that is used as an index must be of integers or bools")
        if part._sizes:
            return part
        if _is_mask(part):
            return bool(part.item())
        return SymbolicNumber(cast("Tensor", part)) if is_capturing() else part.item()
    try:
        return operator.index(part)
    except TypeError:
        raise IndexError(f"{type(part).__name__} is not a valid index") from None


def _dims_taken(part: Any) -> int:
    if part is None or part is Ellipsis or isinstance(part, bool):
        return 0
    return len(part._sizes) if _is_mask(part) else 1


def _bound(bound: Any) -> Any:
    if bound is None or isinstance(bound, (SymbolicNumber, TensorBase)):
        return bound
    return max(-FARTHEST, min(operator.index(bound), FARTHEST))


def _view(x: Tensor, index: Any) -> tuple[Tensor, list[Tensor | None]]:
    """The view for the basic parts of an index, and the tensors that then index that."""
    parts = [_normalise(part) for part in (index if isinstance(index, tuple) else (index,))]
    spare = x.dim() - sum(map(_dims_taken, parts))
    if spare < 0:
        raise IndexError(f"too many indices for a tensor of shape {list(x.shape)}")
    if sum(part is Ellipsis for part in parts) > 1:
        raise IndexError("an index can have only one ellipsis")

    dim, covered = 0, 0
    tensors: list[Tensor | None] = []
    for part in parts:
        if part is Ellipsis:
            dim += spare
        elif isinstance(part, slice):
            x = OPS["slice"](x, dim, _bound(part.start), _bound(part.stop), _bound(part.step))
            dim += 1
        elif part is None:
            x = OPS["unsqueeze"](x, dim)
            dim += 1
        elif isinstance(part, (int, SymbolicNumber)) and not isinstance(part, bool):
            x = OPS["select"](x, dim, part)
        else:
            if isinstance(part, bool):
                x, part = OPS["unsqueeze"](x, dim), _creation.tensor([part])
            tensors += [*[None] * (dim - covered), part]
            dim = covered = dim + _dims_taken(part)
    return x, tensors


def get(x: Tensor, index: Any) -> Tensor:
    view, tensors = _view(x, index)
    if tensors:
        return OPS["index"](view, tensors)
    return OPS["expand_as"](x, x) if view is x else view


def _leads_with_one(x: Any) -> bool:
    return x._sizes[:1] == (1,) and isinstance(x.size(0), int)  # and not just in an example


def put(x: Tensor, index: Any, value: Any) -> None:
    view, tensors = _view(x, index)
    if not isinstance(value, (TensorBase, int, float)):
        value = _creation.tensor(value, dtype=x.dtype)
    # Leading sizes of 1 may go beyond the rank that is written to.
    while isinstance(value, TensorBase) and _leads_with_one(value):
        value = OPS["select"](value, 0, 0)
    if tensors:
        OPS["index_put_"](view, value, tensors)
    else:
        OPS["copy_"](view, value)
