"""transformers, peft, accelerate, timm and torchvision under the alias, against stored answers."""

import json

import pytest
from sketches import ALIAS, HERE, fault, read, run


def test_architectures_match_pytorch():
    expected = read((HERE / "architectures.jsonl").read_text())
    actual = read(run(ALIAS, "architectures.py", *expected))
    assert [fault(row, actual[name]) for name, row in expected.items()] == [None] * 5


def test_trainer_with_lora_follows_pytorch_and_resumes(tmp_path):
    whole = json.loads(run(ALIAS, "training.py", tmp_path))
    assert whole == pytest.approx(json.loads((HERE / "training.json").read_text()), rel=1e-4)
    resumed = run(ALIAS, "training.py", tmp_path / "again", tmp_path / "checkpoint-3")
    assert json.loads(resumed) == whole


def test_a_torchvision_model_learns_from_a_folder(tmp_path):
    losses = json.loads(run(ALIAS, "images.py", tmp_path))
    assert min(losses[3:]) < losses[0] / 3


def test_a_model_beyond_the_budget_streams_from_its_file(tmp_path):
    """Its 14 MiB of weights give the same tokens and gradients in 6 MiB."""
    run(ALIAS, "streaming.py", "save", tmp_path)
    free = run(ALIAS, "streaming.py", "use", tmp_path)
    assert run([*ALIAS, "--budget", "6M"], "streaming.py", "use", tmp_path) == free
    assert (tmp_path / "model.safetensors").stat().st_size > 14 << 20
