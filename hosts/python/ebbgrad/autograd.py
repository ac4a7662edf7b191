"""Gradients, and switching their recording on and off. The switch is per thread."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from . import _core
from ._tensor import Tensor
from ._types import refuse

__all__ = ["backward", "enable_grad", "is_grad_enabled", "no_grad", "set_grad_enabled"]


def is_grad_enabled() -> bool:
    return bool(_core.get_settings()["grad_enabled"])


class _GradMode:
    """A context manager, and a decorator with or without parentheses."""

    _enabled = True

    def __new__(cls, function: Any = None, /, **keywords: Any) -> Any:
        instance = super().__new__(cls)
        return instance(function) if callable(function) else instance

    def __init__(self) -> None:
        self._previous: list[bool] = []

    def __enter__(self) -> None:
        self._previous.append(_core.set_grad_enabled(self._enabled))

    def __exit__(self, *exception: object) -> None:
        _core.set_grad_enabled(self._previous.pop())

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        mode = enable_grad if self._enabled else no_grad

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            with mode():
                return function(*args, **kwargs)

        @functools.wraps(function)
        def generate(*args: Any, **kwargs: Any) -> Any:
            generator = function(*args, **kwargs)
            resume, reply = generator.send, None
            while True:
                try:
                    with mode():
                        item = resume(reply)
                except StopIteration as end:
                    return end.value
                try:
                    resume, reply = generator.send, (yield item)
                except BaseException as error:
                    resume, reply = generator.throw, error

        return generate if inspect.isgeneratorfunction(function) else call


class no_grad(_GradMode):
    _enabled = False


class enable_grad(_GradMode):
    _enabled = True


class set_grad_enabled(_GradMode):
    """Takes effect at once. A with block around it restores the old mode at its end."""

    def __init__(self, mode: bool) -> None:
        self._enabled = mode
        self._previous = [_core.set_grad_enabled(mode)]

    def __enter__(self) -> None:
        _core.set_grad_enabled(self._enabled)

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        self.__exit__()
        return super().__call__(function)


def backward(
    tensors: Tensor | Sequence[Tensor],
    grad_tensors: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Any = None,
) -> None:
    roots = [tensors] if isinstance(tensors, Tensor) else list(tensors)
    refuse("backward", **{"several roots": len(roots) != 1})
    if grad_tensors is not None and not isinstance(grad_tensors, Tensor):
        (grad_tensors,) = grad_tensors
    roots[0].backward(grad_tensors, retain_graph, create_graph, inputs)
