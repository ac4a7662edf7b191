"""Builds small models of transformers' and timm's architectures on whatever `import torch` gives,
and prints a line of JSON for each: a sketch of its output and of every gradient.

    python [-m ebbgrad] architectures.py [--float64] [NAME...]

A name is a task and a model type, such as causal/llama, or timm/resnet18.
"""

import json
import sys
import traceback
import warnings
import zlib

import numpy as np
import torch

ARCHITECTURES = {
    "causal": """llama mistral qwen2 qwen3 gemma gemma2 gemma3_text phi phi3 gpt2 gpt_neox gptj opt
        bloom falcon olmo2 cohere granite starcoder2 stablelm smollm3 mpt xglm
        mixtral qwen2_moe qwen3_moe olmoe granitemoe gpt_oss deepseek_v3 phimoe
        mamba mamba2 falcon_mamba jamba qwen3_next recurrent_gemma lfm2""",
    "masked": "bert roberta distilbert albert electra deberta-v2 modernbert mpnet",
    "seq2seq": "t5 mt5 bart marian pegasus switch_transformers",
    "speech": "whisper",
    "audio": "wav2vec2 hubert",
    "image": "vit beit dinov2 swin convnext resnet segformer",
    "timm": """resnet18 test_vit test_convnext test_efficientnet test_nfnet test_byobnet
        test_mambaout mobilenetv3_small_050 regnety_002""",
}

# Each setting under all the names that configurations give it.
SMALL = {
    "hidden_size d_model n_embd dim embedding_size lru_width attention_hidden_size": 32,
    "pooler_hidden_size hidden_size_per_layer_input": 32,
    "intermediate_size d_ff ffn_dim hidden_dim encoder_ffn_dim decoder_ffn_dim": 64,
    "moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size": 24,
    "num_hidden_layers n_layer n_layers num_layers": 4,
    "encoder_layers decoder_layers num_decoder_layers": 2,
    "num_attention_heads n_head n_heads num_heads attention_heads linear_num_value_heads": 4,
    "encoder_attention_heads decoder_attention_heads": 4,
    "num_key_value_heads linear_num_key_heads": 2,
    "head_dim d_kv qk_rope_head_dim qk_nope_head_dim v_head_dim rotary_dim": 8,
    "linear_key_head_dim linear_value_head_dim kv_lora_rank q_lora_rank": 8,
    "state_size mamba_d_state chunk_size mamba_chunk_size sliding_window": 8,
    "num_experts num_local_experts n_routed_experts": 4,
    "num_experts_per_tok attn_layer_period": 2,
    "n_group topk_group n_groups first_k_dense_replace attn_layer_offset": 1,
    "vocab_size decoder_vocab_size vocab_size_per_layer_input": 99,
    "pad_token_id bos_token_id eos_token_id": 1,
    "max_source_positions": 16,
}
SPECIAL = {
    "mamba2": {"num_heads": 8},
    "deepseek_v3": {"num_key_value_heads": 4},
    "switch_transformers": {"num_sparse_encoder_layers": 2, "num_sparse_decoder_layers": 1},
    "wav2vec2": {"conv_dim": (16,) * 7},
    "hubert": {"conv_dim": (16,) * 7},
    "swin": {"embed_dim": 12, "depths": (2, 2), "num_heads": (2, 3), "window_size": 4},
    "convnext": {"hidden_sizes": (8, 16, 24, 32), "depths": (1, 1, 2, 1)},
    "resnet": {"hidden_sizes": (8, 16, 24, 32), "depths": (1, 1, 2, 1)},
}
AUTO_CLASSES = {
    "causal": "AutoModelForCausalLM",
    "masked": "AutoModelForMaskedLM",
    "seq2seq": "AutoModelForSeq2SeqLM",
    "speech": "AutoModelForSpeechSeq2Seq",
    "audio": "AutoModelForCTC",
    "image": "AutoModelForImageClassification",
}
MOST_PARAMETERS = 50_000_000


