"""Pickling our objects as PyTorch pickles its own. The pickler is the one written in Python, since
that of C writes a global only under the name by which it can be imported."""

from __future__ import annotations

import io
import pickle
import sys
from collections import OrderedDict
from functools import reduce
from typing import Any

from .. import _core, _devices, _types
from .._tensor import Tensor
from ..nn.module import Module
from ..nn.parameter import Parameter
from ..random import Generator
from ..storage import UntypedStorage
from . import _modules, _names, _rebuild
from ._storages import STORAGE_TYPES


class _Reference:
    """A whole storage as a vector, in the place where the pickle gets its persistent id."""

    def __init__(self, vector: Tensor) -> None:
        self.vector = vector


def _state_of(tensor: Tensor) -> Any:
    state = tensor.__getstate__()
    if state is not None and type(tensor).__getstate__ is object.__getstate__:
        return (tensor._attributes(), state[1]) if type(state) is tuple else tensor._attributes()
    return state


def _reduce_tensor(tensor: Tensor) -> tuple[Any, ...]:
    kind, state, wants_grad = type(tensor), _state_of(tensor), tensor.requires_grad
    if issubclass(kind, Parameter):  # and not one that is only marked as a parameter
        data = _core.TensorBase.__new__(Tensor, tensor)
        shared: tuple[Any, ...] = data, wants_grad, OrderedDict()
        if state:
            return _rebuild.parameter_with_state, (*shared, state)
        return _rebuild.parameter, shared
    layout = tensor._sizes, tensor._strides, wants_grad
    plain: tuple[Any, tuple[Any, ...]]
    if tensor.is_meta:
        plain = _rebuild.meta_tensor, (tensor.dtype, *layout)
    else:
        storage = _Reference(_core.alias(tensor))
        plain = _rebuild.tensor_v2, (storage, tensor._offset, *layout, OrderedDict())
    if kind is Tensor and not state:
        return plain
    return _rebuild.from_type, (plain[0], kind, plain[1], state or {})


def _has_own_reduction(kind: type) -> bool:
    own: tuple[Any, ...] = (kind.__reduce__, kind.__reduce_ex__)
    return own != (Tensor.__reduce__, Tensor.__reduce_ex__)


class _Pickler(pickle._Pickler):
    memo: dict[int, Any]
    proto: int
    write: Any

    def __init__(self, file: Any, protocol: int, id_suffix: tuple[None, ...]) -> None:
        super().__init__(file, protocol)
        self._id_suffix = id_suffix
        self._keys: dict[tuple[int, int, int], str] = {}
        self.storages: dict[str, Tensor] = {}

    def persistent_id(self, obj: Any) -> Any:
        if isinstance(obj, UntypedStorage):
            obj = _Reference(obj._elements(getattr(obj, "dtype", _types.uint8)))
            is_untyped = obj.vector.dtype is _types.uint8
        elif isinstance(obj, _Reference):
            is_untyped = False
        else:
            return None
        vector = obj.vector
        if vector.is_meta:
            raise RuntimeError("a storage on the meta device has no bytes to save")
        # An empty storage is shared with nothing, so tensors of any dtypes may have had it.
        identity = vector._storage_id, vector._offset * vector.dtype.itemsize, vector.nbytes
        key = str(len(self.storages))
        key = self._keys.setdefault(identity, key) if vector.nbytes else key
        if (first := self.storages.setdefault(key, vector)).dtype is not vector.dtype:
            raise RuntimeError(
                f"a file cannot have one storage as both {first.dtype} and {vector.dtype}: clone "
                "one of the tensors"
            )
        kind = UntypedStorage if is_untyped else STORAGE_TYPES[vector.dtype]
        return "storage", kind, key, "cpu", vector._sizes[0], *self._id_suffix

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Tensor) and not _has_own_reduction(type(obj)):
            return _reduce_tensor(obj)
        if isinstance(obj, _types.Size):
            return _types.Size, (tuple(obj),)
        if isinstance(obj, _devices.device):
            return _devices.device, (obj.type,) if obj.index is None else (obj.type, obj.index)
        if isinstance(obj, _types.layout):
            return _rebuild.layout, (f"torch.{obj.name}",)
        if isinstance(obj, Generator):
            return Generator, (obj.device,), (obj.initial_seed(), None, obj.get_state())
        if isinstance(obj, Module):
            match obj.__reduce_ex__(self.proto):
                case (function, arguments, dict(state), *rest):
                    return function, arguments, _modules.state_for_file(obj, state), *rest
        return NotImplemented

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        base: Any = super()
        found = None if id(obj) in self.memo else _names.torch_name(obj)
        if found is None:
            base.save(obj, save_persistent_id)
        elif "." in found[1]:
            *outer, last = found[1].split(".")
            owner = reduce(getattr, outer, sys.modules[obj.__module__])
            base.save_reduce(getattr, (owner, last), obj=obj)
        else:
            self.write(pickle.GLOBAL + "{}\n{}\n".format(*found).encode())
            base.memoize(obj)


def dumps(
    obj: object, pickle_module: Any, protocol: int, is_legacy: bool
) -> tuple[bytes, dict[str, Tensor]]:
    """The pickle, and the storages that it refers to, by key."""
    kind: Any = _Pickler
    if pickle_module is not pickle:
        if not issubclass(pickle_module.Pickler, pickle._Pickler):
            raise NotImplementedError(
                f"{pickle_module.__name__}'s Pickler cannot write PyTorch's names for ebbgrad's "
                "objects: use pickle or dill"
            )
        kind = type("Pickler", (_Pickler, pickle_module.Pickler), {})
    if protocol == 0:
        raise ValueError("pickle_protocol 0 cannot refer to storages")
    buffer = io.BytesIO()
    pickler = kind(buffer, protocol, (None,) if is_legacy else ())
    pickler.dump(obj)
    return buffer.getvalue(), pickler.storages
