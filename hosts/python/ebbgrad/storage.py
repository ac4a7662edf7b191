"""A tensor's bytes, as PyTorch's storages show them."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Self

from . import _core, _creation, _devices, _types
from ._ops import OPS

if TYPE_CHECKING:
    from ._tensor import Tensor

__all__ = ["UntypedStorage"]

# A backing file stays open, and a program may load more small files than it can keep open.
SMALLEST_BACKING_FILE = 4 << 20


class UntypedStorage:
    """The bytes that a tensor shares with its views. It is made of a length, or of byte values."""

    def __init__(self, data: Any = 0, *, device: Any = None) -> None:
        self._bytes = _creation.from_sizes_or_data((data,), _types.uint8, device)

    @classmethod
    def _over(cls, data: Tensor) -> Self:
        storage = cls.__new__(cls)
        storage._bytes = data
        return storage

    @classmethod
    def from_file(cls, filename: Any, shared: bool = False, nbytes: int = 0) -> Self:
        """A file's first bytes, which are file-backed unless they are few: none is read until it is
        used, and a write never reaches the file."""
        _types.refuse("from_file", shared=shared)
        data = _core.open_bytes(os.fsencode(filename))
        whole = cls._over(OPS["clone"](data) if len(data) < SMALLEST_BACKING_FILE else data)
        if nbytes > len(whole):
            raise RuntimeError(f"{os.fsdecode(filename)} has {len(whole)} bytes, not {nbytes}")
        return whole if nbytes == len(whole) else whole[:nbytes]

    def _elements(self, dtype: _types.dtype) -> Tensor:
        whole = self._bytes[: len(self) // dtype.itemsize * dtype.itemsize]
        return _core.reinterpret(whole.clone() if whole._offset % dtype.itemsize else whole, dtype)

    def __getitem__(self, index: int | slice) -> Any:
        part = self._bytes[index]
        if not isinstance(index, slice):
            return part.item()
        # A part of a file is backed by itself, so that it is read and evicted alone.
        unread = _core.file_backed_copy(part, _types.uint8) if part.is_file_backed else None
        return self._over(part if unread is None else unread)

    def __setitem__(self, index: int | slice, value: int) -> None:
        self._bytes[index] = value

    def __len__(self) -> int:
        return len(self._bytes)

    def nbytes(self) -> int:
        """How many bytes it has."""
        return len(self)

    size = nbytes

    def element_size(self) -> int:
        """1."""
        return 1

    def data_ptr(self) -> int:
        """The address of the first byte. A file-backed storage is read, and stays in memory."""
        return self._bytes.data_ptr()

    @property
    def device(self) -> _devices.device:
        """That of its tensors."""
        return self._bytes.device

    def untyped(self) -> Self:
        """The storage itself."""
        return self

    def cpu(self) -> Self:
        """The storage itself, unless it is on the meta device and so has no bytes."""
        self._bytes.cpu()
        return self

    def tolist(self) -> Any:
        """The bytes' values."""
        return self._bytes.tolist()

    def clone(self) -> Self:
        """A copy."""
        return self._over(self._bytes.clone())

    def copy_(self, source: UntypedStorage, non_blocking: bool = False) -> Self:
        """Overwrites it with another's bytes."""
        self._bytes.copy_(source._bytes)
        return self
