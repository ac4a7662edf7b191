"""An ordinary transformers and peft program, which alias.py runs on PyTorch and under the alias.
It answers a line for each that it reads."""

import json
import sys
import time
from collections.abc import Callable

import torch
import transformers

NEW_TOKENS = 64
STORY = "Once upon a time, in a small village by the sea, there lived"


def prepare_training(folder: str, dtype: str, ids: str, mode: str) -> Callable[[], str]:
    """Each answer is a step's seconds and loss."""
    import peft

    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, dtype))
    if mode == "checkpointing":
        model.gradient_checkpointing_enable({"use_reentrant": False})
    config = peft.LoraConfig(r=8, lora_alpha=16, target_modules=["q_proj", "v_proj"])
    model = peft.get_peft_model(model, config).train()
    optimizer = torch.optim.AdamW([x for x in model.parameters() if x.requires_grad], 2e-4)
    batch = torch.tensor([json.loads(ids)])

    def step() -> str:
        start = time.perf_counter()
        loss = model(batch, labels=batch).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return f"{time.perf_counter() - start} {loss.item()}"

    return step


def prepare_generation(folder: str, dtype: str) -> Callable[[], str]:
    """Each answer is the seconds per new token."""
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, dtype))
    prompt = transformers.AutoTokenizer.from_pretrained(folder)(STORY, return_tensors="pt")

    def step() -> str:
        start = time.perf_counter()
        model.generate(
            **prompt, min_new_tokens=NEW_TOKENS, max_new_tokens=NEW_TOKENS, do_sample=False
        )
        return str((time.perf_counter() - start) / NEW_TOKENS)

    return step


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    answer = (prepare_training if sys.argv[1] == "train" else prepare_generation)(*sys.argv[2:])
    for _ in sys.stdin:
        print(answer(), flush=True)
