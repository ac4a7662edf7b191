"""The workloads, the example and the manual."""

import gzip
import json
import re
import struct
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import tokenizers


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize(
    "workload", ["mlp", "cnn", "resnet", "gpt", "lora", "lstm", "pinn", "tiny"]
)
def test_the_benchmark_runs_a_workload_from_every_host(root, workload):
    command = [
        root / "build/bench/bench-memory",
        "--json",
        "--workload",
        workload,
        "--steps=2",
        "--host",
    ]
    rows = {host: json.loads(output_of(*command, host)) for host in ("c", "python", "lua")}
    assert [row["host"] for row in rows.values()] == list(rows)
    assert rows["lua"]["loss"] == rows["c"]["loss"]
    assert isinstance(rows["python"]["loss"], float)


def test_the_example_trains(root, tmp_path):
    for part in ("train", "t10k"):
        for name, sizes, count in (("images-idx3", (5, 28, 28), 5 * 784), ("labels-idx1", (5,), 5)):
            header = struct.pack(f">I{len(sizes)}I", 0x800 + len(sizes), *sizes)
            (tmp_path / f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(header + bytes(count)))
    script = root / "examples/python/fashion_mnist.py"
    assert "test accuracy 100.0%" in output_of(
        sys.executable, script, "--data", tmp_path, "--epochs", "5"
    )


def write_tiny_gpt2(folder):
    """In the published layout, where a linear weight is [in, out]."""
    shapes = {"wte.weight": (3, 8), "wpe.weight": (6, 8)}
    for name, shape in {
        "ln_f": (8,),
        "h.0.ln_1": (8,),
        "h.0.ln_2": (8,),
        "h.0.attn.c_attn": (8, 24),
        "h.0.attn.c_proj": (8, 8),
        "h.0.mlp.c_fc": (8, 32),
        "h.0.mlp.c_proj": (32, 8),
    }.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    random = np.random.default_rng(0)
    weights = {
        f"transformer.{name}": random.normal(0, 0.5, shape).astype("f2")
        for name, shape in shapes.items()
    }
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    config = {
        "vocab_size": 3,
        "n_positions": 6,
        "n_embd": 8,
        "n_head": 2,
        "n_layer": 1,
    }
    (folder / "config.json").write_text(json.dumps(config))
    tokenizers.Tokenizer(tokenizers.models.BPE({"a": 0, "b": 1, "é": 2}, [])).save(
        str(folder / "tokenizer.json")
    )


def test_the_lora_example_learns_from_a_folder_and_saves_an_adapter(root, tmp_path):
    write_tiny_gpt2(tmp_path)
    (tmp_path / "text").write_text("abé" * 9, encoding="utf-8-sig")
    options = [
        "--model",
        tmp_path,
        "--output",
        tmp_path / "out",
        "--steps",
        "60",
        "--rank",
        "4",
        "--lr",
        "0.05",
    ]
    report = output_of(
        sys.executable, root / "examples/python/gpt2_lora.py", tmp_path / "text", *options
    )
    first, *_, last = map(float, re.findall(r"loss (\S+)", report))
    assert last < 0.7 * first
    adapter = safetensors.numpy.load_file(tmp_path / "out/adapter_model.safetensors")
    name = "base_model.model.transformer.h.0.attn.c_attn.lora_{}.weight".format
    assert {key: x.shape for key, x in adapter.items()} == {name("A"): (4, 8), name("B"): (24, 4)}


def test_the_lora_example_names_the_byte_that_is_not_utf_8(root, tmp_path):
    write_tiny_gpt2(tmp_path)
    (tmp_path / "text").write_bytes("abé".encode() * 9 + b"\xc3")
    command = [sys.executable, root / "examples/python/gpt2_lora.py", "text", "--model", "."]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1 and result.stderr.endswith("not UTF-8 text, from byte 36 on\n")
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("python.md", "peak_bytes"),
        ("files.md", "3"),
        ("alias.md", "torch.float32"),
        ("weights.md", "ile-backed"),
        ("measuring.md", "The budget is"),
        ("memory.md", "dropped"),
        ("programs.md", "[?, 2]"),
    ],
)
def test_the_manuals_code_runs(root, run_python, monkeypatch, tmp_path, page, printed):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (root / "docs" / page).read_text(), re.DOTALL)
    assert printed in run_python("".join(blocks))
