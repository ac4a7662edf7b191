"""float16 and bfloat16: mixing them with float32, training them, and the memory that they take."""

import itertools

import pytest
from measuring import MEBIBYTE, assert_near, peak_of, room_for

import ebbgrad
from ebbgrad import bfloat16, float16, float32, nn, optim
from ebbgrad.nn import functional as F

each_narrow = pytest.mark.parametrize("dtype", [float16, bfloat16], ids=str)
OPTIMIZERS = {
    "SGD": lambda parameters: optim.SGD(parameters, 1e-3),
    "momentum": lambda parameters: optim.SGD(parameters, 1e-3, momentum=0.9, dampening=0.9),
    "Adam": lambda parameters: optim.Adam(parameters, 1e-3),
    "AdamW": lambda parameters: optim.AdamW(parameters, 1e-3, weight_decay=0),
}


@each_narrow
def test_float32_activations_with_narrow_weights_give_float32(dtype):
    x, weight = ebbgrad.tensor([[1e5]]), ebbgrad.ones(1, 1, dtype=dtype)
    for y in F.linear(x, weight), x @ weight, F.rms_norm(x, [1], weight[0]) * 1e5:
        assert y.dtype is float32
        assert y.item() == pytest.approx(1e5)


@each_narrow
@pytest.mark.parametrize("rows", [1, 2, 4, 5, 70])
@pytest.mark.parametrize("shape", [(700, 333), (65, 9001), (9001, 65)])
def test_products_equal_those_of_the_widened_weights(dtype, rows, shape):
    weight, bias = ebbgrad.randn(shape).to(dtype), ebbgrad.randn(shape[0]).to(dtype)
    x, upstream = ebbgrad.randn(rows, shape[1], requires_grad=True), ebbgrad.randn(rows, shape[0])
    for own in weight, weight.t().contiguous().t(), weight.float():
        y = F.linear(x, own, bias)
        assert_near(y, F.linear(x.double(), weight.double(), bias.double()), 2e-6)
        assert_near(
            ebbgrad.autograd.grad(y, x, upstream)[0], upstream.double() @ own.double(), 2e-6
        )


@each_narrow
def test_sums_stay_in_float32(dtype):
    ones = ebbgrad.ones(40_000, dtype=dtype)
    expected = ebbgrad.tensor(40_000.0).to(dtype).item()
    assert ones.sum().item() == (ones @ ones).item() == ones.cumsum(0)[-1].item() == expected
    assert ones.mean().item() == 1


@each_narrow
@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_updates_below_a_rounding_step_are_not_lost(dtype, kind):
    weight = ebbgrad.ones(3, dtype=dtype, requires_grad=True)
    optimizer = OPTIMIZERS[kind]([weight])
    for _ in range(100):
        weight.grad = ebbgrad.ones_like(weight)
        optimizer.step()
    assert weight.tolist() == ebbgrad.full([3], 0.9).to(dtype).tolist()
    moments = [x for name, x in optimizer.state[weight].items() if name.startswith(("exp", "mom"))]
    assert all(x.dtype is float32 for x in moments)


@each_narrow
def test_a_write_between_steps_is_what_training_goes_on_from(dtype):
    weight = ebbgrad.ones(3, dtype=dtype, requires_grad=True)
    optimizer = optim.SGD([weight], 2**-13)
    weight.grad = ebbgrad.ones_like(weight)
    optimizer.step()
    with ebbgrad.no_grad():
        weight.fill_(2**-10)
    optimizer.step()
    assert weight.tolist() == [2**-10 - 2**-13] * 3


@each_narrow
def test_lora_on_a_narrow_model_trains_float32_adapters(dtype):
    model = nn.Sequential(nn.Linear(8, 8)).to(dtype)
    nn.add_lora(model, "0")
    adapters = [x for x in model.parameters() if x.requires_grad]
    assert [x.dtype for x in adapters] == [float32] * 2
    optimizer, x, losses = optim.AdamW(adapters, 0.02), ebbgrad.randn(16, 8, dtype=dtype), []
    for _ in range(40):
        optimizer.zero_grad()
        y = model(x)
        loss = y.float().square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert y.dtype is dtype
    assert losses[-1] < losses[0] / 3


