"""Switching recording on and off, which is per thread, and anomaly detection, which is not."""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from typing import Any

from .. import _core


def is_grad_enabled() -> bool:
    """Whether this thread's ops are recorded."""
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

    def _fresh(self) -> _GradMode:
        return enable_grad() if self._enabled else no_grad()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        mode = self._fresh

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
    """In a with block or as a decorator, records none of this thread's ops."""

    _enabled = False


class enable_grad(_GradMode):
    """In a with block or as a decorator, records them again."""

    _enabled = True


class _Inference(threading.local):
    enabled = False


_INFERENCE = _Inference()


def is_inference_mode_enabled() -> bool:
    """Whether this thread is in such a block."""
    return _INFERENCE.enabled


class inference_mode(_GradMode):
    """no_grad, or with a false mode, enable_grad. What it makes are ordinary tensors."""

    def __init__(self, mode: bool = True) -> None:
        super().__init__()
        self._enabled, self._outer = not mode, list[bool]()

    def __new__(cls, mode: Any = True) -> Any:
        return cls()(mode) if callable(mode) else object.__new__(cls)

    def __enter__(self) -> None:
        super().__enter__()
        self._outer.append(_INFERENCE.enabled)
        _INFERENCE.enabled = not self._enabled

    def __exit__(self, *exception: object) -> None:
        _INFERENCE.enabled = self._outer.pop()
        super().__exit__()

    def _fresh(self) -> _GradMode:
        return inference_mode(not self._enabled)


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


def is_anomaly_enabled() -> bool:
    """Whether backward checks each gradient for NaN."""
    return _core.set_anomaly_detection(None)


class set_detect_anomaly:
    """Makes the first op or backward rule that gives a NaN raise. It takes effect at once, and a
    with block around it restores the old mode at its end."""

    def __init__(self, mode: bool) -> None:
        self._previous = _core.set_anomaly_detection(bool(mode))

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _core.set_anomaly_detection(self._previous)


@contextlib.contextmanager
def detect_anomaly() -> Iterator[None]:
    """A with block in which the first op or backward formula that gives a NaN raises."""
    with set_detect_anomaly(True):
        yield
