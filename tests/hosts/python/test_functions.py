"""What PyTorch's functions have in common: out=, generators, __torch_function__, autocast, the
default dtype, typed tensors, storages and the _foreach forms."""

import copy
import pickle

import pytest

import ebbgrad as eb
import ebbgrad.nn.functional as F


def test_out_is_resized_written_and_returned():
    out = eb.empty(0)
    assert eb.add(eb.ones(2), 2, out=out) is out
    assert out.tolist() == [3, 3]
    assert eb.arange(3, out=out).tolist() == out.tolist() == [0, 1, 2]
    assert eb.ones(1, out=None).tolist() == [1]


def test_out_may_be_a_view_or_an_operand():
    x = eb.arange(6.0).view(2, 3)
    eb.mul(x[:, 0], 10, out=x[:, 2])
    eb.cumsum(x[0], 0, out=x[0])
    assert x.tolist() == [[0, 1, 1], [3, 4, 30]]


def test_out_takes_several_results():
    values, indices = eb.empty(0), eb.empty(0, dtype=eb.long)
    result = eb.max(eb.tensor([[1.0, 5.0]]), 1, out=(values, indices))
    assert result.values is values
    assert (values.item(), indices.item()) == (5, 1)


def test_out_has_no_gradient():
    with pytest.raises(RuntimeError, match="no gradient"):
        eb.exp(eb.ones(1, requires_grad=True), out=eb.ones(1))


def test_numpys_keywords():
    assert eb.ones(2, 3).sum(axis=1, keepdims=True).tolist() == [[3], [3]]
    assert eb.cat([eb.ones(1, 1)] * 2, axis=1).shape == (1, 2)


