"""PyTorch's assertions, which model code calls in place of `assert`."""

from collections.abc import Callable
from typing import Any

Message = Callable[[], object] | str | None


def _check_with(error_type: type[Exception], cond: Any, message: Message = None) -> None:
    if not cond:
        raise error_type(message() if callable(message) else message or "a check failed")


def _check(cond: Any, message: Message = None) -> None:
    _check_with(RuntimeError, cond, message)


def _check_value(cond: Any, message: Message = None) -> None:
    _check_with(ValueError, cond, message)


def _check_tensor_all_with(error_type: type[Exception], cond: Any, message: Message = None) -> None:
    _check_with(error_type, cond.all(), message)


def _check_tensor_all(cond: Any, message: Message = None) -> None:
    _check_with(RuntimeError, cond.all(), message)


def _assert_async(input: Any, assert_msg: Message = None) -> None:
    _check_with(RuntimeError, input, assert_msg)


def _assert(condition: Any, message: Message) -> None:
    _check_with(AssertionError, condition, message)
