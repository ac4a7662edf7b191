"""The Tensor class. Most methods come from the registry and from _functions; the rest are here."""

from __future__ import annotations

import builtins
import copy
import operator
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, cast

from . import _core, _creation, _devices, _indexing, _types, overrides
from ._core import Op
from ._functions import METHODS, with_aliases
from ._ops import OPS, public
from ._symbolic import CAPTURES, is_capturing, sizes_of
from ._twins import change_twins, prepare_gradient, reaches_twins
from ._types import Size
from .storage import UntypedStorage

if TYPE_CHECKING:
    from ._generated import TensorMethods as _Base
else:
    _Base = _core.TensorBase

DLPACK_CPU = 1


class RemovableHandle:
    """Removes a hook, when asked or at the end of a with block."""

    def __init__(self, remove: Callable[[], object]) -> None:
        self._remove = remove

    def remove(self) -> None:
        """Removes the hook."""
        self._remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def _restore(
    cls: type[Tensor], data: bytes | None, dtype: _types.dtype, shape: Size, requires_grad: bool
) -> Tensor:
    if data is None:
        source = _creation.empty(shape, dtype=dtype, device=_devices.META)
    else:
        source = _core.from_bytes(data, dtype).reshape(shape)
    return _core.TensorBase.__new__(cls, source).requires_grad_(requires_grad)


@dataclass(frozen=True)
class Node:
    """What grad_fn gives: only the name of the op that made a tensor."""

    op: str

    def name(self) -> str:
        return self.op


