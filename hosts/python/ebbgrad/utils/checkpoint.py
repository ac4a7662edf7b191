"""Trading memory for time by hand."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .. import _core
from .._identity import identities
from .._tensor import Tensor
from .._types import refuse
from ..autograd import is_grad_enabled

__all__ = ["checkpoint", "is_recomputing"]


def is_recomputing() -> bool:
    """Whether a checkpointed function is running again, so that a side effect can be skipped."""
    return bool(_core.get_settings()["recomputing"])


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    context_fn: Any = None,
    debug: bool = False,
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
    count, objects = len(args), identities(values)

    def again(*tensors: Tensor | None) -> None:
        merged = [
            identity.restore(x) if identity and x is not None else other
            for x, identity, other in zip(tensors, objects, others, strict=True)
        ]
        function(*merged[:count], **dict(zip(names, merged[count:], strict=True)))

    _core.checkpoint_begin(again, tuple(x if isinstance(x, Tensor) else None for x in values))
    try:
        return function(*args, **kwargs)
    finally:
        _core.checkpoint_end()
