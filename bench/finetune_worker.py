"""The peers of finetune.py, each in a process that answers a line for each that it reads."""

import importlib
import json
import os
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any


def prepare_peft(folder: str, adapter: str, ids: str, mode: str) -> Callable[[], str]:
    """Each answer is a training step's seconds and loss."""
    torch, transformers, peft = map(importlib.import_module, ("torch", "transformers", "peft"))
    warnings.simplefilter("ignore", FutureWarning)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    if mode == "checkpointing":
        model.gradient_checkpointing_enable({"use_reentrant": False})
    model = peft.PeftModel.from_pretrained(model, adapter, is_trainable=True).train()
    trained = [x for x in model.parameters() if x.requires_grad]
    optimizer = torch.optim.AdamW(trained, 2e-4, weight_decay=0)
    batch = torch.tensor([json.loads(Path(ids).read_text())])

    def step() -> str:
        start = time.perf_counter()
        loss = model(batch, labels=batch, use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return f"{time.perf_counter() - start} {loss.item()}"

    return step


def prepare_llama_cpp(path: str, long: str, short: str, count: str) -> Callable[[], str]:
    """Each answer is the seconds per token of the long prompt, and then of generating."""
    # conda's sqlite3 needs conda's libstdc++. llama.cpp would first load the system's older one.
    importlib.import_module("sqlite3")
    library: Any = importlib.import_module("llama_cpp")
    threads = int(os.environ["EBB_THREADS"])
    # As its own llama-bench does, it runs with flash attention and leaves sampling out.
    llama = library.Llama(
        path, n_ctx=1024, n_threads=threads, n_threads_batch=threads, flash_attn=True, verbose=False
    )

    def seconds_for(*batches: list[int]) -> float:
        start = time.perf_counter()
        for batch in batches:
            llama.eval(batch)
        return (time.perf_counter() - start) / sum(map(len, batches))

    def step() -> str:
        llama.reset()
        prompt = seconds_for(json.loads(long))
        llama.reset()
        llama.eval(json.loads(short))
        return f"{prompt} {seconds_for(*([id] for id in json.loads(long)[: int(count)]))}"

    return step


if __name__ == "__main__":
    answer = (prepare_peft if sys.argv[1] == "peft" else prepare_llama_cpp)(*sys.argv[2:])
    for _ in sys.stdin:
        print(answer(), flush=True)
