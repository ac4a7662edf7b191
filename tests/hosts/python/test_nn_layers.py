"""Layers, nn.functional and init, by identities and by values that PyTorch gives."""

import copy
import math
import pickle

import numpy as np
import pytest

import ebbgrad as eg
from ebbgrad import nn
from ebbgrad.nn import functional as F
from ebbgrad.nn.utils import rnn


@pytest.fixture(autouse=True)
def seeded():
    eg.manual_seed(0)


def close(actual, expected, tolerance=1e-5):
    actual, expected = (eg.as_tensor(x).detach().numpy() for x in (actual, expected))
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, tolerance, tolerance)


SEQUENCES, IMAGES, VOLUMES = (2, 4, 6), (2, 4, 6, 6), (2, 4, 4, 4, 4)
ACTIVATIONS = [
    "ReLU6",
    "PReLU",
    "RReLU",
    "CELU",
    "SELU",
    "Mish",
    "Hardswish",
    "Hardsigmoid",
    "Softsign",
    "Tanhshrink",
]
LAYERS = [
    *((name, (), IMAGES, IMAGES) for name in ACTIVATIONS),
    ("GLU", (1,), IMAGES, (2, 2, 6, 6)),
    ("Softmin", (1,), IMAGES, IMAGES),
    ("Softmax2d", (), IMAGES, IMAGES),
    ("Dropout1d", (), (4, 6), (4, 6)),
    ("Dropout3d", (), VOLUMES, VOLUMES),
    ("AlphaDropout", (), IMAGES, IMAGES),
    ("FeatureAlphaDropout", (), IMAGES, IMAGES),
    ("Conv3d", (4, 2, 3), VOLUMES, (2, 2, 2, 2, 2)),
    ("ConvTranspose1d", (4, 2, 3, 2), SEQUENCES, (2, 2, 13)),
    ("ConvTranspose3d", (4, 2, 2, 2), VOLUMES, (2, 2, 8, 8, 8)),
    ("MaxPool3d", (2,), VOLUMES, (2, 4, 2, 2, 2)),
    ("AvgPool3d", (2,), VOLUMES, (2, 4, 2, 2, 2)),
    ("LPPool2d", (2, 3), IMAGES, (2, 4, 2, 2)),
    ("AdaptiveMaxPool2d", ((None, 2),), IMAGES, (2, 4, 6, 2)),
    ("AdaptiveAvgPool3d", (1,), VOLUMES, (2, 4, 1, 1, 1)),
    ("BatchNorm3d", (4,), VOLUMES, VOLUMES),
    ("InstanceNorm1d", (4,), (4, 6), (4, 6)),
    ("InstanceNorm2d", (4, 1e-5, 0.1, True, True), IMAGES, IMAGES),
    ("LocalResponseNorm", (2,), IMAGES, IMAGES),
    ("Upsample", (None, 2, "trilinear"), VOLUMES, (2, 4, 8, 8, 8)),
    ("Upsample", (3, None, "area"), SEQUENCES, (2, 4, 3)),
    ("ZeroPad2d", (1,), IMAGES, (2, 4, 8, 8)),
    ("ReflectionPad1d", ((1, 2),), SEQUENCES, (2, 4, 9)),
    ("CircularPad3d", (1,), VOLUMES, (2, 4, 6, 6, 6)),
    ("PixelShuffle", (2,), IMAGES, (2, 1, 12, 12)),
    ("ChannelShuffle", (2,), IMAGES, IMAGES),
    ("Unfold", (3,), IMAGES, (2, 36, 16)),
    ("TransformerEncoderLayer", (6, 2, 8), SEQUENCES, SEQUENCES),
]


@pytest.mark.parametrize(("name", "arguments", "shape", "result"), LAYERS)
def test_a_pickled_layer_in_a_sequential_gives_what_it_does_alone(name, arguments, shape, result):
    layer, x = getattr(nn, name)(*arguments), eg.randn(shape, requires_grad=True)
    chain = nn.Sequential(nn.Tanh(), pickle.loads(pickle.dumps(layer)))
    found = []
    for function in (lambda x: layer(x.tanh()), chain):
        eg.manual_seed(1)
        y = function(x)
        assert y.shape == result
        found.append((y, *eg.autograd.grad(y, x, eg.randn(result))))
    for alone, chained in zip(*found, strict=True):
        close(chained, alone)
    assert repr(layer).startswith(name)


