"""Trainer with LoRA on a small Llama, on whatever `import torch` gives. It prints each step's loss
and the trained model's logits as JSON, and leaves checkpoints of steps 3 and 6 in FOLDER.

    python [-m ebbgrad] training.py FOLDER [CHECKPOINT TO RESUME FROM]
"""

import json
import sys

import architectures
import peft
import torch
import transformers


def main(folder, checkpoint=None):
    config = peft.LoraConfig(r=4, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM")
    model = peft.get_peft_model(architectures.build("causal", "llama"), config)
    architectures.set_weights(model)
    rows = architectures.draws("rows").randint(3, 99, (24, 11)).tolist()
    arguments = transformers.TrainingArguments(
        folder,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        train_sampling_strategy="sequential",  # since the libraries shuffle differently
        learning_rate=1e-2,
        warmup_steps=1,
        max_steps=6,
        save_steps=3,
        logging_steps=1,
        disable_tqdm=True,
    )
    data = [{"input_ids": row, "labels": row} for row in rows]
    trainer = transformers.Trainer(model, arguments, train_dataset=data, eval_dataset=data[:5])
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train(resume_from_checkpoint=checkpoint)
    losses = [row["loss"] for row in trainer.state.log_history if "loss" in row]
    logits = architectures.sketch("logits", model(torch.tensor(rows[:1])).logits)
    print(json.dumps([*losses, trainer.evaluate()["eval_loss"], *logits]))


if __name__ == "__main__":
    main(*sys.argv[1:])
