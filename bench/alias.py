"""Times one transformers program under the torch alias and on PyTorch, in turns."""

import argparse
import json
import os
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

from finetune import LARGE, SMALL, find_model, peer_steps, sample_ids
from speed import THREAD_SETTINGS, positive, print_row, ratio
from weights import Columns, take_turns

WORKER = str(Path(__file__).with_name("alias_worker.py"))
PYTORCH = (sys.executable, WORKER)
TOKENS = 512


def under_alias(*options: str) -> tuple[str, ...]:
    return sys.executable, "-m", "ebbgrad", *options, WORKER


def compare(ours: Sequence[str], theirs: Sequence[str], rounds: int) -> Columns:
    with peer_steps(*ours) as own, peer_steps(*theirs) as other:
        return take_turns({"ebbgrad": own, "PyTorch": other}, rounds)


def measure_training(arguments: argparse.Namespace) -> None:
    model = find_model(arguments.large)
    ids = json.dumps(sample_ids(model, TOKENS))
    results = compare(
        [*under_alias("--budget", arguments.budget), "train", model, "bfloat16", ids, "plain"],
        [*PYTORCH, "train", model, "float32", ids, "checkpointing"],
        arguments.rounds,
    )
    print(f"\nA step of LoRA on {arguments.large} at {TOKENS} tokens: ours in bfloat16 within")
    print(f"{arguments.budget}, and PyTorch's in float32 with checkpointing")
    print_row("", ["RSS MiB", "seconds", "speed", "loss"])
    for name, (times, losses, sizes) in results.items():
        speed = ratio(results["PyTorch"][0], times)
        cells = [f"{max(sizes):.0f}", f"{statistics.median(times):.1f}", f"{speed:.2f}"]
        print_row(name, [*cells, f"{losses[0]:.3f}"])


def measure_generation(arguments: argparse.Namespace) -> None:
    model = find_model(arguments.small)
    print(f"\nTokens/s of greedy generation with {arguments.small}")
    print_row("", ["ebbgrad", "PyTorch", "ratio"])
    for dtype in ("float32", "bfloat16"):
        task = ["generate", model, dtype]
        results = compare([*under_alias(), *task], [*PYTORCH, *task], 3 * arguments.rounds)
        own, other = (columns[0] for columns in results.values())
        rates = [f"{1 / statistics.median(times):.1f}" for times in (own, other)]
        print_row(dtype, [*rates, f"{ratio(other, own):.2f}"])


PARTS = {"generation": measure_generation, "training": measure_training}


def main() -> None:
    parser = argparse.ArgumentParser("./dev bench alias", description=__doc__)
    parser.add_argument("--part", action="append", choices=PARTS, help="only these")
    parser.add_argument("--small", default=SMALL, metavar="MODEL", help="to generate with")
    parser.add_argument("--large", default=LARGE, metavar="MODEL", help="to train")
    parser.add_argument("--budget", default="900M", help="for our training (default 900M)")
    parser.add_argument("--threads", type=positive, default=2, help="for both (default 2)")
    parser.add_argument("--rounds", type=positive, default=3, help="of turns (default 3)")
    arguments = parser.parse_args()
    os.environ.update(dict.fromkeys(THREAD_SETTINGS, str(arguments.threads)))
    for part in arguments.part or PARTS:
        PARTS[part](arguments)


if __name__ == "__main__":
    main()
