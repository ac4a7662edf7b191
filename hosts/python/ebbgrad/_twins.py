"""Twins: the tensor objects of a capture that eager code would have as one.

`contiguous` and `cond` can return their argument itself. A capture needs a new object for the
result, since other runs may copy or take the other branch. Twins share their data, which is enough
until something depends on the tensor's identity: `t_` and its kin, a change of `requires_grad`, or
a gradient with respect to it. The twins then come to stand for one tensor again. Where a branch
decides which of them are one, that is refused.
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
        self.merged_into: Twins | None = None

    def add(self, result: Tensor, depends_on_branch: bool = False) -> None:
        own, others = self._current(), _twins_of(result)
        own.depends_on_branch |= others.depends_on_branch or depends_on_branch
        if others is not own:
            own.members.update(dict(others.members))
            others.merged_into = own

    def _current(self) -> Twins:
        twins = self
        while twins.merged_into:
            twins = twins.merged_into
        return twins


def _twins_of(x: Tensor) -> Twins:
    """The group outlasts `x`, so that a cond's result can join it after the branch has ended."""
    known = CAPTURES[threading.get_ident()].twins
    twins: Twins | None = known[id(x)]._current() if id(x) in known else None
    if not twins or id(x) not in twins.members:  # a dead object's id is reused
        twins = Twins(x)
    known[id(x)] = twins
    return twins


def _set_source(x: Tensor, source: Tensor | None) -> None:
    """A source is the tensor whose gradient eager code would give for `x`. None means that a branch
    decides which that is."""
    sources, key = CAPTURES[threading.get_ident()].sources, id(x)
    sources[key] = source, weakref.ref(x, lambda _: sources.pop(key, None))


def note_contiguous(original: Tensor, result: Tensor) -> None:
    _twins_of(original).add(result)
    if original.requires_grad:
        known = CAPTURES[threading.get_ident()].sources.get(id(original))
        # Through an object of its own, so that `original` is a twin only while the function has it.
        _set_source(result, known[0] if known else original._shared())


class BranchResult:
    """What a branch returned, without keeping it alive."""

    def __init__(self, x: Tensor) -> None:
        self._twins = _twins_of(x)
        self._has_source = id(x) in CAPTURES[threading.get_ident()].sources

    def becomes(self, result: Tensor) -> None:
        self._twins.add(result, depends_on_branch=True)
        if self._has_source:
            _set_source(result, None)


def _refuse(action: str) -> None:
    raise RuntimeError(
        f"a program cannot repeat {action} of a tensor that a branch of cond returned as it was: "
        "let the branch return a clone"
    )


def _return_to_source(x: Tensor) -> None:
    source, _ = CAPTURES[threading.get_ident()].sources.pop(id(x), (None, None))
    if source is not None:
        x._swap(source._shared())


def prepare_gradient(x: Tensor) -> None:
    """Call it in a capture before a gradient with respect to `x` is computed or read."""
    known = CAPTURES[threading.get_ident()].sources.get(id(x))
    if known and known[0] is None and len(_twins_of(x).members) > 1:
        _refuse("a gradient")
    _return_to_source(x)


def change_twins(x: Tensor, action: str, change: Callable[[], object]) -> None:
    """Runs `change`, which alters the object `x`, and makes its twins stand for the outcome."""
    twins = _twins_of(x)
    others = [twin for twin in twins.members.values() if twin is not x]
    if others and twins.depends_on_branch:
        _refuse(action)
    _return_to_source(x)
    change()
    for twin in others:
        _return_to_source(twin)
        twin._swap(x._shared())


def reaches_twins(change: Callable[Concatenate[T, P], T]) -> Callable[Concatenate[T, P], T]:
    """For a method that changes and returns its object."""

    @functools.wraps(change)
    def apply(self: T, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        if not is_capturing():
            return change(self, *arguments, **keywords)
        change_twins(self, change.__name__, lambda: change(self, *arguments, **keywords))
        return self

    return apply
