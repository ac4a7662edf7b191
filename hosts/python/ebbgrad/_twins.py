"""Twins: the tensor objects of a capture that eager code would have as one.

`contiguous` and `cond` can return their argument itself. A capture needs a new object for the
result, since other runs may copy or take the other branch. Twins share their data, but `t_` and its
kin change an object and no data.
"""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

from ._symbolic import CAPTURES, is_capturing

if TYPE_CHECKING:
    from ._tensor import Tensor

P = ParamSpec("P")
T = TypeVar("T", bound="Tensor")


class Twins:
    def __init__(self, x: Tensor) -> None:
        self.members = weakref.WeakValueDictionary({id(x): x})
        self.depends_on_branch = False


def _twins_of(x: Tensor) -> Twins:
    twins: Twins | None = CAPTURES[threading.get_ident()].twins.get(id(x))
    return twins if twins and id(x) in twins.members else Twins(x)  # a dead object's id is reused


def note_twins(original: Tensor, result: Tensor, depends_on_branch: bool = False) -> None:
    twins, others = _twins_of(original), _twins_of(result)
    twins.members.update(dict(others.members))
    twins.depends_on_branch |= others.depends_on_branch or depends_on_branch
    CAPTURES[threading.get_ident()].twins.update(
        dict.fromkeys([id(original), *others.members], twins)
    )


def reaches_twins(change: Callable[Concatenate[T, P], T]) -> Callable[Concatenate[T, P], T]:
    """For a method that changes its object, and must in a capture change its twins too."""

    @functools.wraps(change)
    def apply(self: T, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        if is_capturing():
            twins = _twins_of(self)
            for twin in [x for x in twins.members.values() if x is not self]:
                if twins.depends_on_branch:
                    raise RuntimeError(
                        f"a program cannot repeat {change.__name__} of a tensor that a branch of "
                        "cond returned as it was: use the form with no _, or return a clone"
                    )
                change(twin, *arguments, **keywords)  # type: ignore[arg-type]
        return change(self, *arguments, **keywords)

    return apply
