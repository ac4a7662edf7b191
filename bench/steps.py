"""The Python side of the memory benchmark: steps.py WORKLOAD MODE SCALE STEPS SEED BUDGET.

It prints a line per step, as measure.c reads them.
"""

import importlib
import os
import sys

import ebbgrad
from ebbgrad import memory


def main(workload: str, mode: str, scale: str, steps: str, seed: str, budget: str) -> None:
    os.environ["LIB"] = "ebbgrad"
    ebbgrad.manual_seed(int(seed))
    _, compute_loss, optimizer = importlib.import_module("models").WORKLOADS[workload](int(scale))
    with memory.mode(mode), memory.budget(int(budget) or None):
        for _ in range(int(steps)):
            optimizer.zero_grad()
            memory.reset_peak()
            base = memory.stats()["live_bytes"]
            loss = compute_loss()
            held = memory.stats()["live_bytes"] - base
            loss.backward()
            optimizer.step()
            print(base, held, memory.stats()["peak_bytes"] - base, loss.item(), flush=True)
            del loss


if __name__ == "__main__":
    main(*sys.argv[1:])
