"""Draws the README's plot: one step's memory beside PyTorch's, and the fine-tuning result."""

import argparse
import json
import re
import tempfile
from pathlib import Path
from typing import Any

import matplotlib.pyplot as pyplot
from stepping import MEBIBYTE, Setting, Training, pytorch_levels

Levels = list[tuple[float, int]]  # seconds, and bytes above the base
ROUNDS = 5
GREY, BLUE, ORANGE = "#777777", "#0072b2", "#d55e00"
BENCHMARKS = Path(__file__).parents[1] / "docs/benchmarks.md"


def our_levels(training: Training, setting: Setting) -> Levels:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trace.json"
        with training.library.memory.trace(path):
            setting.run(training)
        samples = [
            event for event in json.loads(path.read_text())["traceEvents"] if event["ph"] == "C"
        ]
    base = samples[0]["args"]["bytes"]
    return [(sample["ts"] / 1e6, sample["args"]["bytes"] - base) for sample in samples]


def peak_of(levels: Levels) -> int:
    return max(level for _, level in levels)


def visible(levels: Levels) -> tuple[list[float], list[float]]:
    """Seconds and MiB, without the changes that are too small to show."""
    kept, least = [(0.0, 0)], peak_of(levels) / 200
    for sample in levels:
        if abs(sample[1] - kept[-1][1]) > least:
            kept.append(sample)
    return [seconds for seconds, _ in kept], [level / MEBIBYTE for _, level in kept]


def draw_step(axes: Any, workload: str, share: float) -> None:
    theirs, ours = Training("torch", workload), Training("ebbgrad", workload)
    for training in (theirs, ours) * 2:
        training.step()
    pytorch = peak_of(pytorch_levels(theirs.library, theirs.step))
    settings = [Setting(), Setting(room=int(share * pytorch))]
    # The machine is noisy, so each curve is the quickest of several that were taken in turns.
    rounds = [
        [pytorch_levels(theirs.library, theirs.step), *(our_levels(ours, x) for x in settings)]
        for _ in range(ROUNDS)
    ]
    names = ("PyTorch", "ebbgrad", "ebbgrad with a budget")
    peaks = (pytorch, *(setting.peak for setting in settings))
    for name, peak, colour, *traces in zip(
        names, peaks, (GREY, BLUE, ORANGE), *rounds, strict=True
    ):
        label = f"{name}: peak {peak / MEBIBYTE:.0f} MiB"
        label += f", {peak / pytorch:.2f} of PyTorch's" * (name != "PyTorch")
        quickest = min(traces, key=lambda levels: levels[-1][0])
        axes.step(*visible(quickest), where="post", label=label, color=colour, linewidth=1.2)
    axes.set(
        title=f"One training step of the {workload} workload",
        xlabel="seconds",
        ylabel="MiB of tensors above the\nparameters and the optimizer's state",
        xlim=0,
        ylim=(0, 1.38 * pytorch / MEBIBYTE),
    )
    axes.legend(frameon=False, loc="upper left")


def finetuning_runs() -> list[tuple[str, int, float]]:
    """The runs of the first model and length in the manual's table: a name, MiB and seconds."""
    section = BENCHMARKS.read_text().partition("## Language models")[2]
    rows = re.findall(r"^\|(.*?)\|(.*?)\| (.*?) \| ([\d,]+) \| ([\d.]+) \|", section, re.MULTILINE)
    count = next(place for place, row in enumerate(rows) if place and (row[0] + row[1]).strip())
    return [(name, int(size.replace(",", "")), float(s)) for _, _, name, size, s in rows[:count]]


def draw_finetuning(axes: Any) -> None:
    runs = sorted(finetuning_runs(), key=lambda run: run[1])
    names = [re.sub("`(.*)`", r"ebb \1", name).replace(" with", "\nwith") for name, _, _ in runs]
    colours = [GREY if "PyTorch" in x else BLUE if "auto" in x else ORANGE for x in names]
    bars = axes.barh(names, [size for _, size, _ in runs], color=colours, height=0.6)
    axes.bar_label(bars, [f"{size:,} MiB\n{s:.0f} s a step" for _, size, s in runs], padding=4)
    axes.set(
        title="LoRA on SmolLM2-1.7B, 512 tokens",
        xlabel="the whole process's peak resident MiB",
        xlim=(0, 1.4 * runs[-1][1]),
    )
    axes.locator_params(axis="x", nbins=4)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("./dev bench plot", description=__doc__)
    parser.add_argument("path", type=Path, help="the SVG or PNG file to write")
    parser.add_argument("--workload", default="gpt", help="one of bench/models.py (default gpt)")
    parser.add_argument(
        "--share", type=float, default=0.25, help="of PyTorch's peak, for the budget (default 0.25)"
    )
    arguments = parser.parse_args()
    pyplot.rcParams.update(
        {"svg.fonttype": "none", "axes.spines.top": False, "axes.spines.right": False}
    )
    figure, (left, right) = pyplot.subplots(
        1, 2, figsize=(10.5, 3.8), width_ratios=(3, 2), layout="constrained"
    )
    draw_step(left, arguments.workload, arguments.share)
    draw_finetuning(right)
    figure.savefig(arguments.path, metadata={"Date": None, "Creator": None})
