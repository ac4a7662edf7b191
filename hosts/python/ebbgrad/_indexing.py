"""Python's indexing, in terms of ops."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, cast

from . import _creation
from ._core import TensorBase, plain_view
from ._devices import CPU, META
from ._ops import OPS
from ._symbolic import SymbolicNumber, is_capturing
from ._types import bool_, iinfo, uint8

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
        part = _creation.tensor(part, device=CPU)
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


def _parts_of(index: Any) -> Any:
    """PyTorch takes a short list that has more than numbers in it for a tuple."""
    nests = isinstance(index, list) and len(index) < 32
    nests = nests and any(
        part is None or part is Ellipsis or isinstance(part, slice) or hasattr(part, "__len__")
        for part in index
    )
    return index if nests or isinstance(index, tuple) else (index,)


def _share_kept(size: int, part: Any) -> float:
    """Of a dimension's elements, as far as plain numbers say."""
    if not isinstance(part, slice):
        return 1 / max(size, 1)
    bounds = (part.start, part.stop, part.step)
    if all(bound is None or type(bound) is int for bound in bounds) and part.step != 0:
        return len(range(size)[part]) / max(size, 1)
    return 1


def _narrow(x: Tensor, cuts: list[tuple[int, Any]]) -> Tensor:
    """Applies slices and numbers to their dimensions. The one that keeps least goes first, since
    backward makes a gradient of the size of each view on the way."""
    if len(cuts) > 1:
        sizes = x._sizes
        cuts.sort(key=lambda cut: _share_kept(sizes[cut[0]], cut[1]))
    dims = list(range(x.dim()))
    for dim, part in cuts:
        if isinstance(part, slice):
            x = OPS["slice"](x, dims.index(dim), *map(_bound, (part.start, part.stop, part.step)))
        else:
            x = OPS["select"](x, dims.index(dim), part)
            dims.remove(dim)
    return x


def _view(x: Tensor, index: Any) -> tuple[Tensor, list[Tensor | None]]:
    """The view for the basic parts of an index, and the tensors that then index that."""
    parts = [_normalise(part) for part in _parts_of(index)]
    spare = x.dim() - sum(map(_dims_taken, parts))
    if spare < 0:
        raise IndexError(f"too many indices for a tensor of shape {list(x.shape)}")
    if sum(part is Ellipsis for part in parts) > 1:
        raise IndexError("an index can have only one ellipsis")

    source_dim, dim, covered = 0, 0, 0
    cuts: list[tuple[int, Any]] = []
    new_dims: list[int] = []
    tensors: list[Tensor | None] = []
    for part in parts:
        if part is Ellipsis:
            dim += spare
        elif isinstance(part, slice):
            if not part.start is part.stop is part.step is None:
                cuts.append((source_dim, part))
            dim += 1
        elif part is None:
            new_dims.append(dim)
            dim += 1
        elif isinstance(part, (int, SymbolicNumber)) and not isinstance(part, bool):
            cuts.append((source_dim, part))
        else:
            mask = _creation.tensor([part], device=CPU) if isinstance(part, bool) else part
            new_dims += [dim] * isinstance(part, bool)
            tensors += [*[None] * (dim - covered), mask]
            dim = covered = dim + _dims_taken(mask)
        source_dim += spare if part is Ellipsis else _dims_taken(part)
    x = _narrow(x, cuts)
    for dim in new_dims:
        x = OPS["unsqueeze"](x, dim)
    if tensors and x.is_meta:  # as in PyTorch, its indices may be on the CPU
        tensors = [part if part is None else part.to(META) for part in tensors]
    return x, tensors


def get(x: Tensor, index: Any) -> Tensor:
    view, tensors = _view(x, index)
    if tensors:
        return OPS["index"](view, tensors)
    return OPS["expand_as"](x, x) if view is x else view


def _leads_with_one(x: Any) -> bool:
    return x._sizes[:1] == (1,) and isinstance(x.size(0), int)  # and not just in an example


def _check_fits(x: Tensor, number: int) -> None:
    """As in PyTorch, a negative number wraps into an unsigned dtype that holds its magnitude."""
    if x.dtype._kind in "iu" and x.dtype.itemsize < 8:
        limits = iinfo(x.dtype)
        if not (limits.min or -limits.max) <= number <= limits.max:
            raise RuntimeError(f"{number} does not fit {x.dtype.name}")


def put(x: Tensor, index: Any, value: Any) -> None:
    if type(value) is int and not -128 <= value <= 127:
        _check_fits(x, value)
    plain = plain_view(x, index)
    view, tensors = _view(x, index) if plain is None else (plain, [])
    if not isinstance(value, (TensorBase, int, float)):
        value = _creation.tensor(value, dtype=x.dtype, device=CPU)
    # Leading sizes of 1 may go beyond the rank that is written to.
    while isinstance(value, TensorBase) and _leads_with_one(value):
        value = OPS["select"](value, 0, 0)
    if tensors:
        OPS["index_put_"](view, value, tensors)
    else:
        OPS["copy_"](view, value)
