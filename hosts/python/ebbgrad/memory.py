"""How much memory tensors take, and what grad nodes keep. All of it is process-wide."""

import operator
import os
from collections.abc import Iterator
from contextlib import contextmanager

from . import _core
from ._core import reset_peak, stats, trim
from ._tensor import Tensor

__all__ = ["budget", "graph", "mode", "report", "reset_peak", "stats", "threshold", "trace", "trim"]


@contextmanager
def mode(name: str) -> Iterator[None]:
    """Records nodes in the mode "keep", "flags" or "lean" for the length of a with block."""
    previous = _core.get_settings()["mode"]
    _core.set_mode(name)
    try:
        yield
    finally:
        _core.set_mode(previous)


def _bytes_in(size: int | str, what: str, least: int) -> int:
    count = (_core.parse_bytes(size) or -1) if isinstance(size, str) else operator.index(size)
    if count < least or isinstance(size, bool):
        raise ValueError(f"{what} is a number from {least} on or a size such as 512M, not {size!r}")
    return count


@contextmanager
def budget(size: int | str | None) -> Iterator[None]:
    """Caps all live bytes, parameters included, at a number or a size such as "512M". None lifts
    the cap. Put forward inside the block too: only what is computed there can be recomputed."""
    previous = _core.set_budget(0 if size is None else _bytes_in(size, "a budget", 1))
    try:
        yield
    finally:
        _core.set_budget(previous)


@contextmanager
def threshold(size: int | str) -> Iterator[None]:
    """Never packs or drops data of fewer bytes. The default is 16 KiB."""
    previous = _core.set_threshold(_bytes_in(size, "a threshold", 0))
    try:
        yield
    finally:
        _core.set_threshold(previous)


def report() -> str:
    """Who holds the live bytes, and what has become of the data of each op's slots."""
    return _core.describe()


def graph(root: Tensor) -> str:
    """The graph behind a tensor in Graphviz's DOT, with each slot's flags and bytes."""
    return _core.describe(root)


@contextmanager
def trace(path: str | os.PathLike[str]) -> Iterator[None]:
    """Saves each op's time and the live bytes for Perfetto, even if the block raises."""
    name = os.fsencode(path)
    if b"\0" in name:
        raise ValueError("the path has a NUL")
    _core.trace_begin()
    try:
        yield
    finally:
        _core.trace_end(name)
