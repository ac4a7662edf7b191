"""The extension's fast paths give what NumPy does."""

import random

import numpy as np
import pytest

import ebbgrad as eb


def test_plain_indices():
    draw, array = random.Random(0), np.arange(120.0).reshape(2, 3, 4, 5)
    bounds = [None, None, -7, -2, 0, 1, 3, 2**70, -(2**63)]
    for _ in range(2000):
        cuts = [
            slice(draw.choice(bounds), draw.choice(bounds), draw.choice([None, 2])) for _ in "ab"
        ]
        index = tuple(draw.choices([None, ..., -3, 0, 1, *cuts], k=draw.randint(0, 5)))
        x = eb.tensor(array, requires_grad=draw.random() < 0.5)
        try:
            expected = array[index]
        except IndexError:
            with pytest.raises(IndexError):
                x[index]
            continue
        assert (x[index].shape, x[index].tolist()) == (expected.shape, expected.tolist())
        assert x[index].requires_grad == x.requires_grad


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (1.5, eb.float32),
        (True, eb.bool),
        ([[True, 2**62 + 1], (0, -3)], eb.int64),
        ([[1, 2], [True, 0.5]], eb.float32),
        ([[], []], eb.float32),
    ],
)
def test_nested_numbers(data, dtype):
    x = eb.tensor(data)
    assert (x.dtype, x.tolist(), x.numel()) == (dtype, np.array(data).tolist(), np.size(data))
    for name in ("float64", "bool", "int64"):
        assert eb.tensor(data, dtype=getattr(eb, name)).tolist() == np.array(data, name).tolist()
    with eb.device("meta"):
        assert eb.tensor(data).is_meta
        assert not x.new_zeros(2).is_meta


@pytest.mark.parametrize("data", [[[1], [2, 3]], [1, [2]], [[1], 2]])
def test_ragged_lists_are_refused(data):
    with pytest.raises(ValueError, match="one length"):
        eb.tensor(data)
