"""The training of examples/python/gpt2_lora.py with its defaults, on transformers and PEFT."""

import resource
import time

import torch
from peft import LoraConfig, get_peft_model
from transformers import GPT2LMHeadModel

STEPS = 20

base = GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2", dtype=torch.float32)
model = get_peft_model(
    base, LoraConfig(r=8, lora_alpha=8, target_modules=["c_attn"], fan_in_fan_out=True)
).eval()
parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
optimizer = torch.optim.AdamW(parameters, lr=2e-3)
start = time.perf_counter()
for _ in range(STEPS):
    x, y = torch.randint(base.config.vocab_size, (2, 4, 128))
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(
        model(x, use_cache=False).logits.flatten(0, 1), y.flatten()
    ).backward()
    torch.nn.utils.clip_grad_norm_(parameters, 1.0)
    optimizer.step()
seconds, resident = (
    (time.perf_counter() - start) / STEPS,
    resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
)
print(f"{seconds:.2f} s per step, and at most {resident / 1024:.0f} MiB resident")
