"""Collating examples into a batch."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any

from ... import _types
from ..._creation import as_tensor, tensor
from ..._ops import OPS
from ..._tensor import Tensor

Collators = dict[Any, Callable[..., Any]]


def _is_numpy(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, (numpy.ndarray, numpy.generic))


def _is_numeric_numpy(value: Any) -> bool:
    return _is_numpy(value) and value.dtype.kind not in "SUO"


def _mapping_like(model: Mapping[Any, Any], items: dict[Any, Any]) -> Any:
    """A mapping of the model's class, or a dict if that class cannot be made from one."""
    try:
        if not isinstance(model, MutableMapping):
            return type(model)(items)  # type: ignore[call-arg]
        result = copy.copy(model)
        for key, value in items.items():
            result[key] = value
    except TypeError:
        return items
    return result


def _sequence_like(model: Sequence[Any], items: list[Any]) -> Any:
    """A sequence of the model's class. A plain tuple gives a list, as in PyTorch."""
    if isinstance(model, tuple):
        return type(model)(*items) if hasattr(model, "_fields") else items
    try:
        if not isinstance(model, MutableSequence):
            return type(model)(items)  # type: ignore[call-arg]
        result = copy.copy(model)
        for index, value in enumerate(items):
            result[index] = value
    except TypeError:
        return items
    return result


def default_convert(data: Any) -> Any:
    """Makes tensors of the NumPy arrays in an example. A loader with no batch size applies it."""
    if _is_numeric_numpy(data):
        return as_tensor(data)
    if isinstance(data, Mapping):
        return _mapping_like(data, {key: default_convert(data[key]) for key in data})
    if isinstance(data, Sequence) and not isinstance(data, (str, bytes)):
        return _sequence_like(data, [default_convert(field) for field in data])
    return data


def collate_tensor_fn(batch: Sequence[Any], *, collate_fn_map: Collators | None = None) -> Tensor:
    """Stacks tensors or arrays along a new first dimension."""
    return OPS["stack"]([as_tensor(example) for example in batch])


default_collate_fn_map: Collators = {
    Tensor: collate_tensor_fn,
    float: lambda batch, **_: tensor(batch, dtype=_types.float64),
    int: lambda batch, **_: tensor(batch),
    str: lambda batch, **_: batch,
    bytes: lambda batch, **_: batch,
}


def collate(batch: Sequence[Any], *, collate_fn_map: Collators | None = None) -> Any:
    """Collates field by field, with the function that the map has for each field's class."""
    first, collators = batch[0], collate_fn_map or {}
    collator = collators.get(type(first)) or next(
        (function for kind, function in collators.items() if isinstance(first, kind)), None
    )
    # NumPy's classes are not in the default map, since NumPy is optional.
    if collator is None and Tensor in collators and _is_numeric_numpy(first):
        collator, batch = collators[Tensor], [as_tensor(example) for example in batch]
    if collator is not None:
        return collator(batch, collate_fn_map=collate_fn_map)

    def field(key: Any) -> Any:
        return collate([example[key] for example in batch], collate_fn_map=collate_fn_map)

    if isinstance(first, Mapping):
        return _mapping_like(first, {key: field(key) for key in first})
    if isinstance(first, Sequence) and not isinstance(first, str):
        if any(len(example) != len(first) for example in batch):
            raise _types.ArgumentError("the examples of a batch must have equal lengths")
        fields = zip(*batch, strict=True)
        return _sequence_like(first, [collate(x, collate_fn_map=collate_fn_map) for x in fields])
    found = f"an array of {first.dtype}" if _is_numpy(first) else type(first).__name__
    raise TypeError(
        f"cannot collate {found}: an example is made of tensors, numeric arrays, numbers, strings, "
        "mappings and sequences, unless the loader has a collate_fn"
    )


def default_collate(batch: Sequence[Any]) -> Any:
    """A batch with the structure of one example, whose tensors, arrays and numbers are stacked."""
    return collate(batch, collate_fn_map=default_collate_fn_map)
