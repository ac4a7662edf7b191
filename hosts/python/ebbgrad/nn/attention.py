"""PyTorch's choice among attention kernels. There is one here, so no choice changes anything."""

import contextlib
import enum
from typing import Any

__all__ = ["SDPBackend", "sdpa_kernel"]


class SDPBackend(enum.Enum):
    """PyTorch's kernels."""

    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3


def sdpa_kernel(backends: Any, set_priority: bool = False) -> contextlib.nullcontext[None]:
    """A with block that does nothing."""
    return contextlib.nullcontext()
