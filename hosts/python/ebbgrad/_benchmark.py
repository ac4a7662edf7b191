"""The results of ebbgrad.memory.benchmark, and its step as the extension calls that."""

import dataclasses
import json
import math
import os
import random
import traceback
from collections.abc import Callable

from ._tensor import Tensor


@dataclasses.dataclass(frozen=True)
class BenchmarkRow:
    """A step's figures in one mode, or under a budget. They are None unless the step fits. The held
    and the peak bytes are above the base, and a budget caps the base plus the peak."""

    mode: str
    fits: bool
    budget_bytes: int | None
    base_bytes: int | None
    held_bytes: int | None
    peak_bytes: int | None
    rss_peak_bytes: int | None
    step_seconds: float | None
    time_over_lean: float | None
    loss: float | None


class Benchmark:
    """The rows `keep`, `flags`, `lean` and `budget`, which print as a table. `json` has them as
    JSON Lines."""

    def __init__(self, table: str, lines: str) -> None:
        self._table, self.json = table.rstrip("\n"), lines
        self.rows = tuple(BenchmarkRow(**json.loads(line)) for line in lines.splitlines())
        self.keep, self.flags, self.lean, self.budget = self.rows

    def __repr__(self) -> str:
        return self._table


def _describe(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    package = os.path.dirname(__file__) + os.sep
    own = [frame for frame in frames if not frame.filename.startswith(package)]
    place = f" at {own[-1].filename}:{own[-1].lineno}" if own else ""
    text = f"{type(error).__name__}{place}: {error}"
    return " ".join(text.replace("\0", " ").split()).encode(errors="replace").decode()


def adapt(step: Callable[[], object]) -> Callable[[], tuple[float, bool, str | None]]:
    """Makes a step give its loss, whether it ran out of memory, and the text of its exception."""
    # The random module reseeds itself in a forked child, and the rows must see the same data.
    states = [random.getstate()]
    # In `loss = step()` a result and its graph live through the next step, and a budget needs room.
    latest: object = None

    def adapted() -> tuple[float, bool, str | None]:
        nonlocal latest
        if states:
            random.setstate(states.pop())
        try:
            loss = latest = step()
            if isinstance(loss, Tensor) and loss.numel() == 1:
                loss = loss.item()
            return float(loss) if isinstance(loss, int | float) else math.nan, False, None
        except BaseException as error:
            return math.nan, isinstance(error, MemoryError), _describe(error)

    return adapted
