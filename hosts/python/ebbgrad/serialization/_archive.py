"""The format since PyTorch 1.6: a zip archive of a pickle, and of one member for each storage."""

from __future__ import annotations

import io
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from .. import _devices, _types
from .._tensor import Tensor
from ._pickler import dumps
from ._storages import Output, Source, TypedStorage, new_bytes, pieces_of, read_exactly
from ._unpickler import Options, StorageId, unpickle

START = b"PK\3\4"
ALIGNMENT = 64
ZIP64_FROM = 1 << 30

# Neither library compresses, but an archive may have been packed again. It may then grow to this
# many times its size, and by these bytes more.
MOST_EXPANSION, FREE_EXPANSION = 64, 16 << 20

_LOCAL_HEADER = struct.Struct("<4s22xHH")  # with the lengths of the name and of the extra fields
_FIELD_HEADER = struct.Struct("<2sH")
_ZIP64_FIELD_BYTES = 20


def _add_member(
    archive: zipfile.ZipFile, output: Output, name: str, count: int, pieces: Iterable[Any]
) -> None:
    """An extra field pads the header, so that PyTorch can map the data."""
    member, is_large = zipfile.ZipInfo(f"archive/{name}"), count >= ZIP64_FROM
    header = _LOCAL_HEADER.size + len(member.filename) + _FIELD_HEADER.size
    padding = -(output.tell() + header + is_large * _ZIP64_FIELD_BYTES) % ALIGNMENT
    member.extra = _FIELD_HEADER.pack(b"FB", padding) + bytes(padding)
    with archive.open(member, "w", force_zip64=is_large) as stream:
        for piece in pieces:
            stream.write(piece)
    member.extra = b""  # the directory needs no padding


def write(
    obj: object, file: IO[bytes], pickle_module: Any, protocol: int, has_byteorder: bool
) -> None:
    """Writes the object from the file's present position on."""
    pickled, storages = dumps(obj, pickle_module, protocol, is_legacy=False)
    records = {"data.pkl": pickled, "version": b"3\n"}
    if has_byteorder:
        records["byteorder"] = b"little"
    output: Any = Output(file)
    with zipfile.ZipFile(output, "w") as archive:
        for name, data in records.items():
            _add_member(archive, output, name, len(data), [data])
        for key, vector in storages.items():
            _add_member(archive, output, f"data/{key}", vector.nbytes, pieces_of(vector))
    output.flush()


class _Reader:
    def __init__(self, source: Source, archive: zipfile.ZipFile) -> None:
        self._source, self._archive = source, archive
        self.members = {member.filename.partition("/")[2]: member for member in archive.infolist()}
        self._storages: dict[str, TypedStorage] = {}
        source.claim(sum(member.compress_size for member in self.members.values()))
        expanded = sum(member.file_size for member in self.members.values())
        if expanded > MOST_EXPANSION * (size := source.end - source.start) + FREE_EXPANSION:
            raise source.error(
                f"it is compressed from {expanded} bytes to {size}, like a zip bomb. If you trust "
                "it, pack it again without compression"
            )

    def _position_of(self, member: zipfile.ZipInfo) -> int:
        """Where the data of a member that is not compressed begins."""
        source = self._source
        if 0 <= member.header_offset < source.end:
            source.file.seek(member.header_offset)
            header = read_exactly(source.file, _LOCAL_HEADER.size, source)
            start, name_bytes, extra_bytes = _LOCAL_HEADER.unpack(header)
            position: int = member.header_offset + len(header) + name_bytes + extra_bytes
            is_whole = member.file_size == member.compress_size <= source.end - position
            if start == START and is_whole:
                return position
        raise source.error(f"it is cut or corrupt: {member.filename} is not where it should be")

    @contextmanager
    def _open(self, member: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
        if member.compress_type == zipfile.ZIP_STORED:
            self._source.file.seek(self._position_of(member))
            yield self._source.file
            return
        if member.compress_type != zipfile.ZIP_DEFLATED:
            raise self._source.error(f"{member.filename} is compressed, and not by deflate")
        try:
            with self._archive.open(member) as stream:
                yield stream
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError) as error:
            raise self._source.error(f"{member.filename} cannot be unpacked: {error}") from error

    def _check(self, member: zipfile.ZipInfo, checksum: int) -> None:
        if member.CRC not in (0, checksum):  # PyTorch can be told to write none
            raise self._source.error(f"it is corrupt: {member.filename} has a wrong checksum")

    def read_record(self, name: str) -> bytes:
        member = self.members[name]
        with self._open(member) as stream:
            data = read_exactly(stream, member.file_size, self._source)
        self._check(member, zlib.crc32(data))
        return data

    def _read_bytes(self, member: zipfile.ZipInfo, saved: StorageId) -> Tensor:
        source = self._source
        device = source.device_for(saved.location)
        if device is _devices.META or not saved.nbytes:
            return new_bytes(saved.nbytes, device)
        if member.compress_type == zipfile.ZIP_STORED:
            position = self._position_of(member)
            if source.is_lazy and saved.dtype is not _types.bool_:  # bools must be checked
                return source.file_backed(position, saved.nbytes)
        data = new_bytes(saved.nbytes, device)
        with self._open(member) as stream:
            checksum = source.fill(data, saved.dtype, stream)
        self._check(member, checksum)
        return data

    def load_storage(self, saved: StorageId) -> TypedStorage:
        source, member = self._source, self.members.get(f"data/{saved.key}")
        if member is None or member.file_size != saved.nbytes:
            raise source.error(
                f"it is corrupt: storage {saved.key[:40]!r} should have {saved.nbytes} bytes, and "
                + (f"has {member.file_size}" if member else "is missing")
            )
        if saved.key not in self._storages or not saved.nbytes:
            data = self._read_bytes(member, saved)
            self._storages[saved.key] = source.restore(data, saved.dtype, saved.location)
        if self._storages[saved.key].dtype is not saved.dtype:
            raise source.error(f"it is corrupt: storage {saved.key[:40]!r} has two dtypes")
        return self._storages[saved.key]


def read(source: Source, options: Options) -> Any:
    """The object in the archive."""
    try:
        archive = zipfile.ZipFile(source.file)
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError) as error:
        raise source.error("it is a zip archive that is cut or corrupt") from error
    with archive:
        reader = _Reader(source, archive)
        if "constants.pkl" in reader.members:
            raise source.error("it is a TorchScript program: save the model's state_dict")
        if "data.pkl" not in reader.members:
            raise source.error("it is a zip archive, and not one of torch.save")
        if "byteorder" in reader.members and reader.read_record("byteorder") != b"little":
            raise source.error("it is not little-endian")
        pickled = reader.read_record("data.pkl")
        return unpickle(io.BytesIO(pickled), len(pickled), source, options, reader.load_storage)
