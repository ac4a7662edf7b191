"""The table of mappings.

A mapping gets the builder, the op's inputs, and its attributes by name. It returns the outputs,
which the converter casts to their dtypes. It may leave out those that serve only backward.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from .._builder import Builder, Value, is_real

Function = TypeVar("Function", bound=Callable[..., Any])


class Mapping(NamedTuple):
    function: Callable[..., Any]
    symbolic: list[str]  # the attributes whose numbers may be Values of rank 0


MAPPINGS: dict[str, Mapping] = {}


def promoted(x: Value, dtype: str) -> Value:
    """An operand as a kernel with a result of this dtype computes with it."""
    if is_real(dtype):
        return x.to("float64" if dtype == "float64" else "float32")
    return x.to(dtype).widened()


def maps(names: str, symbolic: str = "", promote: bool = False) -> Callable[[Function], Function]:
    """With `promote`, every input comes in the working dtype of the result."""

    def register(function: Function) -> Function:
        def promoting(g: Builder, *inputs: Value | None, **attributes: Any) -> Any:
            operands = (None if x is None else promoted(x, g.dtype) for x in inputs)
            return function(g, *operands, **attributes)

        for name in names.split():
            MAPPINGS[name] = Mapping(promoting if promote else function, symbolic.split())
        return function

    return register
