"""The Tensor class. Methods that are plain ops come from the registry; the rest are here."""

from __future__ import annotations

import builtins
import copy
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self

from . import _core, _creation, _indexing, _types
from ._core import Op
from ._ops import OPS, sizes_from
from ._types import Size, refuse

DLPACK_CPU = 1


class RemovableHandle:
    """Removes a hook, when asked or at the end of a with block."""

    def __init__(self, remove: Callable[[], object]) -> None:
        self.remove = remove

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def _restore(
    cls: type[Tensor], data: bytes, dtype: _types.dtype, shape: Size, requires_grad: bool
) -> Tensor:
    flat = _core.from_buffer(memoryview(data).cast(dtype._code))  # type: ignore[call-overload]
    result = _core.TensorBase.__new__(cls, flat.to(dtype).reshape(shape).clone())
    return result.requires_grad_(requires_grad)


class Tensor(_core.TensorBase):
    __array_priority__ = 1000  # so that array * tensor does not treat a tensor as a sequence

    def __new__(cls, data: Any = ()) -> Self:
        if isinstance(data, int):
            raise TypeError("Tensor() takes data, not sizes: use ebbgrad.zeros")
        source = data if isinstance(data, Tensor) else _creation.tensor(data, dtype=_types.float32)
        return super().__new__(cls, source)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., Tensor]: ...

    __add__ = __radd__ = Op("add", operator=True)
    __mul__ = __rmul__ = Op("mul", operator=True)
    __sub__ = Op("sub", operator=True)
    __rsub__ = Op("sub", operator=True, reflected=True)
    __truediv__ = Op("div", operator=True)
    __rtruediv__ = Op("div", operator=True, reflected=True)
    __iadd__ = Op("add", operator=True, in_place=True)
    __isub__ = Op("sub", operator=True, in_place=True)
    __imul__ = Op("mul", operator=True, in_place=True)
    __itruediv__ = Op("div", operator=True, in_place=True)
    __matmul__ = Op("matmul", operator=True)
    __neg__ = Op("neg")
    __eq__ = Op("eq", operator=True)  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __ne__(self, other: object) -> Any:
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else equal.eq(False)

    def __getitem__(self, index: Any) -> Tensor:
        return _indexing.get(self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        _indexing.put(self, index, value)

    def __len__(self) -> builtins.int:
        if not self._sizes:
            raise TypeError("len() of a 0-d tensor")
        return self._sizes[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self.select(0, row) for row in range(len(self)))

    def __contains__(self, element: Any) -> builtins.bool:
        return bool(self.eq(element).sum())

    def __bool__(self) -> builtins.bool:
        return bool(self.item())

    def __float__(self) -> builtins.float:
        return float(self.item())

    def __int__(self) -> builtins.int:
        return int(self.item())

    def __index__(self) -> builtins.int:
        if self.is_floating_point() or self.numel() != 1:
            raise TypeError("only an integer tensor of one element can be an index")
        return int(self.item())

    def __repr__(self) -> str:
        return self._format()[:-1] + (", requires_grad=True)" if self.requires_grad else ")")

    def __format__(self, format_spec: str) -> str:
        return super().__format__(format_spec) if self._sizes else format(self.item(), format_spec)

    @property
    def shape(self) -> Size:
        return Size(self._sizes)

    @property
    def ndim(self) -> builtins.int:
        return len(self._sizes)

    @property
    def device(self) -> _types.device:
        return _types.device()

    def dim(self) -> builtins.int:
        return len(self._sizes)

    def size(self, dim: builtins.int | None = None) -> Any:
        return self.shape if dim is None else self._sizes[dim]

    def stride(self, dim: builtins.int | None = None) -> Any:
        return self._strides if dim is None else self._strides[dim]

    def storage_offset(self) -> builtins.int:
        return self._offset

    def numel(self) -> builtins.int:
        return math.prod(self._sizes)

    def element_size(self) -> builtins.int:
        return self.dtype.itemsize

    def is_contiguous(self) -> builtins.bool:
        return self._contiguous

    def is_floating_point(self) -> builtins.bool:
        return self.dtype.is_floating_point

    def contiguous(self) -> Tensor:
        return self if self._contiguous else OPS["contiguous"](self)

    def reshape(self, *sizes: Any, shape: Any = None) -> Tensor:
        if bool(sizes) == (shape is not None):
            raise TypeError("reshape() takes its shape once")
        return OPS["reshape"](self, sizes_from(sizes) if shape is None else shape)

    def view(self, *shape: Any) -> Tensor:
        result = self.reshape(*shape)
        if result.data_ptr() != self.data_ptr():
            raise RuntimeError(
                f"strides {self._strides} allow no view of shape {result._sizes}: use reshape"
            )
        return result

    def view_as(self, other: Tensor) -> Tensor:
        return self.view(other.shape)

    def t(self) -> Tensor:
        if self.dim() > 2:
            raise RuntimeError(f"t() takes at most 2 dimensions, and got {self.dim()}")
        return self.transpose(0, -1)

    @property
    def T(self) -> Tensor:
        return self.t()

    def _reduce(
        self, op: str, dim: Any, keepdim: builtins.bool, dtype: _types.dtype | None
    ) -> Tensor:
        if dtype is None:
            return OPS[op](self, dim, keepdim)
        return OPS[op](self.to(dtype), dim, keepdim).to(dtype)

    def sum(
        self, dim: Any = None, keepdim: builtins.bool = False, *, dtype: _types.dtype | None = None
    ) -> Tensor:
        return self._reduce("sum", dim, keepdim, dtype)

    def mean(
        self, dim: Any = None, keepdim: builtins.bool = False, *, dtype: _types.dtype | None = None
    ) -> Tensor:
        return self._reduce("mean", dim, keepdim, dtype)

    def argmax(self, dim: builtins.int | None = None, keepdim: builtins.bool = False) -> Tensor:
        if dim is not None:
            return OPS["argmax"](self, dim, keepdim)
        return OPS["argmax"](self.reshape(-1), 0).reshape([1] * self.dim() if keepdim else [])

    def fill_(self, value: Any) -> Tensor:
        if isinstance(value, Tensor) and value.dim() > 0:
            raise RuntimeError(f"fill_() takes a tensor of no dimensions, and got {value.dim()}")
        self[...] = value
        return self

    def zero_(self) -> Tensor:
        return self.fill_(0)

    def uniform_(self, a: builtins.float = 0.0, b: builtins.float = 1.0, /) -> Tensor:
        return self.copy_(_creation.rand_like(self).mul_(b - a).add_(a))

    def normal_(self, mean: builtins.float = 0.0, std: builtins.float = 1.0) -> Tensor:
        return self.copy_(_creation.randn_like(self).mul_(std).add_(mean))

    def to(
        self,
        *targets: Any,
        dtype: _types.dtype | None = None,
        device: Any = None,
        copy: builtins.bool = False,
    ) -> Tensor:
        for target in (*targets, device):
            if isinstance(target, (_types.dtype, Tensor)):
                dtype = target.dtype if isinstance(target, Tensor) else target
            else:
                _types.device(target)
        if dtype is None or dtype is self.dtype:
            return self.clone() if copy else self
        return OPS["cast"](self, dtype)

    def cpu(self) -> Tensor:
        return self

    def float(self) -> Tensor:
        return self.to(_types.float32)

    def double(self) -> Tensor:
        return self.to(_types.float64)

    def long(self) -> Tensor:
        return self.to(_types.int64)

    def int(self) -> Tensor:
        return self.to(_types.int32)

    def byte(self) -> Tensor:
        return self.to(_types.uint8)

    def bool(self) -> Tensor:
        return self.to(_types.bool_)

    def requires_grad_(self, requires_grad: builtins.bool = True) -> Self:
        self.requires_grad = requires_grad
        return self

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: builtins.bool | None = None,
        create_graph: builtins.bool = False,
        inputs: Any = None,
    ) -> None:
        refuse("backward", create_graph=create_graph, inputs=inputs)
        self._backward(gradient, bool(retain_graph))

    def _clear_grad(self, set_to_none: builtins.bool) -> None:
        if set_to_none:
            self.grad = None
        elif (gradient := self.grad) is not None:
            gradient.zero_()

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
        if not callable(hook):
            raise TypeError(f"a hook must be callable, not {type(hook).__name__}")
        number = self._add_hook(hook)
        return RemovableHandle(lambda: _core.remove_hook(number))

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, source: Tensor) -> None:
        """Copies where it can, so that this stays the tensor that graphs and hooks know."""
        if (source.dtype, source.shape) != (self.dtype, self.shape):
            self._swap(source.detach().requires_grad_(self.requires_grad))
        elif (source.data_ptr(), source._strides) != (self.data_ptr(), self._strides):
            self.detach().copy_(source.detach())

    def _memory(self) -> memoryview:
        return memoryview(_core.Export(self))

    def tolist(self) -> Any:
        return self._memory().tolist()

    def _check_detached(self, what: str) -> None:
        if self.requires_grad:
            raise RuntimeError(
                f"cannot export a tensor that requires grad to {what}: use detach() first"
            )

    def numpy(self, *, force: builtins.bool = False) -> Any:
        """An array that shares this tensor's memory."""
        import numpy

        (self.detach() if force else self)._check_detached("NumPy")
        return numpy.asarray(self._memory())

    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> Any:
        array = self.numpy()
        if copy is False and dtype is not None and dtype != array.dtype:
            raise ValueError("changing the dtype needs a copy")
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: builtins.bool | None = None,
    ) -> object:
        """An unversioned capsule, which the protocol allows whatever `max_version` is."""
        self._check_detached("DLPack")
        if stream not in (None, -1) or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("ebbgrad exports to the CPU only, and has no streams")
        if not copy and self._memory().readonly and 0 not in self._strides:
            raise BufferError(
                "an unversioned capsule cannot say that memory is read-only: clone it"
            )
        return _core.to_dlpack(self.clone() if copy else self)

    def __dlpack_device__(self) -> tuple[builtins.int, builtins.int]:
        return (DLPACK_CPU, 0)

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = (
            type(self),
            self._memory().tobytes(),
            self.dtype,
            self._sizes,
            self.requires_grad,
        )
        return (_restore, arguments, self.__dict__ or None)

    def __copy__(self) -> Self:
        return _core.TensorBase.__new__(type(self), self).requires_grad_(self.requires_grad)

    def __deepcopy__(self, memo: dict[builtins.int, Any]) -> Self:
        if not self.is_leaf:
            raise RuntimeError("only a leaf can be deep-copied: use detach() or clone()")
        result = memo[id(self)] = _core.TensorBase.__new__(type(self), self.detach().clone())
        if self.grad is not None:
            result.grad = self.grad.clone()
        result.__dict__.update(copy.deepcopy(self.__dict__, memo))
        return result.requires_grad_(self.requires_grad)


for _name, _op in OPS.items():
    if _name not in vars(Tensor):
        setattr(Tensor, _name, _op)

_core.install(Tensor, _types.DTYPES, _types.ERRORS)
