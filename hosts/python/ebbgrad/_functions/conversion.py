"""Changing a tensor's dtype, device, class or order in memory, and making others like it."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .. import _core, _creation, _devices, _types
from .._ops import OPS
from .._symbolic import is_capturing
from .._twins import note_contiguous
from .listing import method, offered

if TYPE_CHECKING:
    from .._tensor import Tensor


_CAST = OPS["cast"]._direct
_CHANNELS_LAST = {_types.channels_last: 4, _types.channels_last_3d: 5}


def _in_format(x: Tensor, memory_format: Any) -> Tensor:
    """A view whose dimensions are in the order in which the format has them in memory."""
    if memory_format not in _CHANNELS_LAST:
        return x
    if x.dim() != _CHANNELS_LAST[memory_format]:
        raise RuntimeError(f"{memory_format} is not for a tensor of shape {list(x.shape)}")
    return x.movedim(1, -1)


@method
def is_contiguous(self: Tensor, memory_format: Any = None) -> builtins.bool:
    """Whether the elements lie with no gaps, in row-major order or in that of the format."""
    if memory_format is None:
        return self._contiguous
    has_rank = self.dim() == _CHANNELS_LAST.get(memory_format, self.dim())
    return has_rank and _in_format(self, memory_format)._contiguous


def _copy_in_format(x: Tensor, memory_format: Any) -> Tensor:
    """A view, if the elements are in that order already."""
    ordered = _in_format(x, memory_format)
    result: Tensor = OPS["contiguous"](ordered)
    return result if ordered is x else result.movedim(-1, 1)


@method
def contiguous(self: Tensor, memory_format: Any = None) -> Tensor:
    """The tensor itself if is_contiguous holds, and else such a copy."""
    ordered = self if memory_format is None else _in_format(self, memory_format)
    if ordered._contiguous and not is_capturing():  # a run may have other strides than the example
        return self
    if not ordered._contiguous:
        return _copy_in_format(self, memory_format)
    recording = _core.set_grad_enabled(True)
    try:  # the tensor itself would have its history under no_grad too
        _core.set_grad_enabled(recording or self.requires_grad)
        result = _copy_in_format(self, memory_format)
    finally:
        _core.set_grad_enabled(recording)
    note_contiguous(self, result)
    return result


@offered
def clone(input: Tensor, *, memory_format: Any = None) -> Tensor:
    keeps_order = memory_format in (None, _types.preserve_format)
    if not keeps_order and is_capturing():  # a run may have other strides than the example
        return contiguous(OPS["clone"](input), memory_format)
    if keeps_order or is_contiguous(input, memory_format):
        unread = _unread_copy(input, input.dtype)
        return OPS["clone"](input) if unread is None else unread
    return contiguous(input, memory_format)


def _unread_copy(x: Tensor, dtype: _types.dtype) -> Tensor | None:
    """A copy that is file-backed too, unless it would need a history."""
    if not x.is_file_backed:
        return None
    settings = _core.get_settings()
    has_history = x.requires_grad and settings["grad_enabled"]
    # A program under the alias has not asked for lazy tensors, and may overwrite a file whose
    # tensors it has copied. So there only a budget, which needs it, leaves a copy unread.
    if has_history or (_types.Alias.is_on and not settings["budget"]):
        return None
    return _core.file_backed_copy(x, dtype)


def _cast(x: Tensor, dtype: _types.dtype) -> Tensor:
    if dtype is x.dtype:
        return x
    unread = _unread_copy(x, dtype)
    return _CAST(x, dtype) if unread is None else unread


@method
def to(
    self: Tensor,
    *targets: Any,
    dtype: _types.dtype | None = None,
    device: Any = None,
    non_blocking: builtins.bool = False,
    copy: builtins.bool = False,
    memory_format: Any = None,
) -> Tensor:
    """In another dtype or on another device, or as another tensor is. With no change and no `copy`
    it is the tensor itself."""
    if len(targets) == 1 and type(targets[0]) is _types.dtype and device is None:
        dtype = targets[0]
    else:
        dtype, device = _devices.targets_of_to(targets, dtype, device)
    if device is not None and device is not self.device:
        if self.is_meta:
            raise NotImplementedError(
                "a tensor on the meta device has no data to copy: load it from a file, or use "
                "empty_like or Module.to_empty"
            )
        return _creation.empty_like(self, dtype=dtype, device=device).copy_(self)
    result = _cast(self, dtype or self.dtype)
    if copy and result is self:
        return clone(self, memory_format=memory_format)
    if memory_format is not None and memory_format is not _types.preserve_format:
        result = contiguous(result, memory_format)
    return result


def _add_cast(name: str, dtype: _types.dtype) -> None:
    def cast(self: Tensor, memory_format: Any = None) -> Tensor:
        return _cast(self, dtype)

    cast.__name__ = cast.__qualname__ = name
    cast.__doc__ = f"As {dtype.name}."
    method(cast)


# The names of PyTorch's typed tensors and storages, such as FloatTensor.
TYPE_NAMES = {
    _types.float32: "Float",
    _types.float64: "Double",
    _types.float16: "Half",
    _types.bfloat16: "BFloat16",
    _types.int64: "Long",
    _types.int32: "Int",
    _types.int16: "Short",
    _types.int8: "Char",
    _types.uint8: "Byte",
    _types.bool_: "Bool",
}

for _dtype, _name in TYPE_NAMES.items():
    _add_cast(_name.lower(), _dtype)


def dtype_of_type(kind: Any) -> _types.dtype:
    """From a dtype, a class such as FloatTensor, or a name such as "torch.FloatTensor"."""
    if not isinstance(kind, str):
        return getattr(kind, "dtype", kind)  # type: ignore[no-any-return]
    for dtype, name in TYPE_NAMES.items():
        if kind in (f"torch.{name}Tensor", f"ebbgrad.{name}Tensor"):
            return dtype
    raise ValueError(f"{kind!r} is no type of tensor: ebbgrad runs on the CPU only")


def _type(self: Tensor, dtype: Any = None, non_blocking: builtins.bool = False) -> Any:
    """The name of its type, such as "torch.FloatTensor"; or the tensor in that type or dtype."""
    if dtype is None:
        return f"torch.{TYPE_NAMES[self.dtype]}Tensor"
    is_plain = isinstance(dtype, type) and issubclass(dtype, _core.TensorBase)
    return to(self, dtype=_types.get_default_dtype() if is_plain else dtype_of_type(dtype))


_type.__name__ = "type"
method(_type)


@method
def type_as(self: Tensor, other: Tensor) -> Tensor:
    """In the other's dtype."""
    return _cast(self, other.dtype)


