import copy
import pickle

import numpy as np
import pytest

import ebbgrad as eb
from ebbgrad import _core
from ebbgrad.nn import functional as F

CUBE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def test_every_registered_op_is_a_function_and_a_method():
    ops = _core.list_ops()
    assert len(ops) > 30
    for name, inputs, in_place in ops:
        assert callable(getattr(eb, name))
        assert not inputs or (hasattr(eb.Tensor, name) and hasattr(F, name))
        written_in_python = name == "detach" or name + "_" in eb._functions.METHODS
        assert hasattr(eb.Tensor, name + "_") == (bool(in_place) or written_in_python)


def test_operators_take_numbers_on_either_side():
    x = eb.tensor([1.0, 2.0])
    assert ((1 - x * 3 + x) / 4).tolist() == [-0.25, -0.75]
    assert (-(np.float32(8) / x) @ x).item() == -16
    assert ((x == 2).tolist(), (x != 2).tolist()) == ([False, True], [True, False])
    alias = x
    x += 1
    assert alias is x and alias.tolist() == [2, 3]
    assert (x == "text") is False
    with pytest.raises(TypeError):
        x + "text"


@pytest.mark.parametrize(
    ("dtype", "number", "expected"),
    [
        (eb.int32, 2, eb.int32),
        (eb.int64, 2.0, eb.float32),
        (eb.uint8, True, eb.uint8),
        (eb.bool, True, eb.bool),
        (eb.bool, 2, eb.int64),
        (eb.float64, 2, eb.float64),
    ],
)
def test_a_python_number_promotes_as_in_pytorch(dtype, number, expected):
    assert (eb.ones(2, dtype=dtype) * number).dtype is expected


def test_numbers_keep_their_digits():
    assert (eb.tensor(2**62) + 1).item() == 2**62 + 1
    assert eb.full((1,), 2**62 + 1).item() == 2**62 + 1
    assert (eb.ones(1, dtype=eb.float64) * 0.1).item() == 0.1
    assert (eb.tensor([150], dtype=eb.uint8) / 300).item() == 0.5


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (3, eb.int64),
        ([[1, 2.5]], eb.float32),
        ([True], eb.bool),
        ([], eb.float32),
        ([[], []], eb.float32),
        (range(3), eb.int64),
        (np.float64(2), eb.float64),
        ([np.ones(2), np.zeros(2)], eb.float64),
        (np.arange(3, dtype=">i4")[::-1], eb.int32),
    ],
)
def test_tensor_copies_data_and_finds_its_dtype(data, dtype):
    x = eb.tensor(data)
    assert (x.dtype, x.shape, x.tolist()) == (dtype, np.shape(data), np.array(data).tolist())


def test_factories_take_pytorchs_arguments():
    assert eb.zeros(2, 3).shape == eb.ones((2, 3)).shape == eb.rand(size=[2, 3]).shape == (2, 3)
    assert eb.randn(2, dtype=eb.double, requires_grad=True, device="cpu").requires_grad
    assert set(eb.randint(3, (99,)).tolist()) == {0, 1, 2}
    assert set(eb.randint(low=4, high=6, size=(99,)).tolist()) == {4, 5}
    assert eb.full_like(eb.tensor([1]), 7).tolist() == [7]
    eb.manual_seed(5)
    first = eb.randperm(9).tolist()
    eb.manual_seed(5)
    assert eb.randperm(9).tolist() == first


@pytest.mark.parametrize(
    "index",
    [
        1,
        (-1, 2, -3),
        (slice(None), slice(1, None), slice(None, None, 2)),
        (..., 1),
        (None, 0, ..., None),
        (slice(5, 1),),
        (),
        [1, -2, 1],
        (slice(None), [[0, 2], [-1, 1]]),
        (..., np.array([3])),
        [],
    ],
)
def test_indexing_and_its_gradient(index):
    x = eb.tensor(CUBE, requires_grad=True)
    picked = x[index]
    np.testing.assert_array_equal(picked.detach().numpy(), CUBE[index], strict=True)
    picked.sum().backward()
    expected = np.zeros_like(CUBE)
    np.add.at(expected, index, 1)
    np.testing.assert_array_equal(x.grad.numpy(), expected)


