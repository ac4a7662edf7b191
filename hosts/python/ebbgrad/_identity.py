"""Giving a saved tensor back as the object that it was."""

import weakref
from collections.abc import Iterable
from typing import Any

from ._tensor import Tensor


class Identity:
    """Remembers which object a tensor was, and does not hold its data.

    The library gives a saved tensor back as a new object. Code that runs later must still see the
    class, the attributes and, while it lives, the very object that it saw before.
    """

    def __init__(self, tensor: Tensor) -> None:
        self._object, self._class, self._attributes = (
            weakref.ref(tensor),
            type(tensor),
            vars(tensor),
        )

    def restore(self, saved: Tensor) -> Tensor:
        original = self._object()
        if original is not None and all(
            getattr(original, name)() == getattr(saved, name)()
            for name in ("data_ptr", "size", "stride")
        ):
            return original
        saved.__class__ = self._class
        vars(saved).update(self._attributes)
        self._object = weakref.ref(saved)
        return saved


def identities(values: Iterable[Any]) -> list[Identity | None]:
    """One per tensor, however many places it stands in, and None for any other value."""
    known: dict[int, Identity] = {}
    return [known.setdefault(id(x), Identity(x)) if isinstance(x, Tensor) else None for x in values]
