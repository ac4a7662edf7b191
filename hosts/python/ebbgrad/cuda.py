"""What scripts ask about GPUs before they choose the CPU. `xpu`, `mps` and `accelerator` answer
with the same functions."""

import sys
from functools import partial
from typing import Any

from . import _devices, amp as _amp
from ._paths import add_paths

__all__ = [
    "device_count",
    "empty_cache",
    "is_available",
    "is_bf16_supported",
    "is_current_stream_capturing",
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "memory_allocated",
    "synchronize",
]


def is_available() -> bool:
    """False."""
    return False


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """False, since it asks about a GPU. The CPU has bfloat16."""
    return False


def device_count() -> int:
    """0."""
    return 0


def memory_allocated(device: Any = None) -> int:
    """0. ebbgrad.memory.stats() gives the CPU's."""
    return 0


def manual_seed(seed: int) -> None:
    """Does nothing."""


def empty_cache() -> None:
    """Does nothing."""


def synchronize(device: Any = None) -> None:
    """Does nothing: each op has finished when it returns."""


def get_device_module(device: Any = None) -> Any:
    """The module that answers for a device, by default the CPU."""
    return sys.modules[f"ebbgrad.{_devices.device(device).type}"]


def _current_accelerator(check_available: bool = False) -> None:
    """None."""


def _autocast(enabled: bool = True, dtype: Any = None, cache_enabled: bool = True) -> Any:
    """A block that does nothing."""
    return _amp.autocast("cuda", dtype, enabled)


def _scaler(*args: Any, **kwargs: Any) -> _amp.GradScaler:
    """A scaler that is disabled."""
    return _amp.GradScaler("cuda", *args, **kwargs)


is_initialized = is_current_stream_capturing = is_available
manual_seed_all, max_memory_allocated = manual_seed, memory_allocated

_CUSTOM = {x.__name__: partial(x, device_type="cuda") for x in (_amp.custom_fwd, _amp.custom_bwd)}
_ANSWERS = {name: globals()[name] for name in __all__}
add_paths(__name__, {"amp": {"autocast": _autocast, "GradScaler": _scaler, **_CUSTOM}})
add_paths(
    "ebbgrad",
    {
        "xpu": _ANSWERS,
        "mps": _ANSWERS,
        "cpu": {
            "is_available": lambda: True,
            "device_count": lambda: 1,
            "synchronize": synchronize,
        },
        "accelerator": {**_ANSWERS, "current_accelerator": _current_accelerator},
    },
)
