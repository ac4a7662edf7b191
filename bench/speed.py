"""Times the workloads and single kernels beside PyTorch's, in turns, and prints the ratios."""

import argparse
import contextlib
import ctypes.util
import importlib.util
import os
import platform
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from single_kernels import KERNELS

PYTHON_ONLY = ("mobile", "tabular", "unet")
WORKLOADS = ("mlp", "cnn", "resnet", "gpt", "lora", "lstm", "pinn", *PYTHON_ONLY, "tiny")
OURS, THEIRS = ("C", "Python"), ("PyTorch", "tuned")
# From PyTorch's tuning guide: freed pages stay, and so do not fault again.
TUNED_JEMALLOC = (
    "oversize_threshold:1,background_thread:true,metadata_thp:auto,"
    "dirty_decay_ms:-1,muzzy_decay_ms:-1"
)
THREAD_SETTINGS = ("EBB_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
TURN_SECONDS = {"workload": 0.5, "kernel": 0.15}
# OpenMP's threads spin for up to 0.2 s after their last work, which would slow the next in turn.
SETTLING_SECONDS = 0.25

Times = dict[str, list[float]]


class Worker:
    """A process of speed_worker.c or speed_worker.py."""

    def __init__(self, command: Sequence[str], environment: dict[str, str], spins: bool) -> None:
        self.spins = spins
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | environment,
            text=True,
        )

    def ask(self, name: str, seconds: float = 0) -> str:
        assert self.process.stdin and self.process.stdout
        print(name, seconds, file=self.process.stdin, flush=True)
        answer: str = self.process.stdout.readline()
        if not answer:
            sys.exit(f"{name} failed")
        time.sleep(SETTLING_SECONDS * self.spins)
        return answer.strip()


class Benchmark:
    def __init__(self, c_worker: str, threads: int, rounds: int) -> None:
        self.rounds = rounds
        python = [sys.executable, str(Path(__file__).with_name("speed_worker.py"))]
        plain = dict.fromkeys(THREAD_SETTINGS, str(threads))
        self.contenders = {
            "C": ([c_worker], plain),
            "Python": ([*python, "ebbgrad"], plain),
        }
        if importlib.util.find_spec("torch"):
            self.contenders["PyTorch"] = ([*python, "torch"], plain)
            if jemalloc := ctypes.util.find_library("jemalloc"):
                tuned = plain | {"LD_PRELOAD": jemalloc, "MALLOC_CONF": TUNED_JEMALLOC}
                self.contenders["tuned"] = ([*python, "torch"], tuned)

    @contextlib.contextmanager
    def workers(self, *names: str) -> Iterator[dict[str, Worker]]:
        """New processes, for those of these contenders that this machine has."""
        with contextlib.ExitStack() as stack:
            workers = {
                name: Worker(*self.contenders[name], spins=name not in OURS)
                for name in names
                if name in self.contenders
            }
            for worker in workers.values():
                stack.enter_context(worker.process)
            yield workers

    def take_turns(self, workers: dict[str, Worker], case: str, seconds: float) -> Times:
        """In alternating order, so that noise falls on all alike."""
        times: Times = {name: [] for name in workers}
        for number in range(-1, self.rounds):
            for name in list(workers)[:: -1 if number % 2 else 1]:
                answer = workers[name].ask(case, seconds if number >= 0 else 0)
                times[name] += [float(answer)] * (number >= 0)
        return times

    def describe_machine(self) -> None:
        models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        print(models[0] if models else platform.machine())
        with self.workers("C", "PyTorch") as workers:
            print(workers["C"].ask("machine"))
            if "PyTorch" in workers:
                print("PyTorch", workers["PyTorch"].ask("machine"))

    def time_workloads(self, workloads: Sequence[str]) -> None:
        pairs = [(ours, theirs) for theirs in THEIRS if theirs in self.contenders for ours in OURS]
        timed = [name for name in (*OURS, *THEIRS) if name in self.contenders]
        print(f"\nMedians of {self.rounds} rounds: ms per step, and how many times as fast we are")
        speedup_names = [f"{ours[:2]}/{theirs}" for ours, theirs in pairs]
        print_row("", [*timed, *speedup_names])
        speedups: dict[tuple[str, str], list[float]] = {pair: [] for pair in pairs}
        for workload in workloads:
            running = [name for name in timed if name != "C" or workload not in PYTHON_ONLY]
            with self.workers(*running) as workers:
                times = self.take_turns(workers, workload, TURN_SECONDS["workload"])
            ratios = {x: ratio(times[x[1]], times[x[0]]) for x in pairs if x[0] in times}
            medians = {name: statistics.median(own) * 1e3 for name, own in times.items()}
            cells = [f"{medians[name]:.1f}" if name in times else "" for name in timed]
            print_row(workload, cells + [f"{ratios[x]:.2f}" if x in ratios else "" for x in pairs])
            for pair, value in ratios.items():
                speedups[pair] += [value] * (workload != "tiny")
        if any(speedups.values()):
            means = [f"{statistics.geometric_mean(x):.2f}" if x else "" for x in speedups.values()]
            print_row("mean", [""] * len(timed) + means)
            print("The mean is geometric, and leaves tiny out.")

    def time_kernels(self, kernels: Sequence[str]) -> None:
        with self.workers("Python", *THEIRS) as workers:
            print("\nKernels from Python; all but matmul and adamw run forward and backward")
            theirs = [name for name in THEIRS if name in workers]
            print_row("", [*workers, "", *(f"Py/{name}" for name in theirs)], 26)
            for name in kernels:
                times = self.take_turns(workers, name, TURN_SECONDS["kernel"])
                work, unit = KERNELS[name].work, KERNELS[name].unit
                rates = [f"{work / statistics.median(own) / 1e9:.1f}" for own in times.values()]
                ratios = [f"{ratio(times[other], times['Python']):.2f}" for other in theirs]
                print_row(name, [*rates, unit, *ratios], 26)


def ratio(numerators: list[float], denominators: list[float]) -> float:
    return statistics.median(
        above / below for above, below in zip(numerators, denominators, strict=True)
    )


def print_row(name: str, cells: Sequence[str], width: int = 7) -> None:
    print(f"{name:{width}}" + "".join(f"{cell:>12}" for cell in cells), flush=True)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser("./dev bench speed", description=__doc__)
    parser.add_argument("--workload", action="append", choices=WORKLOADS, help="only these")
    parser.add_argument("--kernel", action="append", choices=KERNELS, help="only these")
    parser.add_argument("--threads", type=positive, default=2, help="for all (default 2)")
    parser.add_argument("--rounds", type=positive, default=7, help="of turns (default 7)")
    parser.add_argument("--c-worker", required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    everything = not arguments.workload and not arguments.kernel
    benchmark = Benchmark(arguments.c_worker, arguments.threads, arguments.rounds)
    benchmark.describe_machine()
    if everything or arguments.workload:
        benchmark.time_workloads(arguments.workload or WORKLOADS)
    if everything or arguments.kernel:
        benchmark.time_kernels(arguments.kernel or list(KERNELS))


if __name__ == "__main__":
    main()
