"""Quantized ops and layers. The gguf package says what each block means."""

import copy
import pickle

import gguf
import numpy as np
import pytest
from measuring import MEBIBYTE, assert_near, peak_of

import ebbgrad
from ebbgrad import nn

KINDS = ("q8_0", "q4_0", "q5_0", "q4_k", "q5_k", "q6_k")
each_kind = pytest.mark.parametrize("kind", KINDS)
each_target = pytest.mark.parametrize("kind", KINDS[:2])


def oracle_type(kind):
    return gguf.GGMLQuantizationType[kind.upper()]


def draw_blocks(kind, rows, length):
    """Any bytes but for the float16 scales, which are finite and of either sign."""
    values, size = gguf.GGML_QUANT_SIZES[oracle_type(kind)]
    generator = np.random.default_rng(rows)
    blocks = generator.integers(0, 256, (rows, length // values, size), np.uint8)
    for place in {"q4_k": (0, 2), "q5_k": (0, 2), "q6_k": (208,)}.get(kind, (0,)):
        scales = generator.normal(0, 0.01, (*blocks.shape[:2], 1)).astype(np.float16)
        blocks[..., place : place + 2] = scales.view(np.uint8)
    blocks = blocks.reshape(rows, -1)
    return ebbgrad.tensor(blocks), ebbgrad.tensor(gguf.dequantize(blocks, oracle_type(kind)))


@each_kind
def test_blocks_decode_as_the_gguf_package_does(kind):
    blocks, values = draw_blocks(kind, 37, 768)
    assert_near(ebbgrad.dequantize(blocks, kind), values, 2e-7)
    ids = ebbgrad.tensor([[36, 0], [5, 5]])
    assert ebbgrad.equal(
        ebbgrad.quantized_embedding(ids, blocks, kind), ebbgrad.dequantize(blocks, kind)[ids]
    )


@each_target
def test_quantizing_gives_the_gguf_packages_bytes(kind):
    x = ebbgrad.randn(200, 96) * 10 ** ebbgrad.linspace(-9, 4, 200)[:, None]
    x[0], x[1], x[2] = 0, ebbgrad.arange(96) % 9 - 4, (ebbgrad.arange(96) % 32 - 15.5) * 8
    for own in x, x.bfloat16(), x.t().contiguous().t():
        expected = gguf.quantize(own.float().contiguous().numpy(), oracle_type(kind))
        assert np.array_equal(ebbgrad.quantize(own, kind).numpy(), expected)


@each_kind
@pytest.mark.parametrize("rows", [1, 3, 5, 70])
@pytest.mark.parametrize("shape", [(3, 256), (301, 768), (67, 8448)])
def test_a_linear_and_its_gradients_are_those_of_the_dequantized_weight(kind, rows, shape):
    blocks, values = draw_blocks(kind, *shape)
    x = ebbgrad.randn(rows, shape[1], requires_grad=True)
    bias, upstream = ebbgrad.randn(shape[0], requires_grad=True), ebbgrad.randn(rows, shape[0])
    y = ebbgrad.quantized_linear(x, blocks, bias, kind)
    y.backward(upstream)
    assert_near(y, x.double() @ values.double().t() + bias, 3e-6)
    assert_near(x.grad, upstream.double() @ values.double(), 3e-6)
    assert_near(bias.grad, upstream.sum(0), 1e-6)


@each_kind
def test_a_linear_never_dequantizes_its_weight_whole(kind):
    blocks, x = draw_blocks(kind, 2048, 2048)[0], ebbgrad.randn(16, 2048, requires_grad=True)
    peak, _ = peak_of(lambda: ebbgrad.quantized_linear(x, blocks, None, kind).sum().backward())
    assert peak < MEBIBYTE * (ebbgrad.get_num_threads() + 1)


@pytest.mark.parametrize(
    ("call", "phrase"),
    [
        (lambda: ebbgrad.quantize(ebbgrad.ones(2, 33), "q8_0"), "32"),
        (lambda: ebbgrad.quantize(ebbgrad.ones(256), "q4_k"), "q8_0"),
        (lambda: ebbgrad.quantize(ebbgrad.ones(32), "q3_k"), "q3_k"),
        (lambda: ebbgrad.quantize(ebbgrad.full([32], float("nan")), "q4_0"), "finite"),
        (lambda: ebbgrad.quantize(ebbgrad.full([32], 1e9), "q8_0"), "float16"),
        (lambda: ebbgrad.dequantize(ebbgrad.zeros(35, dtype=ebbgrad.uint8), "q8_0"), "34"),
        (lambda: ebbgrad.dequantize(ebbgrad.zeros(34), "q8_0"), "uint8"),
    ],
)
def test_what_cannot_be_blocks_is_refused(call, phrase):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=phrase):
        call()


def test_an_id_outside_a_quantized_table_is_refused():
    with pytest.raises(IndexError, match="3"):
        ebbgrad.quantized_embedding(ebbgrad.tensor([3]), draw_blocks("q4_0", 3, 32)[0], "q4_0")


def build_model():
    model = nn.Sequential(
        nn.Embedding(50, 64), nn.Linear(64, 40), nn.Tanh(), nn.Linear(40, 64), nn.Linear(64, 50)
    )
    model[4].weight = model[0].weight
    return model


IDS = list(range(0, 50, 3))


@each_target
def test_a_quantized_model_computes_with_its_rounded_weights(kind):
    model = build_model()
    rounded = copy.deepcopy(model)
    for layer in rounded[0], rounded[1]:
        layer.weight.data = ebbgrad.dequantize(ebbgrad.quantize(layer.weight, kind), kind)
    assert nn.quantize(model, kind) == 3
    assert model[4].weight is model[0].weight
    assert (model[1].block_type, type(model[3])) == (kind, nn.Linear)
    assert ebbgrad.equal(model[1].dequantize(), rounded[1].weight)
    ids = ebbgrad.tensor(IDS)
    for own in model, copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert_near(own(ids), rounded(ids), 1e-5)
    assert_near(ebbgrad.program.capture(model, ids)(ids), rounded(ids), 1e-5)
    assert model.bfloat16()(ids).dtype is ebbgrad.bfloat16


def test_a_model_that_cannot_be_quantized_stays_as_it_was():
    model = build_model()
    model[1].weight.data[0, 0] = float("inf")
    with pytest.raises(RuntimeError, match="finite"):
        nn.quantize(model, "q8_0")
    assert type(model[0]) is nn.Embedding
    with pytest.raises(ValueError, match="multiple of 32"):
        nn.quantize(nn.Linear(5, 5), "q8_0")


def test_a_quantized_model_loads_only_into_layers_of_its_type(tmp_path):
    models = [build_model() for _ in range(3)]
    for model, kind in zip(models, ("q8_0", "q8_0", "q4_0"), strict=True):
        nn.quantize(model, kind)
    ebbgrad.io.save_weights(models[0], tmp_path / "weights")
    ebbgrad.io.load_weights(models[1], tmp_path / "weights")
    assert ebbgrad.equal(*(model(ebbgrad.tensor(IDS)) for model in models[:2]))
    for other in models[2], build_model():
        with pytest.raises((ValueError, RuntimeError), match=r"0\.weight"):
            ebbgrad.io.load_weights(other, tmp_path / "weights")


def test_lora_trains_on_quantized_layers_and_merges(tmp_path):
    model, ids = build_model().requires_grad_(False), ebbgrad.tensor(IDS)
    nn.quantize(model, "q4_0")
    nn.add_lora(model, ["1", "4"])
    optimizer, losses = ebbgrad.optim.Adam(model.parameters(), 0.02), []
    for _ in range(30):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(ids), ids.flip(0))
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 10
    ebbgrad.io.save_weights(model, tmp_path / "adapter", only_trainable=True)
    assert all("lora_" in name for name in ebbgrad.io.load_safetensors(tmp_path / "adapter"))
    ebbgrad.io.load_weights(model, tmp_path / "adapter", only_trainable=True)
    expected = model(ids)
    nn.merge_lora(model)
    assert (type(model[0]), type(model[4])) == (nn.QuantizedEmbedding, nn.Linear)
    assert_near(model(ids), expected, 1e-5)


def test_quantized_weights_stay_tied_when_they_change_device(tmp_path):
    model = build_model().to("meta")
    ebbgrad.io.save_safetensors({"other": ebbgrad.ones(1)}, tmp_path / "file")
    with pytest.raises(ValueError, match="has its name"):
        nn.quantize(model, like=tmp_path / "file")
    nn.quantize(model, "q5_0")
    assert model.to_empty(device="cpu")[4].weight is model[0].weight
