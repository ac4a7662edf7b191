"""Python's indexing, in terms of ops."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from . import _creation
from ._core import TensorBase
from ._ops import OPS
from ._types import int32, int64

if TYPE_CHECKING:
    from ._tensor import Tensor


def _normalise(part: Any) -> Any:
    """Gives None, Ellipsis, a slice, an int, or a tensor of indices."""
    if part is None or part is Ellipsis or isinstance(part, slice):
        return part
    if isinstance(part, (list, tuple, range)) or getattr(part, "ndim", 0) > 0:
        part = _creation.as_tensor(part)
        if part.numel() == 0:
            part = part.long()
    if isinstance(part, TensorBase) and part.dtype in (int64, int32):
        return part if part._sizes else part.item()
    if isinstance(part, (bool, TensorBase)):
        if isinstance(part, TensorBase) and part.dtype.is_floating_point:
            raise IndexError("a tensor that is used as an index must be of int64 or int32")
        raise NotImplementedError("indexing by a mask is not supported")
    try:
        return operator.index(part)
    except TypeError:
        raise IndexError(f"{type(part).__name__} is not a valid index") from None


def _pick(x: Tensor, dim: int, index: Tensor) -> Tensor:
    flat = index.reshape(-1)
    negative = 1 - OPS["eq"](OPS["relu"](flat), flat).long()
    picked = OPS["index_select"](x, dim, flat + negative * x.size(dim))
    return picked.reshape(x.shape[:dim] + index.shape + x.shape[dim + 1 :])


def _view(x: Tensor, index: Any) -> tuple[Tensor, list[tuple[int, Tensor]]]:
    """The view for the basic parts of an index, and each tensor part with its dimension in that."""
    parts = [_normalise(part) for part in (index if isinstance(index, tuple) else (index,))]
    spare = x.dim() - sum(part is not None and part is not Ellipsis for part in parts)
    if spare < 0:
        raise IndexError(f"too many indices for a tensor of shape {list(x.shape)}")
    if sum(part is Ellipsis for part in parts) > 1:
        raise IndexError("an index can have only one ellipsis")

    dim, picks = 0, []
    for part in parts:
        if isinstance(part, int):
            x = OPS["select"](x, dim, part)
            continue
        if part is Ellipsis:
            dim += spare
            continue
        if part is None:
            x = OPS["unsqueeze"](x, dim)
        elif isinstance(part, slice):
            x = OPS["slice"](x, dim, *part.indices(x.size(dim)))
        else:
            picks.append((dim, part))
        dim += 1
    return x, picks


def get(x: Tensor, index: Any) -> Tensor:
    view, picks = _view(x, index)
    if len(picks) > 1:
        raise NotImplementedError("indexing by more than one tensor or list is not supported")
    if picks:
        return _pick(view, *picks[0])
    return OPS["expand_as"](x, x) if view is x else view


def put(x: Tensor, index: Any, value: Any) -> None:
    view, picks = _view(x, index)
    if picks:
        raise NotImplementedError("assigning through a tensor or list of indices is not supported")
    if not isinstance(value, TensorBase):
        value = _creation.tensor(value, dtype=x.dtype)
    while value.dim() > view.dim() and value.size(0) == 1:
        value = value[0]
    OPS["copy_"](view, value)
