"""__torch_function__, `out=` and autocast: what happens to a call that the extension intercepts."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from . import _core, _types, amp

__all__ = [
    "handle_torch_function",
    "has_torch_function",
    "has_torch_function_unary",
    "has_torch_function_variadic",
    "is_tensor_like",
]

_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim"}
KEYWORDS = frozenset({"out", *_NUMPY_NAMES})


class _Switches(threading.local):
    skips_subclasses = False
    skips_all = False


_SWITCHES = _Switches()


class DisableTorchFunctionSubclass:
    """In a with block, subclasses of Tensor are treated as plain ones."""

    _switch = "skips_subclasses"

    def __enter__(self) -> None:
        self._before = getattr(_SWITCHES, self._switch)
        setattr(_SWITCHES, self._switch, True)

    def __exit__(self, *exception: object) -> None:
        setattr(_SWITCHES, self._switch, self._before)


class DisableTorchFunction(DisableTorchFunctionSubclass):
    """In a with block, no __torch_function__ is called."""

    _switch = "skips_all"


def disabled(func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
    """The __torch_function__ of a class, such as Parameter, whose results are plain tensors."""
    with DisableTorchFunctionSubclass():
        return func(*args, **kwargs or {})


def in_class(result: Any, cls: type) -> Any:
    if isinstance(result, _core.TensorBase) and not isinstance(result, cls):
        return result.as_subclass(cls)  # type: ignore[attr-defined]
    if isinstance(result, (tuple, list)) and not isinstance(result, _types.Size):
        parts = (in_class(part, cls) for part in result)
        return type(result)(*parts) if hasattr(result, "_fields") else type(result)(parts)
    return result


def keep_subclass(
    cls: type, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
) -> Any:
    """Tensor's own: a function of a subclass gives that subclass."""
    # Only another library, which would ask again without end, offers a call to Tensor itself.
    is_foreign = cls in types and _core.TensorBase in cls.__bases__
    if is_foreign or not all(issubclass(cls, kind) for kind in types):
        return NotImplemented
    with DisableTorchFunctionSubclass():
        return in_class(func(*args, **kwargs or {}), cls)


def _leaves(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        yield from value if isinstance(value, (tuple, list)) else (value,)


def _is_active(value: Any) -> bool:
    kind = type(value)
    if getattr(kind, "__torch_function__", disabled) is disabled or _SWITCHES.skips_all:
        return False
    is_subclass = _core.TensorBase not in kind.__bases__ and not _SWITCHES.skips_subclasses
    return is_subclass or not isinstance(value, _core.TensorBase)


def _overriders(values: Iterable[Any]) -> list[Any]:
    """One value of each class, from the left, but with a subclass before its base."""
    found: list[Any] = []
    for value in filter(_is_active, values):
        if type(value) not in map(type, found):
            bases = (place for place, old in enumerate(found) if isinstance(value, type(old)))
            found.insert(next(bases, len(found)), value)
    return found


def has_torch_function(relevant_args: Iterable[Any]) -> bool:
    """Whether any of these would have its __torch_function__ called."""
    return any(map(_is_active, relevant_args))


def has_torch_function_variadic(*args: Any) -> bool:
    """has_torch_function of the arguments."""
    return has_torch_function(args)


has_torch_function_unary = has_torch_function_variadic


def is_tensor_like(inp: object) -> bool:
    """Whether its class has a __torch_function__."""
    return hasattr(type(inp), "__torch_function__")


def handle_torch_function(
    public_api: Callable[..., Any], relevant_args: Iterable[Any], *args: Any, **kwargs: Any
) -> Any:
    """Offers a call to each overriding class in turn."""
    overriders = _overriders(relevant_args)
    types = tuple(map(type, overriders))
    for value in overriders:
        result = value.__torch_function__(public_api, types, args, kwargs)
        if result is not NotImplemented:
            return result
    names = ", ".join(kind.__name__ for kind in types)
    raise TypeError(f"no __torch_function__ of {names} implements {public_api.__name__}")


def _write_out(out: Any, result: Any) -> Any:
    if not isinstance(out, _core.TensorBase):
        parts = [_write_out(*pair) for pair in zip(out, result, strict=True)]
        return type(result)(*parts) if hasattr(result, "_fields") else tuple(parts)
    if result.requires_grad:
        raise RuntimeError("out= has no gradient, and an argument requires one")
    if not _types.can_cast(result.dtype, out.dtype):
        raise RuntimeError(f"a result of {result.dtype} cannot be written to {out.dtype}")
    target: Any = out
    return target.resize_(result.shape).copy_(result)


def intercept(callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    values = list(_leaves((*args, *kwargs.values())))
    if has_torch_function(values):
        return handle_torch_function(callee, values, *args, **kwargs)
    out = kwargs.pop("out", None)
    if not isinstance(callee, _core.Op):  # which knows these names, or has them as its own
        kwargs = {_NUMPY_NAMES.get(name, name): value for name, value in kwargs.items()}
    if out is None and isinstance(callee, _core.Op):
        args, kwargs = amp.cast_arguments(callee.__name__, args, kwargs)
    result = callee._direct(*args, **kwargs)
    return result if out is None else _write_out(out, result)
