"""Measures 16-bit, quantized and file-backed weights, each beside its baseline, in turns."""

import argparse
import contextlib
import importlib.util
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from speed import THREAD_SETTINGS, Worker, positive, print_row, ratio
from stepping import MEBIBYTE, Training
from weights_worker import BLOCKS, build_stack, linear, make_weight

import ebbgrad

FLOATS = ("float32", "bfloat16", "float16")
WORKER = (sys.executable, str(Path(__file__).with_name("weights_worker.py")))
BUDGET, TRAINING_STEPS = "160M", 100

Columns = dict[str, list[list[float]]]


def take_turns(steps: Mapping[str, Callable[[], Sequence[float]]], rounds: int) -> Columns:
    """For each step, a list of all rounds' values for each number that it gives. The first round
    only warms up."""
    rows: dict[str, list[Sequence[float]]] = {name: [] for name in steps}
    for number in range(rounds + 1):
        for name in list(steps)[:: -1 if number % 2 else 1]:
            rows[name].append(steps[name]())
    return {name: [list(x) for x in zip(*own[1:], strict=True)] for name, own in rows.items()}


def ask_in_turns(commands: Mapping[str, Sequence[str]], rounds: int) -> Columns:
    def ask(worker: Worker) -> list[float]:
        return [float(word) for word in worker.ask("step").split()]

    with contextlib.ExitStack() as stack:
        workers = {name: Worker(own, {}, "torch" in own) for name, own in commands.items()}
        for worker in workers.values():
            stack.enter_context(worker.process)
        return take_turns({name: partial(ask, x) for name, x in workers.items()}, rounds)


def measure_products(arguments: argparse.Namespace) -> None:
    x, upstream = ebbgrad.randn(512, 2048, requires_grad=True), ebbgrad.randn(512, 8192)

    def step(weight: Any, kind: str) -> tuple[float, int]:
        ebbgrad.memory.reset_peak()
        start, base = time.perf_counter(), ebbgrad.memory.stats()["live_bytes"]
        y = linear(ebbgrad, x, weight, kind)
        forward = ebbgrad.memory.stats()["peak_bytes"] - base - 4 * y.numel()
        ebbgrad.memory.reset_peak()
        ebbgrad.autograd.grad(y, x, upstream)
        backward = ebbgrad.memory.stats()["peak_bytes"] - base - 4 * (y.numel() + x.numel())
        return time.perf_counter() - start, max(forward, backward)

    steps = {k: partial(step, make_weight(ebbgrad, k, 8192, 2048), k) for k in (*FLOATS, *BLOCKS)}
    results = take_turns(steps, 3 * arguments.rounds)
    print("\n512 rows by a 2048x8192 weight, forward and the input's gradient")
    print_row("", ["ms", "/float32", "scratch MiB"], 9)
    for kind, (times, scratch) in results.items():
        over = ratio(times, results["float32"][0])
        cells = f"{statistics.median(times) * 1e3:.1f} {over:.2f} {max(scratch) / MEBIBYTE:.2f}"
        print_row(kind, cells.split(), 9)


def measure_rows(arguments: argparse.Namespace) -> None:
    libraries = {"ebbgrad": (*FLOATS, *BLOCKS), "torch": FLOATS}
    for orientation in ("forward", "gradient"):
        commands = {
            f"{library} {kind}": [*WORKER, "row", library, kind, orientation]
            for library, kinds in libraries.items()
            for kind in kinds
            if importlib.util.find_spec(library)
        }
        results = ask_in_turns({"machine": [arguments.bandwidth], **commands}, arguments.rounds)
        per_byte = results["machine"][0]
        print(f"\nOne row, {orientation}, and how many times as fast that is. ", end="")
        print(f"The machine reads {1e-9 / statistics.median(per_byte):.1f} GB/s")
        print_row("", ["GB/s", "/machine", "/bfloat16", "/PyTorch"], 9)
        for kind in libraries["ebbgrad"]:
            times, (size, *_) = results[f"ebbgrad {kind}"]
            others = [[size * each for each in per_byte], results["ebbgrad bfloat16"][0]]
            others += results.get(f"torch {kind}", [])[:1]
            cells = [f"{ratio(other, times):.2f}" for other in others]
            print_row(kind, [f"{size / statistics.median(times) / 1e9:.1f}", *cells], 9)


def measure_streaming(arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path, model = f"{folder}/weights.safetensors", build_stack(ebbgrad)
        for weight in model.parameters():  # so that the signal neither dies nor grows
            ebbgrad.nn.init.kaiming_uniform_(weight, nonlinearity="linear")
        ebbgrad.io.save_weights(model, path)
        del model, weight
        resident = [*WORKER, "lora", path]
        results = ask_in_turns(
            {"resident": resident, BUDGET: [*resident, BUDGET]}, arguments.rounds
        )
    print("\nLoRA on 24 frozen bfloat16 linears of 4096x4096, with 256 rows")
    print_row("", ["seconds", "/resident", "RSS MiB", "same losses"], 9)
    for name, (times, losses, sizes) in results.items():
        over = ratio(times, results["resident"][0])
        cells = f"{statistics.median(times):.2f} {over:.2f} {max(sizes) / MEBIBYTE:.0f}".split()
        print_row(name, [*cells, "yes" if losses == results["resident"][1] else "NO"], 9)


def train_gpt(dtype: str) -> tuple[list[float], int, int, float]:
    """The losses, the bytes that are live between steps, the peak above them, and a step's time."""
    training = Training("ebbgrad", "gpt")
    training.model.to(getattr(ebbgrad, dtype))
    losses, times = [], []
    for _ in range(TRAINING_STEPS):
        ebbgrad.memory.reset_peak()
        start, base = time.perf_counter(), ebbgrad.memory.stats()["live_bytes"]
        losses.append(training.step().item())
        times.append(time.perf_counter() - start)
    return losses, base, ebbgrad.memory.stats()["peak_bytes"] - base, statistics.median(times)


def measure_training(arguments: argparse.Namespace) -> None:
    results = {dtype: train_gpt(dtype) for dtype in ("float32", "bfloat16")}
    print(f"\nThe gpt workload for {TRAINING_STEPS} steps. The gap is the losses' largest")
    print_row("", ["last loss", "gap %", "base MiB", "peak MiB", "/float32", "ms"], 9)
    wide, _, wide_peak, _ = results["float32"]
    for dtype, (losses, base, peak, seconds) in results.items():
        gap = max(abs(own / other - 1) for own, other in zip(losses, wide, strict=True))
        sizes = f"{base / MEBIBYTE:.1f} {peak / MEBIBYTE:.1f} {peak / wide_peak:.3f}"
        print_row(dtype, f"{losses[-1]:.3f} {gap * 100:.2f} {sizes} {seconds * 1e3:.0f}".split(), 9)


PARTS = {
    "products": measure_products,
    "rows": measure_rows,
    "streaming": measure_streaming,
    "training": measure_training,
}


def main() -> None:
    parser = argparse.ArgumentParser("./dev bench weights", description=__doc__)
    parser.add_argument("--part", action="append", choices=PARTS, help="only these")
    parser.add_argument("--threads", type=positive, default=2, help="for all (default 2)")
    parser.add_argument("--rounds", type=positive, default=7, help="of turns (default 7)")
    parser.add_argument("--bandwidth", required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    os.environ.update(dict.fromkeys(THREAD_SETTINGS, str(arguments.threads)))
    ebbgrad.set_num_threads(arguments.threads)
    for part in arguments.part or PARTS:
        PARTS[part](arguments)


if __name__ == "__main__":
    main()
