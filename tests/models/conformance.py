"""Compares language models with transformers, PEFT and llama.cpp: tiny ones, and a real one."""

import argparse
import gc
import json
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import peft
import tiny
import torch
import transformers
from huggingface_hub import snapshot_download

# isort: split
# After PyTorch, which needs a newer libstdc++ than this would load.
import llama_cpp

import ebbgrad
from ebbgrad.models import LanguageModel, Tokenizer

ROOT = Path(__file__).parents[2]
ANSWERS = Path(__file__).with_name("answers.json")
STEPS, RATE = 20, 1e-3
TOLERANCE = 1e-3
# As a share of the logits' spread. llama.cpp rounds activations to 8 bits beside quantized weights.
QUANTIZED_TOLERANCE = 0.2
CHAT = [
    {"role": "user", "content": "Où est la gare? 駅はどこ 🚉"},
    {"role": "assistant", "content": " Over there.\n"},
    {"role": "user", "content": "In 2025?"},
]


def load_reference(model, adapter=None, **options):
    reference = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    return peft.PeftModel.from_pretrained(reference, adapter, **options) if adapter else reference


def reference_logits(ids, model, adapter=None):
    with torch.no_grad():
        return load_reference(model, adapter)(torch.tensor([ids])).logits[0].numpy()


def our_logits(ids, model, adapter=None):
    with ebbgrad.no_grad():
        return LanguageModel(model, adapter=adapter)(ebbgrad.tensor([ids]))[0].numpy()


def llama_cpp_logits(ids, model, adapter=None):
    float32 = llama_cpp.GGML_TYPE_F32
    llama = llama_cpp.Llama(
        str(model),
        lora_path=adapter and str(adapter),
        logits_all=True,
        type_k=float32,
        type_v=float32,
        verbose=False,
    )
    llama.eval(ids)
    return np.array(llama.scores[: len(ids)])


def reference_losses(ids, model, adapter):
    reference = load_reference(model, adapter, is_trainable=True)
    optimizer = torch.optim.AdamW(
        (p for p in reference.parameters() if p.requires_grad), RATE, weight_decay=0
    )
    losses, batch = [], torch.tensor([ids])
    for _ in range(STEPS):
        loss = reference(batch, labels=batch).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


def gap(ours, theirs):
    return float(np.abs(np.asarray(ours) - np.asarray(theirs)).max())


def compare_with_pytorch(model, ids, start, scratch, answers):
    """Gives each check's name, gap and bound, and leaves a trained adapter in `scratch`."""
    logits, adapted = reference_logits(ids, model), reference_logits(ids, model, start)
    yield "logits", gap(our_logits(ids, model), logits), TOLERANCE
    yield "logits with PEFT's adapter", gap(our_logits(ids, model, start), adapted), TOLERANCE

    lm, trained = LanguageModel(model, adapter=start), scratch / "trained"
    (scratch / "text.txt").write_text(tiny.TEXT)
    losses = reference_losses(lm.tokenizer.encode(tiny.TEXT), model, start)
    steps = lm.finetune(scratch / "text.txt", trained, steps=STEPS, lr=RATE)
    yield f"losses over {STEPS} steps", gap([step.loss for step in steps], losses), TOLERANCE
    ours = our_logits(ids, model, trained)
    yield "PEFT with our adapter", gap(ours, reference_logits(ids, model, trained)), TOLERANCE
    lm.export(scratch / "merged")
    yield (
        "transformers with our merged folder",
        gap(ours, reference_logits(ids, scratch / "merged")),
        TOLERANCE,
    )
    answers.update(
        logits=tiny.sample(logits), adapted=tiny.sample(adapted), losses=np.array(losses)
    )


