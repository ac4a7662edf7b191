"""Estimates how each workload would scale to more cores than this machine has: it cuts the loops
for that many threads, and times the parts one after another."""

import argparse
import ctypes
import importlib.util
import sys
import time
from typing import Any

from compare import WORKLOADS
from speed import positive, print_row
from stepping import Training


def load_extension(path: str) -> Any:
    """Makes ebbgrad use the build with modelled_cores.c, and gives that file's counters."""
    spec = importlib.util.spec_from_file_location("ebbgrad._core", path)
    assert spec
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    return (ctypes.c_double * 3).in_dll(ctypes.CDLL(path), "modelled")


def fastest_step(training: Training, threads: int, counters: Any) -> list[float]:
    """Its seconds, and what it adds to each counter."""
    training.library.set_num_threads(threads)
    steps = []
    for _ in range(4):
        before = [time.perf_counter(), *counters]
        training.step()
        after = [time.perf_counter(), *counters]
        steps.append([new - old for new, old in zip(after, before, strict=True)])
    return min(steps[1:], key=lambda step: step[0] - step[1] + step[2])


def main() -> None:
    parser = argparse.ArgumentParser("./dev bench cores", description=__doc__)
    parser.add_argument("--workload", action="append", choices=WORKLOADS, help="only these")
    parser.add_argument("--threads", type=positive, default=16, help="to model (default 16)")
    parser.add_argument("--extension", required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    counters = load_extension(arguments.extension)
    print_row("", ["serial", "evenness", "extra work", "loops", "bound"])
    for workload in arguments.workload or WORKLOADS:
        training = Training("ebbgrad", workload)
        alone = fastest_step(training, 1, counters)[0]
        total, parts, slowest, loops = fastest_step(training, arguments.threads, counters)
        shares = [1 - parts / total, parts / (slowest * arguments.threads), total / alone - 1]
        bound = alone / (total - parts + slowest)
        print_row(workload, [*(f"{x:.1%}" for x in shares), f"{loops:.0f}", f"{bound:.1f}"])


if __name__ == "__main__":
    main()
