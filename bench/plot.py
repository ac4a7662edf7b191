"""Plots live bytes through one step in each mode, and memory against time under falling budgets."""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import matplotlib.pyplot as pyplot
from stepping import MEBIBYTE, Setting, Training, run_in_turns

SHARES = (0.85, 0.7, 0.6, 0.5, 0.4, 0.33)  # of the lean peak


def trace_step(training: Training, setting: Setting) -> tuple[list[float], list[float]]:
    """Seconds, and MiB above the base."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trace.json"
        with training.library.memory.trace(path):
            setting.run(training)
        samples = [
            event for event in json.loads(path.read_text())["traceEvents"] if event["ph"] == "C"
        ]
    times, levels = [0.0], [0.0]
    for sample in samples:
        level = (sample["args"]["bytes"] - samples[0]["args"]["bytes"]) / MEBIBYTE
        if abs(level - levels[-1]) > setting.peak / MEBIBYTE / 200:  # the rest would not show
            times.append(sample["ts"] / 1e6)
            levels.append(level)
    return times, levels


def fits(training: Training, setting: Setting) -> bool:
    try:
        Setting(room=setting.room).run(training)
    except MemoryError:
        training.optimizer.zero_grad()
        return False
    return True


def draw(workload: str, through_step: Any, against_time: Any) -> None:
    training, lean = Training("ebbgrad", workload), Setting()
    training.step()
    lean.run(training)
    budgets = [Setting(room=int(share * lean.peak)) for share in SHARES]
    settings = [Setting(), *(setting for setting in budgets if fits(training, setting))]
    run_in_turns(training, settings, 0)
    times = [setting.time_over(settings[0]) for setting in settings]
    against_time.plot([setting.peak / MEBIBYTE for setting in settings], times, "o-", color="C3")
    against_time.set(
        title="Under falling budgets",
        xlabel="peak MiB",
        ylabel="time over the lean step's",
        xlim=0,
        ylim=(0, 1.1 * max(times)),
    )

    curves = {mode: Setting(mode) for mode in ("keep", "flags", "lean")}
    if room := settings[min(4, len(settings) - 1)].room:
        curves[f"budget of {room / MEBIBYTE:.0f} MiB"] = Setting(room=room)
    # The machine is noisy, so each curve is the quickest of several that were taken in turns.
    rounds = [[trace_step(training, setting) for setting in curves.values()] for _ in range(5)]
    for label, *traces in zip(curves, *rounds, strict=True):
        quickest = min(traces, key=lambda trace: trace[0][-1])
        through_step.step(*quickest, where="post", label=label, linewidth=1)
    through_step.set(
        title=f"One step of {workload}",
        xlabel="seconds",
        ylabel="live MiB above the base",
        xlim=0,
        ylim=0,
    )
    through_step.legend(frameon=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("./dev bench plot", description=__doc__)
    parser.add_argument("path", type=Path, help="the SVG file to write")
    parser.add_argument(
        "--workload", default="gpt", choices=("mlp", "cnn", "resnet", "gpt", "lora", "lstm", "pinn")
    )
    arguments = parser.parse_args()
    pyplot.rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(
        1, 2, figsize=(10, 3.6), width_ratios=(3, 2), layout="constrained"
    )
    draw(arguments.workload, *axes)
    figure.savefig(arguments.path, metadata={"Date": None, "Creator": None})
