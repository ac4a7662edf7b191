"""Moving storages' bytes between tensors and a file, a piece at a time."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import IO, Any

from .. import _core, _creation, _devices, _types
from .._functions.conversion import TYPE_NAMES
from .._tensor import Tensor
from ..storage import UntypedStorage
from ._diagnosis import FormatError

PIECE_BYTES = 1 << 20


@dataclass(frozen=True)
class StorageType:
    """Stands for torch.FloatStorage and its kind, by which a file gives a storage's dtype."""

    dtype: _types.dtype


STORAGE_TYPES = {dtype: StorageType(dtype) for dtype in TYPE_NAMES}


class TypedStorage(UntypedStorage):
    """A storage that knows the dtype of its tensors, as those of a file do."""

    dtype: _types.dtype

    @classmethod
    def of(cls, data: Tensor, dtype: _types.dtype) -> TypedStorage:
        """Over a uint8 vector."""
        storage = cls._over(data)
        storage.dtype = dtype
        return storage


def pieces_of(vector: Tensor) -> Iterator[memoryview]:
    """A whole storage's bytes. Each piece is a copy, because exported memory cannot be evicted, and
    so that a file-backed storage is never read whole."""
    (count,), step = vector._sizes, PIECE_BYTES // vector.dtype.itemsize
    for first in range(0, count, step):
        piece = _core.alias(vector, (min(step, count - first),), (1,), vector._offset + first)
        yield piece.clone()._memory().cast("B")


class Source:
    """An open file from its present position on, and where its storages are to go."""

    def __init__(self, file: IO[bytes], path: str | None, map_location: Any, is_lazy: bool) -> None:
        self.file, self.path, self.is_lazy = file, path, is_lazy
        self.name = path or str(getattr(file, "name", "the file"))
        try:
            self.start = file.tell()
            file.seek(0, os.SEEK_END)
            self.end = file.tell()
            file.seek(self.start)
        except (AttributeError, OSError) as error:
            raise OSError(
                f"{self.name}: it cannot seek: read it into an io.BytesIO first"
            ) from error
        if isinstance(map_location, (str, _devices.device)):
            map_location = _devices.usable(map_location)
        elif not (isinstance(map_location, Mapping | None) or callable(map_location)):
            raise TypeError(f"{map_location!r} is no device, dict or function for map_location")
        self._map_location = map_location
        self._unclaimed = self.end - self.start
        self._whole: Tensor | None = None

    def error(self, cause: str) -> FormatError:
        """What to raise."""
        return FormatError(f"{self.name}: {cause}")

    def peek(self, count: int) -> bytes:
        """The first bytes."""
        start = self.file.read(count)
        if not isinstance(start, bytes):
            raise TypeError(f"{self.name} must be opened in binary mode")
        self.file.seek(self.start)
        return start

    def claim(self, count: int) -> None:
        """Counts bytes that the file says it has, so that together they cannot exceed it."""
        self._unclaimed -= count
        if self._unclaimed < 0:
            raise self.error("it is cut or corrupt: its storages are larger than the file")

    def device_for(self, location: str) -> _devices.device:
        """Where a storage goes that was saved from there."""
        chosen = self._map_location
        if isinstance(chosen, Mapping):
            chosen = chosen.get(location)
        return _devices.CPU if chosen is None or callable(chosen) else _devices.usable(chosen)

    def restore(self, data: Tensor, dtype: _types.dtype, location: str) -> TypedStorage:
        """The storage of these bytes, or the one that a map_location function makes of it."""
        storage = TypedStorage.of(data, dtype)
        moved = self._map_location(storage, location) if callable(self._map_location) else None
        if moved is not None and not isinstance(moved, UntypedStorage):
            raise TypeError(f"map_location gave a {type(moved).__name__}, not a storage or None")
        return storage if moved is None else TypedStorage.of(moved._bytes, dtype)

    def file_backed(self, position: int, count: int) -> Tensor:
        """These bytes of the file, unread."""
        if self._whole is None:
            self._whole = _core.open_bytes(os.fsencode(self.name))
            if not os.path.samestat(os.stat(self.name), os.fstat(self.file.fileno())):
                raise OSError(f"{self.name}: it was replaced while it was loaded")
        return _core.alias(self._whole, (count,), (1,), position).clone()

    def fill(self, data: Tensor, dtype: _types.dtype, stream: IO[bytes]) -> int:
        """Reads a uint8 vector's bytes from the stream, and gives their CRC-32."""
        checksum, (count,) = 0, data._sizes
        target = data._memory()
        for first in range(0, count, PIECE_BYTES):
            piece = read_exactly(stream, min(PIECE_BYTES, count - first), self)
            if dtype is _types.bool_ and piece.translate(None, b"\0\1"):
                raise self.error("it is corrupt: a bool is neither 0 nor 1")
            target[first : first + len(piece)] = piece
            checksum = zlib.crc32(piece, checksum)
        return checksum


def new_bytes(count: int, device: _devices.device) -> Tensor:
    """Room for a storage."""
    return _creation.empty(count, dtype=_types.uint8, device=device)


def read_exactly(stream: IO[bytes], count: int, source: Source) -> bytes:
    """An unbuffered file may give fewer bytes at a time than it has."""
    data = stream.read(count)
    while len(data) < count:
        if not (more := stream.read(count - len(data))):
            raise source.error("it is cut: it ends within its data")
        data += more
    return data


class Output:
    """A file that is only appended to, and whose positions count from where the saving began."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._position = file, 0

    def write(self, data: Any) -> int:
        """Writes all of it, which an unbuffered file may not do at once."""
        rest, count = data, len(data)
        while (done := self._file.write(rest)) is not None and done < len(rest):
            rest = memoryview(rest)[done:]
        self._position += count
        return count

    def tell(self) -> int:
        """How many bytes were written."""
        return self._position

    def flush(self) -> None:
        """Flushes a file that can be flushed."""
        if hasattr(self._file, "flush"):
            self._file.flush()
