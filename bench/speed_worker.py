"""The Python side of the speed benchmark, which speed.py drives: speed_worker.py LIBRARY.

Each line of input has the name of a workload or a kernel, and a time in seconds. The answer is the
median time of the steps that fit in it. The line "machine" gets the library's version instead.
"""

import functools
import importlib
import statistics
import sys
import time
from collections.abc import Callable

from single_kernels import KERNELS
from stepping import Training

WARM_UP_STEPS = 2


@functools.lru_cache(maxsize=1)
def prepare(library: str, name: str) -> Callable[[], object]:
    if name in KERNELS:
        step = KERNELS[name].prepare(importlib.import_module(library))
    else:
        step = Training(library, name).step
    for _ in range(WARM_UP_STEPS):
        step()
    return step


def time_steps(step: Callable[[], object], duration: float) -> float:
    times: list[float] = []
    start = now = time.perf_counter()
    while not times or now - start < duration:
        step()
        times.append(time.perf_counter() - now)
        now += times[-1]
    return statistics.median(times)


def main(library: str) -> None:
    for line in sys.stdin:
        name, duration = line.split()
        if name == "machine":
            print(importlib.import_module(library).__version__, flush=True)
        else:
            print(time_steps(prepare(library, name), float(duration)), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