class Tensor(_Base):
    """An array of numbers, with the history that gives it a gradient."""

    __array_priority__ = 1000  # so that array * tensor does not treat a tensor as a sequence
    __torch_function__: Any = classmethod(overrides.keep_subclass)
    layout = _types.strided
    is_cuda = is_xpu = is_mps = is_sparse = is_quantized = is_nested = is_mkldnn = False

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if callable(getattr(cls, "__torch_dispatch__", None)):
            raise NotImplementedError(
                f"{cls.__name__} defines __torch_dispatch__, which ebbgrad never calls: use "
                "__torch_function__, a hook or an autograd.Function"
            )

    def __new__(cls, *data: Any, device: Any = None) -> Self:
        if len(data) == 1 and isinstance(data[0], Tensor):
            source = data[0]
        else:
            source = _creation.from_sizes_or_data(data, _types.get_default_dtype(), device or "cpu")
        if source.requires_grad:
            return cast("Self", source.as_subclass(cls))
        return super().__new__(cls, source)

    @staticmethod
    def _make_subclass(kind: Any, data: Tensor, require_grad: builtins.bool = False) -> Any:
        made = _core.TensorBase.__new__(kind, data)
        made.requires_grad = require_grad
        return made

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
    __pow__ = Op("pow", operator=True)
    __rpow__ = Op("pow", operator=True, reflected=True)
    __ipow__ = Op("pow", operator=True, in_place=True)
    __floordiv__ = Op("floor_divide", operator=True)
    __rfloordiv__ = Op("floor_divide", operator=True, reflected=True)
    __ifloordiv__ = Op("floor_divide", operator=True, in_place=True)
    __mod__ = Op("remainder", operator=True)
    __rmod__ = Op("remainder", operator=True, reflected=True)
    __imod__ = Op("remainder", operator=True, in_place=True)
    __and__ = __rand__ = Op("bitwise_and", operator=True)
    __or__ = __ror__ = Op("bitwise_or", operator=True)
    __xor__ = __rxor__ = Op("bitwise_xor", operator=True)
    __iand__ = Op("bitwise_and", operator=True, in_place=True)
    __ior__ = Op("bitwise_or", operator=True, in_place=True)
    __ixor__ = Op("bitwise_xor", operator=True, in_place=True)
    __lshift__ = Op("bitwise_left_shift", operator=True)
    __rlshift__ = Op("bitwise_left_shift", operator=True, reflected=True)
    __ilshift__ = Op("bitwise_left_shift", operator=True, in_place=True)
    __rshift__ = Op("bitwise_right_shift", operator=True)
    __rrshift__ = Op("bitwise_right_shift", operator=True, reflected=True)
    __irshift__ = Op("bitwise_right_shift", operator=True, in_place=True)
    __matmul__ = Op("matmul", operator=True)
    __rmatmul__ = Op("matmul", operator=True, reflected=True)
    __neg__ = Op("neg", method=True)
    __abs__ = Op("abs", method=True)
    __invert__ = Op("bitwise_not", method=True)
    __eq__ = Op("eq", operator=True)  # type: ignore[assignment]
    __ne__ = Op("ne", operator=True)  # type: ignore[assignment]
    __lt__ = Op("lt", operator=True)
    __le__ = Op("le", operator=True)
    __gt__ = Op("gt", operator=True)
    __ge__ = Op("ge", operator=True)
    __hash__ = object.__hash__
    _open_sizes, _open_numel, numel = sizes_of, METHODS["numel"], _core.TensorBase.numel
    _from_array = staticmethod(_creation.tensor)

    def __pos__(self) -> Self:
        return self

    @public
    def __getitem__(self, index: Any) -> Tensor:
        view = _core.plain_view(self, index)
        return _indexing.get(self, index) if view is None else view

    @public
    def __setitem__(self, index: Any, value: Any) -> None:
        _indexing.put(self, index, value)

    def __reversed__(self) -> Tensor:
        return self.flip(0) if self._sizes else self

    def __len__(self) -> builtins.int:
        if not self._sizes:
            raise TypeError("len() of a 0-d tensor")
        return operator.index(self.size(0))

    def __iter__(self) -> Iterator[Tensor]:
        return (self.select(0, row) for row in range(len(self)))

    def __contains__(self, element: Any) -> builtins.bool:
        return bool(self.eq(element).any())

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

    def _symbol(self) -> Any:
        """What an op takes where it wants a number."""
        return _core.symbol(self) if is_capturing() else self

    def __repr__(self) -> str:
        return self._format()[:-1] + (", requires_grad=True)" if self.requires_grad else ")")

    def __format__(self, format_spec: str) -> str:
        return super().__format__(format_spec) if self._sizes else format(self.item(), format_spec)

    @property
    def device(self) -> _devices.device:
        """The CPU, or the meta device."""
        return _devices.META if self.is_meta else _devices.CPU

    @property
    def is_cpu(self) -> builtins.bool:
        """Whether it has data."""
        return not self.is_meta

    def get_device(self) -> builtins.int:
        """A GPU's number, and so -1."""
        return -1

    def size(self, dim: builtins.int | None = None) -> Any:
        """The shape, or one size."""
        return self.shape if dim is None else (sizes_of(self) if CAPTURES else self._sizes)[dim]

    def stride(self, dim: builtins.int | None = None) -> Any:
        """The strides in elements, or one of them."""
        self._check_layout_is_fixed("stride")
        return self._strides if dim is None else self._strides[dim]

    def storage_offset(self) -> builtins.int:
        """Where the first element lies in the storage."""
        self._check_layout_is_fixed("storage_offset")
        return self._offset

    def _check_layout_is_fixed(self, query: str) -> None:
        if is_capturing() and not all(type(size) is int for size in sizes_of(self)):
            raise RuntimeError(
                f"{query}() follows a dynamic size, and a program would keep the example's"
            )

    def untyped_storage(self) -> UntypedStorage:
        """The bytes that it shares with its views."""
        return UntypedStorage._over(_core.reinterpret(_core.alias(self), _types.uint8))

    def element_size(self) -> builtins.int:
        """The bytes of one element."""
        return self.dtype.itemsize

    itemsize = property(element_size)

    @property
    def nbytes(self) -> builtins.int:
        """The bytes of all elements."""
        return self.numel() * self.dtype.itemsize

    @public
    def where(self, condition: Tensor, other: Any) -> Tensor:
        """This tensor where the condition is true, and `other` elsewhere."""
        return OPS["where"](condition, self, other)

    @property
    def T(self) -> Tensor:
        """A view with the dimensions reversed."""
        return self.permute(tuple(reversed(range(self.dim()))))

    @property
    def mT(self) -> Tensor:
        """A view with the last two dimensions swapped."""
        return self.transpose(-2, -1)

    H, mH, real = T, mT, property(__pos__, doc="The tensor itself, since none is complex.")

    def _prepare_gradient(self) -> None:
        if is_capturing():
            prepare_gradient(self)

    def _prepare_requires_grad(self, wanted: builtins.bool) -> None:
        if is_capturing() and wanted != self.requires_grad:
            change_twins(self, "requires_grad_", lambda: None)

    @reaches_twins
    def detach_(self) -> Self:
        """Forgets the history."""
        if not self.is_leaf:
            self._swap(self.detach())
        return self.requires_grad_(False)

    def requires_grad_(self, requires_grad: builtins.bool = True) -> Self:
        """Sets whether ops on it are recorded."""
        self.requires_grad = requires_grad
        return self

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: builtins.bool | None = None,
        create_graph: builtins.bool = False,
        inputs: Any = None,
    ) -> None:
        """Adds this tensor's gradients to the grad of each leaf that it comes from."""
        run_backward(self, gradient, retain_graph, create_graph, inputs)

    @property
    def grad_fn(self) -> Node | None:
        """Names the op that made it; None for a leaf."""
        return None if (op := self._producer) is None else Node(op)

    def _clear_grad(self, set_to_none: builtins.bool) -> None:
        if set_to_none:
            self.grad = None
        elif (gradient := self.grad) is not None:
            self.grad = gradient.detach().zero_()

    def _add_hook(
        self, hook: Callable[[Tensor], Any], after_accumulation: builtins.bool
    ) -> RemovableHandle:
        if not callable(hook):
            raise TypeError(f"a hook must be callable, not {type(hook).__name__}")
        if not after_accumulation and type(self) is Tensor:
            number = _core.add_hook(self, hook, False)
            return RemovableHandle(lambda: _core.remove_hook(number))

        # This object holds the hook, so that Python can collect a cycle through it, such as that of
        # a module whose method hooks its own parameter.
        hooks, key, owner = vars(self).setdefault("_hooks", {}), object(), weakref.ref(self)

        def call(gradient: Tensor) -> Any:
            tensor = owner()
            if tensor is None:
                return None
            return vars(tensor)["_hooks"][key](tensor if after_accumulation else gradient)

        def remove() -> None:
            _core.remove_hook(number)
            hooks.pop(key, None)

        number, hooks[key] = _core.add_hook(self, call, after_accumulation), hook
        return RemovableHandle(remove)

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
        """Calls the hook with each gradient, which it may replace."""
        return self._add_hook(hook, False)

    def register_post_accumulate_grad_hook(self, hook: Callable[[Tensor], None]) -> RemovableHandle:
        """Calls the hook with this leaf, once its grad has been updated."""
        return self._add_hook(hook, True)

    @property
    def data(self) -> Tensor:
        """A view with no history. Assigning to it replaces the data, and keeps the tensor."""
        return self.detach()

    @data.setter
    def data(self, source: Tensor) -> None:
        self._set_data(source)

    def _memory(self) -> memoryview:
        return memoryview(_core.Export(self))

    def tolist(self) -> Any:
        """The elements as nested lists, or as one number."""
        return (self.detach().float() if self.dtype._is_narrow else self)._memory().tolist()

    def _check_detached(self, what: str) -> None:
        if self.requires_grad:
            raise RuntimeError(
                f"cannot export a tensor that requires grad to {what}: use detach() first"
            )

    def numpy(self, *, force: builtins.bool = False) -> Any:
        """An array that shares this tensor's memory."""
        import numpy

        (self.detach() if force else self)._check_detached("NumPy")
        if self.dtype._kind == "B":
            raise TypeError(f"NumPy has no {self.dtype.name}: use float() first")
        return numpy.asarray(self._memory())

    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> Any:
        array = self.numpy()
        if copy is False and dtype is not None and dtype != array.dtype:
            raise ValueError("changing the dtype needs a copy")
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))

    def __array_wrap__(self, array: Any, *context: Any) -> Tensor:
        return _creation.as_tensor(array)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: builtins.bool | None = None,
    ) -> object:
        self._check_detached("DLPack")
        if stream not in (None, -1) or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("ebbgrad exports to the CPU only, and has no streams")
        unrepeated = self.detach()[tuple(slice(None if stride else 1) for stride in self._strides)]
        versioned = max_version is not None and max_version[0] >= 1
        read_only = not copy and not unrepeated._writable
        if read_only and not versioned:
            raise BufferError(
                "an unversioned capsule cannot say that memory is read-only: clone it"
            )
        return _core.to_dlpack(self.clone() if copy else self, versioned, read_only)

    def __dlpack_device__(self) -> tuple[builtins.int, builtins.int]:
        return (DLPACK_CPU, 0)

    def _attributes(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("_hooks", "_replaced")
        }

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = (
            type(self),
            None if self.is_meta else OPS["contiguous"]._direct(self)._memory().tobytes(),
            self.dtype,
            self._sizes,
            self.requires_grad,
        )
        return (_restore, arguments, self._attributes() or None)

    def __copy__(self) -> Self:
        return _core.TensorBase.__new__(type(self), self).requires_grad_(self.requires_grad)

    def _copy_storage(self, memo: dict[Any, Any]) -> Tensor:
        """This view of a copy of the whole storage, which the deepcopy's other views share."""
        if is_capturing() or self.numel() == 0:
            return self.detach().clone()
        storage = _core.alias(self)
        key = ("ebbgrad.storage", storage._storage_id, storage.dtype, storage._sizes)
        if key not in memo:
            memo[key] = storage.to(copy=True)
        return _core.alias(memo[key], self._sizes, self._strides, self._offset)

    def __deepcopy__(self, memo: dict[builtins.int, Any]) -> Self:
        if not self.is_leaf:
            raise RuntimeError("only a leaf can be deep-copied: use detach() or clone()")
        # As in PyTorch, a Parameter's copy shares nothing.
        data = self._copy_storage(memo) if type(self) is Tensor else self.detach().to(copy=True)
        result = memo[id(self)] = _core.TensorBase.__new__(type(self), data)
        if self.grad is not None and type(self) is Tensor:  # a Parameter's is left behind
            result.grad = self.grad.clone()
        result.__dict__.update(copy.deepcopy(self._attributes(), memo))
        return result.requires_grad_(self.requires_grad)


