"""Tensors over the memory of other libraries' arrays, and of Python's buffers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from . import _core, _types
from ._ops import OPS

if TYPE_CHECKING:
    from ._tensor import Tensor


def _share_own(ndarray: Any) -> Tensor | None:
    """An array that numpy() made gives a view of that tensor, and so no chain of owners grows."""
    owner = ndarray
    while hasattr(owner, "__array_interface__"):
        owner = getattr(owner, "base", None)
    if not (isinstance(owner, memoryview) and isinstance(owner.obj, _core.Export)):
        return None
    view, source = memoryview(ndarray), owner.obj.source
    steps, width = view.strides or (), view.itemsize
    start = ndarray.__array_interface__["data"][0] - source.data_ptr()
    if (view.format, view.readonly) != (owner.format, owner.readonly) or view.nbytes == 0:
        return None
    if start % width or any(step < 0 or step % width for step in steps):
        return None
    strides = tuple(step // width for step in steps)
    return _core.alias(source, view.shape or (), strides, source._offset + start // width)


def _share(ndarray: Any) -> Tensor:
    # As a buffer, a date or a text of NumPy's would pass for its raw bytes.
    if ndarray.__array_interface__["typestr"][1] not in "biuf":
        raise TypeError(f"cannot make a tensor of {getattr(ndarray, 'dtype', type(ndarray))}")
    own = _share_own(ndarray)
    return _core.from_buffer(ndarray) if own is None else own


def is_array(data: Any) -> bool:
    return hasattr(data, "__array_interface__") or hasattr(data, "__dlpack__")


def share_or_convert(data: Any, dtype: _types.dtype | None, may_copy: bool) -> Tensor:
    """Of another library's array."""
    if not hasattr(data, "__array_interface__"):
        # PyTorch exports no tensor with a history, and exports one that is lazily negated wrongly.
        return from_dlpack(data.detach().resolve_neg() if hasattr(data, "resolve_neg") else data)
    try:
        return _share(data)
    except (TypeError, ValueError):
        if not may_copy or data.__array_interface__["typestr"][1] not in "biuf":
            raise
    # NumPy can mend the strides and byte order, and convert to a dtype that was asked for.
    if dtype is None:
        return _share(data.astype(data.dtype.newbyteorder("="), order="C"))
    return _share(data.astype("float32" if dtype._is_narrow else dtype.name, order="C"))


def from_numpy(ndarray: Any) -> Tensor:
    """A tensor that shares the array's memory. If that is read-only, in-place ops raise."""
    if not hasattr(ndarray, "__array_interface__"):
        raise TypeError(f"expected np.ndarray (got {type(ndarray).__name__})")
    return _share(ndarray)


def from_dlpack(ext_tensor: Any) -> Tensor:
    """A tensor that shares the memory of an object with __dlpack__, or of a capsule."""
    if isinstance(ext_tensor, _core.TensorBase):
        cast("Tensor", ext_tensor)._check_detached("DLPack")
        return OPS["detach"](ext_tensor)
    if not hasattr(ext_tensor, "__dlpack__"):
        return _core.from_dlpack(ext_tensor)
    try:
        capsule = ext_tensor.__dlpack__(max_version=(1, 0))
    except TypeError:  # the protocol's way to tell an exporter from before version 1
        capsule = ext_tensor.__dlpack__()
    return _core.from_dlpack(capsule)


def frombuffer(
    buffer: Any,
    *,
    dtype: _types.dtype,
    count: int = -1,
    offset: int = 0,
    requires_grad: bool = False,
) -> Tensor:
    """A vector that shares the bytes of a Python buffer, or a copy of them if they are not aligned
    for the dtype."""
    rest = memoryview(buffer).cast("B")[offset:]
    length = len(rest) if count < 0 else count * dtype.itemsize
    if offset < 0 or not 0 < length <= len(rest) or length % dtype.itemsize:
        raise ValueError(f"{len(rest)} bytes from {offset} on do not give {count} of {dtype}")
    data = _core.from_buffer(rest[:length])
    data = data.clone() if data.data_ptr() % dtype.itemsize else data
    return _core.reinterpret(data, dtype).requires_grad_(requires_grad)