def test_a_step_that_runs_out_of_budget_moves_no_parameter():
    weights = [
        ebbgrad.ones(50_000, dtype=x, requires_grad=True) for x in (float32, *[bfloat16] * 3)
    ]
    for weight in weights:
        weight.grad = ebbgrad.ones_like(weight)
    optimizer = optim.Adam(weights, 0.25)
    for failures in itertools.count():
        try:
            with room_for(failures * 60_000 + 1):
                optimizer.step()
            break
        except MemoryError:
            assert all((x == 1).all() for x in weights)
    assert failures > 20
    assert all(((x - 0.75).abs() < 1e-6).all() for x in weights)


@each_narrow
def test_a_checkpoint_keeps_the_float32_state_of_narrow_weights(dtype, tmp_path):
    def build():
        model = nn.Linear(4, 4, dtype=dtype)
        return model, optim.Adam(model.parameters(), 1e-4)

    def train(model, optimizer, steps):
        for _ in range(steps):
            for x in model.parameters():
                x.grad = ebbgrad.full_like(x, 1e-3)
            optimizer.step()
        return model.weight

    first, second, third = build(), build(), build()
    train(*first, 1)
    ebbgrad.io.save_checkpoint(tmp_path / "run", *first)
    ebbgrad.io.load_checkpoint(tmp_path / "run", *second)
    third[0].load_state_dict(first[0].state_dict())
    third[1].load_state_dict(first[1].state_dict())
    for model, optimizer in second, third:
        moment = optimizer.state[model.weight]["exp_avg_sq"]
        assert moment.dtype is float32
        assert moment[0, 0].item() == pytest.approx(1e-9, rel=0.01)
    expected = train(*first, 50)
    assert ebbgrad.equal(train(*second, 50), expected)
    assert ebbgrad.equal(train(*third, 50), expected)


@each_narrow
@pytest.mark.parametrize("layer_is_narrow", [False, True])
def test_batch_norm_trains_on_narrow_input(dtype, layer_is_narrow):
    wide, layer = nn.BatchNorm2d(3), nn.BatchNorm2d(3).to(dtype if layer_is_narrow else float32)
    x = (ebbgrad.randn(4, 3, 5, 5) + 2).to(dtype)
    y = layer(x)
    y.float().square().sum().backward()
    assert y.dtype is dtype
    assert_near(y, wide(x.float()), 0.01)
    assert_near(layer.running_mean, wide.running_mean, 0.01)
    assert_near(layer.weight.grad, ebbgrad.full([3], 200.0), 0.02)


@each_narrow
def test_a_number_is_rounded_before_it_is_compared(dtype):
    x = ebbgrad.tensor([0.1], dtype=dtype)
    assert [bool(y) for y in (x == 0.1, x <= 0.1, x >= 0.1)] == [True] * 3
    assert [bool(y) for y in (x != 0.1, x < 0.1, x > 0.1)] == [False] * 3


@each_narrow
def test_uniform_draws_stay_below_their_end(dtype):
    for x in ebbgrad.empty(10**6, dtype=dtype).uniform_(), ebbgrad.rand(10**6, dtype=dtype):
        assert x.dtype is dtype
        assert 0.99 < x.max().item() < 1
        assert x.float().mean().item() == pytest.approx(0.5, abs=0.005)
    assert ebbgrad.randn(10**6, dtype=dtype).float().std().item() == pytest.approx(1, abs=0.005)


def test_clipping_survives_a_norm_beyond_float16():
    weight = ebbgrad.zeros(4, dtype=float16, requires_grad=True)
    weight.grad = ebbgrad.full_like(weight, 40_000)
    assert nn.utils.clip_grad_norm_([weight], 1).item() == 80_000
    assert weight.grad.tolist() == [0.5] * 4


def test_one_row_times_a_large_weight_takes_no_copy():
    weight, x = ebbgrad.ones(150_000, 512, dtype=bfloat16), ebbgrad.ones(1, 512)
    peak, y = peak_of(lambda: F.linear(x, weight))
    assert peak < 10**6
    assert (y == 512).all()


