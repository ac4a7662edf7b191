"""Python's values in a training checkpoint, as JSON from which they come back with their types.

A JSON object has one key, which says what it stands for. Tensors and NumPy's bytes stay outside the
JSON, as tensors of the file.
"""

from __future__ import annotations

import sys
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from .. import _core, _types
from .._tensor import Tensor

VALUES = "values"  # The JSON. As a tensor, it is under the checksum too.

_DICTS = {"dict": dict, "OrderedDict": OrderedDict}


def from_bytes(data: bytes) -> Tensor:
    return _core.from_bytes(data, _types.uint8)


def to_bytes(x: Tensor) -> bytes:
    return bytes(x._memory())


def is_numpy(value: Any, kinds: str = "biufc") -> bool:
    numpy = sys.modules.get("numpy")
    return (
        numpy is not None
        and (type(value) is numpy.ndarray or isinstance(value, numpy.generic))
        and value.dtype.kind in kinds
    )


def encode(value: Any, where: str, set_aside: Callable[[Tensor], str]) -> Any:
    """`where` names the value in an error, and `set_aside` gives a tensor its name in the file."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if isinstance(value, Tensor):
        return {"tensor": set_aside(value)}
    if kind in (list, tuple):
        items = [encode(item, f"{where}[{index}]", set_aside) for index, item in enumerate(value)]
        return items if kind is list else {"tuple": items}
    if kind in _DICTS.values():
        pairs = [
            [encode(part, f"{where}[{pair[0]!r}]", set_aside) for part in pair]
            for pair in value.items()
        ]
        return {kind.__name__: pairs}
    if is_numpy(value):
        shape = value.shape if kind.__name__ == "ndarray" else None
        return {"numpy": [value.dtype.str, shape, set_aside(from_bytes(value.tobytes()))]}
    raise TypeError(f"{where} is a {kind.__name__}, which a checkpoint cannot hold")


def decode(value: Any, read: Callable[[str], Tensor]) -> Any:
    if isinstance(value, list):
        return [decode(item, read) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "tensor":
        return read(content)
    if kind == "numpy":
        import numpy  # only such a file needs it

        dtype, shape, name = content
        array = numpy.frombuffer(to_bytes(read(name)), dtype)
        return array[0] if shape is None else array.reshape(shape).copy()
    return {"tuple": tuple, **_DICTS}[kind](decode(content, read))
