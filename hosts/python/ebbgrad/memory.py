"""How much memory tensors take, and what grad nodes keep. All of it is process-wide."""

from collections.abc import Iterator
from contextlib import contextmanager

from . import _core
from ._core import reset_peak, stats, trim

__all__ = ["mode", "reset_peak", "stats", "trim"]


@contextmanager
def mode(name: str) -> Iterator[None]:
    """Records nodes in the mode "keep" or "flags" for the length of a with block."""
    previous = _core.get_settings()["mode"]
    _core.set_mode(name)
    try:
        yield
    finally:
        _core.set_mode(previous)
