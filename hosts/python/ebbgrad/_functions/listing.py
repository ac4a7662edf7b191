"""The lists from which the package and Tensor take these names."""

from collections.abc import Callable
from typing import Any

from .._ops import Callee, public

FUNCTIONS: dict[str, Callable[..., Any]] = {}
METHODS: dict[str, Callable[..., Any]] = {}

# PyTorch's other names for ops, and for their in-place forms.
ALIASES = {
    "absolute": "abs",
    "arccos": "acos",
    "arccosh": "acosh",
    "arcsin": "asin",
    "arcsinh": "asinh",
    "arctan": "atan",
    "arctan2": "atan2",
    "arctanh": "atanh",
    "argwhere": "nonzero",
    "broadcast_to": "expand",
    "clip": "clamp",
    "concat": "cat",
    "concatenate": "cat",
    "divide": "div",
    "fix": "trunc",
    "ger": "outer",
    "greater": "gt",
    "greater_equal": "ge",
    "less": "lt",
    "less_equal": "le",
    "moveaxis": "movedim",
    "multiply": "mul",
    "negative": "neg",
    "not_equal": "ne",
    "row_stack": "vstack",
    "sgn": "sign",
    "subtract": "sub",
    "swapaxes": "transpose",
    "swapdims": "transpose",
    "true_divide": "div",
    "unsafe_chunk": "chunk",
    "unsafe_split": "split",
    "vdot": "dot",
}


def with_aliases(named: dict[str, Any]) -> dict[str, Any]:
    pairs = ((alias + end, name + end) for alias, name in ALIASES.items() for end in ("", "_"))
    return {**named, **{alias: named[name] for alias, name in pairs if name in named}}


def offered(callee: Callee) -> Callee:
    """Both a function of the package and a method of Tensor."""
    listed = FUNCTIONS[callee.__name__] = METHODS[callee.__name__] = public(callee, True)
    return listed


def function(callee: Callee) -> Callee:
    """Only a function. Its first argument need not be a tensor."""
    listed = FUNCTIONS[callee.__name__] = public(callee)
    return listed


def method(callee: Callee) -> Callee:
    """Only a method."""
    listed = METHODS[callee.__name__] = public(callee)
    return listed