@pytest.mark.parametrize(
    ("base", "arguments"),
    [(nn.ReLU, ()), (nn.MaxPool2d, (2,)), (nn.Dropout2d, ()), (nn.BatchNorm2d, (4,))],
)
def test_a_subclass_adds_members_after_the_base_is_made(base, arguments):
    class Scaled(base):
        def __init__(self):
            super().__init__(*arguments)
            self.scale = nn.Parameter(eg.tensor(2.0))

        def forward(self, x):
            return super().forward(x) * self.scale

    layer, x = Scaled().eval(), eg.randn(IMAGES)
    close(layer(x), 2 * base(*arguments).eval()(x))
    assert "scale" in layer.state_dict()


@pytest.mark.parametrize(
    ("layer", "absent"),
    [
        (lambda: nn.Conv1d(4, 4, 3, padding=1, padding_mode="reflect"), ["output_padding"]),
        (lambda: nn.LSTM(6, 3), ["mode", "proj_size"]),
        (lambda: nn.ReLU6(), ["min_val", "max_val"]),
    ],
)
def test_a_layer_pickled_without_its_newer_attributes_runs(layer, absent):
    whole, x = layer(), 9 * eg.randn(SEQUENCES)
    old = copy.deepcopy(whole)
    for name in absent:
        delattr(old, name)
    close(old(x)[0], whole(x)[0])


def test_layers_initialise_through_the_init_module(monkeypatch):
    for name in ("uniform_", "normal_", "xavier_uniform_"):
        monkeypatch.setattr(nn.init, name, lambda tensor, *arguments: tensor)
    layers = [nn.Conv3d(2, 2, 1), nn.EmbeddingBag(3, 2), nn.RNN(2, 2), nn.MultiheadAttention(2, 1)]
    assert not any(x.any() for x in nn.ModuleList(layers).parameters())


def test_state_dicts_have_pytorchs_keys_in_its_order():
    stems = ["weight_ih_l0", "weight_hh_l0", "weight_hr_l0"]
    assert list(nn.LSTM(2, 3, bias=False, proj_size=1).state_dict()) == stems
    assert list(nn.MultiheadAttention(2, 1, add_bias_kv=True).state_dict()) == [
        *("in_proj_weight", "in_proj_bias", "bias_k", "bias_v", "out_proj.weight", "out_proj.bias")
    ]
    assert list(nn.GroupNorm(1, 2, bias=False).state_dict()) == ["weight"]


@pytest.mark.parametrize(
    ("mode", "antialias", "pixels"),
    [
        ("bilinear", True, [78, 129, 82, 148, 125, 105, 115, 121, 127]),
        ("bicubic", True, [74, 129, 78, 153, 122, 107, 108, 122, 135]),
        ("bicubic", False, [47, 191, 88, 177, 154, 100, 123, 116, 111]),
    ],
)
def test_uint8_images_resize_to_pytorchs_pixels(mode, antialias, pixels):
    image = (eg.arange(20) * 97 % 256).to(eg.uint8).view(1, 1, 4, 5)
    resized = F.interpolate(image, (3, 3), mode=mode, antialias=antialias)
    assert resized.dtype is eg.uint8
    assert resized.flatten().tolist() == pixels


def test_trilinear_resizing_keeps_a_linear_function():
    def ramp(count):
        line = eg.linspace(0, 1, count)
        return (line[:, None, None] + 2 * line[:, None] + 4 * line)[None, None]

    close(F.interpolate(ramp(3), 5, mode="trilinear", align_corners=True), ramp(5))


def test_inverses():
    x = eg.rand(IMAGES) + 1
    close(F.fold(F.unfold(x, 2, stride=2), (6, 6), 2, stride=2), x)
    close(nn.PixelUnshuffle(2)(nn.PixelShuffle(2)(x)), x)
    maxima, indices = F.max_pool2d(x, 2, return_indices=True)
    close(nn.MaxUnpool2d(2)(maxima, indices), x * (x == F.interpolate(maxima, scale_factor=2)))


def test_lp_pool_has_no_gradient_where_a_window_is_zero():
    x = eg.tensor([[0.0, 0, 3, 4]], requires_grad=True)
    y = F.lp_pool1d(x, 2, 2)
    y.sum().backward()
    close(y, [[0.0, 5]])
    close(x.grad, [[0, 0, 0.6, 0.8]])


@pytest.mark.parametrize(("mode", "combine"), [("sum", "sum"), ("mean", "mean"), ("max", "amax")])
def test_embedding_bag_combines_rows(mode, combine):
    table, indices = eg.randn(5, 3), eg.tensor([[0, 4], [2, 2]])
    expected = getattr(table[indices], combine)(1)
    close(nn.EmbeddingBag.from_pretrained(table, mode=mode)(indices), expected)
    options = {"mode": mode, "include_last_offset": True}
    close(F.embedding_bag(indices.flatten(), table, eg.tensor([0, 2, 4]), **options), expected)