DRAWS = {
    "rand": lambda **named: eb.rand(20, **named),
    "randn": lambda **named: eb.randn(20, **named),
    "randint": lambda **named: eb.randint(99, (20,), **named),
    "randperm": lambda **named: eb.randperm(20, **named),
    "rand_like": lambda **named: eb.rand_like(eb.ones(20), **named),
    "normal": lambda **named: eb.normal(eb.zeros(20), 2.0, **named),
    "bernoulli": lambda **named: eb.bernoulli(eb.full((64,), 0.5), **named),
    "multinomial": lambda **named: eb.multinomial(eb.ones(50), 20, **named),
    "uniform_": lambda **named: eb.empty(20).uniform_(-1, 1, **named),
    "random_": lambda **named: eb.empty(20).random_(99, **named),
    "cauchy_": lambda **named: eb.empty(20).cauchy_(**named),
    "geometric_": lambda **named: eb.empty(20).geometric_(0.1, **named),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_a_generator_draws_as_the_process_would_and_leaves_that_alone(draw):
    eb.manual_seed(3)
    expected = [draw(), draw()]
    before, generator = eb.get_rng_state(), eb.Generator().manual_seed(3)
    assert all(draw(generator=generator).equal(x) for x in expected)
    assert not expected[0].equal(expected[1])
    assert eb.get_rng_state().equal(before)


def test_a_generators_state_can_be_kept():
    generator = eb.Generator().manual_seed(5)
    eb.rand(3, generator=generator)
    others = [
        eb.Generator().set_state(generator.get_state()),
        pickle.loads(pickle.dumps(generator)),
        copy.deepcopy(generator),
    ]
    expected = eb.rand(3, generator=generator)
    assert all(eb.rand(3, generator=other).equal(expected) for other in others)
    assert others[0].initial_seed() == 5


def test_fork_rng_restores_the_state():
    with eb.random.fork_rng():
        first = eb.rand(3)
    assert eb.rand(3).equal(first)


class Tagged(eb.Tensor):
    pass


def test_a_subclass_is_kept_with_its_history():
    leaf = eb.ones(2, requires_grad=True)
    x = leaf.as_subclass(Tagged)
    results = x * 3, eb.cat([eb.ones(1), x]), x[0], x.max(0).values, F.relu(x), x.double()
    assert {type(result) for result in results} == {Tagged}
    results[0].sum().backward()
    assert leaf.grad.tolist() == [3, 3]
    assert type(eb.nn.Parameter(eb.ones(1)) + 1) is eb.Tensor


def test_torch_function_sees_each_call_once():
    calls = []

    class Logged(eb.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            calls.append(func.__name__)
            return super().__torch_function__(func, types, args, kwargs)

    assert eb.var_mean(eb.ones(3).as_subclass(Logged))[1].item() == 1
    assert calls == ["var_mean"]


def test_torch_function_of_a_class_that_is_no_tensor():
    class Lazy:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return (len(args), kwargs) if func is eb.add else NotImplemented

    assert eb.add(eb.ones(1), Lazy(), alpha=2) == (2, {"alpha": 2})
    with pytest.raises(TypeError, match="Lazy implements mul"):
        eb.mul(eb.ones(1), Lazy())


def test_a_plain_tensor_declines_another_librarys_function():
    assert eb.Tensor.__torch_function__(print, (eb.Tensor,), (eb.ones(1),)) is NotImplemented


def test_autocast_narrows_products_and_widens_losses():
    layer, x = eb.nn.Linear(4, 3), eb.ones(2, 4)
    with eb.autocast("cpu"):
        logits = layer(x)
        loss = F.cross_entropy(logits, eb.tensor([0, 1]))
        others = x @ x.T, eb.bmm(x[None], x.T[None]), x + x, x.double() @ x.double().T
        with eb.autocast("cpu", enabled=False):
            assert layer(x).dtype is eb.float32
    loss.backward()
    assert (logits.dtype, loss.dtype) == (eb.bfloat16, eb.float32)
    assert [y.dtype for y in others] == [eb.bfloat16, eb.bfloat16, eb.float32, eb.float64]
    assert layer.weight.grad.dtype is layer(x).dtype is eb.float32
    with eb.autocast("cuda", eb.float16):
        assert layer(x).dtype is eb.float32


def test_the_grad_scaler_skips_an_overflow_and_grows_again():
    weight = eb.zeros(1, requires_grad=True)
    optimizer = eb.optim.SGD([weight], lr=1)
    scaler, seen = eb.GradScaler("cpu", init_scale=8, growth_interval=2), []
    for slope in (1, eb.inf, 1, 1):
        optimizer.zero_grad()
        scaler.scale((weight * slope).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        seen.append((weight.item(), scaler.get_scale()))
    assert seen == [(-1, 8), (-1, 4), (-2, 4), (-3, 8)]
    resumed = eb.GradScaler("cpu")
    resumed.load_state_dict(scaler.state_dict())
    assert resumed.get_scale() == 8
    assert eb.GradScaler().scale(weight) is weight


def test_the_default_dtype():
    eb.set_default_dtype(eb.float64)
    try:
        made = eb.ones(1), eb.tensor(0.1), eb.arange(2) / 2, eb.arange(2).exp(), eb.Tensor(1)
        made += eb.arange(2) * 0.5, eb.nn.Linear(1, 1).weight, eb.linspace(0, 1, 2), eb.rand(1)
    finally:
        eb.set_default_dtype(eb.float32)
    assert {x.dtype for x in made} == {eb.float64}
    assert made[1].item() == 0.1
    with pytest.raises(TypeError, match="floating"):
        eb.set_default_dtype(eb.int64)


def test_typed_tensors():
    x = eb.LongTensor([1, 2])
    assert (x.dtype, x.type(), eb.FloatTensor(2, 3).shape) == (eb.long, "torch.LongTensor", (2, 3))
    assert isinstance(x, eb.LongTensor) and not isinstance(x, eb.FloatTensor)
    assert x.type(eb.DoubleTensor).dtype is x.type("torch.DoubleTensor").dtype is eb.float64
    assert (x.new([3]).tolist(), x.new(3).shape, x.new(3).dtype) == ([3], (3,), eb.long)
    assert eb.zeros(1, dtype=int).dtype is eb.long
    assert eb.promote_types(eb.uint8, eb.int8) is eb.int16


def test_a_storage_is_the_bytes_that_views_share():
    x = eb.tensor([1, 2, 3], dtype=eb.int16)
    storage = x[1:].untyped_storage()
    assert (storage.tolist(), storage.data_ptr()) == ([1, 0, 2, 0, 3, 0], x.data_ptr())
    storage[1] = 1
    assert x[0] == 257
    other = eb.empty(0, dtype=eb.int16).set_(storage, 1, (2,), (1,))
    assert other.is_set_to(x[1:]) and not other.is_set_to(x[:2])
    assert eb.ones(1).view(eb.int32).item() == 0x3F800000


def test_frombuffer_shares_and_asarray_copies_on_request():
    data = bytearray(4)
    shared, copied = (
        eb.frombuffer(data, dtype=eb.uint8),
        eb.asarray(data, dtype=eb.uint8, copy=True),
    )
    data[2] = 7
    assert (shared.tolist(), copied.tolist()) == ([0, 0, 7, 0], [0, 0, 0, 0])


def test_foreach_takes_lists_of_tensors_or_numbers_and_single_ones():
    xs = [eb.ones(1), eb.full((2,), 2.0)]
    assert [x.tolist() for x in eb._foreach_add(xs, xs, alpha=2)] == [[3], [6, 6]]
    eb._foreach_mul_(xs, [2, 3])
    eb._foreach_addcmul_(xs, xs, xs, eb.tensor([1.0, 0.5]))
    eb._foreach_sub_(xs, 1)
    assert [x.tolist() for x in xs] == [[5], [23, 23]]
    assert [x.item() for x in eb._foreach_norm(xs, ord=1)] == [5, 46]
    with pytest.raises(RuntimeError, match="one length"):
        eb._foreach_add(xs, xs[:1])


def test_an_in_place_form_that_copies_back_keeps_the_gradient_and_the_shape():
    leaf = eb.tensor([2.0, 3.0], requires_grad=True)
    leaf.clone().cumprod_(0).ldexp_(eb.ones(2)).sum().backward()
    assert leaf.grad.tolist() == [8, 4]
    with pytest.raises(RuntimeError, match="cannot write"):
        eb.ones(1).ldexp_(eb.ones(2))


def test_a_product_of_integers_is_exact_and_may_come_from_a_file(tmp_path):
    weight = eb.arange(600 * 500).view(600, 500) + 2**54
    eb.io.save_safetensors({"weight": weight}, tmp_path / "weight.safetensors")
    for transposes in (False, True):
        stored = eb.io.load_safetensors(tmp_path / "weight.safetensors", lazy=True)["weight"]
        stored, resident = (x.T if transposes else x for x in (stored, weight))
        x = eb.eye(2, len(stored), dtype=eb.long) * 3
        # So tight a budget leaves the weight in its file, for the kernel to read.
        with eb.memory.threshold(1024), eb.memory.budget(2 * weight.nbytes + 2**16):
            assert (x @ stored).equal(resident[:2] * 3)
        assert (x @ stored).equal(resident[:2] * 3)


def test_attention_in_16_bits_keeps_its_accuracy_when_the_mask_learns():
    eb.manual_seed(0)
    given = [(eb.rand(shape) * 18 - 9).bfloat16() for shape in [(8, 6, 8)] * 3 + [(6, 6)]]

    def gradient(dtype):
        leaves = [x.to(dtype, copy=True).requires_grad_() for x in given]
        return eb.autograd.grad(F.scaled_dot_product_attention(*leaves).sum(), leaves[0])[0]

    assert gradient(eb.bfloat16).double().allclose(gradient(eb.float64), 0.01, 0.01)


def test_grouped_mm_of_two_batches_takes_no_offsets():
    x = eb.ones(2, 3, 3)
    assert F.grouped_mm(x, x).equal(x @ x)
