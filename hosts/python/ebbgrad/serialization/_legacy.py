"""The format before PyTorch 1.6: pickles of a magic number, a version, the system's sizes, the
object and its storages' keys, and then each storage's count of elements and its bytes."""

from __future__ import annotations

import pickle
from typing import IO, Any

from ._pickler import dumps
from ._storages import Output, Source, TypedStorage, new_bytes, pieces_of, read_exactly
from ._unpickler import Options, StorageId, unpickle

_MAGIC, _VERSION = 0x1950A86A20F9469CFC6C, 1001
_SYSTEM = {
    "protocol_version": _VERSION,
    "little_endian": True,
    "type_sizes": {"short": 2, "int": 4, "long": 4},
}


def begins(start: bytes) -> bool:
    """Whether a file's first bytes are the magic number, in any protocol."""
    return any(start.startswith(pickle.dumps(_MAGIC, protocol)) for protocol in range(1, 6))


def write(obj: object, file: IO[bytes], pickle_module: Any, protocol: int) -> None:
    """Writes the object from the file's present position on."""
    pickled, storages = dumps(obj, pickle_module, protocol, is_legacy=True)
    output = Output(file)
    for value in (_MAGIC, _VERSION, _SYSTEM):
        output.write(pickle.dumps(value, protocol))
    output.write(pickled)
    output.write(pickle.dumps(list(storages), protocol))
    for vector in storages.values():
        output.write(len(vector).to_bytes(8, "little"))
        for piece in pieces_of(vector):
            output.write(piece)
    output.flush()


class _Reader:
    """Storages are made empty while the object is unpickled, since their bytes come after it."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._storages: dict[str, TypedStorage] = {}

    def load_storage(self, saved: StorageId) -> TypedStorage:
        source = self._source
        if saved.key not in self._storages:
            source.claim(saved.nbytes)
            data = new_bytes(saved.nbytes, source.device_for(saved.location))
            self._storages[saved.key] = source.restore(data, saved.dtype, saved.location)
        storage, width = self._storages[saved.key], saved.dtype.itemsize
        if len(storage) != saved.nbytes or (saved.nbytes and storage.dtype is not saved.dtype):
            raise source.error(f"it is corrupt: storage {saved.key[:40]!r} has two descriptions")
        match saved.view:
            case None:
                return TypedStorage.of(storage._bytes, saved.dtype)
            case (_, int(first), int(count)) if (
                0 <= first <= first + count <= len(storage) // width
            ):
                part = storage._bytes[first * width : (first + count) * width]
                return TypedStorage.of(part, saved.dtype)
        raise source.error("it is corrupt: a part of a storage reaches outside it")

    def fill_storages(self, keys: Any) -> None:
        source = self._source
        are_texts = isinstance(keys, list) and all(isinstance(key, str) for key in keys)
        if not are_texts or sorted(keys) != sorted(self._storages):
            raise source.error("it is corrupt: its list of storages is wrong")
        for key in keys:
            storage = self._storages[key]
            count = int.from_bytes(read_exactly(source.file, 8, source), "little")
            if count * storage.dtype.itemsize != len(storage):
                raise source.error(f"it is corrupt: storage {key[:40]!r} has two lengths")
            if len(storage) > source.end - source.file.tell():
                raise source.error("it is cut: it ends within its data")
            if storage._bytes.is_meta:
                source.file.seek(source.file.tell() + len(storage))
            else:
                source.fill(storage._bytes, storage.dtype, source.file)


def read(source: Source, options: Options) -> Any:
    """The object at the file's position, which then is just after it."""
    if source.is_lazy:
        raise RuntimeError(
            f"{source.name}: mmap=True needs the zip format, and this is the older one: load it "
            "without, or by io.load_weights with lazy=True"
        )
    reader = _Reader(source)

    def next_value() -> Any:
        return unpickle(source.file, source.end, source, options, reader.load_storage)

    _, version, _ = next_value(), next_value(), next_value()
    if type(version) is not int or version != _VERSION:
        raise source.error("it is of an unknown version")
    result = next_value()
    reader.fill_storages(next_value())
    return result
