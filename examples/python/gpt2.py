"""GPT-2, with the names and the settings of its published weights."""

import json
from pathlib import Path
from typing import Any

import ebbgrad as torch
from ebbgrad import Tensor, nn
from ebbgrad.nn import functional as F

# The settings that change the arithmetic, with the one value of each that this model has.
FIXED = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "tie_word_embeddings": True,
}

# What transformers takes for a setting that a config leaves out.
DEFAULTS = {
    "vocab_size": 50257,
    "n_positions": 1024,
    "n_embd": 768,
    "n_layer": 12,
    "n_head": 12,
    "layer_norm_epsilon": 1e-5,
}


class Block(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        width, eps = config["n_embd"], config["layer_norm_epsilon"]
        inner = config.get("n_inner") or 4 * width
        self.heads = config["n_head"]
        self.ln_1, self.ln_2 = nn.LayerNorm(width, eps), nn.LayerNorm(width, eps)
        self.attn = nn.ModuleDict(
            {"c_attn": nn.Linear(width, 3 * width), "c_proj": nn.Linear(width, width)}
        )
        self.mlp = nn.ModuleDict(
            {"c_fc": nn.Linear(width, inner), "c_proj": nn.Linear(inner, width)}
        )

    def attend(self, x: Tensor) -> Any:
        parts = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in self.attn.c_attn(x).chunk(3, -1)
        )
        return self.attn.c_proj(
            F.scaled_dot_product_attention(*parts, is_causal=True).transpose(1, 2).flatten(2)
        )

    def forward(self, x: Tensor) -> Any:
        x = x + self.attend(self.ln_1(x))
        return x + self.mlp.c_proj(F.gelu(self.mlp.c_fc(self.ln_2(x)), approximate="tanh"))


class GPT2(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        self.wte = nn.Embedding(config["vocab_size"], config["n_embd"])
        self.wpe = nn.Embedding(config["n_positions"], config["n_embd"])
        self.h = nn.Sequential(*(Block(config) for _ in range(config["n_layer"])))
        self.ln_f = nn.LayerNorm(config["n_embd"], config["layer_norm_epsilon"])

    def features(self, ids: Tensor) -> Any:
        return self.ln_f(self.h(self.wte(ids) + self.wpe(torch.arange(ids.shape[1]))))

    def forward(self, ids: Tensor) -> Tensor:
        return F.linear(self.features(ids), self.wte.weight)


def load(folder: Path) -> GPT2:
    path = folder / "config.json"
    try:
        config = {**DEFAULTS, **json.loads(path.read_bytes())}
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} is no JSON object: {error}") from None
    for name, usual in DEFAULTS.items():
        if type(config[name]) not in (int, type(usual)) or config[name] <= 0:
            raise ValueError(
                f"{path} has {name}={config[name]!r}, which is no such number as {usual}"
            )
    for name, value in FIXED.items():
        if config.get(name, value) != value:
            raise ValueError(f"{folder} has {name}={config[name]!r}, and GPT-2 has {value!r}")
    model = GPT2(config)
    with torch.io.TensorFile(folder / "model.safetensors") as file:
        prefix = "transformer." if "transformer.wte.weight" in file.names else ""
        # The file has each linear weight as [in, out], so that is read into a transposed view.
        file.fill(
            {prefix + name: x.t() if ".c_" in name else x for name, x in model.state_dict().items()}
        )
    return model