def test_assignment_writes_through_and_is_differentiated():
    w = eb.tensor([1.0, 2.0], requires_grad=True)
    x = eb.zeros(3, 2)
    x[0] = w * 3
    x[1:, 1] = 5
    x[2] += w
    assert x.tolist() == [[3, 6], [0, 5], [1, 7]]
    x.sum().backward()
    assert w.grad.tolist() == [4, 4]


def test_methods_follow_pytorch():
    x = eb.tensor(CUBE)
    assert x.sum(dim=(0, 2)).tolist() == CUBE.sum((0, 2)).tolist()
    assert eb.mean(input=x, dim=-1, keepdim=True).shape == (2, 3, 1)
    assert (x.argmax().item(), x.view(-1, 4).T.stride(), len(x), x.size(-1)) == (23, (1, 4), 2, 4)
    assert [row.shape for row in x] == [(3, 4)] * 2
    assert f"{x.mean():.1f}" == "11.5"
    assert (
        repr(eb.ones(1, requires_grad=True))
        == "tensor([1.], shape=[1], dtype=float32, requires_grad=True)"
    )
    assert x.to(eb.float32) is x and x.long().dtype is eb.int64
    assert eb.linalg.matmul(x, x.transpose(1, 2)).tolist() == (CUBE @ CUBE.mT).tolist()


@pytest.mark.parametrize(
    ("error", "phrase", "action"),
    [
        (RuntimeError, r"\[2, 3\].*\[4, 5\]", lambda: eb.ones(2, 3) @ eb.ones(4, 5)),
        (RuntimeError, "int64", lambda: eb.tensor([1]).mean()),
        (RuntimeError, "use reshape", lambda: eb.ones(2, 3).t().view(-1)),
        (RuntimeError, "one element", lambda: bool(eb.ones(2))),
        (RuntimeError, "CPU only", lambda: eb.ones(1, device="cuda")),
        (IndexError, "out of range", lambda: eb.ones(2)[2]),
        (IndexError, "out of range", lambda: eb.ones(2)[[-3]]),
        (IndexError, "too many", lambda: eb.ones(2)[0, 0]),
        (ValueError, "outside 0 to 1", lambda: F.dropout(eb.ones(1), 2)),
        (ValueError, "not positive", lambda: eb.ones(2)[::-1]),
        (ValueError, "one length", lambda: eb.tensor([[1], [1, 2]])),
        (MemoryError, "bytes", lambda: eb.ones(2**44)),
        (OverflowError, "overflow", lambda: eb.ones(2**40, 2**40)),
        (OverflowError, "not exact", lambda: eb.arange(2**53, 2**53 + 3)),
        (OSError, "No such file", lambda: eb.io.load_idx("/no/such/file")),
        (TypeError, "must be a Tensor", lambda: eb.relu([1.0])),
        (TypeError, "must be an int", lambda: eb.ones(2).transpose(0.0, 0)),
        (TypeError, "dim", lambda: eb.ones(2).softmax()),
        # An argument that we lack is never ignored.
        (RuntimeError, "written", lambda: eb.add(eb.ones(1), 1, out=eb.ones(1).long())),
        (TypeError, "colour", lambda: eb.ones(1, colour=None)),
        (NotImplementedError, "sparse", lambda: F.embedding(eb.ones(1), eb.ones(1), sparse=True)),
        (NotImplementedError, "differ", lambda: eb.optim.Adam([eb.ones(1)], differentiable=True)),
    ],
)
def test_errors_are_fitting_exceptions_and_the_next_op_works(error, phrase, action):
    with pytest.raises(error, match=phrase):
        action()
    assert eb.ones(2).sum().item() == 2


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_equal_and_independent(duplicate):
    for dtype in (eb.float32, eb.float64, eb.int64, eb.int32, eb.uint8, eb.bool):
        for x in (
            eb.tensor(CUBE, dtype=dtype)[:, 1].t(),
            eb.ones((), dtype=dtype),
            eb.ones(0, 2, dtype=dtype),
        ):
            twin = duplicate(x)
            assert (twin.dtype, twin.shape, twin.tolist()) == (dtype, x.shape, x.tolist())
            before = x.tolist()
            twin.zero_()
            assert x.tolist() == before
    parameter = duplicate(eb.nn.Parameter(eb.ones(1)))
    assert type(parameter) is eb.nn.Parameter and parameter.requires_grad and parameter.is_leaf
