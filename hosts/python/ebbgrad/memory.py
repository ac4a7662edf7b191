"""How much memory tensors take, and what grad nodes keep. All of it is process-wide."""

import gc
import operator
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from . import _core
from ._benchmark import Benchmark, BenchmarkRow, adapt
from ._core import reset_peak, stats, trim
from ._tensor import Tensor

__all__ = [
    "Benchmark",
    "BenchmarkRow",
    "benchmark",
    "budget",
    "describe_peak",
    "graph",
    "mode",
    "report",
    "reset_peak",
    "stats",
    "threshold",
    "trace",
    "trim",
    "watch_peak",
]


class _Setting:
    """A setting of the process, for with blocks. Those of several threads may end in any order: the
    latest that is still open counts, and the last to end restores what the first found."""

    def __init__(self, swap: Callable[[Any], Any]) -> None:
        self._swap, self._lock = swap, threading.RLock()
        self._open: dict[object, Any] = {}
        self._before: Any = None

    @contextmanager
    def set_to(self, value: Any) -> Iterator[None]:
        block = object()
        with self._lock:
            previous = self._swap(value)
            self._before = self._before if self._open else previous
            self._open[block] = value
        try:
            yield
        finally:
            with self._lock:
                del self._open[block]
                self._swap(next(reversed(self._open.values()), self._before))


def _swap_mode(name: str) -> str:
    previous: str = _core.get_settings()["mode"]
    _core.set_mode(name)
    return previous


_MODE = _Setting(_swap_mode)
_BUDGET = _Setting(_core.set_budget)
_THRESHOLD = _Setting(_core.set_threshold)


@contextmanager
def mode(name: str) -> Iterator[None]:
    """Records nodes in the mode "keep", "flags" or "lean" for the length of a with block."""
    with _MODE.set_to(name):
        yield


def _bytes_in(size: int | str, what: str, least: int) -> int:
    count = (_core.parse_bytes(size) or -1) if isinstance(size, str) else operator.index(size)
    if count < least or isinstance(size, bool):
        raise ValueError(f"{what} is a number from {least} on or a size such as 512M, not {size!r}")
    return count


@contextmanager
def budget(size: int | str | None) -> Iterator[None]:
    """Caps all live bytes, parameters included, at a number, a size such as "512M", or "auto": what
    the process may really use, less a margin. None lifts the cap. Put forward inside the block too:
    only what is computed there can be recomputed."""
    if size == "auto":
        size = _core.auto_budget()
    with _BUDGET.set_to(0 if size is None else _bytes_in(size, "a budget", 1)):
        yield


@contextmanager
def threshold(size: int | str) -> Iterator[None]:
    """Never packs or drops data of fewer bytes. The default is 16 KiB."""
    with _THRESHOLD.set_to(_bytes_in(size, "a threshold", 0)):
        yield


def benchmark(
    step: Callable[[], object],
    *,
    steps: int = 5,
    budget: int | str | None = None,
    patience: float = 60,
) -> Benchmark:
    """Measures a whole training step, which may return its loss: in each mode, and under `budget`
    or else the lowest budget that works. Each row takes `steps` steps in a forked copy of the
    process, so the model and all other objects stay as they are. A step that raises, or that waits
    for `patience` seconds without computing, is a RuntimeError here."""
    if not callable(step):
        raise TypeError(f"step is a function, not {type(step).__name__}")
    if steps < 2 or not patience > 0:
        raise ValueError(f"steps is at least 2 and patience above 0, not {steps} and {patience}")
    if budget == "auto":
        budget = _core.auto_budget()
    cap = 0 if budget is None else _bytes_in(budget, "a budget", 1)
    gc.collect()  # garbage would count in the base, and its finalizers would run in every child
    return Benchmark(*_core.benchmark(adapt(step), steps, cap, patience))


def report() -> str:
    """Who holds the live bytes, and what has become of the saved data, by layer and by op."""
    return _core.describe()


def watch_peak(enabled: bool = True) -> None:
    """Counts who holds the live bytes each time that they have risen by a hundredth. Turning it on,
    or reset_peak, starts afresh. Turning it off keeps the last count."""
    _core.watch_peak(enabled)


def describe_peak() -> str:
    """The peak, and its holders as watch_peak last counted them, the largest first."""
    return _core.describe_peak()


def graph(root: Tensor) -> str:
    """The graph behind a tensor in Graphviz's DOT, coloured by what is held, repeats folded."""
    return _core.describe(root)


@contextmanager
def trace(path: str | os.PathLike[str]) -> Iterator[None]:
    """Saves each op's time and layer and the live bytes for Perfetto, even if the block raises."""
    name = os.fsencode(path)
    if b"\0" in name:
        raise ValueError("the path has a NUL")
    _core.trace_begin()
    try:
        yield
    finally:
        _core.trace_end(name)
