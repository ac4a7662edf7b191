"""The ops of networks, and losses."""

import contextlib
import math
import warnings

import numpy as np
from harness import case


@case("matmul")
def _(draw):
    batch, (rows, inner, columns) = draw.shape(0, 2), draw.shape(3, 3)
    x = [inner] if draw.flag(0.2) else [*draw.smaller(batch), rows, inner]
    y = [inner] if draw.flag(0.2) else [*draw.smaller(batch), inner, columns]
    return draw.real(x) @ draw.real(y)


@case("linear")
def _(draw):
    shape, outputs = draw.shape(1), draw.size()
    return draw.F.linear(
        draw.real(shape), draw.real([outputs, shape[-1]]), draw.maybe(draw.real, [outputs])
    )


def numbers(draw, axes, low, high):
    return (
        draw.randint(low, high) if draw.flag() else [draw.randint(low, high) for _ in range(axes)]
    )


def images(draw, axes, channels=None):
    batch = [draw.choice((0, 1, 2, 2, 3))] if draw.flag(0.8) else []
    return draw.real(
        [*batch, channels or draw.randint(1, 3), *(draw.randint(3, 9) for _ in range(axes))]
    )


def convolution(name, axes, transposed=False):
    @case(name)
    def _(draw):
        groups, inputs, outputs = draw.choice((1, 1, 2, 3)), draw.randint(1, 3), draw.randint(1, 3)
        kernel = [draw.randint(1, 3) for _ in range(axes)]
        channels = [groups * inputs, outputs] if transposed else [groups * outputs, inputs]
        options = {
            "stride": numbers(draw, axes, 1, 3),
            "dilation": numbers(draw, axes, 1, 2),
            "padding": numbers(draw, axes, 0, 2),
        }
        if transposed:
            room = np.maximum(options["stride"], options["dilation"]) + np.zeros(axes, int)
            options["output_padding"] = [draw.randrange(int(limit)) for limit in room]
        elif draw.flag(0.3):
            options.update(stride=1, padding=draw.choice(("same", "same", "valid")))
        x, weight = images(draw, axes, groups * inputs), draw.real(channels + kernel)
        result = getattr(draw.F, name)(
            x, weight, draw.maybe(draw.real, [groups * outputs]), groups=groups, **options
        )
        if 0 in result.shape[-axes:]:
            raise ValueError("PyTorch at times gives an image with no pixels, which we refuse")
        return result


convolution("conv1d", 1)
convolution("conv2d", 2)
convolution("conv_transpose2d", 2, transposed=True)


def windows(draw, axes):
    return {
        "kernel_size": numbers(draw, axes, 2, 4),
        "stride": draw.maybe(numbers, draw, axes, 1, 3),
        "padding": numbers(draw, axes, 0, 1),
        "ceil_mode": draw.flag(),
    }


def max_pool(name, axes, indices):
    @case(name, special=True)
    def _(draw):
        pool = getattr(draw.F, f"max_pool{axes}d")
        return pool(
            images(draw, axes),
            **windows(draw, axes),
            dilation=numbers(draw, axes, 1, 2),
            return_indices=indices(draw),
        )


max_pool("max_pool1d", 1, lambda draw: draw.flag())
max_pool("max_pool2d", 2, lambda draw: False)
max_pool("max_pool2d_with_indices", 2, lambda draw: True)


@case("avg_pool1d")
def _(draw):
    options = {name: value for name, value in windows(draw, 1).items() if value is not None}
    return draw.F.avg_pool1d(images(draw, 1), **options, count_include_pad=draw.flag())


@case("avg_pool2d", special=True)
def _(draw):
    options = {name: value for name, value in windows(draw, 2).items() if value is not None}
    return draw.F.avg_pool2d(
        images(draw, 2),
        **options,
        count_include_pad=draw.flag(),
        divisor_override=draw.choice((None, None, 3)),
    )


case("adaptive_avg_pool1d")(
    lambda draw: draw.F.adaptive_avg_pool1d(images(draw, 1), draw.randint(1, 11))
)
case("adaptive_avg_pool2d")(
    lambda draw: draw.F.adaptive_avg_pool2d(
        images(draw, 2), draw.choice((1, (None, 2), numbers(draw, 2, 1, 11)))
    )
)


