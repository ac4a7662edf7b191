"""The meta device: tensors and models with shapes and no data."""

import copy
import pickle
import threading

import pytest
from measuring import HEADERS, peak_of

import ebbgrad
from ebbgrad import io, nn

LAYERS = {
    "linear": (lambda: nn.Linear(6, 3), (2, 6)),
    "convolution": (lambda: nn.Sequential(nn.Conv2d(2, 4, 3), nn.MaxPool2d(2)), (1, 2, 6, 6)),
    "transposed": (lambda: nn.ConvTranspose2d(2, 4, 3), (1, 2, 6, 6)),
    "batch norm": (lambda: nn.Sequential(nn.BatchNorm1d(6), nn.Dropout()), (4, 6)),
    "norms": (lambda: nn.Sequential(nn.LayerNorm(6), nn.RMSNorm(6), nn.GroupNorm(2, 6)), (4, 6)),
    "cell": (lambda: nn.GRUCell(6, 5), (2, 6)),
    "lora": (lambda: nn.LoRA(nn.Linear(6, 3)), (2, 6)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_is_built_and_run_with_no_data_and_no_draw(name, tmp_path):
    build, shape = LAYERS[name]
    real, x = build(), ebbgrad.randn(shape)
    state = ebbgrad.get_rng_state()
    with ebbgrad.device("meta"):
        peak, model = peak_of(build)
    y = model(x.to("meta"))
    assert (peak < HEADERS, y.is_meta, y.shape) == (
        True,
        True,
        copy.deepcopy(real)(x).detach().shape,
    )
    with ebbgrad.device("meta"):
        ebbgrad.set_rng_state(state)
        build()(ebbgrad.randn(shape))
    assert ebbgrad.equal(ebbgrad.get_rng_state(), state)
    parameters = list(model.parameters())
    io.save_weights(real, tmp_path / "weights")
    io.load_weights(model, tmp_path / "weights")
    assert all(a is b for a, b in zip(parameters, model.parameters(), strict=True))
    assert ebbgrad.equal(model.eval()(x), real.eval()(x))


def test_a_model_may_be_larger_than_any_machine():
    with ebbgrad.device("meta"):
        model = nn.Sequential(nn.Embedding(10**7, 10**6), nn.LSTM(10**6, 10**6)).bfloat16()
        model[0].weight.data.normal_()
    assert sum(x.numel() for x in model.parameters()) > 18 * 10**12
    assert {(x.device.type, x.dtype) for x in model.parameters()} == {("meta", ebbgrad.bfloat16)}


def test_every_factory_follows_the_default_device_unless_told():
    real = ebbgrad.ones(2)
    with ebbgrad.device("meta"):
        made = [ebbgrad.tensor([]), ebbgrad.arange(3), ebbgrad.eye(2), ebbgrad.randperm(3)]
        made += [ebbgrad.linspace(0, 1, 3), ebbgrad.full([2], 1), ebbgrad.randint(3, [2])]
        assert all(x.is_meta for x in made)
        kept = [ebbgrad.ones(2, device="cpu"), ebbgrad.ones_like(real), real.new_ones(2)]
        kept += [real + 1 - 1, real[[0, 1]], real.clamp(0, 1), real.softmax(0) * 2]
        assert all(x.tolist() == [1, 1] for x in kept)
    assert ebbgrad.get_default_device().type == "cpu"
    assert ebbgrad.zeros_like(made[1]).is_meta and real.to("meta").is_meta and not real.is_meta


def test_real_work_is_the_same_under_the_meta_default():
    def step():
        model.zero_grad()
        logits = model(ids)[0]
        nn.functional.cross_entropy(logits[:, -1], ids[:, 0]).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.01)
        return model[0].weight.grad

    model, ids = nn.Sequential(nn.Embedding(5, 4), nn.LSTM(4, 5)), ebbgrad.randint(5, (3, 2))
    expected = step()
    with ebbgrad.device("meta"):
        assert ebbgrad.equal(step(), expected)
        ebbgrad.optim.Adam(model.parameters()).step()


def test_the_default_device_belongs_to_the_thread():
    seen = []
    with ebbgrad.device("meta"):
        thread = threading.Thread(target=lambda: seen.append(ebbgrad.ones(1).is_meta))
        thread.start()
        thread.join()
    assert seen == [False]


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x.sum().item(),
        lambda x: x.tolist(),
        lambda x: x.numpy(),
        lambda x: x.to("cpu"),
        lambda x: bool(x[0]),
        lambda x: x.nonzero(),
        lambda x: x + ebbgrad.ones(3),
        lambda x: ebbgrad.ones(3).copy_(x),
        lambda x: ebbgrad.ones(3).mul_(x[0]),
    ],
)
def test_what_needs_data_is_refused(use):
    with pytest.raises((RuntimeError, TypeError, ValueError), match="meta"):
        use(ebbgrad.ones(3, device="meta"))


