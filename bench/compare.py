"""Memory beside PyTorch's, on the same script: peak bytes, growth of the resident size, budgets."""

import argparse
import json
import re
import statistics
import subprocess
import sys
from pathlib import Path

from stepping import MEBIBYTE, Setting, Training, pytorch_peak, run_in_turns

WORKLOADS = ("mlp", "cnn", "resnet", "gpt", "lora", "lstm", "pinn", "mobile", "tabular", "unet")
# As shares of PyTorch's peak.
BUDGETS = {"resnet": 0.35, "gpt": 0.25, "lora": 0.25}
COLUMNS = ("PyTorch MiB", "lean MiB", "ratio", "PyTorch RSS", "lean RSS", "ratio", "time/flags")


def resident_bytes(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", status)[0])


def measure_alone(library: str, workload: str) -> None:
    training = Training(library, workload)
    built = resident_bytes("VmRSS")
    for _ in range(5):
        training.step()
    growth = resident_bytes("VmHWM") - built
    print(
        json.dumps(
            {
                "growth": growth,
                "peak": pytorch_peak(training.library, training.step) if library == "torch" else 0,
            }
        )
    )


def in_own_process(library: str, workload: str) -> dict[str, int]:
    command = [sys.executable, __file__, "--alone", library, workload]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(result.stderr)
    return dict(json.loads(result.stdout))


def compare(workloads: list[str]) -> None:
    print(f"{'':9}" + "".join(f"{column:>12}" for column in COLUMNS))
    ratios, budgets = [], []
    for workload in workloads:
        theirs, ours = in_own_process("torch", workload), in_own_process("ebbgrad", workload)
        settings = [Setting("flags"), Setting()]
        if workload in BUDGETS:
            settings.append(Setting(room=int(BUDGETS[workload] * theirs["peak"])))
        run_in_turns(Training("ebbgrad", workload), settings, 5)
        flags, lean, *capped = settings
        peak, growth, time = (
            lean.peak / theirs["peak"],
            ours["growth"] / theirs["growth"],
            lean.time_over(flags),
        )
        ratios.append((peak, growth, time))
        print(
            f"{workload:9}{theirs['peak'] / MEBIBYTE:12.1f}{lean.peak / MEBIBYTE:12.1f}{peak:12.2f}"
            f"{theirs['growth'] / MEBIBYTE:12.0f}{ours['growth'] / MEBIBYTE:12.0f}{growth:12.2f}"
            f"{time:12.2f}",
            flush=True,
        )
        budgets += [
            f"{workload} under a budget: {setting.peak / MEBIBYTE:.1f} MiB, "
            f"{setting.peak / theirs['peak']:.3f} of PyTorch's, "
            f"in {setting.time_over(lean):.2f} times the lean step"
            for setting in capped
        ]
    peak, growth, time = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print(f"{'geometric mean':33}{peak:12.2f}{growth:36.2f}{time:12.2f}", *budgets, sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("./dev bench pytorch", description=__doc__)
    parser.add_argument("--workload", action="append", choices=WORKLOADS, help="only these")
    parser.add_argument("--alone", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.alone:
        measure_alone(*arguments.alone)
    else:
        compare(arguments.workload or list(WORKLOADS))
