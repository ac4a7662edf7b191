"""Arguments that are one number for all axes, or one for each."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any


def _ntuple(n: int, name: str = "parse") -> Callable[[Any], tuple[Any, ...]]:
    def parse(x: Any) -> tuple[Any, ...]:
        return tuple(x) if isinstance(x, Iterable) else (x,) * n

    parse.__name__ = parse.__qualname__ = name
    return parse


_single = _ntuple(1, "_single")
_pair = _ntuple(2, "_pair")
_triple = _ntuple(3, "_triple")
_quadruple = _ntuple(4, "_quadruple")


def _reverse_repeat_tuple(t: Iterable[Any], n: int) -> tuple[Any, ...]:
    return tuple(x for x in tuple(t)[::-1] for _ in range(n))


def per_axis(value: Any, count: int, name: str = "the argument") -> tuple[Any, ...]:
    """`count` values, from as many or from one."""
    many = isinstance(value, Iterable) and getattr(value, "ndim", 1) > 0
    values = tuple(value) if many else (value,)
    if len(values) not in (1, count):
        raise ValueError(f"{name} has {len(values)} numbers, for {count} axes")
    return values * count if len(values) == 1 else values
