"""Comparing results in tests."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from . import _types
from ._creation import as_tensor

__all__ = ["assert_close"]

_RELATIVE = {_types.float16: 1e-3, _types.bfloat16: 1.6e-2, _types.float32: 1.3e-6}


def _tolerances(dtype: _types.dtype) -> tuple[float, float]:
    if not dtype.is_floating_point:
        return 0, 0
    return (_RELATIVE[dtype], 1e-5) if dtype in _RELATIVE else (1e-7, 1e-7)


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raises AssertionError unless |actual - expected| <= atol + rtol * |expected| everywhere, in
    tensors, numbers, or sequences and mappings of them. The default tolerances go by the dtype."""
    if (rtol is None) != (atol is None):
        raise ValueError("give both rtol and atol, or neither")

    def fault(first: Any, second: Any) -> str | None:
        if isinstance(first, Mapping) and isinstance(second, Mapping):
            if first.keys() != second.keys():
                return f"the keys {list(first)} are not {list(second)}"
            first, second = list(first.values()), [second[key] for key in first]
        if isinstance(first, Sequence) and not isinstance(first, str):
            if len(first) != len(second):
                return f"the length {len(first)} is not {len(second)}"
            return next(filter(None, map(fault, first, second)), None)
        if first is None or second is None:
            return None if first is second else "only one is None"
        a, b = (as_tensor(x, _types.float64 if type(x) is float else None) for x in (first, second))
        if a.shape != b.shape or (check_dtype and a.dtype is not b.dtype):
            return f"{a.dtype} {list(a.shape)} is not {b.dtype} {list(b.shape)}"
        limits = max(map(_tolerances, (a.dtype, b.dtype))) if rtol is None else (rtol, atol)
        common = _types.float64 if any(limits) else _types.promote_types(a.dtype, b.dtype)
        far = ~a.to(common).isclose(b.to(common), *limits, equal_nan)
        return f"{int(far.sum())} of {a.numel()} elements are not close" if far.any() else None

    if cause := fault(actual, expected):
        raise AssertionError(msg(cause) if callable(msg) else msg or cause)
