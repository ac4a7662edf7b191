"""Budgets 1% apart: each gives the same bits, and none fails where a smaller one passes."""

import itertools

import pytest

import ebbgrad as eb
from ebbgrad import memory, nn
from ebbgrad.nn import functional as F


class UNet(nn.Module):
    def __init__(self, widths):
        super().__init__()

        def block(inputs, outputs):
            return nn.Sequential(
                nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(4, outputs), nn.SiLU()
            )

        self.down = nn.ModuleList(block(a, b) for a, b in itertools.pairwise((3, *widths)))
        self.up = nn.ModuleList(block(a + b, b) for a, b in itertools.pairwise(widths[::-1]))

    def forward(self, x):
        skips = []
        for block in self.down:
            x = block(F.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        skips.pop()
        for block in self.up:
            x = block(eb.cat([F.interpolate(x, scale_factor=2, mode="bilinear"), skips.pop()], 1))
        return x


class DenseNet(nn.ModuleList):
    def __init__(self, depth):
        super().__init__(nn.Linear(16 * (index + 1), 16) for index in range(depth))

    def forward(self, x):
        features = [x]
        for layer in self:
            features.append(layer(eb.cat(features, 1).tanh()))
        return features[-1]


def perceptron(depth):
    blocks = ((nn.Linear(16, 16), nn.LayerNorm(16), nn.GELU(), nn.Dropout()) for _ in range(depth))
    return nn.Sequential(*itertools.chain(*blocks))


@pytest.mark.parametrize(
    ("make", "size", "shape"),
    [
        (UNet, (8, 16), (6, 3, 32, 32)),
        (UNet, (4, 8, 16), (8, 3, 32, 32)),
        (UNet, (4, 4, 4, 4), (8, 3, 32, 32)),
        (DenseNet, 6, (1024, 16)),
        (perceptron, 12, (1024, 16)),
    ],
)
def test_a_sweep_has_no_gap(make, size, shape):
    model, x = make(size), eb.randn(shape)

    def step():
        eb.manual_seed(1)
        model.zero_grad()
        model(x).square().mean().backward()
        return next(model.parameters()).grad.tolist()

    def passes(budget):
        try:
            with memory.budget(int(budget)):
                assert step() == expected
        except eb.OutOfMemoryError:
            return False
        return True

    memory.reset_peak()
    expected, peak = step(), memory.stats()["peak_bytes"]
    outcomes = [passes(peak * 0.99**index) for index in range(160)]
    assert outcomes[0] and not outcomes[-1]
    assert outcomes == sorted(outcomes, reverse=True)
