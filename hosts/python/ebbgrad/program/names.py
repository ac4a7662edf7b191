"""Finds names for a captured function's weights: their paths in the modules that it refers to."""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from types import FunctionType, MethodType
from typing import Any

from .._tensor import Tensor
from ..nn.module import Module


def _referents(fn: Any) -> list[Any]:
    if isinstance(fn, MethodType):
        return [fn.__self__, fn.__func__]
    if isinstance(fn, functools.partial):
        return [fn.func, *fn.args, *fn.keywords.values()]
    if not isinstance(fn, FunctionType):
        return []
    found = list(fn.__defaults__ or ())
    for cell in fn.__closure__ or ():
        with contextlib.suppress(ValueError):  # it is not set yet
            found.append(cell.cell_contents)
    return found + [fn.__globals__.get(name) for name in fn.__code__.co_names]


def find_modules(fn: Any) -> list[Module]:
    """The modules that `fn` is or refers to, without their children."""
    queue, seen, modules = [fn], {id(fn)}, []
    for subject in queue:
        if issubclass(type(subject), Module):
            modules.append(subject)
            continue
        for other in _referents(subject):
            if id(other) not in seen:
                seen.add(id(other))
                queue.append(other)
    return modules


def find_names(fn: Any) -> Iterator[tuple[str, Tensor]]:
    """The largest module comes first, so that a part of a model does not shorten its paths."""
    named = [[*x.named_parameters(), *x.named_buffers()] for x in find_modules(fn)]
    named.sort(key=len, reverse=True)
    return itertools.chain.from_iterable(named)