def as_tuple(tensors: Any) -> tuple[Any, ...]:
    return () if tensors is None else (tensors,) if isinstance(tensors, Tensor) else tuple(tensors)


class TrainingSteps:
    """Counts backwards, and runs of programs that have one. By this a DataLoader tells a training
    loop from a look at data."""

    count = 0


# Empty, or the function by which data-parallel training runs each backward.
around_backward: list[Callable[[Callable[[], object]], None]] = []


def prepare_gradients(inputs: tuple[Any, ...]) -> None:
    for x in inputs if is_capturing() else ():
        if isinstance(x, Tensor):
            prepare_gradient(x)


def run_backward(
    roots: Any, gradients: Any, retain_graph: bool | None, create_graph: bool, inputs: Any
) -> None:
    if inputs is not None and not (inputs := as_tuple(inputs)):
        raise RuntimeError("the inputs of backward() cannot be empty")
    prepare_gradients(inputs or ())
    TrainingSteps.count += 1
    retain_graph = create_graph if retain_graph is None else retain_graph
    arguments = as_tuple(roots), as_tuple(gradients), inputs or (), retain_graph, create_graph
    if around_backward:
        around_backward[0](lambda: _core.backward(*arguments, False, True))
    else:
        _core.backward(*arguments, False, True)


def _add_methods() -> None:
    methods: dict[str, Any] = {
        name: Op(name.removesuffix("_"), in_place=name.endswith("_"), method=True) for name in OPS
    }
    methods.update(METHODS, nelement=METHODS["numel"], ndimension=Tensor.dim)
    for name, method in with_aliases(methods).items():
        if name not in vars(Tensor):
            setattr(Tensor, name, method)


_add_methods()
_core.install(Tensor, Size, tuple(_types.DTYPES.values()), _types.ERRORS, CAPTURES)
