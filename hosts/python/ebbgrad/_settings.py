"""Settings of the process. Those that tune PyTorch's GPU kernels are kept, and change nothing."""

from typing import Any

from . import _core

_KEPT: dict[str, Any] = {"precision": "highest", "deterministic": False, "warn_only": False}


def get_num_threads() -> int:
    """How many threads an op may use."""
    return int(_core.get_settings()["threads"])


def set_num_threads(count: int, /) -> None:
    """Sets that."""
    _core.set_num_threads(count)


def get_num_interop_threads() -> int:
    """1, since a thread's ops run one after another."""
    return 1


def set_num_interop_threads(count: int, /) -> None:
    """Does nothing."""


def get_float32_matmul_precision() -> str:
    """What was last asked for."""
    return str(_KEPT["precision"])


def set_float32_matmul_precision(precision: str) -> None:
    """Allows less precision, of which no use is made: float32 products stay float32."""
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f"the precision is 'highest', 'high' or 'medium', not {precision!r}")
    _KEPT["precision"] = precision


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Every op is deterministic either way."""
    _KEPT.update(deterministic=mode, warn_only=warn_only)


def are_deterministic_algorithms_enabled() -> bool:
    """What was last asked for."""
    return bool(_KEPT["deterministic"])


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    """What was last asked for."""
    return bool(_KEPT["warn_only"])