@method
def cpu(self: Tensor, memory_format: Any = None) -> Tensor:
    """On the CPU, where any tensor with data is."""
    return to(self, _devices.CPU)


@method
def cuda(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Raises, since there is no GPU."""
    return to(self, "cuda")


@method
def pin_memory(self: Tensor) -> Tensor:
    """The tensor itself: pinning serves only a GPU."""
    return self


@method
def copy_(
    self: Tensor, other: Any = None, non_blocking: builtins.bool = False, *, src: Any = None
) -> Tensor:
    """Overwrites it with another tensor, broadcast to its shape and cast to its dtype."""
    return OPS["copy_"](self, src if other is None else other)


@method
def as_subclass(self: Tensor, cls: builtins.type[Tensor]) -> Tensor:
    """A view, with its history, that is of this class."""
    alias: Tensor = OPS["expand_as"]._direct(self, self)
    alias.__class__ = cls
    return alias


@method
def set_(
    self: Tensor, source: Any = None, storage_offset: int = 0, size: Any = None, stride: Any = None
) -> Tensor:
    """Takes the memory of a tensor or a storage, with its own layout or with this one."""
    if source is None:
        source = self.new_empty(0)
    if not isinstance(source, _core.TensorBase):
        source = source.untyped()._elements(self.dtype)
    if size is not None:
        strides = stride or _creation.empty(size, device=_devices.META).stride()
        source = _core.alias(source, tuple(size), tuple(strides), storage_offset)
    self._set_data(source)
    return self


def _like(self: Tensor, keywords: dict[str, Any]) -> dict[str, Any]:
    keywords["dtype"] = keywords.get("dtype") or self.dtype
    if not keywords.get("device") and (self.is_meta or _core.set_meta(None)):
        keywords["device"] = self.device
    return keywords


@method
def new_full(self: Tensor, size: Sequence[int], fill_value: Any, **keywords: Any) -> Tensor:
    """full, by default with this tensor's dtype and device."""
    return _creation.full(size, fill_value, **_like(self, keywords))


@method
def new_zeros(self: Tensor, *sizes: Any, **keywords: Any) -> Tensor:
    """zeros, by default with this tensor's dtype and device."""
    return _creation.filled(0.0, sizes, keywords.pop("size", None), _like(self, keywords))


@method
def new_ones(self: Tensor, *sizes: Any, **keywords: Any) -> Tensor:
    """ones, by default with this tensor's dtype and device."""
    return _creation.filled(1.0, sizes, keywords.pop("size", None), _like(self, keywords))


@method
def new_empty(self: Tensor, *sizes: Any, **keywords: Any) -> Tensor:
    """empty, by default with this tensor's dtype and device."""
    return _creation.filled(0.0, sizes, keywords.pop("size", None), _like(self, keywords))


@method
def new_empty_strided(
    self: Tensor, size: Sequence[int], stride: Sequence[int], **keywords: Any
) -> Tensor:
    """empty_strided, by default with this tensor's dtype and device."""
    return _creation.empty_strided(size, stride, **_like(self, keywords))


@method
def new_tensor(self: Tensor, data: Any, **keywords: Any) -> Tensor:
    """tensor, by default with this tensor's dtype and device."""
    return _creation.tensor(data, **_like(self, keywords))


@method
def new(self: Tensor, *data: Any, device: Any = None) -> Tensor:
    """A tensor of this one's dtype, from sizes or from data."""
    return _creation.from_sizes_or_data(data, self.dtype, device or self.device)
