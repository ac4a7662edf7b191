"""Composite ops that PyTorch has under another name, or leaves to its layers."""

from cases_elementwise import moments
from harness import case


def is_ours(draw):
    return draw.lib.__name__ == "ebbgrad"


@case("relu6")
def _(draw):
    x = draw.real(draw.shape(), lambda x: round(4 * x)) if draw.flag(0.8) else draw.whole([9])
    return draw.F.relu6(x.clone(), draw.flag())


@case("dropout2d")
def _(draw):
    """The draws differ, so this compares what does not depend on them."""
    p = draw.choice((0.2, 0.5))
    dropped = draw.F.dropout2d(draw.lib.ones(50, 80, 2, 3, dtype=draw.dtype), p)
    settings = draw.choice(((0.0, True), (1.0, True), (0.5, False)))
    fixed = draw.F.dropout2d(
        draw.real(draw.shape(4, 4, empty=False)).clone(), *settings, draw.flag()
    )
    whole_channels = dropped.amax((2, 3)) == dropped.amin((2, 3))
    share = (dropped == 0).double().mean()
    return fixed, dropped.max(), whole_channels.all(), (share - p).abs() < 0.05


@case("normalize", kinks=False)
def _(draw):
    shape = draw.shape(1, empty=False)
    settings = draw.choice((1, 2, 3.5)), draw.dim(len(shape)), draw.choice((1e-12, 1.3))
    return draw.F.normalize(draw.real(shape), *settings)


@case("isclose", special=True)
def _(draw):
    shape = draw.shape()
    x, y = draw.real(shape), draw.real(draw.smaller(shape))
    return x.isclose(y, draw.choice((0, 0.37)), draw.choice((0, 0.61)), draw.flag())


@case("weighted losses")
def _(draw):
    shape = draw.shape(empty=False)
    loss = getattr(draw.F, draw.choice(("mse_loss", "l1_loss", "huber_loss")))
    reduction = draw.choice(("mean", "sum", "none"))
    return loss(
        draw.real(shape), draw.real(shape), reduction=reduction, weight=draw.positive(shape)
    )


@case("total_norm")
def _(draw):
    tensors = [draw.real(draw.shape(empty=False), grad=False) for _ in range(3)]
    total_norm = draw.lib.total_norm if is_ours(draw) else draw.lib.nn.utils.get_total_norm
    return total_norm(tensors, draw.choice((1, 2, float("inf"))))


@case("clip_coefficient")
def _(draw):
    norm, limit = draw.positive([], grad=False), draw.choice((0.3, 1.1, 100))
    if is_ours(draw):
        return draw.lib.clip_coefficient(norm, limit).to(draw.dtype)
    parameter = draw.lib.zeros((), dtype=draw.dtype, requires_grad=True)
    parameter.grad = draw.lib.ones_like(parameter)
    draw.lib.nn.utils.clip_grads_with_norm_(parameter, limit, norm)
    return parameter.grad


def blank(draw, *shape):
    return draw.lib.zeros(shape, dtype=draw.dtype)


def with_unit_variance(draw):
    """A weight with fans of 200 in and 100 out, over the deviation that it should have."""
    init, weight = draw.lib.nn.init, blank(draw, 20, 40, 5)
    kind, mode = draw.choice(("uniform", "normal")), draw.choice(("fan_in", "fan_out", None))
    if mode is None:
        return getattr(init, f"xavier_{kind}_")(weight, 3) / (3 / 150**0.5)
    fan = 200 if mode == "fan_in" else 100
    return getattr(init, f"kaiming_{kind}_")(weight, 0, mode, "relu") / (2 / fan) ** 0.5


moments("uniform_like", lambda draw: blank(draw, 50, 80).uniform_(2, 3), 2.5, 12**-0.5)
moments("normal_like", lambda draw: blank(draw, 50, 80).normal_(2, 0.5), 2, 0.5)
moments("variance_scaling", with_unit_variance, 0, 1)


@case("lora")
def _(draw):
    batch = draw.shape(0, 2)
    base, x, a, b = map(draw.real, ([*batch, 3], [*batch, 4], [2, 4], [3, 2]))
    if is_ours(draw):
        return draw.lib.lora(base, x, a, b, 1.5, 0.5, False)
    return base + 1.5 * x @ a.T @ b.T


@case("lora_merged_weight")
def _(draw):
    weight, a, b = map(draw.real, ([3, 4], [2, 4], [3, 2]))
    return draw.lib.lora_merged_weight(weight, a, b, 1.5) if is_ours(draw) else weight + 1.5 * b @ a


def attention_case(name, need_weights):
    @case(name, kinks=False)
    def _(draw):
        query, key, value = map(draw.real, ([2, 3, 4], [5, 3, 4], [5, 3, 4]))
        weight, bias = draw.real([12, 4], lambda x: x / 2), draw.real([12])
        mask, padding = (draw.maybe(draw.real, shape, grad=False) for shape in ([2, 5], [3, 5]))
        if is_ours(draw):
            op = getattr(draw.lib, name)
            return op(query, key, value, weight, bias, mask, padding, 2, batch_first=False)
        identity = draw.lib.eye(4, dtype=draw.dtype)
        output, weights = draw.F.multi_head_attention_forward(
            *(query, key, value, 4, 2, weight, bias, None, None, False, 0.0, identity, None),
            key_padding_mask=padding,
            attn_mask=mask,
            average_attn_weights=False,
        )
        return (output, weights) if need_weights else output


attention_case("multi_head_attention", False)
attention_case("multi_head_attention_with_weights", True)


@case("swiglu")
def _(draw):
    shape = draw.shape()
    gate, up = draw.real(shape), draw.real(draw.smaller(shape))
    return draw.lib.swiglu(gate, up) if is_ours(draw) else draw.F.silu(gate) * up


@case("rope")
def _(draw):
    rows, pairs, interleaved = draw.shape(0, 3), draw.size(False), draw.flag()
    x = draw.real([*rows, 2 * pairs])
    cos, sin = (draw.real([*draw.smaller(rows), pairs]) for _ in range(2))
    if is_ours(draw):
        return draw.lib.rope(x, cos, sin, interleaved)
    a, b = (x[..., 0::2], x[..., 1::2]) if interleaved else (x[..., :pairs], x[..., pairs:])
    turned = [a * cos - b * sin, b * cos + a * sin]
    return draw.lib.stack(turned, -1).flatten(-2) if interleaved else draw.lib.cat(turned, -1)


@case("attention with an offset", kinks=False)
def _(draw):
    queries, keys, offset = draw.size(False), draw.choice((3, 9, 70)), draw.choice((1, 2, 60))
    operands = [draw.real([2, length, 4]) for length in (queries, keys, keys)]
    attend = draw.F.scaled_dot_product_attention
    if is_ours(draw):
        return attend(*operands, is_causal=True, causal_offset=offset)
    return attend(*operands, draw.lib.ones(queries, keys, dtype=draw.lib.bool).tril(offset))
