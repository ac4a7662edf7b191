"""Quantized ops, beside PyTorch's plain ones on weights that Q8_0 holds exactly."""

from cases_composite import is_ours
from harness import case


def exact_weight(draw, rows, blocks):
    """Each block is whole numbers up to 127 times a power of two, which becomes its scale."""
    codes = draw.integers([rows, blocks, 32], -127, 127).clone()
    codes[..., 5] = 127
    return (codes / 2 ** draw.integers([rows, blocks, 1], 5, 9)).flatten(1).to(draw.dtype)


@case("quantize")
def _(draw):
    weight = exact_weight(draw, draw.size(False), 1)
    if is_ours(draw):
        return draw.lib.quantize(weight, "q8_0")[:, 2:].to(draw.lib.int8)
    return (weight / weight[:, 5:6] * 127).round().to(draw.lib.int8)


@case("dequantize")
def _(draw):
    weight = exact_weight(draw, draw.size(False), draw.size(False))
    if is_ours(draw):
        return draw.lib.dequantize(draw.lib.quantize(weight, "q8_0"), "q8_0", draw.dtype)
    return weight


@case("quantized_linear")
def _(draw):
    weight = exact_weight(draw, draw.size(False), draw.size(False))
    x = draw.real([*draw.shape(0, 2), weight.size(1)])
    bias = draw.maybe(draw.real, [len(weight)])
    if is_ours(draw):
        return draw.lib.quantized_linear(x, draw.lib.quantize(weight, "q8_0"), bias, "q8_0")
    return draw.F.linear(x, weight, bias)


@case("quantized_embedding")
def _(draw):
    weight, ids = exact_weight(draw, 5, 2), draw.integers(draw.shape(0, 2), 0, 4)
    if is_ours(draw):
        blocks = draw.lib.quantize(weight, "q8_0")
        return draw.lib.quantized_embedding(ids, blocks, "q8_0", draw.dtype)
    return draw.F.embedding(ids, weight)
