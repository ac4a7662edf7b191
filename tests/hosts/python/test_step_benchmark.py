"""memory.benchmark, and `ebb bench`."""

import json
import os
import queue
import random
import signal
import subprocess
import time
from pathlib import Path

import numpy
import pytest

import ebbgrad as torch
from ebbgrad import nn
from ebbgrad.utils.data import DataLoader, TensorDataset

EBB = Path(__file__).parents[3] / "build" / "ebb"


def make_model():
    torch.manual_seed(0)
    blocks = [layer for _ in range(4) for layer in (nn.Linear(16, 16), nn.GELU())]
    return nn.Sequential(
        *blocks, nn.BatchNorm1d(16), nn.ReLU(True), nn.Dropout(0.1), nn.Linear(16, 1)
    )


class Training:
    """A step that changes tensors, Python's own objects, and three kinds of random state."""

    def __init__(self, workers=0):
        random.seed(1)
        self.model, self.noise, self.losses = make_model(), numpy.random.default_rng(2), []
        self.optimizer = torch.optim.AdamW(self.model.parameters())
        self.scheduler = torch.optim.lr_scheduler.StepLR(self.optimizer, 1, 0.5)
        data = TensorDataset(torch.randn(512 * 6, 16))
        self.batches = iter(DataLoader(data, 512, shuffle=True, num_workers=workers))

    def step(self):
        (x,) = next(self.batches)
        self.optimizer.zero_grad()
        loss = (self.model(x) - random.random() - self.noise.random()).square().mean()
        loss.backward()
        self.optimizer.step()
        self.scheduler.step()
        self.losses.append(loss.item())
        return loss

    def bits(self):
        tensors = [*self.model.state_dict().values(), *(p.grad for p in self.model.parameters())]
        tensors += [x for state in self.optimizer.state.values() for x in state.values()]
        return self.losses, [torch.as_tensor(x).numpy().tobytes() for x in tensors]


@pytest.mark.parametrize(("workers", "before"), [(0, 0), (0, 1), (1, 1)])
def test_training_afterwards_gives_the_same_bits(workers, before):
    plain = Training(workers)
    for _ in range(before + 3):
        plain.step()
    measured = Training(workers)
    for _ in range(before):
        measured.step()
    result = torch.memory.benchmark(measured.step, steps=3, budget="1G" if before else None)
    assert len(measured.optimizer.state) == before * len(list(measured.model.parameters()))
    for _ in range(3):
        measured.step()
    assert measured.bits() == plain.bits()
    assert {row.loss for row in result.rows} == {plain.losses[-1]}


def test_the_result_is_data_and_a_table():
    training = Training()
    result = torch.memory.benchmark(training.step, steps=3)
    assert result.keep.peak_bytes > result.lean.peak_bytes > result.budget.peak_bytes
    assert result.lean.time_over_lean == 1
    assert [line.split()[0] for line in str(result).splitlines()[:5]] == [
        *("mode", "keep", "flags", "lean", "budget")
    ]
    assert json.loads(result.json.splitlines()[3])["budget_bytes"] == result.budget.budget_bytes
    with torch.memory.budget(str(result).split()[-1].rstrip(".")):
        for _ in range(3):
            training.step()
    small = torch.memory.benchmark(training.step, steps=2, budget=1000).budget
    assert (small.fits, small.budget_bytes, small.peak_bytes) == (False, 1000, None)


def test_the_budget_has_room_for_the_previous_result():
    model = nn.Sequential(*[layer for _ in range(20) for layer in (nn.Linear(32, 32), nn.GELU())])
    optimizer, x = torch.optim.Adam(model.parameters()), torch.randn(256, 32)

    def step():
        optimizer.zero_grad()
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        return loss

    row = torch.memory.benchmark(step, steps=3).budget
    with torch.memory.budget(row.budget_bytes):
        for _ in range(3):
            loss = step()
    assert loss.item() == row.loss


def test_held_is_what_forward_left():
    weight = torch.ones(2, requires_grad=True)

    def forward():
        x = weight
        for _ in range(1000):
            x = x + 1
        return x.sum()

    row = torch.memory.benchmark(lambda: forward().backward(), steps=2, budget="1G").lean
    forward().backward()
    base = torch.memory.stats()["live_bytes"]
    loss = forward()
    assert row.held_bytes == pytest.approx(torch.memory.stats()["live_bytes"] - base, rel=0.01)
    del loss


