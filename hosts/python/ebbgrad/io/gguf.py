"""GGUF, the format of llama.cpp: tensors, some of quantized blocks, and keys with typed values."""

from __future__ import annotations

import numbers
import os
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

from .. import _core
from .._dicts import check_tensors
from .._tensor import Tensor
from .._types import BLOCK_TYPES, block_type_named
from .loading import Path

_VALUE_TYPES = _core.list_value_types()  # by their numbers in a file
_STRUCT_CODES = dict(zip(_VALUE_TYPES, "BbHhIif?--Qqd", strict=True))


class GGUFContents(NamedTuple):
    """The arguments of save_gguf, but for the path."""

    tensors: dict[str, Tensor]  # a quantized one is the uint8 of its blocks
    metadata: dict[str, Any]  # numbers, bools and texts, and lists of them
    block_types: dict[str, str]  # of the quantized tensors, such as "q8_0"
    value_types: dict[str, str]  # of each value or its items, such as "uint32"


def _encode(text: str) -> bytes:
    """Some vocabularies have tokens that are no UTF-8, and these must survive a round trip."""
    return str.encode(text, errors="surrogateescape")


def _decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def load_gguf(path: Path, *, lazy: bool = False) -> GGUFContents:
    """Shapes are in PyTorch's order, the reverse of the file's. `lazy` as in load_safetensors."""
    (names, tensors, _), types, values = _core.load_gguf(os.fsencode(path), lazy)
    blocks = list(BLOCK_TYPES)
    contents = GGUFContents(dict(zip(names, tensors, strict=True)), {}, {}, {})
    contents.block_types.update({k: blocks[n] for k, n in zip(names, types, strict=True) if n >= 0})
    for key, number, is_array, data in values:
        kind = contents.value_types[_decode(key)] = str(_VALUE_TYPES[number])
        if kind == "string":
            items: list[Any] = list(map(_decode, data))
        else:
            items = [item for (item,) in struct.iter_unpack(_STRUCT_CODES[kind], data)]
        contents.metadata[_decode(key)] = items if is_array else items[0]
    return contents


def _usual_type(items: list[Any], is_array: bool) -> str:
    """The types that llama.cpp expects of most keys."""
    if all(isinstance(x, str) for x in items):
        return "string"
    if all(isinstance(x, bool) for x in items):
        return "bool"
    if not all(isinstance(x, numbers.Integral) for x in items):
        return "float32"
    if not is_array and 0 <= items[0] < 2**32:
        return "uint32"
    return "int32" if all(-(2**31) <= x < 2**31 for x in items) else "int64"


def _set_value(gguf: object, key: str, value: Any, kind: str | None) -> None:
    value = value.tolist() if hasattr(value, "tolist") else value
    is_array = isinstance(value, (list, tuple))
    items = list(value) if is_array else [value]
    kind = kind or _usual_type(items, is_array)
    if kind not in _VALUE_TYPES:
        known = ", ".join(filter(None, _VALUE_TYPES))
        raise ValueError(f"{key!r} has the type {kind!r}, and GGUF has {known}")
    try:
        if kind == "string":
            parts = tuple(map(_encode, items))
        elif kind == "bool" and not all(x in (0, 1) for x in items):
            raise TypeError("it is neither true nor false")
        else:
            parts = (struct.pack(f"<{len(items)}{_STRUCT_CODES[kind]}", *items),)
    except (struct.error, OverflowError, TypeError) as error:
        raise ValueError(f"the value of {key!r} cannot be saved as {kind}: {error}") from None
    _core.set_gguf_value(gguf, _encode(key), _VALUE_TYPES.index(kind), is_array, parts)


def save_gguf(
    tensors: Mapping[str, Tensor],
    path: Path,
    metadata: Mapping[str, Any] | None = None,
    block_types: Mapping[str, str] | None = None,
    value_types: Mapping[str, str] | None = None,
) -> None:
    """A uint8 tensor needs its block type, unless it is a quantized layer's weight. Without a value
    type, an int is a uint32, a list of them int32, and a float a float32."""
    check_tensors(tensors)
    metadata, block_types, value_types = metadata or {}, block_types or {}, value_types or {}
    if unknown := [*(block_types.keys() - tensors.keys()), *(value_types.keys() - metadata.keys())]:
        raise ValueError(f"{unknown[0]!r} has a type, and is not among the tensors or keys")
    gguf = _core.create_gguf()
    for key, value in metadata.items():
        _set_value(gguf, key, value, value_types.get(key))
    for name, x in tensors.items():
        own = block_type_named(block_types[name]).name if name in block_types else None
        _core.add_gguf_tensor(gguf, _encode(name), x, list(BLOCK_TYPES).index(own) if own else -1)
    _core.save_gguf(gguf, os.fsencode(path))
