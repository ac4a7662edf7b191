"""An eager autograd runtime for the CPU, with PyTorch's names."""

import math as _math
from collections.abc import Callable as _Callable
from typing import TYPE_CHECKING as _TYPE_CHECKING, Any as _Any

# First, since it installs the classes that the extension makes its results of.
from ._tensor import Tensor as Tensor

# isort: split
from . import (
    _core,
    _foreach,
    _functions,
    _nn_paths,  # noqa: F401
    _ops,
    _paths,
    _typed,
    _types,
    amp as amp,
    autograd as autograd,
    backends as backends,
    compiler as compiler,
    cuda as cuda,
    distributed as distributed,
    distributions as distributions,
    hub as hub,
    io as io,
    jit as jit,
    linalg as linalg,
    memory as memory,
    nn as nn,
    onnx as onnx,
    optim as optim,
    overrides as overrides,
    program as program,
    random as random,
    return_types as return_types,
    serialization as serialization,
    special as special,
    storage as storage,
    testing as testing,
    utils as utils,
)
from ._assertions import (
    _assert as _assert,
    _assert_async as _assert_async,
    _check as _check,
    _check_tensor_all as _check_tensor_all,
    _check_tensor_all_with as _check_tensor_all_with,
    _check_value as _check_value,
    _check_with as _check_with,
)
from ._creation import (
    arange as arange,
    as_tensor as as_tensor,
    asarray as asarray,
    empty as empty,
    empty_like as empty_like,
    empty_strided as empty_strided,
    eye as eye,
    full as full,
    full_like as full_like,
    hamming_window as hamming_window,
    hann_window as hann_window,
    linspace as linspace,
    logspace as logspace,
    ones as ones,
    ones_like as ones_like,
    rand as rand,
    rand_like as rand_like,
    randint as randint,
    randint_like as randint_like,
    randn as randn,
    randn_like as randn_like,
    randperm as randperm,
    scalar_tensor as scalar_tensor,
    tensor as tensor,
    zeros as zeros,
    zeros_like as zeros_like,
)
from ._devices import (
    device as device,
    get_default_device as get_default_device,
    set_default_device as set_default_device,
)
from ._settings import (
    are_deterministic_algorithms_enabled as are_deterministic_algorithms_enabled,
    get_float32_matmul_precision as get_float32_matmul_precision,
    get_num_interop_threads as get_num_interop_threads,
    get_num_threads as get_num_threads,
    is_deterministic_algorithms_warn_only_enabled as is_deterministic_algorithms_warn_only_enabled,
    set_float32_matmul_precision as set_float32_matmul_precision,
    set_num_interop_threads as set_num_interop_threads,
    set_num_threads as set_num_threads,
    use_deterministic_algorithms as use_deterministic_algorithms,
)
from ._sharing import (
    from_dlpack as from_dlpack,
    from_numpy as from_numpy,
    frombuffer as frombuffer,
)
from ._symbolic import (
    sym_max as sym_max,
    sym_min as sym_min,
)
from ._typed import set_default_tensor_type as set_default_tensor_type
from ._types import (
    OutOfMemoryError as OutOfMemoryError,
    Size as Size,
    bfloat16 as bfloat16,
    can_cast as can_cast,
    channels_last as channels_last,
    channels_last_3d as channels_last_3d,
    contiguous_format as contiguous_format,
    dtype as dtype,
    finfo as finfo,
    float16 as float16,
    float32 as float32,
    float64 as float64,
    get_default_dtype as get_default_dtype,
    iinfo as iinfo,
    int8 as int8,
    int16 as int16,
    int32 as int32,
    int64 as int64,
    layout as layout,
    memory_format as memory_format,
    preserve_format as preserve_format,
    promote_types as promote_types,
    set_default_dtype as set_default_dtype,
    strided as strided,
    uint8 as uint8,
)
from .amp import (
    GradScaler as GradScaler,
    autocast as autocast,
    get_autocast_dtype as get_autocast_dtype,
    is_autocast_enabled as is_autocast_enabled,
)
from .autograd import (
    enable_grad as enable_grad,
    inference_mode as inference_mode,
    is_anomaly_enabled as is_anomaly_enabled,
    is_grad_enabled as is_grad_enabled,
    is_inference_mode_enabled as is_inference_mode_enabled,
    no_grad as no_grad,
    set_grad_enabled as set_grad_enabled,
)
from .compiler import compile as compile
from .cuda import get_device_module as get_device_module
from .program.control import (
    cond as cond,
    while_loop as while_loop,
)
from .random import (
    Generator as Generator,
    default_generator as default_generator,
    get_rng_state as get_rng_state,
    initial_seed as initial_seed,
    manual_seed as manual_seed,
    seed as seed,
    set_rng_state as set_rng_state,
)
from .serialization import (
    load as load,
    save as save,
)
from .storage import (
    UntypedStorage as UntypedStorage,
)

if _TYPE_CHECKING:
    from ._generated import *  # noqa: F403

__version__ = _core.version

bool, half, float, double = _types.bool_, float16, float32, float64
short, int, long = int16, int32, int64
e, inf, nan, pi, newaxis = _math.e, _math.inf, _math.nan, _math.pi, None
legacy_contiguous_format = contiguous_format


def is_tensor(obj: object) -> _Any:
    """Whether it is a Tensor."""
    return isinstance(obj, Tensor)


def _add_registered_names() -> None:
    functions = _functions.with_aliases({**_ops.FACTORIES, **_ops.OPS, **_functions.FUNCTIONS})
    for name, value in {**functions, **_foreach.FOREACH, **_typed.TENSOR_TYPES}.items():
        globals().setdefault(name, value)


_add_registered_names()
globals().update(_types.DTYPES)
_paths.explain_missing_names()
_core.install_handler(overrides.intercept, nn.Parameter, overrides.KEYWORDS)


def __getattr__(name: str) -> _Callable[..., Tensor]:
    return _ops.missing_attribute(__name__, name)
