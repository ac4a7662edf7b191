"""An eager autograd runtime for the CPU, with PyTorch's names."""

import math as _math
from collections.abc import Callable as _Callable
from typing import Any as _Any

# First, since it installs the classes that the extension makes its results of.
from ._tensor import Tensor as Tensor

# isort: split
from . import (
    _core,
    _creation,
    _functions,
    _ops,
    _types,
    autograd as autograd,
    distributed as distributed,
    distributions as distributions,
    io as io,
    linalg as linalg,
    memory as memory,
    nn as nn,
    optim as optim,
    program as program,
    utils as utils,
)
from ._creation import (
    arange as arange,
    as_tensor as as_tensor,
    empty as empty,
    empty_like as empty_like,
    from_dlpack as from_dlpack,
    from_numpy as from_numpy,
    full as full,
    full_like as full_like,
    get_rng_state as get_rng_state,
    manual_seed as manual_seed,
    ones as ones,
    ones_like as ones_like,
    rand as rand,
    rand_like as rand_like,
    randint as randint,
    randint_like as randint_like,
    randn as randn,
    randn_like as randn_like,
    randperm as randperm,
    set_rng_state as set_rng_state,
    tensor as tensor,
    zeros as zeros,
    zeros_like as zeros_like,
)
from ._symbolic import sym_max as sym_max, sym_min as sym_min
from ._types import (
    OutOfMemoryError as OutOfMemoryError,
    Size as Size,
    bfloat16 as bfloat16,
    bool_ as _bool,
    device as device,
    dtype as dtype,
    finfo as finfo,
    float16 as float16,
    float32 as float32,
    float64 as float64,
    get_default_device as get_default_device,
    int8 as int8,
    int16 as int16,
    int32 as int32,
    int64 as int64,
    uint8 as uint8,
)
from .autograd import (
    enable_grad as enable_grad,
    is_anomaly_enabled as is_anomaly_enabled,
    is_grad_enabled as is_grad_enabled,
    no_grad as no_grad,
    set_grad_enabled as set_grad_enabled,
)
from .program.control import cond as cond, while_loop as while_loop

__version__ = _core.version
set_num_threads = _core.set_num_threads

bool, half, float, double, int, long = _bool, float16, float32, float64, int32, int64
short = int16
inf, nan, pi = _math.inf, _math.nan, _math.pi


def get_num_threads() -> _Any:
    return _core.get_settings()["threads"]


def initial_seed() -> _Any:
    return _core.get_settings()["seed"]


def is_tensor(obj: object) -> _Any:
    return isinstance(obj, Tensor)


def where(condition: Tensor, input: _Any = None, other: _Any = None) -> _Any:
    if input is None and other is None:
        return condition.nonzero(as_tuple=True)
    return _ops.OPS["where"](condition, input, other)


def _add_registered_ops() -> None:
    functions = {**_ops.OPS, **_functions.FUNCTIONS}
    functions.update({alias: functions[name] for alias, name in _functions.ALIASES.items()})
    for name, function in functions.items():
        globals().setdefault(name, function)
    for name, op in _ops.FACTORIES.items():
        globals().setdefault(name, _creation.as_factory(op))


_add_registered_ops()
globals().update(_types.DTYPES)


def __getattr__(name: str) -> _Callable[..., Tensor]:
    return _ops.missing_attribute(__name__, name)