SIDE = 2048
NARROW_CALLS = {
    "linear": lambda x: F.linear(x[:64], x),
    "matmul": lambda x: x[:64] @ x,
    "gelu": F.gelu,
    "product": lambda x: x * x,
    "sum": lambda x: x.sum(0),
    "variance": lambda x: x.var(),
    "softmax": lambda x: x.softmax(-1),
    "layer_norm": lambda x: F.layer_norm(x, [SIDE]),
    "rms_norm": lambda x: F.rms_norm(x, [SIDE]),
    "cross_entropy": lambda x: F.cross_entropy(x, ebbgrad.arange(SIDE)),
    "attention": lambda x: F.scaled_dot_product_attention(*[x.view(32, 8, 256, 64)] * 3),
    "max_pool2d": lambda x: F.max_pool2d(x.view(16, 16, 128, 128), 2),
}


@each_narrow
@pytest.mark.parametrize("name", NARROW_CALLS)
def test_no_op_holds_a_float32_copy_of_its_input(dtype, name):
    x = ebbgrad.randn(SIDE, SIDE, dtype=dtype, requires_grad=True)
    peak, y = peak_of(lambda: NARROW_CALLS[name](x))
    assert y.dtype is dtype
    assert peak - 2 * y.numel() < 2 * MEBIBYTE * (ebbgrad.get_num_threads() + 1)


@pytest.mark.parametrize(("dtype", "bits"), [(ebbgrad.int8, 8), (ebbgrad.int16, 16)], ids=str)
def test_small_integers_wrap_promote_and_are_saved(dtype, bits, tmp_path):
    most = 2 ** (bits - 1) - 1
    x = ebbgrad.tensor([most, -3], dtype=dtype)
    assert (x + 1).tolist() == [-most - 1, -2]
    assert (x.sum().dtype, (x * 0.5).dtype) == (ebbgrad.int64, float32)
    assert (x + x.to(ebbgrad.uint8)).dtype is ebbgrad.int16
    ebbgrad.io.save_safetensors({"x": x}, tmp_path / "x")
    again = ebbgrad.io.load_safetensors(tmp_path / "x")["x"]
    assert (again.dtype, again.tolist(), x.numpy().dtype.name) == (dtype, [most, -3], f"int{bits}")


def test_a_number_that_would_wrap_is_no_bound_and_no_element():
    x = ebbgrad.tensor([100], dtype=ebbgrad.int8)
    assert x.clamp(-128, 127).item() == 100
    for call in (
        lambda: x.clamp(max=200),
        lambda: x.to(ebbgrad.uint8).clamp(-256, 5),
        lambda: x.to(ebbgrad.uint8).clamp(max=256),
        lambda: x.masked_fill(x > 0, 128),
        lambda: x.fill_(128),
        lambda: x.__setitem__(x > 0, -129),
        lambda: ebbgrad.where(x > 0, -129, x),
    ):
        with pytest.raises(RuntimeError, match="does not fit"):
            call()


def test_a_negative_number_wraps_into_uint8_as_in_pytorch():
    x = ebbgrad.tensor([0, 100], dtype=ebbgrad.uint8)
    assert x.clamp(min=-1).tolist() == [255, 255]
    assert x.clamp(max=-255).tolist() == [0, 1]
    assert x.masked_fill(x > 0, -2).tolist() == [0, 254]
    assert ebbgrad.where(x > 0, x, -2).tolist() == [254, 100]
    assert ebbgrad.full_like(x, -1).tolist() == [255, 255]
    assert x.clone().fill_(-255).tolist() == [1, 1]
    assert ebbgrad.threshold(x, 5, -1).tolist() == [255, 100]
    with pytest.raises(RuntimeError, match="cannot hold"):
        ebbgrad.threshold(x, 5, 256)


def test_pruned_weights_stay_zero():
    weight = ebbgrad.randn(100, dtype=bfloat16, requires_grad=True)
    optimizer = optim.SGD([weight], 1e-3)
    for gradient in 1, 0:
        weight.grad = ebbgrad.full_like(weight, gradient)
        optimizer.step()
        assert gradient or not weight.any()
        weight.data.zero_()


def test_a_hook_on_an_adapter_changes_no_dtype():
    layer = nn.LoRA(nn.Linear(2, 2, dtype=bfloat16))
    layer.lora_A.register_forward_hook(lambda *arguments: None)
    assert layer(ebbgrad.ones(2, dtype=bfloat16)).dtype is bfloat16


def test_a_float16_huber_loss_survives_a_difference_that_overflows():
    x = ebbgrad.tensor([60000.0], dtype=float16)
    loss = F.huber_loss(x, -x, delta=0.125)
    assert (loss.dtype, loss.item()) == (float16, 15000)
