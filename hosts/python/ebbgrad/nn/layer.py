"""What the built-in layers share."""

from __future__ import annotations

import dataclasses
from typing import Any, TypeVar, dataclass_transform

from .module import Module


class Layer(Module):
    """A module that passes its input to one op, once. So Sequential can hand that op the buffer."""

    _shown: tuple[str, ...] = ()

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self._shown)


class Stateless(Layer):
    def __post_init__(self) -> None:
        Module.__init__(self)


Kind = TypeVar("Kind", bound=Stateless)


@dataclass_transform(eq_default=False)
def from_fields(cls: type[Kind]) -> type[Kind]:
    """Makes a class's annotated names its arguments, its attributes and its repr."""
    made: Any = dataclasses.dataclass(eq=False, repr=False)(cls)
    cls._shown = tuple(field.name for field in dataclasses.fields(made))
    return cls