def compare_with_llama_cpp(model, ids, scratch):
    ids, trained = ids[:24], scratch / "trained"  # within any sliding window
    ours = our_logits(ids, model, trained)
    base, merged, adapter = (scratch / f"{name}.gguf" for name in ("base", "merged", "adapter"))
    LanguageModel(model).export(base, type="f32")
    lm = LanguageModel(model, adapter=trained)
    lm.export(merged, type="f32")
    lm.export(adapter, adapter_only=True)
    yield "llama.cpp with our merged GGUF", gap(ours, llama_cpp_logits(ids, merged)), TOLERANCE
    yield "llama.cpp with our adapter", gap(ours, llama_cpp_logits(ids, base, adapter)), TOLERANCE
    for type in ("q8_0", "q4_0"):
        lm.export(merged, type=type)
        error = our_logits(ids, merged) - llama_cpp_logits(ids, merged)
        yield f"llama.cpp with our {type}", float(error.std() / ours.std()), QUANTIZED_TOLERANCE


def compare_tokenizers(model, scratch):
    text = "".join(page.read_text() for page in sorted(ROOT.glob("docs/*.md"))) + CHAT[0]["content"]
    theirs = transformers.PreTrainedTokenizerFast.from_pretrained(model)
    expected = theirs.encode(text, split_special_tokens=True)
    chat = theirs.apply_chat_template(CHAT, add_generation_prompt=True, return_dict=False)
    for name, path in (("tokenizer.json", model), ("GGUF's vocabulary", scratch / "base.gguf")):
        ours = Tokenizer(path)
        yield f"ids from {name}", ours.encode(text) != expected, 0
        yield f"chat from {name}", ours.encode_chat(CHAT, generation_prompt=True) != chat, 0
    llama = llama_cpp.Llama(str(scratch / "base.gguf"), vocab_only=True, verbose=False)
    yield "llama.cpp's ids from our GGUF", llama.tokenize(text.encode()) != expected, 0


def compare(name, scratch, answers):
    if name in tiny.CONFIGS:
        model, ids, size = tiny.save_model(scratch / "model", name), tiny.IDS, 0.3
    else:
        model = Path(
            name
            if Path(name).exists()
            else snapshot_download(name, allow_patterns=["*.json", "*.jinja", "*.safetensors"])
        )
        ids, size = Tokenizer(model).encode((ROOT / "README.md").read_text())[:512], 0.01
    start = tiny.save_adapter(scratch / "start", model, size=size)
    yield from compare_with_pytorch(model, ids, start, scratch, answers)
    yield from compare_with_llama_cpp(model, ids, scratch)
    yield from compare_tokenizers(model, scratch)


def main():
    parser = argparse.ArgumentParser("./dev conformance models", description=__doc__)
    usual = [*tiny.CONFIGS, "HuggingFaceTB/SmolLM2-135M-Instruct"]
    parser.add_argument(
        "names",
        nargs="*",
        metavar="MODEL",
        default=usual,
        help=f"a folder, a hub name, or one of {', '.join(tiny.CONFIGS)}",
    )
    parser.add_argument("--record", action="store_true", help=f"rewrite {ANSWERS.name}")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    silence = llama_cpp.llama_log_callback(lambda *_: None)
    llama_cpp.llama_log_set(silence, None)
    answers, failures = {}, 0
    for name in tiny.CONFIGS if arguments.record else arguments.names:
        print(name)
        with tempfile.TemporaryDirectory() as scratch:
            for check, difference, bound in compare(
                name, Path(scratch), answers.setdefault(name, {})
            ):
                failures += not difference <= bound
                print(
                    f"  {check:40}{difference:9.2g}{'' if difference <= bound else '  DIFFERS'}",
                    flush=True,
                )
    gc.collect()  # llama.cpp logs as it frees a model, so that must come before `silence` is freed
    if arguments.record:
        rounded = {
            name: {key: value.astype(float).round(5).tolist() for key, value in own.items()}
            for name, own in answers.items()
        }
        ANSWERS.write_text(
            "{\n"
            + ",\n".join(json.dumps({name: own})[1:-1] for name, own in rounded.items())
            + "\n}\n"
        )
    print(f"{failures} differences")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
