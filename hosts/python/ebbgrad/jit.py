"""TorchScript's decorators, which here leave their function or module to run as it is."""

from typing import Any, Final

from ._symbolic import is_tracing
from .compiler import is_compiling, unchanged

__all__ = [
    "Final",
    "annotate",
    "export",
    "ignore",
    "is_scripting",
    "is_tracing",
    "script",
    "unused",
]

script = script_if_tracing = _script_if_tracing = export = ignore = unused = unchanged
interface = _overload = _overload_method = unchanged
is_scripting = is_compiling


def annotate(the_type: Any, the_value: Any) -> Any:
    """Returns the value."""
    return the_value
