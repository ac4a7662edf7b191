"""Views, and splitting and joining."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .. import _core, _creation, _types
from .._ops import OPS, is_tensor, several, sizes_from
from .._symbolic import is_capturing
from .._twins import reaches_twins
from .listing import function, method, offered

if TYPE_CHECKING:
    from .._tensor import Tensor


_VIEW = OPS["view"]._direct


@offered
def view(input: Tensor, *shape: Any, size: Any = None, dtype: _types.dtype | None = None) -> Tensor:
    """The same memory in another shape, in which one size may be -1; or as another dtype."""
    if len(shape) == 1 and isinstance(shape[0], _types.dtype):
        dtype = shape[0]
    if dtype is None:
        return _VIEW(input, *shape) if size is None else _VIEW(input, *shape, shape=size)
    if dtype is input.dtype:
        return input.expand_as(input)
    if is_capturing():
        raise RuntimeError("a program cannot repeat view(dtype)")
    return _core.reinterpret(input, dtype)


@method
def view_as(self: Tensor, other: Tensor) -> Tensor:
    """A view in the other's shape."""
    return _VIEW(self, other.shape)


@offered
def ravel(input: Tensor) -> Tensor:
    """As a contiguous vector."""
    return input.contiguous().reshape(-1)


@offered
def squeeze(input: Tensor, *dims: Any, dim: Any = None) -> Tensor:
    chosen = sizes_from(dims) if dims else dim
    if isinstance(chosen, (tuple, list)) and not chosen:
        return OPS["expand_as"](input, input)  # to the op, no dimensions would mean all
    return OPS["squeeze"](input, chosen)


@offered
def t(input: Tensor) -> Tensor:
    """A matrix's transpose."""
    if input.dim() > 2:
        raise RuntimeError(f"t() takes at most 2 dimensions, and got {input.dim()}")
    return OPS["transpose"](input, 0, -1)


@offered
def adjoint(input: Tensor) -> Tensor:
    """A view with the last two dimensions swapped."""
    return OPS["transpose"](input, -2 if input._sizes else 0, -1)


@offered
def split(
    input: Tensor, split_size_or_sections: Any = None, dim: int = 0, *, split_size: Any = None
) -> tuple[Tensor, ...]:
    """Views of parts along dim: of one size, or of each size in a list."""
    sizes = split_size_or_sections if split_size is None else split_size
    return several(
        "split_with_sizes" if isinstance(sizes, Sequence) else "split", input, sizes, dim
    )


