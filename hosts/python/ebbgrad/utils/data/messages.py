"""What a DataLoader and its workers send each other: pickles, with tensors' bytes out of band."""

from __future__ import annotations

import contextlib
import io
import pickle
import struct
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from ... import _types
from ..._creation import empty
from ..._tensor import Tensor

Message = list[Any]  # the bytes of a pickle, and then those of each of its tensors

_SIZE = struct.Struct("Q")


def _tensor_from(data: Any, dtype: _types.dtype, shape: tuple[int, ...]) -> Tensor:
    result = empty(shape, dtype=dtype, device="cpu")
    result._memory().cast("B")[:] = data
    return result


class _Pickler(pickle.Pickler):
    def reducer_override(self, x: Any) -> Any:
        if type(x) is not Tensor or x.requires_grad or x.is_meta or not x.numel():
            return NotImplemented
        # This is a copy, since the data set may reuse the tensor before the message is sent.
        data = pickle.PickleBuffer(x.contiguous()._memory().tobytes())
        return _tensor_from, (data, x.dtype, tuple(x.shape)), x._attributes() or None


def encode(value: object) -> Message:
    """A snapshot of the value."""
    file, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
    _Pickler(file, protocol=5, buffer_callback=buffers.append).dump(value)
    views = (buffer.raw() for buffer in buffers)
    return [file.getvalue(), *(x if type(x.obj) is bytes else x.tobytes() for x in views)]


def decode(message: Message) -> Any:
    """The value that was encoded."""
    return pickle.loads(message[0], buffers=message[1:])


def pieces_of(message: Message) -> Iterator[Any]:
    """The bytes to write: the count of parts, the size of each, and the parts."""
    yield b"".join(map(_SIZE.pack, [len(message), *map(len, message)]))
    yield from filter(len, message)


def read_message(read_into: Callable[[memoryview], int]) -> Message:
    """Reads what pieces_of gave. Raises EOFError if the other side has gone."""

    def read(size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            if not (count := read_into(rest)):
                raise EOFError
            rest = rest[count:]
        return data

    (count,) = _SIZE.unpack(read(_SIZE.size))
    return [read(size) for (size,) in _SIZE.iter_unpack(read(count * _SIZE.size))]


def error_reply(error: Exception, worker: int) -> Message:
    """An exception may fail to pickle or to unpickle, and so may its class. So the reply has
    whichever it can of the exception, its class and its bases, each pickled by itself."""
    pickles = []
    for candidate in (error, *type(error).__mro__):
        with contextlib.suppress(Exception):
            pickles.append(pickle.dumps(candidate))
    trace = "".join(traceback.format_exception(error)).rstrip()
    return encode(("error", pickles, str(error), f"In DataLoader worker {worker}:\n{trace}"))


def _rebuild_error(pickles: list[bytes], text: str, note: str) -> Exception:
    error: Exception = RuntimeError(text)
    for data in pickles:
        with contextlib.suppress(Exception):
            found = pickle.loads(data)
            found = found.__new__(found, text) if isinstance(found, type) else found
            if isinstance(found, Exception) and str(found) == text:
                error = found
                break
    error.add_note(note)
    return error


def open_reply(reply: tuple[Any, ...]) -> Any:
    """The batch in a worker's reply. Raises the exception that it has instead."""
    if reply[0] == "error":
        raise _rebuild_error(*reply[1:])
    return reply[1]
