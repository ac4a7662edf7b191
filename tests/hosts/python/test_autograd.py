import traceback
import weakref

import pytest

import ebbgrad as eb


def leaf(*values):
    return eb.tensor(values, dtype=eb.float32, requires_grad=True)


def test_gradients_accumulate_and_a_graph_can_be_retained():
    x = leaf(1, 2)
    y = x * x
    eb.autograd.backward([y], [eb.tensor([1.0, 10.0])], retain_graph=True)
    y.sum().backward()
    assert x.grad.tolist() == [4, 44]
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.sum().backward()
    x.grad = None
    assert x.grad is None


def test_updating_through_data_keeps_the_leaf():
    x, calls = leaf(1), []
    x.register_hook(calls.append)
    x.data -= 3
    x.data = x.data * 2
    x.backward()
    assert (x.item(), x.grad.item(), len(calls)) == (-4, 1, 1)


def test_grad_mode_as_block_decorator_and_generator():
    x = leaf(1)

    @eb.no_grad()
    def stream():
        yield (x * 2).requires_grad
        yield (x * 2).requires_grad

    assert [(inside, eb.is_grad_enabled()) for inside in stream()] == [(False, True)] * 2
    assert not eb.no_grad(lambda: x * 2)().requires_grad
    with pytest.raises(KeyError), eb.set_grad_enabled(False):
        with eb.enable_grad():
            assert (x * 2).requires_grad
        assert not (x * 2).requires_grad
        raise KeyError


def test_a_hook_replaces_the_gradient_and_is_released_when_removed():
    def hook(gradient):
        return gradient * 10

    x, alive = leaf(1), weakref.ref(hook)
    with x.register_hook(hook):
        del hook
        x.backward()
    x.backward()
    assert x.grad.item() == 11 and alive() is None


@pytest.mark.parametrize("failure", [LookupError("mine", 3), KeyboardInterrupt()])
def test_a_hooks_exception_comes_through_whole(failure):
    def give_up(gradient):
        raise failure

    x = leaf(1)
    with x.register_hook(give_up), pytest.raises(type(failure)) as caught:
        (x * 2).backward()
    assert caught.value is failure
    assert traceback.extract_tb(failure.__traceback__)[-1].name == "give_up"
    (x * 2).backward()
    assert x.grad.item() == 2
    failure.__traceback__ = None


def test_a_hook_must_return_a_fitting_tensor():
    x = leaf(1)
    with x.register_hook(lambda gradient: 5), pytest.raises(TypeError, match="Tensor or None"):
        x.backward()
    with x.register_hook(lambda gradient: eb.ones(2)), pytest.raises(RuntimeError, match=r"\[2\]"):
        x.backward()


def test_a_hook_can_catch_errors_and_run_backward():
    x, other = leaf(1), leaf(3)

    def hook(gradient):
        with pytest.raises(RuntimeError):
            eb.ones(2) + eb.ones(3)
        with eb.enable_grad():
            (other * other).backward()

    with x.register_hook(hook):
        x.backward()
    assert (x.grad.item(), other.grad.item()) == (1, 6)


def test_dropped_tensors_are_released_at_once_unless_kept():
    def held(mode):
        with eb.memory.mode(mode):
            h = eb.ones(2**18, requires_grad=True)
            for _ in range(10):
                h = h + 1
            return eb.memory.stats()["live_bytes"] // 2**20

    assert (held("keep"), held("flags")) == (11, 1)
    with pytest.raises(ValueError, match="memory mode"):
        held("none")
