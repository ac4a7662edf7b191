"""Fine-tunes a published GPT-2 on a text file with LoRA, and saves an adapter that PEFT loads.

It needs: pip install tokenizers huggingface_hub
"""

import argparse
import itertools
import json
import resource
import sys
import time
from pathlib import Path
from typing import Any

import gpt2
from tokenizers import Tokenizer

import ebbgrad as torch
from ebbgrad import Tensor, nn
from ebbgrad.nn import functional as F
from ebbgrad.utils.data import DataLoader, TensorDataset

TARGET = "c_attn"


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_settings() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("text", type=Path, help="the file to learn from")
    parser.add_argument(
        "--model", default="distilbert/distilgpt2", help="a name on Hugging Face, or a folder"
    )
    parser.add_argument("--output", type=Path, default=Path("adapter"), help="the adapter's folder")
    parser.add_argument("--steps", type=positive, default=100, help="of the optimizer")
    parser.add_argument("--batch-size", type=positive, default=4, help="windows per step")
    parser.add_argument("--length", type=positive, default=128, help="tokens per window")
    parser.add_argument("--rank", type=positive, default=8, help="of the corrections")
    parser.add_argument("--lr", type=float, default=2e-3, help="the highest learning rate")
    parser.add_argument(
        "--compare",
        action="store_true",
        help="check the logits with transformers, which must be installed",
    )
    parser.add_argument("--budget", help="a cap on all tensors, the weights too, such as 512M")
    parser.add_argument(
        "--fused", action="store_true", help="never hold all logits: less memory, and more time"
    )
    return parser.parse_args()


def find_model(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import hf_hub_download

    paths = [
        hf_hub_download(name, file)
        for file in ("config.json", "tokenizer.json", "model.safetensors")
    ]
    return Path(paths[0]).parent


def read_text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8").removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text, from byte {error.start} on") from None
    if "\0" in text:
        raise ValueError(f"{path} is not UTF-8 text: it has a NUL, as UTF-16 would")
    return text


def tokenize(text: str, folder: Path) -> Tensor:
    description = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    description |= {"truncation": None, "padding": None}
    tokenizer: Any = Tokenizer.from_str(json.dumps(description))
    if not hasattr(tokenizer, "encode"):  # from version 1.0 on
        tokenizer = tokenizer.compile()
    return torch.tensor(tokenizer.encode(text).ids)


def cut_into_windows(ids: Tensor, length: int) -> TensorDataset:
    """The last window ends where the text does."""
    length = min(length, len(ids) - 1)
    last = len(ids) - 1 - length
    places = torch.tensor([*range(0, last, length), last])[:, None] + torch.arange(length)
    return TensorDataset(ids[places], ids[places + 1])


def compare(model: gpt2.GPT2, folder: Path, ids: Tensor) -> None:
    import torch as pytorch
    from transformers import GPT2LMHeadModel

    with pytorch.no_grad(), torch.no_grad():
        expected = GPT2LMHeadModel.from_pretrained(folder, dtype=pytorch.float32)(
            pytorch.from_numpy(ids.numpy())
        ).logits
        distance = (model(ids) - torch.from_numpy(expected.numpy())).abs().max().item()
    print(f"the logits are within {distance:.1e} of transformers'")
    if not distance <= 1e-3:
        raise ValueError("that is more than 1e-3")


def train(model: gpt2.GPT2, windows: TensorDataset, settings: argparse.Namespace) -> None:
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, lr=settings.lr)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, settings.steps)
    loader: DataLoader[Any] = DataLoader(windows, settings.batch_size, shuffle=True)
    epochs = itertools.repeat(loader)
    start = time.perf_counter()
    for step, (x, y) in zip(
        range(1, settings.steps + 1), itertools.chain.from_iterable(epochs), strict=False
    ):
        optimizer.zero_grad()
        if settings.fused:
            loss = F.linear_cross_entropy(model.features(x), model.wte.weight, y)
        else:
            loss = F.cross_entropy(model(x).flatten(0, 1), y.flatten())
        loss.backward()
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        scheduler.step()
        if step in (1, settings.steps) or step % 10 == 0:
            print(f"step {step}  loss {loss.item():.4f}", flush=True)
    seconds, resident = (
        (time.perf_counter() - start) / settings.steps,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    )
    print(f"{seconds:.2f} s per step, and at most {resident / 1024:.0f} MiB resident")


def save_adapter(model: gpt2.GPT2, settings: argparse.Namespace) -> None:
    tensors = {
        f"base_model.model.transformer.{name}": x
        for name, x in model.named_parameters()
        if x.requires_grad
    }
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": settings.model,
        "target_modules": [TARGET],
        "r": settings.rank,
        "lora_alpha": settings.rank,
        "fan_in_fan_out": True,
    }
    torch.io.save_safetensors(
        tensors, settings.output / "adapter_model.safetensors", {"format": "pt"}
    )
    (settings.output / "adapter_config.json").write_text(json.dumps(config, indent=2))
    print(f"saved the adapter in {settings.output}")


def main(settings: argparse.Namespace) -> None:
    text, folder = read_text(settings.text), find_model(settings.model)
    settings.output.mkdir(parents=True, exist_ok=True)
    ids = tokenize(text, folder)
    if len(ids) < 2:
        raise ValueError(f"{settings.text} has fewer than two tokens")
    model = gpt2.load(folder).requires_grad_(False)
    windows = cut_into_windows(ids, min(settings.length, model.wpe.num_embeddings))
    if settings.compare:
        compare(model, folder, windows[:2][0])
    nn.add_lora(model, TARGET, settings.rank)
    with torch.memory.budget(settings.budget):
        train(model, windows, settings)
    save_adapter(model, settings)


if __name__ == "__main__":
    try:
        main(parse_settings())
    except (OSError, ValueError, RuntimeError, ImportError, MemoryError) as error:
        sys.exit(f"gpt2_lora: {error}")
