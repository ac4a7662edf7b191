"""Trading memory for time by hand."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from .. import _core, amp
from .._identity import identities
from .._tensor import Tensor
from .._types import refuse
from ..autograd import is_grad_enabled

__all__ = ["checkpoint", "checkpoint_sequential", "is_recomputing"]


def is_recomputing() -> bool:
    """Whether a checkpointed function is running again, so that a side effect can be skipped."""
    return bool(_core.get_settings()["recomputing"])


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    context_fn: Any = None,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    **kwargs: Any,
) -> Any:
    """Calls `function`, keeps none of the tensors that it makes, and calls it again in backward.

    It works as PyTorch's does with use_reentrant=False, and repeats the random numbers, whatever
    those two arguments say: the other choices only give wrong or missing gradients.
    """
    refuse("checkpoint", context_fn=context_fn, debug=debug)
    if not is_grad_enabled():
        return function(*args, **kwargs)
    names, values = list(kwargs), (*args, *kwargs.values())
    # The library holds the tensors, so that a checkpoint around this one can drop them.
    others = [None if isinstance(value, Tensor) else value for value in values]
    count, objects, precision = len(args), identities(values), amp.as_now()

    def again(*tensors: Tensor | None) -> None:
        merged = [
            identity.restore(x) if identity and x is not None else other
            for x, identity, other in zip(tensors, objects, others, strict=True)
        ]
        with precision:
            function(*merged[:count], **dict(zip(names, merged[count:], strict=True)))

    _core.checkpoint_begin(again, tuple(x if isinstance(x, Tensor) else None for x in values))
    try:
        return function(*args, **kwargs)
    finally:
        _core.checkpoint_end()


def checkpoint_sequential(
    functions: Iterable[Callable[..., Any]], segments: int, input: Any, **kwargs: Any
) -> Any:
    """Calls the functions in turn, in so many segments, and checkpoints each but the last."""

    def run(part: list[Callable[..., Any]], x: Any) -> Any:
        for function in part:
            x = function(x)
        return x

    rest = list(functions)
    length = len(rest) // segments
    for _ in range(segments - 1):
        input, rest = checkpoint(run, rest[:length], input, **kwargs), rest[length:]
    return run(rest, input)
