"""The functions that a pickle calls to make tensors. Their arguments come from the file."""

from __future__ import annotations

import pickle
from typing import Any

from .. import _core, _creation, _devices, _types
from .._tensor import Tensor
from ..nn.parameter import Parameter
from ._storages import TypedStorage


def _require(condition: bool, cause: str) -> None:
    if not condition:
        raise pickle.UnpicklingError(f"it is corrupt: {cause}")


def _check_layout(sizes: Any, strides: Any, offset: Any) -> None:
    _require(
        isinstance(sizes, (tuple, list))
        and isinstance(strides, (tuple, list))
        and len(sizes) == len(strides)
        and all(
            type(number) is int and 0 <= number < 2**63 for number in (*sizes, *strides, offset)
        ),
        "a tensor's sizes, strides or offset are no counts",
    )


def _reach(sizes: Any, strides: Any, offset: int) -> int:
    """How many elements a storage must have for this view."""
    steps = ((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
    return offset + 1 + sum(steps) if all(sizes) else 0


def tensor_v3(
    storage: Any,
    offset: Any,
    sizes: Any,
    strides: Any,
    requires_grad: Any,
    hooks: Any,
    dtype: Any,
    metadata: Any = None,
) -> Tensor:
    """A view of a storage as any dtype."""
    _require(isinstance(storage, TypedStorage), "a tensor has no storage")
    if not isinstance(dtype, _types.dtype):
        raise pickle.UnpicklingError(f"it needs the dtype {dtype}, which ebbgrad lacks")
    _require(dtype is storage.dtype or dtype is not _types.bool_, "bools lie in another storage")
    _check_layout(sizes, strides, offset)
    count, reach = len(storage) // dtype.itemsize, _reach(sizes, strides, offset)
    _require(reach <= count, f"a tensor reaches element {reach} of a storage that has {count}")
    elements = storage._elements(dtype)
    first = elements._offset + min(offset, count)
    result = _core.alias(elements, tuple(sizes), tuple(strides), first)
    if isinstance(metadata, dict) and metadata.get("neg"):  # PyTorch negates some views lazily
        result = _core.alias(_core.alias(elements).neg(), tuple(sizes), tuple(strides), first)
    return result.requires_grad_(bool(requires_grad))


def tensor_v2(
    storage: Any,
    offset: Any,
    sizes: Any,
    strides: Any,
    requires_grad: Any = False,
    hooks: Any = None,
    metadata: Any = None,
) -> Tensor:
    """A view of a storage in the storage's dtype."""
    dtype = getattr(storage, "dtype", None)
    return tensor_v3(storage, offset, sizes, strides, requires_grad, hooks, dtype, metadata)


def meta_tensor(dtype: Any, sizes: Any, strides: Any, requires_grad: Any) -> Tensor:
    """A tensor with no data."""
    _check_layout(sizes, strides, 0)
    return _creation.empty_strided(
        sizes, strides, dtype=dtype, device=_devices.META, requires_grad=bool(requires_grad)
    )


def device_tensor(data: Any, dtype: Any, device: Any, requires_grad: Any) -> Tensor:
    """A tensor of a device that has no storages, such as XLA, which saved a copy of it."""
    _require(isinstance(data, Tensor) and data.dtype is dtype, "a device's tensor has no data")
    result: Tensor = data.detach().requires_grad_(bool(requires_grad))
    return result


def _set_attributes(tensor: Any, state: Any) -> Any:
    if hasattr(type(tensor), "__setstate__"):
        tensor.__setstate__(state)
        return tensor
    for attributes in state if isinstance(state, tuple) else (state,):  # the second are slots
        _require(isinstance(attributes, dict | None), "a tensor's attributes are no dict")
        for name, value in (attributes or {}).items():
            _require(not name.startswith("__"), f"it sets a tensor's {name}")
            setattr(tensor, name, value)
    return tensor


def parameter(data: Any, requires_grad: Any, hooks: Any) -> Parameter:
    """A Parameter."""
    return Parameter(data, bool(requires_grad))


def parameter_with_state(data: Any, requires_grad: Any, hooks: Any, state: Any) -> Any:
    """A Parameter that has attributes."""
    return _set_attributes(parameter(data, requires_grad, hooks), state)


def from_type(function: Any, kind: Any, arguments: Any, state: Any) -> Any:
    """A tensor that is of a subclass, or has attributes."""
    makers = (tensor_v2, tensor_v3, meta_tensor, device_tensor)
    _require(any(function is maker for maker in makers), "a tensor has an unknown maker")
    _require(isinstance(kind, type) and issubclass(kind, Tensor), "a tensor's class is no Tensor")
    _require(isinstance(arguments, tuple), "a tensor's arguments are no tuple")
    plain = function(*arguments)
    return _set_attributes(Tensor._make_subclass(kind, plain.detach(), plain.requires_grad), state)


def layout(name: Any) -> _types.layout:
    """The one layout."""
    if name != "torch.strided":
        raise pickle.UnpicklingError(f"it needs the layout {name}, which ebbgrad lacks")
    return _types.strided
