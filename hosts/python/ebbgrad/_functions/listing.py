"""The lists from which the package and Tensor take these names."""

from collections.abc import Callable
from typing import Any

from .._ops import Callee, public
from .._types import can_cast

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
    "conj_physical": "conj",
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
    "resolve_conj": "conj",
    "resolve_neg": "conj",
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


def add_in_place(name: str, compute: Callable[..., Any]) -> None:
    """Lists the method `name_`, which copies the result of a function to its first argument."""

    def write(self: Any, *args: Any, **kwargs: Any) -> Any:
        # A gradient may read the input, which the write would have changed.
        result = compute(self.clone(), *args, **kwargs)
        if result.shape != self.shape or not can_cast(result.dtype, self.dtype):
            raise RuntimeError(
                f"{name}_() cannot write {result.dtype} {list(result.shape)} to {self.dtype} "
                f"{list(self.shape)}"
            )
        return self.copy_(result)

    write.__name__ = write.__qualname__ = f"{name}_"
    write.__doc__ = f"{name}, in place."
    method(write)


def method(callee: Callee) -> Callee:
    """Only a method."""
    listed = METHODS[callee.__name__] = public(callee)
    return listed
