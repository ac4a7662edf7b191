"""Times the ebb tool beside PEFT on PyTorch, and beside llama.cpp, in turns."""

import argparse
import contextlib
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from speed import THREAD_SETTINGS, Worker, positive, print_row, ratio
from weights import Columns, take_turns

from ebbgrad.models import LanguageModel, Tokenizer

ROOT = Path(__file__).parents[1]
WORKER = (sys.executable, str(Path(__file__).with_name("finetune_worker.py")))
SMALL, LARGE = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "1.7B"))
PROMPT_TOKENS, NEW_TOKENS = 512, 128
STORY = "Once upon a time, in a small village by the sea, there lived"

Step = Callable[[], Sequence[float]]


def find_model(name: str) -> str:
    patterns = ["*.json", "*.jinja", "*.safetensors"]
    return name if Path(name).exists() else snapshot_download(name, allow_patterns=patterns)


def sample_ids(model: str, count: int) -> list[int]:
    text = "".join(page.read_text() for page in sorted(ROOT.glob("docs/*.md")))
    return Tokenizer(model).encode(text)[:count]


def peak_mib(process: subprocess.Popen[str]) -> float:
    return (
        int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0])
        / 1024
    )


@contextlib.contextmanager
def our_steps(command: Sequence[str]) -> Iterator[Step]:
    """The tool is stopped between turns. A step's time includes any checkpoint that it saves."""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        process.send_signal(signal.SIGSTOP)

        def step() -> Sequence[float]:
            assert process.stdout and process.stderr
            start = time.perf_counter()
            process.send_signal(signal.SIGCONT)
            line = process.stdout.readline() or sys.exit(process.stderr.read())
            process.send_signal(signal.SIGSTOP)
            return time.perf_counter() - start, json.loads(line)["loss"], peak_mib(process)

        try:
            yield step
        finally:
            process.kill()


@contextlib.contextmanager
def peer_steps(*command: str) -> Iterator[Step]:
    worker = Worker(command, {}, spins=True)
    with worker.process:
        yield lambda: [*map(float, worker.ask("step").split()), peak_mib(worker.process)]


def train_in_turns(
    ebb: str, model: str, tokens: int, contenders: Sequence[str], rounds: int
) -> Columns:
    """A contender is one of our budgets, or PyTorch's mode. All start from one adapter."""
    with contextlib.ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory())
        lm = LanguageModel(model)
        lm.add_adapter()
        lm.save_adapter(f"{scratch}/start")
        text = lm.tokenizer.decode(sample_ids(model, 2 * tokens))
        Path(scratch, "data.jsonl").write_text(json.dumps({"text": text}))
        Path(scratch, "ids.json").write_text(json.dumps(lm.tokenizer.encode(text)[:tokens]))
        ours = [ebb, "finetune", model, f"{scratch}/data.jsonl", "--adapter", f"{scratch}/start"]
        ours += ["--context", str(tokens), "--steps", str(rounds + 2), "--json"]
        steps = {
            name: peer_steps(
                *WORKER, "peft", model, f"{scratch}/start", f"{scratch}/ids.json", name
            )
            if name in ("plain", "checkpointing")
            else our_steps([*ours, "--budget", name, "-o", f"{scratch}/{name}"])
            for name in contenders
        }
        return take_turns({name: stack.enter_context(own) for name, own in steps.items()}, rounds)


def report(results: Columns, tokens: int) -> None:
    """Each row is compared with the last."""
    their_times, their_losses, _ = list(results.values())[-1]
    for name, (times, losses, sizes) in results.items():
        title = f"PyTorch, {name}" if name in ("plain", "checkpointing") else f"ebb, {name}"
        gap = max(abs(own - other) for own, other in zip(losses, their_losses, strict=True))
        cells = [str(tokens), f"{max(sizes):.0f}", f"{statistics.median(times):.2f}"]
        print_row(
            title,
            cells + [f"{ratio(their_times, times):.2f}", f"{gap:.1e}"] * (len(results) > 1),
            24,
        )


