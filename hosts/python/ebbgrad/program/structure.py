"""Between nested results and a flat tuple of tensors. A structure is plain JSON, so it is saved."""

import collections
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from .._symbolic import SymbolicNumber, is_capturing
from .._tensor import Tensor

Leaves = tuple[Tensor | None, ...]

# The named tuples that this process has met. A program from another gets a class like its own.
_CLASSES: weakref.WeakValueDictionary[tuple[str, ...], Any] = weakref.WeakValueDictionary()
_PLAIN = (bool, int, float, str)
_SEQUENCES = {"tuple": tuple, "list": list}
_MAPPINGS = {"dict": dict, "OrderedDict": collections.OrderedDict}


def flatten(value: Any, convert: Callable[[Any], Any] = lambda leaf: leaf) -> tuple[Leaves, Any]:
    leaves: list[Tensor | None] = []
    structure = _describe(value, convert, leaves)
    return tuple(leaves), structure


def _describe(value: Any, convert: Callable[[Any], Any], leaves: list[Tensor | None]) -> Any:
    if isinstance(value, (tuple, list)):
        parts = [_describe(part, convert, leaves) for part in value]
        fields = getattr(value, "_fields", None)
        if fields is None:
            return ["tuple" if isinstance(value, tuple) else "list", parts]
        names = (type(value).__name__, *fields)
        _CLASSES[names] = type(value)
        return ["namedtuple", parts, list(names)]
    if isinstance(value, dict) and all(isinstance(key, _PLAIN) for key in value):
        kind = "OrderedDict" if isinstance(value, collections.OrderedDict) else "dict"
        return [kind, [_describe(part, convert, leaves) for part in value.values()], list(value)]
    value = convert(value)
    if isinstance(value, _PLAIN):
        return ["constant", value]
    if isinstance(value, SymbolicNumber):
        leaves.append(value.tensor)
        return "number"
    if value is not None and not isinstance(value, Tensor):
        raise TypeError(
            f"a result cannot be {type(value).__name__}: it must be a tensor, a number, a text or "
            "None, or a tuple, list or dict of those"
        )
    leaves.append(value)
    return "tensor"


def rebuild(structure: Any, leaves: Iterator[Any]) -> Any:
    if structure == "tensor":
        return next(leaves)
    if structure == "number":
        number = next(leaves)
        return SymbolicNumber(number) if is_capturing() else number.item()
    kind, parts, *rest = structure
    if kind == "constant":
        return parts
    values = [rebuild(part, leaves) for part in parts]
    if kind in _SEQUENCES:
        return _SEQUENCES[kind](values)
    if kind in _MAPPINGS:
        return _MAPPINGS[kind](zip(rest[0], values, strict=True))
    names = tuple(rest[0])
    return _CLASSES.setdefault(
        names, _CLASSES.get(names) or collections.namedtuple(names[0], names[1:])
    )(*values)


def count_leaves(structure: Any) -> int:
    """Raises a ValueError or a TypeError for what is no structure."""
    if structure in ("tensor", "number"):
        return 1
    kind, parts, *rest = structure
    if kind == "constant":
        return 0
    if kind not in _SEQUENCES:
        (names,) = rest
        if kind == "namedtuple":
            names = collections.namedtuple(names[0], names[1:])._fields  # type: ignore[attr-defined]
        elif kind not in _MAPPINGS:
            raise ValueError(kind)
        parts = dict(zip(names, parts, strict=True)).values()
    return sum(map(count_leaves, parts))
