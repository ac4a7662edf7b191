"""Saves a Llama with random weights, or generates with it and takes a gradient of LoRA.

python -m ebbgrad streaming.py (save | use) FOLDER
"""

import sys

import peft
import torch
import transformers

action, folder = sys.argv[1:]
torch.manual_seed(0)
if action == "save":
    config = transformers.LlamaConfig(
        vocab_size=512,
        hidden_size=256,
        intermediate_size=512,
        num_hidden_layers=6,
        num_attention_heads=4,
        tie_word_embeddings=True,
    )
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
else:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    ids = torch.randint(512, (1, 24))
    print(model.generate(ids, max_new_tokens=4, do_sample=False).tolist())
    model = peft.get_peft_model(model, peft.LoraConfig(target_modules=["q_proj"]))
    model(ids, labels=ids).loss.backward()
    print([x.grad.norm().item() for x in model.parameters() if x.requires_grad])
