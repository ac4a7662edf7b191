"""Named tensors on their way to and from the library, whose own dicts are capsules here."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

from . import _core
from ._tensor import Tensor


def check_tensors(tensors: Mapping[str, Tensor]) -> None:
    if not isinstance(tensors, Mapping):
        raise TypeError(f"expected a dict of names to Tensors, not {type(tensors).__name__}")
    for name, tensor in tensors.items():
        if not isinstance(name, str) or not isinstance(tensor, Tensor):
            raise TypeError(
                f"{name!r} must be a str that names a Tensor, and names a {type(tensor).__name__}"
            )


def pack(tensors: Mapping[str, Tensor], metadata: Mapping[str, str] | None = None) -> object:
    pairs = tuple(itertools.chain.from_iterable((metadata or {}).items()))
    if not all(isinstance(text, str) for text in pairs):
        raise TypeError("metadata must map str to str")
    check_tensors(tensors)
    return _core.pack_dict(tuple(tensors), tuple(tensors.values()), pairs)


def unpack(packed: object) -> dict[str, Tensor]:
    names, tensors, _ = _core.unpack_dict(packed)
    return dict(zip(names, tensors, strict=True))


def as_metadata(pairs: list[str]) -> dict[str, str]:
    """From keys and texts in turn."""
    return dict(zip(pairs[::2], pairs[1::2], strict=True))
