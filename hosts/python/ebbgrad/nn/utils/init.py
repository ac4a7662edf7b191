"""Making a module without drawing its parameters."""

from __future__ import annotations

from typing import Any, TypeVar

from ..module import Module

__all__ = ["skip_init"]

Kind = TypeVar("Kind", bound=Module)


def skip_init(module_cls: type[Kind], *args: Any, **kwargs: Any) -> Kind:
    """A module whose tensors are allocated and not initialised. Its class must take `device`."""
    device = kwargs.pop("device", None) or "cpu"
    return module_cls(*args, device="meta", **kwargs).to_empty(device=device)
