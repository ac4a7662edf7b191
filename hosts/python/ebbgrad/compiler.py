"""PyTorch's compiler, whose functions here leave code as it is. ebbgrad.program captures."""

from typing import Any

__all__ = ["allow_in_graph", "compile", "disable", "is_compiling", "is_exporting", "reset"]


def unchanged(target: Any = None, /, *args: Any, **kwargs: Any) -> Any:
    """Returns its function, class or module. Given only options, it returns a decorator."""
    return target if callable(target) else unchanged


def compile(model: Any = None, **options: Any) -> Any:
    """Returns the model or function itself, or with only options, a decorator that does."""
    return unchanged(model)


def is_compiling() -> bool:
    """False."""
    return False


def reset() -> None:
    """Does nothing."""


allow_in_graph = assume_constant_result = disable = unchanged
is_dynamo_compiling = is_exporting = is_compiling