def test_grouped_mm_gives_each_group_of_rows_its_matrix():
    x, weights = eg.randn(5, 3), eg.randn(2, 3, 4)
    expected = eg.cat([x[:2] @ weights[0], x[2:] @ weights[1]])
    close(F.grouped_mm(x, weights, offs=eg.tensor([2, 5], dtype=eg.int32)), expected)


def test_random_activations_keep_their_statistics():
    slopes = -F.rrelu(-eg.ones(4000), 0.2, 0.4, training=True)
    assert 0.2 <= slopes.min() < 0.21 and 0.39 < slopes.max() <= 0.4
    dropped = F.feature_alpha_dropout(eg.randn(100, 100, 2), 0.3, training=True)
    close([dropped.mean().item(), dropped.std().item()], [0.0, 1], 0.03)
    close((dropped[..., 0] == dropped[..., 1]).float().mean(), 0.3, 0.02)


def test_the_older_arguments_choose_the_reduction():
    x, y = eg.tensor([1.0, 3]), eg.zeros(2)
    with pytest.warns(UserWarning, match="reduction='sum'"):
        close(F.mse_loss(x, y, False), 10.0)
    with pytest.warns(UserWarning, match="reduction='none'"):
        close(nn.L1Loss(reduce=False)(x, y), x)


def test_losses_by_hand():
    halves, certain = eg.full((3, 2), 0.5).log(), eg.tensor([[1.0, 0]] * 3)
    close(nn.KLDivLoss(reduction="batchmean")(halves, certain), math.log(2))
    # Six of the eight paths of three steps spell the one label.
    close(F.ctc_loss(halves, eg.tensor([1]), [3], [1]), -math.log(6 / 8))
    scores, classes = eg.tensor([[0.0, 1, 2, 4]]), eg.tensor([[2, 0, -1, 1]])
    close(F.multilabel_margin_loss(scores, classes), (0 + 3 + 2 + 5) / 4)
    triplet = eg.randn(3, 5, 4).unbind()
    loss = nn.TripletMarginWithDistanceLoss(swap=True)
    close(loss(*triplet), nn.TripletMarginLoss(swap=True)(*triplet))


@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize(
    ("kind", "options"), [(nn.RNN, {}), (nn.GRU, {}), (nn.LSTM, {}), (nn.LSTM, {"proj_size": 2})]
)
def test_packed_sequences_give_what_each_gives_alone(kind, options, bidirectional):
    layer = kind(3, 4, 2, bidirectional=bidirectional, **options)
    sequences = [eg.randn(length, 3) for length in (2, 5, 1, 2)]
    packed, last = layer(rnn.pack_sequence(sequences, enforce_sorted=False))
    for place, output in enumerate(rnn.unpack_sequence(packed)):
        alone, own = layer(sequences[place])
        close(output, alone)
        for state, expected in zip(last, own, strict=True):
            close(state[..., place, :], expected)


def test_a_projected_lstm_is_its_equations():
    layer, x = nn.LSTM(3, 4, bias=False, proj_size=2), eg.randn(3, 2, 3)
    hidden, cell = eg.randn(1, 2, 2), eg.randn(1, 2, 4)
    output, (_, last_cell) = layer(x, (hidden, cell))
    for step, row in enumerate(x):
        i, f, g, o = (row @ layer.weight_ih_l0.T + hidden @ layer.weight_hh_l0.T).chunk(4, -1)
        cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
        hidden = (o.sigmoid() * cell.tanh()) @ layer.weight_hr_l0.T
        close(output[step], hidden[0])
    close(last_cell, cell)


def test_packing():
    padded = eg.tensor([[1, 0, 0], [2, 3, 4]])
    packed = rnn.pack_padded_sequence(padded, [1, 3], batch_first=True, enforce_sorted=False)
    assert [x.tolist() for x in packed] == [[2, 1, 3, 4], [2, 1, 1], [1, 0], [1, 0]]
    again, lengths = rnn.pad_packed_sequence(packed, True, -1, total_length=4)
    assert (again.tolist(), lengths.tolist()) == ([[1, -1, -1, -1], [2, 3, 4, -1]], [1, 3])
    for lengths, message in (([1, 3], "sorted"), ([3, 0], "from 1 to 3"), ([3], "batch of 2")):
        with pytest.raises(RuntimeError, match=message):
            rnn.pack_padded_sequence(padded, lengths, batch_first=True)


