"""Exported folders and GGUF files, read back by us and by the reference packages."""

import json

import gguf
import numpy as np
import pytest
import tiny
from safetensors.numpy import load_file

import ebbgrad
from ebbgrad.models import LanguageModel


def logits_of(model, adapter=None):
    return (
        LanguageModel(model, adapter=adapter)(ebbgrad.tensor([tiny.IDS[:24]]))[0].detach().numpy()
    )


def tensors_in(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def interleaved(rows, width=8):
    return rows.reshape(-1, 2, width // 2, rows.shape[-1]).swapaxes(1, 2).reshape(rows.shape)


@pytest.fixture
def adapter(model, tmp_path):
    return tiny.save_adapter(tmp_path / "adapter", model)


@pytest.mark.parametrize("name", tiny.CONFIGS)
def test_every_route_gives_the_same_logits(name, tmp_path):
    model = tiny.save_model(tmp_path / "model", name)
    adapter = tiny.save_adapter(tmp_path / "adapter", model)
    LanguageModel(model).export(base := tmp_path / "base.gguf")
    routes = [(model, "folder"), (model, "merged.gguf"), (base, "again.gguf")]
    for source, target in routes:
        LanguageModel(source, adapter=adapter).export(tmp_path / target)
    LanguageModel(base, adapter=adapter).save_adapter(tmp_path / "saved")
    results = [
        logits_of(base, adapter),
        logits_of(model, tmp_path / "saved"),
        *(logits_of(tmp_path / target) for _, target in routes),
    ]
    for logits in results:
        assert logits == pytest.approx(logits_of(model, adapter), abs=2e-4)


def test_a_folder_has_the_merged_weights_and_the_tokenizer(model, adapter, tmp_path):
    LanguageModel(model, adapter=adapter).export(out := tmp_path / "out")
    old, new, low = (
        load_file(path)
        for path in (
            model / "model.safetensors",
            out / "model.safetensors",
            adapter / "adapter_model.safetensors",
        )
    )
    name = "model.layers.1.mlp.up_proj"
    change = (
        low[f"base_model.model.{name}.lora_B.weight"]
        @ low[f"base_model.model.{name}.lora_A.weight"]
    )
    assert new[f"{name}.weight"] == pytest.approx(old[f"{name}.weight"] + 1.5 * change, abs=1e-6)
    assert set(new) == set(old) and new["model.embed_tokens.weight"].dtype == np.float16
    assert json.loads((out / "config.json").read_text())["dtype"] == "float32"
    assert (out / "tokenizer.json").read_bytes() == (model / "tokenizer.json").read_bytes()
    LanguageModel(model, adapter=adapter).export(out, type="f16")
    assert {x.dtype.name for x in load_file(out / "model.safetensors").values()} == {"float16"}


@pytest.mark.parametrize(
    ("type", "head"), [("f16", "F16"), ("bf16", "BF16"), ("q8_0", "Q8_0"), ("q4_0", "Q8_0")]
)
def test_gguf_has_llama_cpps_names_order_and_rounding(model, tmp_path, type, head):
    LanguageModel(model).export(tmp_path / "out.gguf", type=type)
    tensors, kind = tensors_in(tmp_path / "out.gguf"), gguf.GGMLQuantizationType[type.upper()]
    weight = load_file(model / "model.safetensors")["model.layers.1.self_attn.k_proj.weight"]
    assert (
        tensors["blk.1.attn_k.weight"].data.tobytes()
        == gguf.quantize(interleaved(weight).astype(np.float32), kind).tobytes()
    )
    assert [
        tensors[f"{name}.weight"].tensor_type.name for name in ("token_embd", "blk.0.ffn_norm")
    ] == [head, "F32"]
    LanguageModel(tmp_path / "out.gguf").export(tmp_path / "wide.gguf", type="f32")
    assert logits_of(tmp_path / "out.gguf") == pytest.approx(
        logits_of(tmp_path / "wide.gguf"), abs=2e-4
    )


def test_a_quantized_model_trains_as_its_dequantized_one_does(model, data, tmp_path):
    LanguageModel(model).export(tmp_path / "small.gguf", type="q4_0")
    LanguageModel(tmp_path / "small.gguf").export(tmp_path / "wide.gguf", type="f32")
    small, wide = (
        [step.loss for step in LanguageModel(tmp_path / name).finetune(data, lr=0.01)]
        for name in ("small.gguf", "wide.gguf")
    )
    assert small == pytest.approx(wide, abs=1e-3)


def test_rows_that_are_no_whole_blocks_stay_in_float16(tmp_path):
    LanguageModel(tiny.save_model(tmp_path, intermediate_size=48)).export(
        tmp_path / "out.gguf", type="q4_0"
    )
    tensors = tensors_in(tmp_path / "out.gguf")
    assert [tensors[f"blk.0.ffn_{name}.weight"].tensor_type.name for name in ("up", "down")] == [
        "Q4_0",
        "F16",
    ]


def test_a_large_matrix_is_merged_a_few_rows_at_a_time(tmp_path):
    model = tiny.save_model(
        tmp_path / "model",
        hidden_size=3000,
        head_dim=250,
        num_attention_heads=8,
        num_hidden_layers=1,
    )
    adapter = tiny.save_adapter(tmp_path / "adapter", model)
    lm = LanguageModel(model, adapter=adapter)
    with ebbgrad.memory.budget(
        ebbgrad.memory.stats()["live_bytes"] + (20 << 20)
    ):  # q_proj has 23 MiB
        lm.export(tmp_path / "out.gguf")
    assert logits_of(tmp_path / "out.gguf") == pytest.approx(logits_of(model, adapter), abs=1e-3)


def test_an_adapter_for_llama_cpp(ebb, model, adapter, tmp_path):
    ebb("export", model, "--adapter", adapter, "--adapter-only", "-o", out := tmp_path / "out.gguf")
    fields, tensors = gguf.GGUFReader(out).fields, tensors_in(out)
    keys = ("general.type", "general.architecture", "adapter.type", "adapter.lora.alpha")
    assert [fields[key].contents() for key in keys] == ["adapter", "llama", "lora", 6] and len(
        tensors
    ) == 28
    up = load_file(adapter / "adapter_model.safetensors")[
        "base_model.model.model.layers.0.self_attn.q_proj.lora_B.weight"
    ]
    assert np.array_equal(tensors["blk.0.attn_q.weight.lora_b"].data, interleaved(up))
    ebb.refuses("is an adapter", "generate", out, "a")


def test_an_export_overwrites_no_model_and_no_adapter(ebb, model, adapter, tmp_path):
    ebb("export", model, "-o", base := tmp_path / "base.gguf")
    other = tiny.save_model(tmp_path / "other", "llama3")
    (tmp_path / "own").mkdir()
    for name in ("own/merges.txt", "own.gguf"):
        (tmp_path / name).write_text("mine")
    ebb.refuses("name another", "export", model, "--adapter", adapter, "--adapter-only", "-o", base)
    for source, target in [
        (base, base),
        *(
            (model, each)
            for each in (model, adapter, other, tmp_path / "own", tmp_path / "own.gguf")
        ),
    ]:
        ebb.refuses("name another", "export", source, "--adapter", adapter, "-o", target)
    ebb.refuses("only be exported as GGUF", "export", base, "-o", tmp_path / "out")
    ebb.refuses(".gguf", "export", model, "--type", "q4_0", "-o", tmp_path / "out")
    ebb.refuses("none of f32", "export", model, "--type", "q3_k", "-o", base)
    huge = tiny.save_adapter(tmp_path / "huge", model, size=1e6)
    ebb.refuses(
        "not finite in float16", "export", model, "--adapter", huge, "--type", "f16", "-o", base
    )
    assert not (tmp_path / "out").exists() and logits_of(base) == pytest.approx(
        logits_of(model), abs=2e-4
    )


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("general.architecture", "gemma"),
        ("llama.expert_count", 8),
        ("llama.rope.dimension_count", 4),
        ("llama.rope.scaling.type", "longrope"),
    ],
)
def test_a_gguf_setting_that_is_not_implemented_is_named(model, tmp_path, key, value):
    LanguageModel(model).export(path := tmp_path / "out.gguf")
    contents = ebbgrad.io.load_gguf(path)
    ebbgrad.io.save_gguf(contents.tensors, path, contents.metadata | {key: value})
    with pytest.raises(NotImplementedError, match=key.removeprefix("llama.")):
        LanguageModel(path)
