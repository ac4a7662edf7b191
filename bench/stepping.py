"""What the comparison with PyTorch and the plot share: one step of a workload, measured."""

import importlib
import itertools
import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

MEBIBYTE = 1 << 20
os.environ["KINETO_LOG_LEVEL"] = "6"  # or PyTorch's profiler prints two lines for each use


class Training:
    """A workload of models.py, on one library."""

    def __init__(self, library: str, workload: str) -> None:
        os.environ["LIB"] = library
        self.library: Any = importlib.import_module(library)
        self.library.manual_seed(1)
        sys.modules.pop("models", None)  # it chooses its library when it is imported
        build = importlib.import_module("models").WORKLOADS[workload]
        self.model, self.compute_loss, self.optimizer = build()

    def step(self) -> Any:
        """Gives the loss. It leaves no gradients, so what is live between steps is the base."""
        loss = self.compute_loss()
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.detach()


def pytorch_levels(torch: Any, call: Callable[[], object]) -> list[tuple[float, int]]:
    """Seconds and bytes above the base, from its profiler's memory events."""
    with torch.profiler.profile(profile_memory=True) as profile:
        call()
    events = [
        event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"
    ]
    events.sort(key=lambda event: event.start_ns())
    seconds = ((event.start_ns() - events[0].start_ns()) / 1e9 for event in events)
    return [*zip(seconds, itertools.accumulate(event.nbytes() for event in events), strict=True)]


def pytorch_peak(torch: Any, call: Callable[[], object]) -> int:
    return max((level for _, level in pytorch_levels(torch, call)), default=0)


@dataclass
class Setting:
    mode: str = "lean"
    room: int | None = None  # what a budget allows above the base
    peak: int = 0
    times: list[float] = field(default_factory=list)

    def run(self, training: Training) -> None:
        memory = training.library.memory
        memory.reset_peak()
        base, start = memory.stats()["live_bytes"], time.perf_counter()
        with memory.mode(self.mode), memory.budget(self.room and base + self.room):
            training.step()
        self.times.append(time.perf_counter() - start)
        self.peak = memory.stats()["peak_bytes"] - base

    def time_over(self, other: "Setting") -> float:
        return statistics.median(
            own / its for own, its in zip(self.times, other.times, strict=True)
        )


def run_in_turns(training: Training, settings: Sequence[Setting], seconds: float) -> None:
    """At least seven rounds, in alternating order, so that noise falls on all alike."""
    for _ in range(2):
        training.step()
    end = time.perf_counter() + seconds
    while len(settings[0].times) < 7 or time.perf_counter() < end:
        for setting in settings[:: -1 if len(settings[0].times) % 2 else 1]:
            setting.run(training)
