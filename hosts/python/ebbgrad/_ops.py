"""The registry's ops as functions, so that a new op appears with no code here."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from ._core import Op, list_ops

if TYPE_CHECKING:
    from ._tensor import Tensor


def _collect(with_inputs: bool) -> dict[str, Op]:
    ops = {}
    for name, inputs, has_in_place in list_ops():
        if bool(inputs) == with_inputs:
            ops[name] = Op(name)
            if has_in_place:
                ops[name + "_"] = Op(name, in_place=True)
    return ops


OPS: dict[str, Op] = _collect(with_inputs=True)
FACTORIES = _collect(with_inputs=False)


def several(name: str, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
    """Calls an op that has more than one output."""
    return cast("tuple[Tensor, ...]", OPS[name](*args, **kwargs))


def sizes_from(given: tuple[Any, ...]) -> tuple[Any, ...]:
    """PyTorch takes sizes one by one, or as one sequence."""
    return tuple(given[0]) if len(given) == 1 and isinstance(given[0], (tuple, list)) else given


def missing_attribute(module: str, name: str) -> Callable[..., Tensor]:
    """A module's __getattr__, which tells type checkers what the generated names are."""
    advice = ": ebbgrad.io reads and writes files" if name in ("save", "load") else ""
    raise AttributeError(f"module {module!r} has no attribute {name!r}{advice}")
