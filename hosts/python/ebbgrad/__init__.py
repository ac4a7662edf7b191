"""An eager autograd runtime for the CPU, with PyTorch's names."""

import functools as _functools
from collections.abc import Callable as _Callable
from typing import Any as _Any

# First, since it installs the classes that the extension makes its results of.
from ._tensor import Tensor as Tensor

# isort: split
from . import (
    _core,
    _creation,
    _ops,
    autograd as autograd,
    io as io,
    linalg as linalg,
    memory as memory,
    nn as nn,
    optim as optim,
)
from ._creation import (
    as_tensor as as_tensor,
    from_dlpack as from_dlpack,
    from_numpy as from_numpy,
    full as full,
    full_like as full_like,
    manual_seed as manual_seed,
    ones as ones,
    ones_like as ones_like,
    rand as rand,
    rand_like as rand_like,
    randint as randint,
    randn as randn,
    randn_like as randn_like,
    randperm as randperm,
    tensor as tensor,
    zeros as zeros,
    zeros_like as zeros_like,
)
from ._types import (
    OutOfMemoryError as OutOfMemoryError,
    Size as Size,
    bool_ as _bool,
    device as device,
    dtype as dtype,
    float32 as float32,
    float64 as float64,
    int32 as int32,
    int64 as int64,
    uint8 as uint8,
)
from .autograd import (
    enable_grad as enable_grad,
    is_grad_enabled as is_grad_enabled,
    no_grad as no_grad,
    set_grad_enabled as set_grad_enabled,
)

__version__ = _core.version
set_num_threads = _core.set_num_threads

bool, float, double, int, long = _bool, float32, float64, int32, int64


def get_num_threads() -> _Any:
    return _core.get_settings()["threads"]


def initial_seed() -> _Any:
    return _core.get_settings()["seed"]


def is_tensor(obj: object) -> _Any:
    return isinstance(obj, Tensor)


def _as_function(method: _Callable[..., Tensor]) -> _Callable[..., Tensor]:
    """A method of Tensor that adds to its op, with PyTorch's name for the first argument."""

    @_functools.wraps(method)
    def function(input: Tensor, *args: _Any, **kwargs: _Any) -> Tensor:
        if not isinstance(input, Tensor):
            raise TypeError(
                f"{method.__name__}(): input must be a Tensor, not {type(input).__name__}"
            )
        return method(input, *args, **kwargs)

    return function


def _add_registered_ops() -> None:
    for name, op in _ops.OPS.items():
        method = vars(Tensor)[name]
        globals().setdefault(name, op if method is op else _as_function(method))
    for name, op in _ops.FACTORIES.items():
        globals().setdefault(name, _creation.as_factory(op))


_add_registered_ops()


def __getattr__(name: str) -> _Callable[..., Tensor]:
    return _ops.missing_attribute(__name__, name)
