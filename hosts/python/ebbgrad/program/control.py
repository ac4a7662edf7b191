"""cond and while_loop, with PyTorch's arguments."""

import numbers
from collections.abc import Callable, Sequence
from typing import Any

from .. import _core
from .._creation import tensor
from .._symbolic import SymbolicNumber, is_capturing
from .._tensor import Tensor
from .._twins import BranchResult
from .._types import float64
from .structure import Leaves, flatten, rebuild


def _as_tensor(value: Any) -> Any:
    """A number that differs between passes must be a tensor."""
    return tensor(value) if isinstance(value, (numbers.Real, SymbolicNumber)) else value


def _as_symbolic(value: Any) -> Any:
    """A branch's number stays a number, with all of its digits."""
    if isinstance(value, float):
        return SymbolicNumber(tensor(value, dtype=float64))
    if isinstance(value, int):
        return tensor(value) if isinstance(value, bool) else SymbolicNumber(tensor(value))
    return value


def _call(function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    try:
        return function(*arguments)
    except IndexError as error:
        if is_capturing():
            error.add_note("A capture runs every branch and body, even one that the example skips.")
        raise


def _check_sequence(name: str, given: Any) -> None:
    if not isinstance(given, (tuple, list)):
        raise TypeError(f"{name} must be a tuple, not {type(given).__name__}")


def cond(
    pred: Any,
    true_fn: Callable[..., Any],
    false_fn: Callable[..., Any],
    operands: Sequence[Any] = (),
) -> Any:
    """true_fn(*operands) if pred else false_fn(*operands), in a way that a program can capture. The
    branches give the same structure, with None for a value that one of them leaves undefined."""
    _check_sequence("operands", operands)
    if not isinstance(pred, (Tensor, SymbolicNumber, numbers.Real)):
        raise TypeError(
            f"pred must be a bool or a tensor of one element, not {type(pred).__name__}"
        )
    if isinstance(pred, numbers.Real) or not is_capturing():
        return true_fn(*operands) if pred else false_fn(*operands)
    structures = []
    returned: list[tuple[int, BranchResult]] = []

    def run(branch: Callable[..., Any]) -> Leaves:
        leaves, structure = flatten(_call(branch, operands), _as_symbolic)
        structures.append(structure)
        if structure != structures[0]:
            raise RuntimeError(
                f"cond: the true branch gives {structures[0]}, and the false one {structure}"
            )
        returned.extend((at, BranchResult(x)) for at, x in enumerate(leaves) if x is not None)
        return leaves

    results = _core.cond(_as_tensor(pred), lambda: run(true_fn), lambda: run(false_fn))
    for at, candidate in returned:
        if (result := results[at]) is not None:
            candidate.becomes(result)
    return rebuild(structures[0], iter(results))


def while_loop(
    cond_fn: Callable[..., Any], body_fn: Callable[..., Any], carried_inputs: Sequence[Any]
) -> Any:
    """Replaces the values with body_fn(*values) for as long as cond_fn(*values), in a way that a
    program can capture. Numbers become tensors. A value that the body sets may start as None."""
    _check_sequence("carried_inputs", carried_inputs)
    first, structure = flatten(tuple(carried_inputs), _as_tensor)

    def condition(*leaves: Tensor | None) -> Leaves:
        verdict = _as_tensor(cond_fn(*rebuild(structure, iter(leaves))))
        if not isinstance(verdict, Tensor):
            raise TypeError(f"cond_fn must give a bool or a tensor, not {type(verdict).__name__}")
        return (verdict,)

    def body(*leaves: Tensor | None) -> Leaves:
        values = _call(body_fn, rebuild(structure, iter(leaves)))
        results, own = flatten(
            tuple(values) if isinstance(values, (tuple, list)) else (values,), _as_tensor
        )
        if own != structure:
            raise RuntimeError(f"while_loop: the body gives {own} for {structure}")
        return results

    return rebuild(structure, iter(_core.while_loop(condition, body, first)))