def test_a_graph_from_before_is_still_good():
    weight = torch.ones(4, requires_grad=True)
    loss = weight.square().sum()
    result = torch.memory.benchmark(lambda: weight.detach().add_(1), steps=2, budget="1G")
    assert result.lean.loss is None
    loss.backward()
    assert weight.grad.tolist() == [2] * 4


def test_a_failure_or_an_interrupt_half_way_changes_nothing():
    plain = Training()
    plain.step()
    training, parent = Training(), os.getpid()

    def fail():
        training.step()
        raise KeyError("half way")

    def interrupt():
        training.step()
        os.kill(parent, signal.SIGINT)
        time.sleep(600)

    with pytest.raises(RuntimeError, match=r"KeyError at .*test_step_benchmark.py:\d+: 'half way'"):
        torch.memory.benchmark(fail)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            torch.memory.benchmark(interrupt)
    finally:
        signal.signal(signal.SIGINT, previous)
    training.step()
    assert training.bits() == plain.bits()


def test_what_cannot_be_measured_is_refused():
    with pytest.raises(RuntimeError, match="none of the other threads"):
        torch.memory.benchmark(queue.Queue().get, patience=0.3)
    with pytest.raises(TypeError, match="step is a function"):
        torch.memory.benchmark(3)
    with pytest.raises(ValueError, match="at least 2"):
        torch.memory.benchmark(print, steps=0)
    x = torch.ones(1, requires_grad=True)
    x.register_hook(lambda gradient: torch.memory.benchmark(print))
    with pytest.raises(ValueError, match="inside a backward"):
        x.sum().backward()


def test_file_backed_weights_are_not_copied(tmp_path):
    path = tmp_path / "weights.safetensors"
    torch.io.save_safetensors({str(n): torch.randn(256, 256) / 16 for n in range(16)}, path)
    weights = torch.io.load_safetensors(path, lazy=True)
    x = torch.randn(4, 256, requires_grad=True)

    def step():
        h = x
        for weight in weights.values():
            h = (h @ weight).tanh()
        h.sum().backward()

    before = torch.memory.stats()
    result = torch.memory.benchmark(step, steps=2)
    assert result.budget.budget_bytes - before["live_bytes"] < path.stat().st_size / 4
    assert torch.memory.stats()["read_bytes"] == before["read_bytes"]


def bench(folder, function, *options):
    x = torch.randn(512, 16)
    numpy.save(folder / "x.npy", x.numpy())
    torch.program.capture(function, [x]).save(folder / "program")
    command = [EBB, "bench", folder / "program", folder / "x.npy", "--steps", "2", *options]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize("training", [True, False])
def test_the_tool_trains_a_saved_model(tmp_path, training):
    model = make_model().train(training)
    assert "backward and SGD, for 12 of" in bench(tmp_path, model)
    keep, _, lean, budget = map(json.loads, bench(tmp_path, model, "--json").splitlines())
    assert keep["held_bytes"] > lean["held_bytes"] > budget["held_bytes"] > 0
    assert keep["loss"] == budget["loss"]
    assert (
        json.loads(bench(tmp_path, model, "--json", "--as-is").splitlines()[0])["held_bytes"] == 0
    )


@pytest.mark.parametrize("by_hand", [True, False])
def test_the_tool_runs_a_whole_step_as_it_is(tmp_path, by_hand):
    model = make_model()
    model[0].requires_grad_(False)
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.SGD(trained, lr=0.1)

    def step(x):
        loss = model(x).square().mean()
        loss.backward()
        if by_hand:
            with torch.no_grad():
                for weight in trained:
                    weight -= 0.1 * weight.grad
        else:
            optimizer.step()
        optimizer.zero_grad()
        return loss

    step(torch.randn(8, 16))
    assert "as it is" in bench(tmp_path, step)


def test_the_tool_goes_by_the_grad_mode_inside_the_program(tmp_path, capfd):
    model = make_model().eval()
    with torch.no_grad():
        assert "backward and SGD" in bench(tmp_path, model)
    assert "as it is" in bench(tmp_path, torch.no_grad()(model.forward))
    with pytest.raises(subprocess.CalledProcessError):
        bench(tmp_path, lambda x: model(x).argmax(1))
    assert "--as-is measures" in capfd.readouterr().err