@case("interpolate")
def _(draw):
    axes = draw.choice((1, 2, 2))
    x = draw.real(
        [draw.randint(1, 2), draw.randint(1, 3), *(draw.randint(1, 9) for _ in range(axes))]
    )
    mode = draw.choice(("nearest", "nearest-exact", "linear" if axes == 1 else "bilinear"))
    options = {"align_corners": draw.flag()} if "linear" in mode else {}
    if draw.flag():
        return draw.F.interpolate(x, numbers(draw, axes, 1, 14), mode=mode, **options)
    recompute = draw.choice((None, None, True))
    return draw.F.interpolate(
        x,
        scale_factor=draw.choice((2, 3, 0.5, 1.5, 2.5)),
        mode=mode,
        recompute_scale_factor=recompute,
        **options,
    )


def spare_bias_alone(draw, weight, bias=None):
    """PyTorch's second gradients leave out a bias that has no weight beside it."""
    draw.order -= weight is None and bias is not None


def wide(draw, lowest):
    """Normalising two or three values divides by so small a spread that only rounding shows."""
    return [*draw.shape(lowest - 1, 3), draw.choice((5, 8, 19, 40))]


for name in ("layer_norm", "rms_norm"):

    @case(name, kinks=False)
    def _(draw, name=name):
        shape = wide(draw, 1)
        last = shape[-draw.randint(1, len(shape)) :]
        parameters = [draw.maybe(draw.real, last) for _ in range(1 + (name == "layer_norm"))]
        spare_bias_alone(draw, *parameters)
        return getattr(draw.F, name)(
            draw.real(shape), last, *parameters, **draw.choice(({}, {"eps": 0.1}))
        )


@case("group_norm", kinks=False)
def _(draw):
    groups = draw.randint(1, 3)
    rest = draw.shape(0, 1, empty=False) + [6] * draw.flag(0.8)
    channels = groups * (draw.randint(1, 3) if 6 in rest else 6)
    x = draw.real([draw.size(), channels, *rest])
    return draw.F.group_norm(
        x, groups, *(draw.maybe(draw.real, [channels]) for _ in range(2)), draw.choice((1e-5, 0.1))
    )


@case("batch_norm", kinks=False)
def _(draw):
    channels, training = draw.randint(1, 4), draw.flag(0.7)
    x = draw.real([draw.choice((0, 6, 6, 9, 20)), channels, *draw.shape(0, 2, empty=False)])
    tracked = not training or draw.flag()
    running = [draw.positive([channels], grad=False).clone() if tracked else None for _ in range(2)]
    # PyTorch's gradients disagree with finite differences for a weight with gaps, and for some
    # strides of a dimension of size 1.
    parameters = [draw.real([channels]).contiguous() if draw.flag(0.7) else None for _ in range(2)]
    x = x.flatten().view(x.shape) if 1 in x.shape else x
    spare_bias_alone(draw, *parameters)
    return draw.F.batch_norm(
        x, *running, *parameters, training, draw.choice((0.1, 0.7))
    ), running * tracked


@case("scaled_dot_product_attention")
def _(draw):
    batch, grouped = draw.shape(0, 1, empty=False), draw.flag(0.3)
    queries, keys = (draw.choice((1, 3, 5, 20, 70)) for _ in range(2))
    width, shared = draw.randint(1, 6), draw.randint(1, 2)
    heads = shared * draw.randint(1, 3) if grouped else shared
    leading = [[*batch, heads], *[[*batch, shared]] * 2]
    if not grouped and draw.flag(0.3):
        leading[1:] = [draw.smaller(leading[0]) for _ in range(2)]
    sizes = ([queries, width], [keys, width], [keys, draw.choice((width, 4))])
    tensors = [draw.real(first + last) for first, last in zip(leading, sizes, strict=True)]
    kind = draw.choice(("none", "causal", "bool", "real", "infinite"))
    shape = [*draw.smaller(leading[0]), draw.choice((queries, 1)), keys]
    mask = (
        draw.mask(shape)
        if kind == "bool"
        else draw.real(shape)
        if kind in ("real", "infinite")
        else None
    )
    if kind == "infinite":
        mask = mask.masked_fill(draw.mask(shape), -math.inf)
    # Only PyTorch's plain form has second gradients.
    backends = getattr(draw.lib.nn, "attention", None)
    with backends.sdpa_kernel(backends.SDPBackend.MATH) if backends else contextlib.nullcontext():
        return draw.F.scaled_dot_product_attention(
            *tensors,
            mask,
            is_causal=kind == "causal",
            scale=draw.maybe(draw.random),
            enable_gqa=grouped,
        )


