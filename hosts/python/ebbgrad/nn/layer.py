"""What the built-in layers share."""

from __future__ import annotations

import dataclasses
from typing import Any, TypeVar, dataclass_transform

from .module import Module


class Builtin(Module):
    """A module whose repr lists the attributes that `_shown` names."""

    _shown: tuple[str, ...] = ()

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Applies the layer, as its class describes."""
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    def extra_repr(self) -> str:
        """The layer's settings."""
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self._shown)


class Layer(Builtin):
    """A module that passes its input to one op, once. So Sequential can hand that op the buffer."""


class Configured(Builtin):
    """A module that has settings and no tensors, for from_fields."""

    def __post_init__(self) -> None:
        Module.__init__(self)


class Stateless(Configured, Layer):
    """A Layer that has settings and no tensors."""


Kind = TypeVar("Kind", bound=Configured)


@dataclass_transform(eq_default=False)
def from_fields(cls: type[Kind]) -> type[Kind]:
    """Makes a class's annotated names its arguments, its attributes and its repr."""
    made: Any = dataclasses.dataclass(eq=False, repr=False)(cls)
    cls._shown = tuple(field.name for field in dataclasses.fields(made))
    return cls
