"""Runs published models on whatever `import torch` gives. It prints as architectures.py does,
with the tokens that each generates and the labels that each pipeline gives.

    python [-m ebbgrad] pretrained.py [--float64] [NAME...]
"""

import numpy as np
import torch
import transformers
from architectures import draws, normal, print_lines, sketches_of
from PIL import Image

PROMPTS = ["translate English to German: The house is wonderful.", "The capital of France is"]
MODELS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "AutoModelForCausalLM",
    "google-bert/bert-base-uncased": "AutoModelForMaskedLM",
    "google-t5/t5-small": "AutoModelForSeq2SeqLM",
    "google/vit-base-patch16-224": "AutoModelForImageClassification",
    "openai/whisper-tiny": "AutoModelForSpeechSeq2Seq",
    "timm/resnet18.a1_in1k": "AutoModelForImageClassification",
}
PIPELINES = {
    "text-classification": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "image-classification": "google/vit-base-patch16-224",
}


def classify(task):
    blocks = draws("blocks").randint(0, 255, (10, 13, 3), dtype=np.uint8)
    image = Image.fromarray(blocks.repeat(30, 0).repeat(30, 1))
    subject = image if task.startswith("image") else "A fine film."
    rows = transformers.pipeline(task, PIPELINES[task])(subject, top_k=2)
    return {
        "outputs": {"scores": [row["score"] for row in rows]},
        "gradients": {},
        "choices": [row["label"] for row in rows],
    }


def inputs_for(name, model, dtype):
    if model.main_input_name == "pixel_values":
        images = torch.tensor(normal("images", (2, 3, 224, 224)), dtype=dtype)
        return {"pixel_values": images}, torch.tensor([1, 2])
    batch = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")(
        PROMPTS, return_tensors="pt", padding=True
    )
    if model.main_input_name == "input_features":
        sound = torch.tensor(normal("mel", (2, 80, 3000)) / 3, dtype=dtype)
        return {"input_features": sound}, batch["input_ids"]
    return batch, batch["input_ids"]


def describe(name, dtype):
    if name in PIPELINES:
        return classify(name)
    model = getattr(transformers, MODELS[name]).from_pretrained(name, dtype=dtype)
    inputs, labels = inputs_for(name, model, dtype)
    result = model(**inputs, labels=labels)
    choices = [
        model.generate(**inputs, max_new_tokens=16, num_beams=beams, do_sample=False).tolist()
        for beams in (1, 3)
        if model.can_generate()
    ]
    return {**sketches_of(model, result.logits, result.loss), "choices": choices}


if __name__ == "__main__":
    print_lines(describe, [*MODELS, *PIPELINES])