def recurrent_weights(draw, gates, inputs, width, bias):
    shapes = [[gates * width, inputs], [gates * width, width], *[[gates * width]] * (2 * bias)]
    return [draw.real(shape, lambda x: x / 2) for shape in shapes]


def is_ours(draw):
    """These ops are PyTorch's private ones, which its modules call with other arguments."""
    return draw.lib.__name__ == "ebbgrad"


def recurrent(name, gates):
    def states(draw, shape):
        given = draw.flag(0.7)
        return [draw.real(shape) if given else None for _ in range(gates - 2)]

    def for_pytorch(draw, given, shape, batched, dim):
        filled = [draw.lib.zeros(shape, dtype=draw.dtype) if x is None else x for x in given]
        filled = [x if batched else x.unsqueeze(dim) for x in filled]
        return filled if name == "lstm" else filled[0]

    @case(name + "_cell")
    def _(draw):
        batch, inputs, width = draw.shape(0, 1), draw.size(False), draw.choice((1, 3, 20))
        x, first = draw.real([*batch, inputs]), states(draw, [*batch, width])
        weights = recurrent_weights(draw, gates, inputs, width, draw.flag())
        cell = getattr(draw.lib, name + "_cell")
        if is_ours(draw):
            return cell(x, *first, *weights)
        results = cell(
            x if batch else x[None], for_pytorch(draw, first, [*batch, width], batch, 0), *weights
        )
        return [y if batch else y[0] for y in (results if name == "lstm" else [results])]

    @case(name)
    def _(draw):
        batch, inputs, width = (
            draw.shape(0, 1, empty=False)[:1],
            draw.size(False),
            draw.choice((1, 3, 18)),
        )
        layers, directions, bias, batch_first = (
            draw.randint(1, 3),
            draw.randint(1, 2),
            draw.flag(),
            draw.flag(),
        )
        shape, steps = [layers * directions, *batch, width], draw.randint(1, 4)
        x = draw.real([*batch, steps, inputs] if batch_first else [steps, *batch, inputs])
        first = states(draw, shape)
        weights = [
            recurrent_weights(
                draw, gates, inputs if index < directions else directions * width, width, bias
            )
            for index in range(layers * directions)
        ]
        stack = getattr(draw.lib, name)
        if is_ours(draw):
            listed = [x for four in weights for x in [*four, None, None][:4]]
            return stack(x, *first, listed, bidirectional=directions == 2, batch_first=batch_first)
        listed = [x for some in weights for x in some]
        settings = (bias, layers, 0.0, True, directions == 2, batch_first and bool(batch))
        results = stack(
            x if batch else x[:, None], for_pytorch(draw, first, shape, batch, 1), listed, *settings
        )
        return [y if batch else y[:, 0] for y in results]


recurrent("lstm", 4)
recurrent("gru", 3)


def reduction(draw):
    return draw.choice(("mean", "sum", "none"))


def classes(draw):
    count = draw.choice((1, 3, 5, 20))
    rows = draw.shape(0, 3)
    scores = draw.real([*rows[:1], count, *rows[1:]])
    ignored = draw.choice((-100, -100, 0, 2))
    target = draw.integers(rows, 0, count - 1)
    if draw.flag(0.3):
        target = target.masked_fill(draw.mask(rows), ignored)
    weight = draw.positive([count], grad=False) if draw.flag() else None
    return scores, target, {"weight": weight, "ignore_index": ignored, "reduction": reduction(draw)}


@case("cross_entropy")
def _(draw):
    scores, target, options = classes(draw)
    if draw.flag(0.3):
        target, options["ignore_index"] = draw.positive(scores.shape), -100
    loss = draw.F.cross_entropy(
        scores, target, **options, label_smoothing=draw.choice((0.0, 0.0, 0.2))
    )
    draw.order -= bool(loss.isnan().any())  # every target is ignored
    return loss