def print_heading(model: str) -> None:
    print(f"\nA step of LoRA on {model}; the speed and the losses' gap are against PyTorch below")
    print_row("", ["tokens", "RSS MiB", "seconds", "speed", "loss gap"], 24)


def measure_small(arguments: argparse.Namespace) -> None:
    results = train_in_turns(
        arguments.ebb, find_model(arguments.small), 512, ["192M", "auto", "plain"], 19
    )
    print_heading(arguments.small)
    report(results, 512)
    print(
        "Over 20 steps the budgets' losses",
        "are the same to the bit" if results["192M"][1] == results["auto"][1] else "DIFFER",
    )


def measure_large(arguments: argparse.Namespace) -> None:
    model = find_model(arguments.large)
    print_heading(arguments.large)
    for pair in (["512M", "checkpointing"], ["auto", "plain"]):
        report(train_in_turns(arguments.ebb, model, 512, pair, arguments.rounds), 512)
    report(train_in_turns(arguments.ebb, model, 2048, ["1G"], 1), 2048)


def our_speeds(ebb: str, path: str, prompt: str) -> Sequence[float]:
    """Seconds per token of the prompt, and of generating. Each run is a new process."""

    def run(text: str, count: int) -> Any:
        command = [ebb, "generate", path, "--json", "--temperature", "0", "--tokens", str(count)]
        return json.loads(subprocess.check_output([*command, "--", text]))

    long, short = run(prompt, 1), run(STORY, NEW_TOKENS + 1)
    return long["prompt_seconds"] / len(long["prompt_ids"]), short["seconds"] / (
        len(short["ids"]) - 1
    )


def measure_generation(arguments: argparse.Namespace) -> None:
    model = find_model(arguments.small)
    lm, ids = LanguageModel(model), sample_ids(model, PROMPT_TOKENS)
    print(
        f"\nTokens/s of {arguments.small}: a prompt of {PROMPT_TOKENS}, and {NEW_TOKENS} new ones"
    )
    print_row("", ["prompt", "llama.cpp", "ratio", "generation", "llama.cpp", "ratio"], 6)
    for type in ("bf16", "q8_0", "q4_0"):
        with tempfile.TemporaryDirectory() as scratch:
            lm.export(path := f"{scratch}/model.gguf", type=type)
            short = json.dumps(lm.tokenizer.encode(STORY))
            with peer_steps(
                *WORKER, "llama.cpp", path, json.dumps(ids), short, str(NEW_TOKENS)
            ) as theirs:
                ours = partial(our_speeds, arguments.ebb, path, lm.tokenizer.decode(ids))
                results = take_turns({"ours": ours, "theirs": theirs}, 3 * arguments.rounds)
        cells = []
        for own, other in zip(results["ours"], results["theirs"], strict=False):
            cells += [f"{1 / statistics.median(times):.0f}" for times in (own, other)]
            cells.append(f"{ratio(other, own):.2f}")
        print_row(type, cells, 6)


PARTS = {"small": measure_small, "large": measure_large, "generation": measure_generation}


def main() -> None:
    parser = argparse.ArgumentParser("./dev bench finetune", description=__doc__)
    parser.add_argument("--part", action="append", choices=PARTS, help="only these")
    parser.add_argument("--small", default=SMALL, metavar="MODEL", help="a folder or a hub name")
    parser.add_argument(
        "--large", default=LARGE, metavar="MODEL", help="PyTorch takes 12 GB for it"
    )
    parser.add_argument("--threads", type=positive, default=2, help="for all (default 2)")
    parser.add_argument("--rounds", type=positive, default=3, help="of turns (default 3)")
    parser.add_argument("--ebb", required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    os.environ.update(dict.fromkeys(THREAD_SETTINGS, str(arguments.threads)))
    for part in arguments.part or PARTS:
        PARTS[part](arguments)


if __name__ == "__main__":
    main()
