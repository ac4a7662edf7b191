"""Times every public op beside PyTorch, in many layouts and dtypes, and prints the worst first."""

import argparse
import functools
import importlib
import inspect
import json
import re
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import cliff_cases as table
import numpy as np
from cliff_cases import Ids, Layout
from speed import positive
from stepping import pytorch_peak

import ebbgrad
from ebbgrad._ops import FACTORIES, OPS

torch: Any = importlib.import_module("torch")

Arrays = dict[str, Any]
TURN_SECONDS = 0.002
SLACK_BYTES = 256 << 10  # a kernel's scratch, which PyTorch's profiler does not see in its own
LAYERS = ("GRU", "GRUCell", "Identity", "LSTM", "LSTMCell", "RNN")
NUMBERS = [n / 7 for n in range(100_000)]


class Case(NamedTuple):
    op: str
    expression: str
    layout: str
    dtype: str
    arrays: Callable[[], Arrays]


class Row(NamedTuple):
    time_ratio: float
    memory_ratio: float
    seconds: float
    title: str


def derived_expression(op: str) -> str:
    """The call of an op that has no entry."""
    parameters = inspect.signature(OPS[op]).parameters
    tensors = [name for name, x in parameters.items() if x.default is x.empty and name != "dim"]
    homes = {"F": torch.nn.functional, "T.linalg": torch.linalg, "T": torch}
    home = next((name for name, module in homes.items() if hasattr(module, op)), None)
    if home is None or len(tensors) > 2:
        raise SystemExit(f"cliff_cases.py needs an entry for {op}")
    arguments = [*("pq" if op in table.FRACTIONAL.split() else "xy")][: len(tensors)]
    return f"{home}.{op}({', '.join(arguments + ['dim=d'] * ('dim' in parameters))})"


@functools.cache
def grid_arrays(layout: Layout) -> Arrays:
    random = np.random.default_rng(0)
    other = layout.other or layout.shape
    size = layout.shape[::-1][layout.dim] if layout.transposed else layout.shape[layout.dim]
    arrays = {
        "x": random.standard_normal(layout.shape),
        "y": random.standard_normal(other),
        "p": random.uniform(0.05, 0.95, layout.shape),
        "q": random.uniform(0.05, 0.95, other),
        "m": random.random(layout.shape) < 0.5,
        "j": random.integers(0, size, layout.shape),
    }
    if layout.transposed:  # y and q stay row-major, so that two operands disagree
        arrays = {k: x.T.copy() if k in "yq" else x.T for k, x in arrays.items()}
    return {**arrays, "i": random.integers(0, size, size), "d": layout.dim, "n": size}


def shaped_arrays(shapes: list[Any], channels_last: bool) -> Arrays:
    random = np.random.default_rng(0)
    arrays: list[Any] = [
        random.integers(0, x.high, x.shape) if isinstance(x, Ids) else random.standard_normal(x)
        for x in shapes
    ]
    if channels_last:
        arrays[0] = arrays[0].transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2)
    return dict(zip("abce", arrays, strict=False))


def grid_cases(op: str, expression: str) -> Iterator[Case]:
    names = compile(expression, op, "eval").co_names
    for name, layout in table.LAYOUTS.items():
        is_idle = layout.other and not {"y", "q"} & {*names}
        if is_idle or (layout.dim != -1 and "d" not in names):
            continue
        others = [dtype for dtype, layouts in table.OTHER_DTYPES.items() if name in layouts]
        for dtype in ("float32", *others):
            yield Case(op, expression, name, dtype, functools.partial(grid_arrays, layout))


def shaped_cases(op: str, expression: str, *shapes: Any) -> Iterator[Case]:
    title = " ".join("x".join(map(str, getattr(x, "shape", x))) for x in shapes)
    plain = functools.partial(shaped_arrays, [*shapes], False)
    yield Case(op, expression, title, "float32", plain)
    if shapes and op != "python":
        yield Case(op, expression, title, "bfloat16", plain)
    if shapes and len(shapes[0]) == 4 and "attention" not in op and op != "einsum":
        moved = functools.partial(shaped_arrays, [*shapes], True)
        yield Case(op, expression, f"{title}, channels last", "float32", moved)


def all_cases() -> Iterator[Case]:
    for op in sorted({*OPS, *FACTORIES, *table.SHAPED} - {*table.WITHOUT_PEER.split()}):
        if op.endswith("_"):
            continue
        listed = table.GRID.get(op, [] if op in table.SHAPED else None)
        listed = derived_expression(op) if listed is None else listed
        for expression in [listed] if isinstance(listed, str) else listed:
            yield from grid_cases(op, expression)
        for entry in table.SHAPED.get(op, ()):
            yield from shaped_cases(op, *entry)


def as_tensor(library: Any, array: Any, dtype: str, wants_gradient: bool) -> Any:
    if not isinstance(array, np.ndarray):
        return array
    if array.dtype.kind != "f":
        return library.from_numpy(array).clone()
    values = np.ceil(abs(array) * 10) if dtype == "int64" else array
    tensor = library.from_numpy(values).to(getattr(library, dtype), copy=True)
    return tensor.requires_grad_(wants_gradient)


