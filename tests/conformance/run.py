"""Compares ebbgrad with PyTorch, case by case, or records PyTorch's answers for the tests."""

import argparse
import collections
import json
import sys
import warnings
from pathlib import Path

import cases_composite  # noqa: F401
import cases_elementwise  # noqa: F401
import cases_functions  # noqa: F401
import cases_layers  # noqa: F401
import cases_linalg  # noqa: F401
import cases_network  # noqa: F401
import cases_programs  # noqa: F401
import cases_protocols  # noqa: F401
import cases_quantized  # noqa: F401
import cases_rearranging  # noqa: F401
import cases_shape  # noqa: F401
import cases_training  # noqa: F401
import workloads
from harness import CASES, difference, digest, reference, stages

import ebbgrad

ANSWERS = Path(__file__).with_name("answers.jsonl")
RECORDED_SEEDS = 3


def our_stages(name, seed, wanted):
    """As far as PyTorch got."""
    ours = stages(ebbgrad, name, seed)
    return [(stage, next(ours)[1]) for stage in wanted]


def fault(name, seed, expected):
    try:
        actual = our_stages(name, seed, expected)
    except Exception as error:
        return f"raised {error!r}"
    faults = (
        (stage, difference(stage, expected[stage], arrays, expected["values"]))
        for stage, arrays in actual
    )
    return next((f"{stage}: {text}" for stage, text in faults if text), None)


def compare(torch, names, seeds):
    counts = collections.Counter()
    for name in names:
        answered, faults = 0, []
        for seed in seeds:
            expected = reference(torch, name, seed)
            counts.update(list(expected))
            answered += bool(expected)
            if text := fault(name, seed, expected):
                faults.append(f"{name}, seed {seed}: {text}")
        if answered < len(seeds) / 4:
            faults.append(f"{name}: PyTorch refused all but {answered} of its draws")
        counts["differences"] += len(faults)
        for text in faults[:3]:
            print(text, f"(one of {len(faults)})", flush=True)
    print(f"{len(names)} cases, {len(seeds)} draws each, against PyTorch {torch.__version__}:")
    print(
        ", ".join(
            f"{counts[stage]} {stage}" for stage in ("values", "gradients", "second gradients")
        )
    )
    print(f"{counts['differences']} differences")
    return counts["differences"] == 0


def fullness(answer):
    """How many stages have something other than zeros in them."""
    return sum(any(array.any() for _, array in arrays) for arrays in answer.values()) + len(answer)


def record(torch, names):
    """For each case that is named or has no answers, the first few of the draws with the most to
    compare. The other lines stay, since their last digits differ from one machine to the next."""
    old = collections.defaultdict(list)
    for line in ANSWERS.read_text().splitlines(keepends=True):
        old[json.loads(line)[0]].append(line)
    with ANSWERS.open("w") as file:
        for name in [name for name in {**old, **CASES} if name in CASES]:
            if name in old and name not in names:
                file.writelines(old[name])
                continue
            answers = ((seed, reference(torch, name, seed)) for seed in range(40))
            fullest = sorted(answers, key=lambda pair: -fullness(pair[1]))[:RECORDED_SEEDS]
            for seed, expected in fullest:
                expected.pop("recorded gradients", None)
                digests = {stage: digest(arrays) for stage, arrays in expected.items()}
                print(json.dumps([name, seed, digests], separators=(",", ":")), file=file)


def main():
    parser = argparse.ArgumentParser("./dev conformance", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE", help="only these cases")
    parser.add_argument("--draws", type=int, default=200, help="per case (default: %(default)s)")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument(
        "--record", action="store_true", help=f"write new and named cases to {ANSWERS.name}"
    )
    parser.add_argument("--workloads", action="store_true", help="train whole models instead")
    arguments = parser.parse_args()
    known = workloads.NAMES if arguments.workloads else list(CASES)
    if unknown := [name for name in arguments.names if name not in known]:
        parser.error(f"there is no case {unknown[0]!r}")

    import torch
    import torch.nn.attention

    warnings.simplefilter("ignore")
    if arguments.workloads:
        sys.exit(not workloads.compare(torch, arguments.names or known))
    torch.set_num_threads(1)
    torch.backends.mkldnn.enabled = False  # its LSTM has no second gradients
    if arguments.record:
        return record(torch, arguments.names)
    seeds = range(arguments.first, arguments.first + arguments.draws)
    sys.exit(not compare(torch, arguments.names or known, seeds))


if __name__ == "__main__":
    main()