@case("linear_cross_entropy", kinks=False)
def _(draw):
    """PyTorch has it only in later versions, where it is defined as these two ops."""
    rows, bias = draw.choice(([], [1], [6])), draw.maybe(draw.real, [5])
    x, weight, target = draw.real([*rows, 3]), draw.real([5, 3]), draw.integers(rows, 0, 4)
    options = {
        "weight": draw.positive([5]).detach() if draw.flag() else None,
        "reduction": draw.choice(("none", "mean", "sum")),
        "ignore_index": draw.choice((-100, 2)),
        "label_smoothing": draw.choice((0.0, 0.2)),
    }
    if draw.lib.__name__ == "torch":
        loss = draw.F.cross_entropy(draw.F.linear(x, weight, bias), target, **options)
    else:
        loss = draw.F.linear_cross_entropy(x, weight, target, linear_bias=bias, **options)
    draw.order -= 2 * bool(loss.isnan().any())  # every target is ignored
    return loss


@case("nll_loss")
def _(draw):
    scores, target, options = classes(draw)
    return draw.F.nll_loss(scores, target, **options)


def of_difference(name, more, **settings):
    @case(name, **settings)
    def _(draw):
        shape = draw.shape()
        with warnings.catch_warnings(action="ignore"):  # of the broadcast
            return getattr(draw.F, name)(
                draw.real(shape),
                draw.real(draw.smaller(shape)),
                reduction=reduction(draw),
                **more(draw),
            )


of_difference("mse_loss", lambda draw: {}, special=True)
of_difference("l1_loss", lambda draw: {})
of_difference("huber_loss", lambda draw: {"delta": draw.choice((1.1, 0.3))})
of_difference("smooth_l1_loss", lambda draw: {"beta": draw.choice((1.1, 0.3, 0.0))})


@case("binary_cross_entropy_with_logits")
def _(draw):
    shape = draw.shape()
    logits, target = draw.real(shape, lambda x: 5 * x), draw.real(shape, lambda x: min(abs(x), 1))
    weight, positive = (
        draw.maybe(draw.positive, draw.smaller(shape), grad=False) for _ in range(2)
    )
    return draw.F.binary_cross_entropy_with_logits(
        logits, target, weight, reduction=reduction(draw), pos_weight=positive
    )


@case("binary_cross_entropy")
def _(draw):
    shape = draw.shape()
    x = draw.real(shape, lambda x: 0.02 + 0.96 * min(abs(x), 1))
    target = draw.real(shape, lambda x: min(abs(x), 1))
    weight = draw.maybe(draw.positive, draw.smaller(shape), grad=False)
    return draw.F.binary_cross_entropy(x, target, weight, reduction=reduction(draw))


@case("hardtanh")
def _(draw):
    x = draw.real(draw.shape(), lambda x: round(4 * x))
    return draw.F.hardtanh(x, -2, 1) + draw.F.relu6(x), draw.F.hardtanh(
        draw.whole([7], 0), 1.5, 3.5
    )


@case("pad_sequence")
def _(draw):
    width = draw.choice(((), (2,), (3, 2)))
    sequences = [draw.real((draw.choice((1, 2, 4)), *width)) for _ in range(3)]
    return draw.lib.nn.utils.rnn.pad_sequence(
        sequences, draw.choice((False, True)), 1.5, draw.choice(("left", "right"))
    )


@case("Categorical")
def _(draw):
    given = {draw.choice(("probs", "logits")): draw.positive(draw.choice(((4,), (3, 4))))}
    distribution = draw.lib.distributions.Categorical(**given)
    value = draw.lib.tensor(draw.choice((2, [0, 3, 1], [[1], [2]])))
    return distribution.log_prob(value) + distribution.entropy()


@case("Normal")
def _(draw):
    shape = draw.shape()
    distribution = draw.lib.distributions.Normal(
        draw.real(shape), draw.positive(draw.smaller(shape))
    )
    return distribution.log_prob(draw.real(shape)) + distribution.entropy()
