"""The tensor objects of a capture that eager code has as one: those of contiguous and of cond."""

import pytest

import ebbgrad as torch
from ebbgrad import autograd, cond
from ebbgrad.program import capture

RESHAPES_IN_PLACE = [
    lambda x: x.t_(),
    lambda x: x.unsqueeze_(0),
    lambda x: x.unsqueeze_(0).transpose_(0, 2).squeeze_(2),
    lambda x: x.resize_(2),
]


@pytest.mark.parametrize("change", RESHAPES_IN_PLACE)
@pytest.mark.parametrize("changed", [0, 1])
@pytest.mark.parametrize("make", [lambda x: x * 2, lambda x: (x * 2).t()])
def test_a_shape_changes_in_place_for_the_tensors_that_eager_code_has_as_one(make, changed, change):
    def function(x):
        first = make(x)
        both = first, first.contiguous().contiguous()
        change(both[changed])
        return both

    x = torch.randn(2, 3)
    if change is RESHAPES_IN_PLACE[-1]:  # it reads the storage, which a capture cannot
        with pytest.raises(RuntimeError):
            capture(function, x)
        return
    actual = capture(function, torch.ones(2, 3))(x)
    assert [y.tolist() for y in actual] == [y.tolist() for y in function(x)]


def test_detach_in_place_reaches_the_tensor_that_contiguous_returned_eagerly():
    w = torch.tensor([1.0, 2.0], requires_grad=True)

    def function(x):
        h = x * w
        h.contiguous().detach_()
        return (h * w).sum()

    capture(function, torch.ones(2))(torch.tensor([3.0, 4.0])).backward()
    assert w.grad.tolist() == [3, 8]


def test_channels_last_is_made_in_a_run_whose_input_lacks_it():
    def function(x):
        return x.contiguous(memory_format=torch.channels_last).permute(0, 2, 3, 1).view(-1)

    x = torch.randn(2, 3, 1, 2).expand(2, 3, 2, 2)
    example = torch.ones(2, 3, 2, 2).contiguous(memory_format=torch.channels_last)
    assert torch.equal(capture(function, example)(x), function(x))


@pytest.mark.parametrize("changed", [0, 1])
def test_no_shape_changes_in_place_where_a_branch_decides_which_tensors_are_one(changed):
    def function(x, branch):
        both = x, cond(x.sum() > 0, torch.neg, branch, (x,))
        both[changed].t_()
        return both

    with pytest.raises(RuntimeError, match="t_ of a tensor that a branch of cond returned"):
        capture(lambda x: function(x, lambda y: y), torch.ones(2, 3))
    results = capture(lambda x: function(x, torch.clone), torch.ones(2, 3))(-torch.ones(2, 3))
    assert results[changed].shape == (3, 2) and results[1 - changed].shape == (2, 3)


def either(branch, x):
    return cond(x.sum() > 0, branch, torch.neg, (x,))


@pytest.mark.parametrize(
    "make",
    [
        lambda x: (x, either(torch.Tensor.contiguous, x)),
        lambda x: (x, either(lambda y: either(lambda z: z, y), x)),
        lambda x: cond(x.sum() > 0, lambda: (x * 2,) * 2, lambda: (x * 2, x * 3)),
    ],
)
def test_a_branch_may_return_a_twin_in_a_roundabout_way(make):
    def function(x):
        both = make(x)
        both[1].t_()
        return both

    with pytest.raises(RuntimeError, match="t_ of a tensor that a branch of cond returned"):
        capture(function, torch.ones(2, 3))


def test_a_twin_that_ended_with_its_branch_is_no_obstacle():
    w = torch.ones(3, requires_grad=True)
    program = capture(lambda x: either(lambda y: (y * w).contiguous(), x).t_(), torch.ones(2, 3))
    assert program(torch.ones(2, 3)).shape == (3, 2)


def of_the_result(x, w):
    h = x * w
    r = h.contiguous().contiguous()
    total = (h * r).sum()
    del h
    return autograd.grad(total, r)


def under_no_grad(x, w):
    with torch.no_grad():
        r = w.contiguous()
    return autograd.grad((x * r * w).sum(), w)


def of_a_new_leaf(x, w):
    h = x * 2
    r = h.contiguous()
    r.requires_grad = True
    return autograd.grad((h * r).sum(), (r, h))


def after_a_transpose(x, w):
    h = x * w
    r = h.contiguous().t_()
    return autograd.grad((h * r).sum(), (r, h))


def read_from_grad(x, w):
    h = (x * 2).requires_grad_()
    r = h.contiguous()
    (h * r).sum().backward()
    return [r.grad]


def named_in_backward(x, w):
    h = (x * 2).requires_grad_()
    r = h.contiguous()
    (h * r).sum().backward(inputs=[r])
    return [h.grad]


@pytest.mark.parametrize(
    "function",
    [
        of_the_result,
        under_no_grad,
        of_a_new_leaf,
        after_a_transpose,
        read_from_grad,
        named_in_backward,
    ],
)
def test_twins_have_one_gradient(function):
    w, x = torch.randn(2, 3, requires_grad=True), torch.randn(2, 3)
    actual = capture(lambda x: function(x, w), torch.ones(2, 3))(x)
    assert [y.tolist() for y in actual] == [y.tolist() for y in function(x, w)]


def test_a_leaf_that_contiguous_made_is_contiguous_in_every_run():
    def function(x):
        x = x.contiguous().requires_grad_()
        return autograd.grad((x.view(-1) ** 2).sum(), x)[0]

    x = torch.randn(3, 2).t()
    assert torch.equal(capture(function, torch.ones(2, 3))(x), 2 * x)


def test_no_gradient_is_given_where_a_branch_decides_which_tensors_are_one():
    w = torch.ones(2, requires_grad=True)

    def function(x, target):
        h = x * w
        both = h, either(torch.Tensor.contiguous, h)
        return autograd.grad((both[0] * both[1]).sum(), both[target])[0]

    with pytest.raises(RuntimeError, match="a gradient of a tensor that a branch of cond returned"):
        capture(lambda x: function(x, 1), torch.ones(2))
    x = torch.tensor([3.0, 4.0])
    assert capture(lambda x: function(x, 0), torch.ones(2))(x).tolist() == [6, 8]