def draws(name):
    """The same numbers for both libraries, whose own generators differ."""
    return np.random.RandomState(zlib.crc32(name.encode()))


def normal(name, shape):
    return np.asarray(draws(name).standard_normal(tuple(shape)), dtype=np.float32)


def small_config(kind):
    import transformers

    full = transformers.AutoConfig.for_model(kind)
    settings = {
        name: value
        for names, value in {**SMALL, "image_size": 64}.items()
        for name in names.split()
        if isinstance(vars(full).get(name), int)
    }
    return type(full)(**{**settings, "decoder_start_token_id": 1, **SPECIAL.get(kind, {})})


def build(task, kind):
    if task == "timm":
        import timm

        return timm.create_model(kind, num_classes=5)
    import transformers

    return getattr(transformers, AUTO_CLASSES[task]).from_config(small_config(kind))


def set_weights(model):
    for name, parameter in model.named_parameters():
        noise = normal(name, parameter.shape)
        if parameter.dim() > 1:
            noise /= np.sqrt(noise[0].size, dtype=np.float32)
        else:
            noise = noise / 10 + name.endswith(("weight", "gamma", "scale"))
        with torch.no_grad():
            parameter.copy_(torch.as_tensor(noise))


def run(model, task, dtype):
    """The logits and the loss, for a batch of two with padding."""

    def signal(*shape):
        return torch.tensor(normal("signal", (2, *shape)), dtype=dtype)

    ids, labels = (torch.tensor(draws(x).randint(3, 99, (2, 13))) for x in ("ids", "labels"))
    mask = torch.tensor([[1] * 13, [1] * 10 + [0] * 3])
    classes = torch.tensor([1, 0])
    if task == "timm":
        logits = model(signal(*model.default_cfg["input_size"]))
        return logits, torch.nn.functional.cross_entropy(logits, classes)
    if task == "image":
        side = getattr(model.config, "image_size", 64)
        side = (side, side) if isinstance(side, int) else side
        result = model(signal(3, *side), labels=classes)
    elif task == "speech":
        result = model(signal(80, 32), labels=labels)
    elif task == "audio":
        result = model(signal(4000), labels=labels[:, :4])
    else:
        result = model(input_ids=ids, attention_mask=mask, labels=labels)
    return result.logits, result.loss


def sketch(name, tensor):
    """The norm and three random projections. An error moves a projection by about its own norm."""
    values = tensor.detach().double().numpy().ravel()
    signs = draws(name).randint(0, 2, (3, values.size), dtype=np.int8) * 2 - 1
    return [float(f"{x:.7g}") for x in (np.linalg.norm(values), *(signs @ values))]


def sketches_of(model, logits, loss):
    loss.backward()
    gradients = {key: x.grad for key, x in model.named_parameters() if x.grad is not None}
    return {
        "outputs": {"logits": sketch("logits", logits), "loss": sketch("loss", loss)},
        "gradients": {key: sketch(key, x) for key, x in gradients.items()},
    }


def describe(name, dtype):
    task, kind = name.split("/")
    with torch.device("meta"):
        count = sum(x.numel() for x in build(task, kind).parameters())
    if count > MOST_PARAMETERS:
        raise ValueError(f"{name} has {count} parameters: add its settings to SMALL")
    model = build(task, kind).eval().to(dtype)
    set_weights(model)
    return sketches_of(model, *run(model, task, dtype))


def print_lines(describe, listed):
    warnings.simplefilter("ignore")
    names = [argument for argument in sys.argv[1:] if argument != "--float64"]
    for name in names or listed:
        try:
            result = describe(name, torch.float64 if "--float64" in sys.argv else torch.float32)
        except Exception:
            result = {"error": traceback.format_exc(limit=-3)}
        print(json.dumps({"name": name, **result}), flush=True)


if __name__ == "__main__":
    print_lines(
        describe, [f"{task}/{x}" for task, kinds in ARCHITECTURES.items() for x in kinds.split()]
    )
