"""Trains the benchmark's workloads from equal weights, with dropout off, and compares each step's
loss and gradients: from PyTorch, from ebbgrad in Python, and from the twins in C."""

import importlib.util
import os
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

import ebbgrad

ROOT = Path(__file__).parents[2]
NAMES = ("mlp", "cnn", "resnet", "gpt", "lora", "lstm", "pinn", "tiny")


def build(lib, name):
    """Also gives the tensors of the batch, which the script keeps to itself."""
    spec = importlib.util.spec_from_file_location("models", ROOT / "bench/models.py")
    models, batch = importlib.util.module_from_spec(spec), []
    with mock.patch.dict(os.environ, LIB=lib.__name__):
        spec.loader.exec_module(models)
    from_numpy = lib.from_numpy
    with mock.patch.object(lib, "from_numpy", lambda x: batch.append(x) or from_numpy(x)):
        model, compute_loss, optimizer = models.WORKLOADS[name]()
    for module in model.modules():
        if isinstance(module, lib.nn.Dropout):
            module.p = 0.0
    return model, compute_loss, optimizer, batch


def prepare(name, folder):
    ebbgrad.manual_seed(1)
    model, _, _, batch = build(ebbgrad, name)
    ebbgrad.io.save_weights(model, folder / "weights.safetensors")
    for index, array in enumerate(batch):
        np.save(folder / f"batch{index}.npy", array)


def steps_in_python(lib, name, folder, count):
    model, compute_loss, optimizer, _ = build(lib, name)
    weights = ebbgrad.io.load_safetensors(folder / "weights.safetensors")
    model.load_state_dict({key: lib.from_numpy(x.numpy()) for key, x in weights.items()})
    for _ in range(count):
        optimizer.zero_grad()
        loss = compute_loss()
        loss.backward()
        gradients = {key: x.grad for key, x in model.named_parameters() if x.grad is not None}
        yield {key: x.detach().numpy().copy() for key, x in {"loss": loss, **gradients}.items()}
        optimizer.step()


def steps_in_c(name, folder, count):
    subprocess.run([ROOT / "build/tests/twin", name, str(count), folder], check=True)
    for step in range(count):
        results = ebbgrad.io.load_safetensors(folder / f"step{step}.safetensors")
        yield {key: x.numpy() for key, x in results.items()}


def distances(expected, actual):
    """The relative errors of the loss, and of all gradients as one vector."""
    assert expected.keys() == actual.keys()

    def relative(keys):
        error = sum(np.square(expected[key] - actual[key], dtype=float).sum() for key in keys)
        return (error / sum(np.square(expected[key], dtype=float).sum() for key in keys)) ** 0.5

    return relative(["loss"]), relative(expected.keys() - {"loss"})


def compare(torch, names, count=5):
    """In float32 a ReLU at 0 falls either way, and such differences grow from step to step. So the
    yardstick is how far PyTorch's two ways of computing drift from each other."""
    print(f"Relative distance from PyTorch at the first and the worst of {count} steps:")
    print("workload  from      loss     gradients  worst loss  worst gradients")
    agreed = True
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            prepare(name, folder)
            with torch.backends.mkldnn.flags(enabled=True):
                expected = list(steps_in_python(torch, name, folder, count))
            with torch.backends.mkldnn.flags(enabled=False):
                runs = {"PyTorch": list(steps_in_python(torch, name, folder, count))}
            runs["Python"] = steps_in_python(ebbgrad, name, folder, count)
            runs["C"] = steps_in_c(name, folder, count)
            found = {
                host: np.array(list(map(distances, expected, run))) for host, run in runs.items()
            }
        allowed = np.maximum([1e-5, 2e-3], 3 * found["PyTorch"].max(axis=0))
        for host, rows in found.items():
            fits = bool((rows <= allowed).all())
            agreed &= fits
            figures = "    ".join(f"{figure:.1e}" for figure in (*rows[0], *rows.max(axis=0)))
            print(f"{name:9} {host:8}  {figures}{'' if fits else '  too far'}", flush=True)
    return agreed