def test_a_meta_model_is_printed_and_copied_but_not_differentiated_or_saved(tmp_path):
    model = nn.Linear(3, 2, device="meta")
    assert "meta" in repr(model.weight)
    for other in copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert other.weight.is_meta and other.weight.requires_grad
    loss = model(ebbgrad.ones(4, 3, device="meta"))[1:, [0]].sum()
    with pytest.raises(ValueError, match="meta"):
        loss.backward()
    with pytest.raises((RuntimeError, ValueError), match="meta"):
        io.save_weights(model, tmp_path / "weights")
    assert not list(tmp_path.iterdir())


def build_tied():
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5))
    model[1].weight = model[0].weight
    return model


@pytest.mark.parametrize("how", ["file", "lazy", "dict", "assign", "to_empty"])
def test_each_way_of_loading_fills_a_meta_model(how, tmp_path):
    real, ids = build_tied(), ebbgrad.arange(5)
    io.save_weights(real, tmp_path / "weights")
    with ebbgrad.device("meta"):
        model = build_tied()
    if how in ("file", "lazy"):
        io.load_weights(model, tmp_path / "weights", lazy=how == "lazy")
    else:
        model = model.to_empty(device="cpu") if how == "to_empty" else model
        model.load_state_dict(real.state_dict(), assign=how == "assign")
    assert ebbgrad.equal(model(ids), real(ids))
    model(ids).sum().backward()
    assert model[1].weight is model[0].weight or how == "assign"
    if how != "assign":
        model[1].bias.data.zero_()
        assert real[1].bias.abs().sum() > 0


def test_what_a_load_leaves_on_the_meta_device_cannot_be_used(tmp_path):
    io.save_weights(nn.Linear(3, 2, bias=False), tmp_path / "weights")
    model = nn.Linear(3, 2, device="meta")
    with pytest.raises((RuntimeError, ValueError), match="bias"):
        io.load_weights(model, tmp_path / "weights")
    assert model.weight.is_meta
    io.load_weights(model, tmp_path / "weights", strict=False)
    with pytest.raises(RuntimeError, match="meta"):
        model(ebbgrad.ones(3))


@pytest.mark.parametrize("from_file", [False, True])
def test_a_count_that_the_weights_lack_becomes_zero(tmp_path, from_file):
    state = nn.BatchNorm1d(2).state_dict()
    del state["num_batches_tracked"]
    io.save_safetensors(state, tmp_path / "weights")
    model = nn.BatchNorm1d(2, device="meta")
    io.load_weights(model, tmp_path / "weights") if from_file else model.load_state_dict(state)
    assert model.num_batches_tracked.item() == 0


def test_adapters_of_a_real_layer_are_real():
    layer = nn.Linear(2, 2)
    with ebbgrad.device("meta"):
        assert not nn.LoRA(layer).lora_A.weight.is_meta


def test_norms_and_variances_need_no_data():
    x = ebbgrad.empty(3, 4, 5, device="meta")
    for result in (x.norm(2, (0, 1)), x.norm(3, (0, 1)), x.var((0, 1)), x.std((0, 1))):
        assert (result.is_meta, result.shape) == (True, (5,))
