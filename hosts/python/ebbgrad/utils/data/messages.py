"""What a DataLoader and its workers send each other: pickles, with tensors' bytes out of band."""

from __future__ import annotations

import contextlib
import copyreg
import io
import pickle
import struct
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from ... import _types
from ..._creation import empty
from ..._tensor import Tensor

Message = list[Any]  # the bytes of a pickle, and then its buffers: flat tensors, and arrays' bytes

_COUNT = struct.Struct("Q")
_PART = struct.Struct("Q16s")  # a part's length, and its dtype's name if it is a tensor


def _shaped(flat: Tensor, shape: tuple[int, ...]) -> Tensor:
    return flat.view(shape).detach()


def encode(value: object) -> Message:
    """A snapshot of the value: the data set may reuse a tensor or an array before that is sent."""
    parts: Message = []
    tensors: dict[pickle.PickleBuffer, Tensor] = {}

    def reduce_tensor(x: Tensor) -> Any:
        if x.requires_grad or x.is_meta or not x.numel():
            return x.__reduce_ex__(5)
        # For a writable buffer, the unpickler passes on whichever object it is given: the tensor.
        marker = pickle.PickleBuffer(bytearray())
        tensors[marker] = x.clone(memory_format=_types.contiguous_format).view(-1)
        return _shaped, (marker, tuple(x.shape)), x._attributes() or None

    def add_part(buffer: pickle.PickleBuffer) -> None:
        parts.append(tensors.pop(buffer) if buffer in tensors else buffer.raw().tobytes())

    file = io.BytesIO()
    pickler = pickle.Pickler(file, protocol=5, buffer_callback=add_part)
    pickler.dispatch_table = {**copyreg.dispatch_table, Tensor: reduce_tensor}
    pickler.dump(value)
    return [file.getvalue(), *parts]


def decode(message: Message) -> Any:
    """The value that was encoded."""
    return pickle.loads(message[0], buffers=message[1:])


def _bytes_of(part: Any) -> memoryview:
    return part._memory().cast("B") if isinstance(part, Tensor) else memoryview(part)


def pieces_of(message: Message) -> Iterator[memoryview]:
    """The bytes to write: the count of parts, the length and dtype of each, and the parts."""
    headers = (
        _PART.pack(len(part), part.dtype.name.encode() if isinstance(part, Tensor) else b"")
        for part in message
    )
    yield memoryview(_COUNT.pack(len(message)) + b"".join(headers))
    yield from map(_bytes_of, filter(len, message))


def read_message(read_into: Callable[[memoryview], int]) -> Message:
    """Reads what pieces_of gave, straight into new tensors. Raises EOFError at the socket's end."""

    def read(length: int, dtype_name: bytes = b"") -> Any:
        name = dtype_name.rstrip(b"\0").decode()
        part = empty(length, dtype=_types.DTYPES[name], device="cpu") if name else bytearray(length)
        rest = _bytes_of(part)
        while rest:
            if not (count := read_into(rest)):
                raise EOFError
            rest = rest[count:]
        return part

    (count,) = _COUNT.unpack(read(_COUNT.size))
    return [read(*header) for header in _PART.iter_unpack(read(count * _PART.size))]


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
