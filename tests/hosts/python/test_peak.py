"""The holders of the live bytes at their peak."""

import re

import pytest

import ebbgrad as torch
from ebbgrad import memory, nn

MIB = 1 << 20


@pytest.fixture
def watching():
    memory.reset_peak()
    memory.watch_peak()
    yield
    memory.watch_peak(False)


def read_report():
    text = memory.describe_peak()
    peak, counted, *_ = map(int, re.findall(r"\((\d+) bytes\)", text))
    holders = re.findall(r"%  (.*) \((\d+) bytes\)", text)
    return peak, counted, {name: int(count) for name, count in holders}


def gradients(budget):
    torch.manual_seed(0)
    model = nn.Sequential(*(layer for _ in range(12) for layer in (nn.Linear(64, 64), nn.Tanh())))
    with memory.budget(budget and memory.stats()["live_bytes"] + budget):
        model(torch.randn(4096, 64)).sum().backward()
    return [parameter.grad for parameter in model.parameters()]


@pytest.mark.parametrize("budget", [None, 8 * MIB])
def test_the_holders_add_up_to_nearly_the_peak(watching, budget):
    watched = gradients(budget)
    peak, counted, holders = read_report()
    assert peak == memory.stats()["peak_bytes"] and 0.98 * peak <= counted <= peak
    assert sum(holders.values()) == counted
    assert list(holders.values()) == sorted(holders.values(), reverse=True)
    assert holders["data saved for backward"] >= (1 if budget else 10) * MIB
    memory.watch_peak(False)
    assert all(map(torch.equal, watched, gradients(budget)))


def test_a_reset_starts_afresh_and_turning_it_off_keeps_the_count(watching):
    torch.ones(4 * MIB)
    memory.watch_peak(False)
    assert read_report()[2]["operands of the running op, and pinned tensors"] >= 16 * MIB
    memory.reset_peak()
    assert "were not counted" in memory.describe_peak()
    kept = torch.ones(MIB)
    memory.watch_peak()
    assert read_report()[1] == memory.stats()["live_bytes"] >= kept.nbytes
