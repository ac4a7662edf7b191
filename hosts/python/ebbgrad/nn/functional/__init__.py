"""Every registered op, and PyTorch's arguments for those that have more than the op does."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from ... import _ops
from ..._tensor import Tensor
from ._activations import *  # noqa: F403
from ._attention import *  # noqa: F403
from ._images import *  # noqa: F403
from ._losses import *  # noqa: F403
from ._margins import *  # noqa: F403
from ._pooling import *  # noqa: F403
from ._products import *  # noqa: F403


def _with_inplace(name: str) -> Callable[..., Tensor]:
    """An op and its in-place form as one function, whose last argument is PyTorch's `inplace`."""
    op, in_place = _ops.OPS[name], _ops.OPS[name + "_"]
    signature = inspect.signature(op)
    count = len(signature.parameters)

    def function(*args: Any, inplace: bool = False, **kwargs: Any) -> Tensor:
        if len(args) == count + 1:
            args, inplace = args[:-1], args[-1]
        return (in_place if inplace else op)(*args, **kwargs)

    last = inspect.Parameter("inplace", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=False)
    vars(function)["__signature__"] = inspect.Signature([*signature.parameters.values(), last])
    function.__name__ = function.__qualname__ = name
    function.__doc__ = op.__doc__
    return function


for _name, _op in _ops.OPS.items():
    if _name not in globals():
        globals()[_name] = _with_inplace(_name) if _name + "_" in _ops.OPS else _op

normalize: Callable[..., Tensor] = _ops.OPS["normalize"]
native_channel_shuffle = _ops.OPS["channel_shuffle"]

# A variable, since inside an import cycle mypy cannot read a function's annotations in time.
__getattr__: Callable[[str], Callable[..., Tensor]] = functools.partial(
    _ops.missing_attribute, __name__
)
