"""Compares other people's libraries under the alias with the same on PyTorch."""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from sketches import ALIAS, HERE, ORACLE, fault, read, run

RECORDED = ["causal/llama", "causal/qwen3_moe", "causal/mamba", "seq2seq/t5", "timm/test_convnext"]


def compare(script, names):
    """Prints each fault, and returns their number."""
    theirs, ours = (read(run(python, script, *names)) for python in (ORACLE, ALIAS))
    faults = {name: cause for name in theirs if (cause := fault(theirs[name], ours[name]))}
    # One ReLU whose input is within rounding of zero changes whole gradients, in PyTorch too.
    doubtful = [name for name, cause in faults.items() if cause.startswith("gradients")]
    if doubtful:
        print("Comparing gradients in float64:", *doubtful)
        theirs64, ours64 = (read(run(x, script, "--float64", *doubtful)) for x in (ORACLE, ALIAS))
        faults.update({name: fault(theirs64[name], ours64[name]) for name in doubtful})
    faults = {name: cause for name, cause in faults.items() if cause}
    for name, cause in faults.items():
        print(f"{name}: {cause}")
    print(f"{script}: {len(theirs) - len(faults)} of {len(theirs)} match")
    return len(faults)


def compare_training():
    """Each library trains, and resumes from its own checkpoint and from the other's."""
    with tempfile.TemporaryDirectory() as scratch:
        sides = {"theirs": ORACLE, "ours": ALIAS}
        results = [run(python, "training.py", Path(scratch, x)) for x, python in sides.items()]
        results += [
            run(python, "training.py", Path(scratch, "again"), Path(scratch, x, "checkpoint-3"))
            for x in sides
            for python in sides.values()
        ]
    numbers = np.array(list(map(json.loads, results)))
    error = abs(numbers / numbers[0] - 1).max()
    print(f"training.py: six runs, of which four resume, differ by {error:.1e}")
    return not error < 1e-4


def record():
    (HERE / "architectures.jsonl").write_text(run(ORACLE, "architectures.py", *RECORDED))
    with tempfile.TemporaryDirectory() as scratch:
        (HERE / "training.json").write_text(run(ORACLE, "training.py", scratch))


def main():
    parser = argparse.ArgumentParser("./dev conformance alias", description=__doc__)
    parser.add_argument("names", nargs="*", help="only these architectures, such as causal/llama")
    parser.add_argument("--record", action="store_true", help="store PyTorch's answers for CI")
    arguments = parser.parse_args()
    if arguments.record:
        return record()
    faults = compare("architectures.py", arguments.names)
    if not arguments.names:
        faults += compare("pretrained.py", []) + compare_training()
    raise SystemExit(faults > 0)


if __name__ == "__main__":
    main()