@offered
def tensor_split(input: Tensor, indices_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of so many parts along dim, as equal as they can be; or of those between indices."""
    cuts = indices_or_sections
    if is_tensor(cuts):
        cuts = cuts.tolist()
    if not isinstance(cuts, Sequence):
        if cuts < 1:
            raise _types.ArgumentError(f"tensor_split() cannot make {cuts} parts")
        size, longer = divmod(input.size(dim), cuts)
        cuts = [part * size + min(part, longer) for part in range(1, cuts)]
    return tuple(OPS["slice"](input, dim, *pair) for pair in itertools.pairwise([0, *cuts, None]))


def _split_evenly(input: Tensor, parts: Any, dim: int, least_rank: int) -> tuple[Tensor, ...]:
    if input.dim() < least_rank or (isinstance(parts, int) and input.size(dim) % max(parts, 1)):
        raise RuntimeError(
            f"{list(input.shape)} cannot be split into {parts} along dimension {dim}"
        )
    return tensor_split(input, parts, dim)


@offered
def hsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """tensor_split into equal parts along dimension 1, or along a vector."""
    return _split_evenly(input, indices_or_sections, int(input.dim() > 1), 1)


@offered
def vsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """tensor_split into equal parts along dimension 0."""
    return _split_evenly(input, indices_or_sections, 0, 2)


@offered
def dsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """tensor_split into equal parts along dimension 2."""
    return _split_evenly(input, indices_or_sections, 2, 3)


def _with_rank(tensors: tuple[Any, ...], new_dims: Sequence[int]) -> Any:
    """`new_dims` has, for each rank, where the next dimension goes."""

    def raised(x: Tensor) -> Tensor:
        return raised(x.unsqueeze(new_dims[x.dim()])) if x.dim() < len(new_dims) else x

    if len(tensors) == 1 and is_tensor(tensors[0]):
        return raised(*tensors)
    return tuple(map(raised, sizes_from(tensors)))


@function
def atleast_1d(*tensors: Any) -> Any:
    """Each as a view of rank 1 at least."""
    return _with_rank(tensors, (0,))


@function
def atleast_2d(*tensors: Any) -> Any:
    """Each as a view of rank 2 at least."""
    return _with_rank(tensors, (0, 0))


@function
def atleast_3d(*tensors: Any) -> Any:
    """Each as a view of rank 3 at least."""
    return _with_rank(tensors, (0, 0, 2))


@function
def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins tensors along dimension 2."""
    return OPS["cat"](atleast_3d(list(tensors)), 2)


@function
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins tensors along dimension 1. A vector counts as one column."""
    return OPS["hstack"]([x if x.dim() > 1 else x.reshape(x.numel(), 1) for x in tensors])


@function
def block_diag(*tensors: Tensor) -> Tensor:
    return OPS["block_diag"](tensors) if tensors else _creation.empty(1, 0)


@function
def broadcast_shapes(*shapes: Any) -> _types.Size:
    """The shape that these broadcast to."""
    result = []
    lists = [(shape,) if isinstance(shape, int) else tuple(shape) for shape in shapes]
    for sizes in itertools.zip_longest(*map(reversed, lists), fillvalue=1):
        others = [size for size in sizes if not (isinstance(size, int) and size == 1)]
        if len({size for size in others if isinstance(size, int)}) > 1:
            raise RuntimeError(f"the shapes {lists} do not broadcast")
        result.append(others[0] if others else 1)
    return _types.Size(reversed(result))


@function
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of them all in the shape that they broadcast to."""
    shape = broadcast_shapes(*(x.shape for x in tensors))
    return tuple(x.expand(shape) for x in tensors)


@function
def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """Views in which vector i runs along dimension i. With "xy" the first two dimensions swap."""
    vectors = sizes_from(tensors)
    if indexing not in (None, "ij", "xy") or any(x.dim() > 1 for x in vectors):
        raise RuntimeError('meshgrid() takes vectors, and an indexing of "ij" or "xy"')
    if len({x.dtype for x in vectors}) != 1:
        raise RuntimeError("meshgrid() takes tensors of one dtype")
    dims = list(range(len(vectors)))
    if indexing == "xy":
        dims[:2] = dims[1::-1]
    lines = (
        x.reshape([x.numel() if other == dim else 1 for other in range(len(dims))])
        for x, dim in zip(vectors, dims, strict=True)
    )
    return broadcast_tensors(*lines)


@function
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """A row for each choice of one element from each vector."""
    if len(tensors) == 1:
        return tensors[0]
    return OPS["stack"]([x.flatten() for x in meshgrid(*tensors)], 1)


@function
def constant_pad_nd(input: Tensor, pad: Sequence[int], value: float = 0) -> Tensor:
    """nn.functional.pad, with a constant."""
    return OPS["pad"](input, pad, "constant", value)


@offered
def fliplr(input: Tensor) -> Tensor:
    """flip along dimension 1."""
    return input.flip(1)


@offered
def flipud(input: Tensor) -> Tensor:
    """flip along dimension 0."""
    if not input._sizes:
        raise RuntimeError("flipud() needs at least 1 dimension")
    return input.flip(0)


@offered
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """A matrix with all of the elements on a diagonal."""
    return input.flatten().diag(offset)


@offered
def as_strided(
    input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    if storage_offset is not None and storage_offset < 0:
        raise _types.ArgumentError(f"the storage offset, {storage_offset}, is negative")
    return OPS["as_strided"](input, size, stride, storage_offset)


@offered
def repeat_interleave(
    input: Tensor, repeats: Any = None, dim: int | None = None, *, output_size: int | None = None
) -> Tensor:
    """A copy with each element, or entry along dim, so many times in a row. With only counts, it
    repeats their indices."""
    if repeats is None:
        input, repeats = _creation.arange(len(input), dtype=input.dtype), input
    if dim is None:
        input, dim = input.flatten(), 0
    varies = is_tensor(repeats) and repeats._sizes not in ((), (1,))
    result = OPS["repeat_each" if varies else "repeat_interleave"](input, repeats, dim)
    if output_size is not None and result.size(dim) != output_size:
        raise RuntimeError(f"output_size is {output_size}, and the repeats give {result.size(dim)}")
    return result


@offered
def numel(input: Tensor) -> int:
    """The number of elements."""
    count = 1
    for size in input.shape:
        count = size if type(count) is int and count == 1 else count * size
    return count


def _become(self: Tensor, view: Tensor) -> Tensor:
    """This object stands for the view from now on."""
    if not self.requires_grad or (
        view.requires_grad and not self.is_leaf and not self.retains_grad
    ):
        self._swap(view)
    elif self.is_leaf and not view.requires_grad:
        self._set_data(view)
    else:
        raise RuntimeError("this tensor's shape cannot change in place: use the form with no _")
    return self


@method
@reaches_twins
def unsqueeze_(self: Tensor, dim: int) -> Tensor:
    return _become(self, self.unsqueeze(dim))


@method
@reaches_twins
def squeeze_(self: Tensor, *dims: Any, dim: Any = None) -> Tensor:
    return _become(self, squeeze(self, *dims, dim=dim))


@method
@reaches_twins
def transpose_(self: Tensor, dim0: int, dim1: int) -> Tensor:
    return _become(self, self.transpose(dim0, dim1))


@method
@reaches_twins
def as_strided_(
    self: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    return _become(self, as_strided(self, size, stride, storage_offset))


@method
@reaches_twins
def t_(self: Tensor) -> Tensor:
    """t, in place."""
    return _become(self, t(self))


@method
@reaches_twins
def resize_(self: Tensor, *sizes: Any, memory_format: Any = None) -> Tensor:
    """Takes this shape over the same storage, in row-major order. If the storage is too short, the
    tensor moves to a longer copy of it."""
    shape = _types.Size(map(operator.index, sizes_from(sizes)))
    if shape == self.shape:
        return self
    if self.requires_grad:
        raise RuntimeError("cannot resize a tensor that requires grad")
    rest = _core.alias(self)[self._offset :]
    if len(rest) < shape.numel():
        rest = OPS["pad"](rest, (0, shape.numel() - len(rest)))
    return _become(self, rest[: shape.numel()].view(shape))


@offered
def resize_as_(input: Tensor, the_template: Tensor, *, memory_format: Any = None) -> Tensor:
    """resize_, to the other's shape."""
    return resize_(input, the_template.shape)