def test_attention_appends_the_learned_key_and_then_a_zero_one():
    layer, x = nn.MultiheadAttention(4, 1, add_bias_kv=True, add_zero_attn=True), eg.randn(3, 4)
    query, key, value = F.linear(x, layer.in_proj_weight).chunk(3, -1)
    key = eg.cat([key[1:], layer.bias_k[0], eg.zeros(1, 4)])
    value = eg.cat([value[1:], layer.bias_v[0], eg.zeros(1, 4)])
    weights = (query @ key.T / 2).softmax(-1)
    hidden = eg.tensor([True, False, False])
    output, found = layer(x, x, x, hidden)
    close(found, F.pad(weights, (1, 0)))
    close(output, layer.out_proj(weights @ value))
    inputs = (layer.in_proj_weight, None, layer.bias_k, layer.bias_v, True, 0.0)
    arguments = (x, x, x, 4, 1, *inputs, layer.out_proj.weight, None, False, hidden, False)
    close(F.multi_head_attention_forward(*arguments)[0], output)


@pytest.mark.parametrize("norm_first", [False, True])
def test_a_transformer_sees_neither_later_targets_nor_padding(norm_first):
    model = nn.Transformer(8, 2, 1, 2, 16, activation="gelu", norm_first=norm_first).eval()
    source, target = eg.randn(4, 1, 8), eg.randn(5, 1, 8)
    causal, padding = model.generate_square_subsequent_mask(5), eg.arange(4)[None] == 3
    masks = {"src_key_padding_mask": padding, "memory_key_padding_mask": padding}
    whole = model(source, target, tgt_mask=causal, **masks)
    close(whole[:2], model(source[:3], target[:2], tgt_mask=causal[:2, :2], tgt_is_causal=True))


def test_initialisers():
    init = nn.init
    drawn = init.trunc_normal_(eg.empty(2000), a=-0.5, b=1)
    assert -0.5 <= drawn.min() < -0.49 and 0.99 < drawn.max() <= 1
    rows = init.orthogonal_(nn.Parameter(eg.empty(3, 2, 4)), 2).flatten(1)
    close(rows @ rows.T, 4 * eg.eye(3))
    close(init.eye_(nn.Parameter(eg.ones(2, 3))), eg.eye(2, 3))
    x = eg.randn(IMAGES)
    close(F.conv2d(x, init.dirac_(eg.ones(4, 2, 3, 3), 2), padding=1, groups=2), x)
    assert (init.sparse_(eg.empty(10, 3), 0.25) == 0).sum(0).tolist() == [3, 3, 3]
    assert init._calculate_fan_in_and_fan_out(eg.empty(2, 3, 5)) == (15, 10)


@pytest.mark.parametrize(
    "name", ["uniform_", "normal_", "trunc_normal_", "orthogonal_", "kaiming_normal_"]
)
def test_initialisers_draw_from_the_generator_alone(name):
    fill, before = getattr(nn.init, name), eg.get_rng_state()
    first, second, other = (
        fill(eg.empty(3, 3), generator=eg.Generator().manual_seed(seed)) for seed in (1, 1, 2)
    )
    assert fill(eg.empty(2**20, 2**20, device="meta")).is_meta
    assert first.equal(second) and not first.equal(other) and eg.get_rng_state().equal(before)


def test_parameters_as_a_vector_and_their_clipping():
    before = eg.get_rng_state()
    layer = nn.utils.skip_init(nn.Linear, 2, 1)
    assert eg.get_rng_state().equal(before) and layer.weight.is_cpu
    nn.utils.vector_to_parameters(eg.tensor([1.0, 2, 3]), layer.parameters())
    close(nn.utils.parameters_to_vector(layer.parameters()), [1.0, 2, 3])
    layer(eg.tensor([2.0, 2])).sum().backward()
    close(nn.utils.clip_grad_norm_(layer.parameters(), 1.5, foreach=True), 3.0)
    close(nn.utils.get_total_norm(x.grad for x in layer.parameters()), 1.5)
    with pytest.raises(RuntimeError, match="norm is inf"):
        nn.utils.get_total_norm([eg.tensor(math.inf)], error_if_nonfinite=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.GRU(2, 3, proj_size=1), "proj_size"),
        (lambda: nn.RNN(2, 3)(eg.ones(4, 2, 2), eg.ones(1, 1, 3)), "first state"),
        (lambda: nn.InstanceNorm2d(2)(eg.ones(2, 2)), "3 or 4 dimensions"),
        (lambda: nn.ConvTranspose1d(1, 1, 2, 2)(eg.ones(1, 3), [8]), "from 6 to 7"),
        (lambda: F.interpolate(eg.ones(IMAGES), 3, antialias=True), "antialias"),
        (lambda: F.interpolate(eg.ones(IMAGES), 3, mode="trilinear"), "on 2 axes"),
        (lambda: nn.EmbeddingBag(2, 2, sparse=True), "sparse"),
        (lambda: nn.EmbeddingBag(2, 2)(eg.tensor([0, 1])), "offsets"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises((ValueError, RuntimeError), match=message):
        call()