def prepare(library: Any, case: Case, backward: bool) -> Callable[[], object]:
    """A function that makes the call, and with `backward` takes its gradients too."""
    names = compile(case.expression, case.op, "eval").co_names
    own = {
        k: as_tensor(library, x, case.dtype, backward)
        for k, x in case.arrays().items()
        if k in names
    }
    scope = {"T": library, "F": library.nn.functional, "NUMBERS": NUMBERS, **own}
    for name in set(LAYERS) & {*names}:
        layer = getattr(library.nn, name)(64, 128).to(getattr(library, case.dtype))
        scope[name] = layer.requires_grad_(backward)
    forward: Callable[[], Any] = eval(f"lambda: {case.expression}", scope)
    result = forward()
    if not backward:
        return forward
    pick: Callable[[], Any] = (
        (lambda: forward()[0]) if isinstance(result, tuple | list) else forward
    )
    leaves = [x for x in own.values() if getattr(x, "requires_grad", False)]
    gradient = library.ones_like(pick()).contiguous()
    leaves += [x for name in set(LAYERS) & {*names} for x in scope[name].parameters()]

    def step() -> None:
        pick().backward(gradient)
        for leaf in leaves:
            leaf.grad = None

    return step


def best_seconds(calls: list[Callable[[], object]], rounds: int) -> list[float]:
    """Each call's fastest turn. They alternate, so that noise falls on both alike."""

    def turn(call: Callable[[], object], repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        return (time.perf_counter() - start) / repeats

    counts = [max(1, int(TURN_SECONDS / turn(call, 1))) for call in calls]
    turns = [list(map(turn, calls, counts)) for _ in range(rounds)]
    return [min(column) for column in zip(*turns, strict=True)]


def our_peak(call: Callable[[], object]) -> int:
    base = ebbgrad.memory.stats()["live_bytes"]
    ebbgrad.memory.reset_peak()
    call()
    return ebbgrad.memory.stats()["peak_bytes"] - base


def measure(case: Case, backward: bool, rounds: int) -> Row | None:
    """None if PyTorch refuses the case, as it does a sine of integers or a sort's gradient."""
    try:
        theirs = prepare(torch, case, backward)
        theirs()
    except (AttributeError, IndexError, RuntimeError, TypeError, ValueError):
        return None
    title = f"{case.expression}  [{case.layout}] {case.dtype}{', backward' * backward}"
    try:
        ours = prepare(ebbgrad, case, backward)
        ours()
    except (AttributeError, RuntimeError, TypeError) as error:
        print(f"refused: {title}: {error}")
        return None
    own, other = best_seconds([ours, theirs], rounds)
    if own > 1.25 * other:  # it may have been noise
        own, other = map(min, (own, other), best_seconds([ours, theirs], rounds))
    peak = our_peak(ours) - SLACK_BYTES
    memory = peak / max(pytorch_peak(torch, theirs), SLACK_BYTES) if peak > 0 else 0
    return Row(own / other, memory, own, f"{case.op}: {title}")


def report(rows: list[Row], shown: int) -> None:
    print("  time  memory        us  (ours over PyTorch's, and ours)")
    for row in sorted(rows, key=lambda row: -max(row[:2]))[:shown]:
        print(f"{row.time_ratio:6.2f}{row.memory_ratio:8.2f}{row.seconds * 1e6:10.1f}  {row.title}")
    times, memories = np.array([row[:2] for row in rows]).T
    print(
        f"{len(rows)} cases, at {np.exp(np.log(times).mean()):.2f} of PyTorch's time (geometric "
        f"mean). {(times > 1.25).mean():.1%} take more than 1.25 times its time, "
        f"{(times > 2).sum()} more than twice, and {(memories > 2).sum()} twice its memory."
    )


def main() -> None:
    parser = argparse.ArgumentParser("./dev bench cliffs", description=__doc__)
    parser.add_argument("ops", nargs="*", help="only these; `python` is the per-call costs")
    parser.add_argument("--match", default="", metavar="REGEX", help="only such layouts and dtypes")
    parser.add_argument("--threads", type=positive, default=1, help="for both (default 1)")
    parser.add_argument("--rounds", type=positive, default=3, help="of turns (default 3)")
    parser.add_argument("--show", type=positive, default=40, help="rows (default 40)")
    parser.add_argument("--json", type=argparse.FileType("w"), metavar="FILE", help="for all rows")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for library in (ebbgrad, torch):
        library.set_num_threads(arguments.threads)
    rows = [
        row
        for case in all_cases()
        if case.op in (arguments.ops or [case.op])
        if re.search(arguments.match, f"{case.layout} {case.dtype}")
        for backward in (False, True)
        if (row := measure(case, backward, arguments.rounds))
    ]
    if not rows:
        parser.error("no case has such an op and layout")
    if arguments.json:
        json.dump([row._asdict() for row in rows], arguments.json)
    report(rows, arguments.show)


if __name__ == "__main__":
    main()
