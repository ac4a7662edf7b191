"""FloatTensor and its kind: classes that make plain tensors of one dtype, and recognise them."""

from __future__ import annotations

from typing import Any

from . import _creation, _types
from ._functions.conversion import TYPE_NAMES, dtype_of_type
from ._tensor import Tensor


class _TensorType(type):
    dtype: _types.dtype

    def __call__(cls, *data: Any, device: Any = None) -> Tensor:
        return _creation.from_sizes_or_data(data, cls.dtype, device or "cpu")

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and instance.dtype is cls.dtype


def _tensor_type(name: str, dtype: _types.dtype) -> _TensorType:
    doc = f"Makes a tensor of {dtype.name} from sizes or data. Any such tensor is an instance."
    members = {"dtype": dtype, "is_cuda": False, "__doc__": doc, "__module__": "ebbgrad"}
    return _TensorType(name, (), members)


TENSOR_TYPES = {
    f"{name}Tensor": _tensor_type(f"{name}Tensor", dtype) for dtype, name in TYPE_NAMES.items()
}


def set_default_tensor_type(t: Any) -> None:
    """set_default_dtype, by a class such as DoubleTensor or by its name."""
    _types.set_default_dtype(dtype_of_type(t))
