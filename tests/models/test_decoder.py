"""The decoder, against the answers that conformance.py recorded from transformers and PEFT."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import tiny
from safetensors.numpy import load_file, save_file

import ebbgrad
from ebbgrad.models import LanguageModel
from ebbgrad.nn.functional import cross_entropy

ANSWERS = json.loads(Path(__file__).with_name("answers.json").read_text())


def logits_of(lm, ids=tiny.IDS):
    return lm(ebbgrad.tensor([ids]))[0].detach().numpy()


@pytest.mark.parametrize("name", tiny.CONFIGS)
def test_logits_and_training_are_those_of_transformers_and_peft(name, tmp_path):
    model, answers = tiny.save_model(tmp_path / "model", name), ANSWERS[name]
    lm = LanguageModel(model)
    assert tiny.sample(logits_of(lm)) == pytest.approx(np.array(answers["logits"]), abs=2e-4)
    lm.load_adapter(tiny.save_adapter(tmp_path / "start", model))
    assert tiny.sample(logits_of(lm)) == pytest.approx(np.array(answers["adapted"]), abs=2e-4)
    (tmp_path / "text").write_text(tiny.TEXT)
    steps = lm.finetune(tmp_path / "text", steps=20, lr=1e-3)
    assert [step.loss for step in steps] == pytest.approx(answers["losses"], abs=1e-4)


@pytest.mark.parametrize("name", tiny.CONFIGS)
def test_a_cache_changes_no_logit(name, tmp_path):
    lm = LanguageModel(tiny.save_model(tmp_path, name))
    ids, cache = ebbgrad.tensor([tiny.IDS, tiny.IDS[::-1]]), lm.cache(2, 64)
    cuts = [0, 20, 21, 30, 31, 32, 48]
    parts = [lm(ids[:, first:end], cache[..., :end, :]) for first, end in itertools.pairwise(cuts)]
    assert ebbgrad.cat(parts, 1).numpy() == pytest.approx(lm(ids).numpy(), abs=1e-4)


def test_opening_reads_and_draws_nothing(model):
    ebbgrad.manual_seed(0)
    expected, before = ebbgrad.rand(1).item(), ebbgrad.memory.stats()["read_bytes"]
    ebbgrad.manual_seed(0)
    parameters = dict(LanguageModel(model).named_parameters())
    assert ebbgrad.memory.stats()["read_bytes"] == before and ebbgrad.rand(1).item() == expected
    assert set(parameters) == set(load_file(model / "model.safetensors"))
    assert not any(parameter.requires_grad for parameter in parameters.values())


@pytest.mark.parametrize("trains_head", [False, True])
def test_the_chunked_loss_is_the_cross_entropy_of_the_logits(tmp_path, trains_head):
    model = tiny.save_model(tmp_path / "model", vocab_size=140_000)  # 64 rows to a chunk
    lm = LanguageModel(model, adapter=tiny.save_adapter(tmp_path / "start", model))
    next(lm.parameters()).requires_grad_(trains_head)
    trained = [parameter for parameter in lm.parameters() if parameter.requires_grad]
    ids = ebbgrad.tensor([tiny.IDS, tiny.IDS[::-1]])
    labels = ids.masked_fill(ids < 30, -100)
    expected = cross_entropy(lm(ids)[:, :-1].flatten(0, 1), labels[:, 1:].flatten())
    loss = lm.loss(ids, labels)
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    gradients = [ebbgrad.autograd.grad(3 * each, trained) for each in (loss, expected)]
    for ours, theirs in zip(*gradients, strict=True):
        assert ours.numpy() == pytest.approx(theirs.numpy(), abs=1e-4)


def test_the_loss_refuses_what_it_cannot_give(model):
    lm = LanguageModel(model)
    lm.add_adapter()
    with pytest.raises(RuntimeError, match="cannot be differentiated again"):
        lm.loss(tiny.IDS).backward(create_graph=True)
    with pytest.raises(ValueError, match="none counts"):
        lm.loss([5, 6], [5, -100])
    with pytest.raises(IndexError):
        lm.loss([5, 272])


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"model_type": "gemma"}, "gemma"),
        ({"hidden_act": "gelu"}, "hidden_act"),
        ({"rope_scaling": {"rope_type": "dynamic", "factor": 2}}, "dynamic"),
        (
            {"rope_scaling": {"rope_type": "linear", "factor": 2, "short_factor": [1]}},
            "short_factor",
        ),
        ({"rope_scaling": {"rope_type": "llama3", "factor": 2}}, "low_freq_factor"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"rope_interleaved": True}, "rope_interleaved"),
        ({"sliding_window": 8}, "sliding_window"),
        ({"layer_types": ["linear_attention", "full_attention"]}, "linear_attention"),
        ({"quantization_config": {"quant_method": "awq"}}, "quantization_config"),
        ({"auto_map": {"AutoModel": "own.Model"}}, "auto_map"),
        ({"final_logit_softcapping": 30.0}, "final_logit_softcapping"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "architectures"),
        ({"is_causal": False}, "is_causal"),
        ({"tie_word_embeddings": "yes"}, "tie_word_embeddings"),
        ({"tie_word_embeddings": False}, "lm_head.weight"),
        ({"num_hidden_layers": 1}, "model.layers.1"),
        ({"num_hidden_layers": 10**9}, "num_hidden_layers"),
        ({"num_key_value_heads": 3}, "must divide"),
        ({"hidden_size": 32.5}, "hidden_size"),
        ({"intermediate_size": 48}, "gate_proj"),
        ({"attention_bias": True}, "q_proj.bias"),
    ],
)
def test_a_setting_that_is_not_implemented_or_does_not_fit_is_named(tmp_path, changes, phrase):
    tiny.edit_json(tiny.save_model(tmp_path) / "config.json", **changes)
    with pytest.raises((RuntimeError, ValueError), match=phrase):
        LanguageModel(tmp_path)


def test_what_changes_no_result_is_accepted(model, tmp_path):
    tiny.save_model(
        tmp_path,
        torch_dtype="float16",
        use_cache=True,
        _name_or_path="x",
        rope_scaling=None,
        rope_interleaved=False,
    )
    (tmp_path / "config.json").write_bytes(
        b"\xef\xbb\xbf" + (tmp_path / "config.json").read_bytes()
    )
    weights = {
        name: x.astype(np.float64) for name, x in load_file(model / "model.safetensors").items()
    }
    weights["model.layers.0.self_attn.rotary_emb.inv_freq"] = np.ones(4, np.float32)
    weights["lm_head.weight"] = weights["model.embed_tokens.weight"]
    save_file(weights, tmp_path / "model.safetensors")
    assert logits_of(LanguageModel(tmp_path)) == pytest.approx(
        logits_of(LanguageModel(model)), abs=1e-4
    )


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"use_dora": True}, "use_dora"),
        ({"rank_pattern": {"q_proj": 2}}, "rank_pattern"),
        ({"modules_to_save": ["lm_head"]}, "modules_to_save"),
        ({"init_lora_weights": "pissa"}, "pissa"),
        ({"bias": "all"}, "bias"),
        ({"peft_type": "IA3"}, "IA3"),
        ({"r": 5}, "rank 5"),
    ],
)
def test_an_adapter_that_is_not_implemented_is_named_and_changes_nothing(
    model, tmp_path, changes, phrase
):
    lm = LanguageModel(model)
    with pytest.raises((RuntimeError, ValueError), match=phrase):
        lm.load_adapter(tiny.save_adapter(tmp_path, model, **changes))
    assert not any(parameter.requires_grad for parameter in lm.parameters())


def test_another_models_adapter_changes_nothing(model, tmp_path):
    lm, other = LanguageModel(model), tiny.save_model(tmp_path / "other", intermediate_size=96)
    with pytest.raises(RuntimeError, match="another model's"):
        lm.load_adapter(tiny.save_adapter(tmp_path / "start", other))
    assert np.array_equal(logits_of(lm), logits_of(LanguageModel(model)))


def test_rank_stabilized_and_partial_adapters_are_saved_as_they_act(model, tmp_path):
    start = tiny.save_adapter(tmp_path / "start", model, use_rslora=True, lora_alpha=3)
    plain = tiny.save_adapter(tmp_path / "plain", model)
    assert np.array_equal(
        *(logits_of(LanguageModel(model, adapter=each)) for each in (start, plain))
    )
    kept = {
        name: x
        for name, x in load_file(start / "adapter_model.safetensors").items()
        if "1.mlp.up" in name
    }
    save_file(kept, start / "adapter_model.safetensors")
    LanguageModel(model, adapter=start).save_adapter(tmp_path / "again")
    settings = json.loads((tmp_path / "again/adapter_config.json").read_text())
    assert (settings["target_modules"], settings["lora_alpha"]) == (
        ["model.layers.1.mlp.up_proj"],
        6,
    )
    assert set(load_file(tmp_path / "again/adapter_model.safetensors")) == set(kept)


def test_dropout_acts_only_in_training(tmp_path):
    lm = LanguageModel(tiny.save_model(tmp_path, attention_dropout=0.5))
    assert tiny.sample(logits_of(lm)) == pytest.approx(
        np.array(ANSWERS["llama"]["logits"]), abs=2e-4
    )
    greedy = lm.generate("a", tokens=20)
    assert not np.array_equal(logits_of(lm.train()), logits_of(lm))
    assert lm.generate("a", tokens=20) == greedy
