"""Tiny language models with seeded random weights, saved as Hugging Face publishes models."""

import json
import zlib

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

SIZES = {
    "vocab_size": 272,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "eos_token_id": 2,
}
LLAMA3_SCALING = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
CONFIGS = {
    "llama": {"model_type": "llama", "tie_word_embeddings": True, "rms_norm_eps": 1e-5},
    "llama3": {
        "model_type": "llama",
        "rope_theta": 500.0,
        "rope_scaling": LLAMA3_SCALING,
        "head_dim": 16,
    },
    "llama-biased": {
        "model_type": "llama",
        "attention_bias": True,
        "mlp_bias": True,
        "num_key_value_heads": 4,
        "rope_parameters": {"rope_type": "linear", "factor": 3.0, "rope_theta": 300.0},
    },
    "mistral": {"model_type": "mistral", "sliding_window": 24, "num_key_value_heads": 1},
    "qwen2": {
        "model_type": "qwen2",
        "tie_word_embeddings": True,
        "rope_theta": 1000.0,
        "rope_scaling": {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64},
    },
    "qwen2-sliding": {
        "model_type": "qwen2",
        "use_sliding_window": True,
        "sliding_window": 24,
        "max_window_layers": 1,
    },
    "qwen3": {"model_type": "qwen3", "head_dim": 16},
}
SHARDED = ("llama3",)

SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
MERGES = [
    ("Ġ", "t"),
    ("h", "e"),
    ("Ġt", "he"),
    ("i", "n"),
    ("Ġ", "a"),
    ("e", "r"),
    ("Ċ", "Ċ"),
    ("Ġ", "Ġ"),
]
CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)

IDS = np.random.RandomState(1).randint(0, 267, 48).tolist()
TEXT = "The tide goes out in the evening, and the weights ebb with it. Then they come in again."
PROJECTIONS = ("q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj")


def write_json(path, value):
    path.write_text(json.dumps(value))


def drawn(name, shape):
    """A tensor's values follow from its name and shape alone."""
    values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    scaled = 1 + values / 4 if "norm" in name else values * 1.5 / np.sqrt(shape[-1])
    return scaled.astype(np.float16)


def list_shapes(config):
    width, hidden, kind = config["hidden_size"], config["intermediate_size"], config["model_type"]
    head = config.get("head_dim", width // config["num_attention_heads"])
    queries, keys = config["num_attention_heads"] * head, config["num_key_value_heads"] * head
    biased = config.get("attention_bias", False)
    linear = {
        "self_attn.q_proj": (queries, width, biased or kind == "qwen2"),
        "self_attn.k_proj": (keys, width, biased or kind == "qwen2"),
        "self_attn.v_proj": (keys, width, biased or kind == "qwen2"),
        "self_attn.o_proj": (width, queries, biased),
        "mlp.gate_proj": (hidden, width, config.get("mlp_bias")),
        "mlp.up_proj": (hidden, width, config.get("mlp_bias")),
        "mlp.down_proj": (width, hidden, config.get("mlp_bias")),
    }
    norms = {"input_layernorm": width, "post_attention_layernorm": width}
    if kind == "qwen3":
        norms |= {"self_attn.q_norm": head, "self_attn.k_norm": head}
    shapes = {
        "model.embed_tokens.weight": (config["vocab_size"], width),
        "model.norm.weight": (width,),
    }
    if not config.get("tie_word_embeddings"):
        shapes["lm_head.weight"] = (config["vocab_size"], width)
    for layer in range(config["num_hidden_layers"]):
        for name, (outputs, inputs, has_bias) in linear.items():
            shapes[f"model.layers.{layer}.{name}.weight"] = (outputs, inputs)
            if has_bias:
                shapes[f"model.layers.{layer}.{name}.bias"] = (outputs,)
        shapes |= {f"model.layers.{layer}.{name}.weight": (size,) for name, size in norms.items()}
    return shapes


def make_tokenizer():
    texts = [*SPECIAL, *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, MERGES)]
    tokenizer = Tokenizer(models.BPE({text: id for id, text in enumerate(texts)}, MERGES))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL)
    return tokenizer


def save_model(folder, name="llama", **changes):
    config = SIZES | CONFIGS[name] | changes
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / "config.json", config)
    weights = {key: drawn(key, shape) for key, shape in list_shapes(config).items()}
    if name in SHARDED:
        files = {
            key: f"model-0000{1 + at % 2}-of-00002.safetensors" for at, key in enumerate(weights)
        }
        write_json(folder / "model.safetensors.index.json", {"metadata": {}, "weight_map": files})
    else:
        files = dict.fromkeys(weights, "model.safetensors")
    for file in set(files.values()):
        own = {key: weights[key] for key in weights if files[key] == file}
        save_file(own, folder / file, {"format": "pt"})
    make_tokenizer().save(str(folder / "tokenizer.json"), pretty=False)
    settings = {"eos_token": "<|im_end|>", "bos_token": "<|im_start|>", "chat_template": CHATML}
    write_json(folder / "tokenizer_config.json", settings)
    return folder


def save_adapter(folder, model, rank=4, size=0.3, **changes):
    """An adapter for any model's folder, in PEFT's format, whose lora_B is not zero."""
    folder.mkdir(parents=True, exist_ok=True)
    weights = {}
    for key, shape in list_shapes(json.loads((model / "config.json").read_text())).items():
        if key.endswith("_proj.weight"):
            down, up = (f"base_model.model.{key[:-7]}.lora_{letter}.weight" for letter in "AB")
            weights[down] = drawn(down, (rank, shape[1])).astype(np.float32)
            weights[up] = drawn(up, (shape[0], rank)).astype(np.float32) * np.float32(size)
    save_file(weights, folder / "adapter_model.safetensors")
    settings = {"peft_type": "LORA", "task_type": "CAUSAL_LM", "r": rank, "lora_alpha": 6}
    write_json(folder / "adapter_config.json", settings | {"target_modules": PROJECTIONS} | changes)
    return folder


def sample(logits):
    """The few of [length, vocabulary] that are recorded."""
    return np.asarray(logits)[[0, 23, 47], ::34]


def edit_json(path, **changes):
    write_json(path, json.loads(path.read_text()) | changes)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
