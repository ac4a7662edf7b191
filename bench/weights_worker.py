"""The processes that weights.py drives, each of which answers a line of input with a step.

weights_worker.py row LIBRARY DTYPE ORIENTATION   seconds per byte of weights, for one row
weights_worker.py lora FILE [BUDGET]              seconds, loss and peak RSS of a step of LoRA
"""

import importlib
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from speed_worker import time_steps

SIDE, ROW_WEIGHTS, LORA_LAYERS, LORA_ROWS = 4096, 16, 24, 256
BLOCKS = {
    "q8_0": (32, 34),
    "q4_0": (32, 18),
    "q5_0": (32, 22),
    "q4_k": (256, 144),
    "q5_k": (256, 176),
    "q6_k": (256, 210),
}


def make_weight(library: Any, kind: str, outputs: int, inputs: int) -> Any:
    if kind not in BLOCKS:
        return library.randn(outputs, inputs).to(getattr(library, kind))
    values, size = BLOCKS[kind]
    # Any two of these bytes are a small and normal float16, wherever a block has its scales.
    return library.randint(16, 48, (outputs, inputs // values * size), dtype=library.uint8)


def linear(library: Any, x: Any, weight: Any, kind: str) -> Any:
    if kind in BLOCKS:
        return library.quantized_linear(x, weight, None, kind)
    return library.nn.functional.linear(x, weight)


def prepare_row(name: str, kind: str, orientation: str) -> Callable[[], str]:
    """The weights are used in turn, as a model's are, so that no cache holds the next."""
    library: Any = importlib.import_module(name)
    weights = [make_weight(library, kind, SIDE, SIDE) for _ in range(ROW_WEIGHTS)]
    # PyTorch cannot mix dtypes.
    x = library.randn(1, SIDE).to(weights[0].dtype if name == "torch" else library.float32)
    ys = [linear(library, x.requires_grad_(), weight, kind) for weight in weights]
    x = x.detach() if orientation == "forward" else x

    def step() -> None:
        for weight, y in zip(weights, ys, strict=True):
            if orientation == "forward":
                linear(library, x, weight, kind)
            else:
                library.autograd.grad(y, x, x.detach(), retain_graph=True)

    size = sum(weight.numel() * weight.element_size() for weight in weights)
    return lambda: f"{time_steps(step, 0.2)} {size}"


def build_stack(library: Any) -> Any:
    layers = [
        library.nn.Linear(SIDE, SIDE, bias=False, dtype=library.bfloat16)
        for _ in range(LORA_LAYERS)
    ]
    return library.nn.Sequential(*layers)


def prepare_lora(path: str, budget: str | None = None) -> Callable[[], str]:
    """With a budget the weights are file-backed, and else resident."""
    library: Any = importlib.import_module("ebbgrad")
    with library.device("meta"):
        model = build_stack(library)
    library.io.load_weights(model, path, lazy=budget is not None)
    library.manual_seed(1)
    library.nn.add_lora(model, map(str, range(LORA_LAYERS)))
    optimizer = library.optim.AdamW([x for x in model.parameters() if x.requires_grad], lr=1e-4)
    x, y = library.randn(LORA_ROWS, SIDE), library.randn(LORA_ROWS, SIDE)

    def step() -> str:
        start = time.perf_counter()
        with library.memory.budget(budget):
            loss = library.nn.functional.mse_loss(model(x), y)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        seconds = time.perf_counter() - start
        peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
        return f"{seconds} {loss.item()!r} {int(peak) << 10}"

    return step


if __name__ == "__main__":
    answer = (prepare_row if sys.argv[1] == "row" else prepare_lora)(*sys.argv[2:])
    for _ in sys.stdin:
        print(answer(), flush=True)
