"""Further activations and losses, volumes, patches and sampling grids."""

from cases_network import convolution, images, numbers
from harness import case


def activation(name, *choices):
    @case(name, special=True, special_order=0)
    def _(draw):
        # For these two, PyTorch's gradient has a constant that was rounded to float32.
        dtype = draw.lib.float32 if name in ("hardsigmoid", "celu") else draw.dtype
        x = draw.real(draw.shape(), lambda x: 2 * x, dtype=dtype)
        return getattr(draw.F, name)(x, *map(draw.choice, choices))


for name in ("hardsigmoid", "hardswish", "logsigmoid", "mish", "selu", "softsign", "tanhshrink"):
    activation(name)
activation("celu", (1.0, 0.4))
activation("hardshrink", (0.5, 1.0))
activation("softshrink", (0.5, 1.0))
activation("threshold", (0.0, 1.0), (-2.0, 0.3))


@case("glu")
def _(draw):
    shape = draw.shape(1)
    dim = draw.dim(len(shape))
    shape[dim] *= 2
    return draw.F.glu(draw.real(shape), dim)


@case("prelu")
def _(draw):
    draw.order -= draw.style == "ties"  # at 0, the second gradient may be that of either side
    shape = draw.shape(empty=False)
    return draw.F.prelu(
        draw.real(shape), draw.real(shape[1:2] if shape[1:] and draw.flag() else [1])
    )


def reduction(draw):
    return {"reduction": draw.choice(("mean", "sum", "none"))}


def signs(draw, shape):
    return draw.mask(shape).to(draw.dtype) * 2 - 1


def loss(name, make, **settings):
    """`make` gives the arguments, from a draw and the shape of a batch of vectors."""

    @case(name, **settings)
    def _(draw):
        arguments = make(draw, draw.shape(2, 2, empty=False))
        return getattr(draw.F, name)(*arguments, **reduction(draw))


def reals(draw, shape, count):
    return [draw.real(shape) for _ in range(count)]


loss("soft_margin_loss", lambda draw, shape: (draw.real(shape), signs(draw, shape)))
loss("hinge_embedding_loss", lambda draw, shape: (draw.real(shape), signs(draw, shape), 0.7))
loss("margin_ranking_loss", lambda draw, shape: (*reals(draw, shape, 2), signs(draw, shape), 0.3))
loss(
    "cosine_embedding_loss",
    lambda draw, shape: (*reals(draw, [shape[0], shape[1] + 2], 2), signs(draw, shape[:1]), 0.13),
    kinks=False,
)
loss(
    "triplet_margin_loss",
    lambda draw, shape: (*reals(draw, shape, 3), 0.8, draw.choice((1, 2, 3)), 1e-6, draw.flag()),
    kinks=False,
)
loss(
    "multilabel_soft_margin_loss",
    lambda draw, shape: (
        draw.real(shape),
        draw.mask(shape).to(draw.dtype),
        draw.maybe(draw.real, shape[1:]),
    ),
)
loss(
    "multi_margin_loss",
    lambda draw, shape: (
        draw.real(shape),
        draw.integers(shape[:1], 0, shape[1] - 1),
        draw.randint(1, 2),
        0.8,
        draw.maybe(draw.positive, shape[1:], grad=False),
    ),
)
loss(
    "gaussian_nll_loss",
    lambda draw, shape: (
        *reals(draw, shape, 2),
        draw.positive(shape),
        draw.flag(),
        draw.choice((1e-6, 0.9)),
    ),
)


@case("poisson_nll_loss")
def _(draw):
    shape = draw.shape(empty=False)
    x, counts = draw.positive(shape), draw.positive(shape)
    return draw.F.poisson_nll_loss(x, counts, draw.flag(), draw.flag(), **reduction(draw))


@case("kl_div")
def _(draw):
    shape, is_log = draw.shape(1, empty=False), draw.flag()
    target = draw.real(shape) if is_log else draw.positive(shape)
    how = draw.choice(("mean", "sum", "none", "batchmean"))
    return draw.F.kl_div(draw.real(shape), target, reduction=how, log_target=is_log)


@case("ctc_loss")
def _(draw):
    draw.order = 1
    count, steps = draw.randint(1, 3), draw.randint(4, 9)
    targets = draw.integers([count, 4], 1, 3)
    lengths = draw.integers([count], 3, steps), draw.integers([count], 0, 4)
    log_probs = draw.real([steps, count, 4]).log_softmax(2)
    return draw.F.ctc_loss(log_probs, targets, *lengths, zero_infinity=True, **reduction(draw))


@case("cosine_similarity", kinks=False)
def _(draw):
    shape = [*draw.shape(0, 2), draw.randint(3, 6)]
    other = [*draw.smaller(shape[:-1]), shape[-1]]
    return draw.F.cosine_similarity(draw.real(shape), draw.real(other), -1)


@case("pairwise_distance", kinks=False)
def _(draw):
    x, y = reals(draw, draw.shape(1, 2, empty=False), 2)
    return draw.F.pairwise_distance(x, y, draw.choice((1, 2, 3)), keepdim=draw.flag())


@case("embedding_bag", kinks=False)
def _(draw):
    mode, count = draw.choice(("sum", "mean", "max")), draw.randint(1, 8)
    offsets = draw.lib.tensor([0, *sorted(draw.randint(0, count) for _ in range(2))])
    return draw.F.embedding_bag(
        draw.integers([count], 0, 4),
        draw.real([5, 3]),
        offsets,
        mode=mode,
        per_sample_weights=draw.maybe(draw.real, [count]) if mode == "sum" else None,
        padding_idx=draw.choice((None, 2)),
    )


@case("rnn_layer", kinks=False)
def _(draw):
    x, state, uses_relu = draw.real([draw.randint(1, 4), 2, 3]), draw.real([2, 4]), draw.flag()
    weights = [draw.real(shape, lambda x: x / 2) for shape in ([4, 3], [4, 4], [4], [4])]
    if draw.lib.__name__ == "ebbgrad":
        return draw.lib.rnn_layer(x, state, *weights, uses_relu)
    layer = draw.lib.rnn_relu if uses_relu else draw.lib.rnn_tanh
    return layer(x, state[None], weights, True, 1, 0.0, False, False, False)[0]


@case("instance_norm", kinks=False)
def _(draw):
    x = draw.real([draw.randint(1, 3), 3, *(draw.randint(3, 5) for _ in range(draw.randint(1, 3)))])
    running = [draw.positive([3], grad=False).clone() for _ in range(2 * draw.flag())]
    affine = [x.contiguous() for x in reals(draw, [3], 2)] if draw.flag() else [None, None]
    uses_input = not running or draw.flag()
    return draw.F.instance_norm(x, *running or (None, None), *affine, uses_input, 0.3), running


@case("local_response_norm")
def _(draw):
    x = draw.real(draw.shape(3, 4, empty=False))
    return draw.F.local_response_norm(x, draw.randint(1, 4), 0.3, 0.6, draw.choice((1.0, 2.0)))


@case("channel_shuffle")
def _(draw):
    return draw.F.channel_shuffle(draw.real([2, 6, *draw.shape(1, 2, False)]), draw.randint(1, 3))


@case("pixel_shuffle")
def _(draw):
    factor = draw.randint(1, 3)
    return draw.F.pixel_shuffle(draw.any([*draw.shape(0, 2, False), 2 * factor**2, 2, 3]), factor)


@case("pixel_unshuffle")
def _(draw):
    return draw.F.pixel_unshuffle(draw.any([*draw.shape(1, 2, False), 6, 12]), draw.randint(1, 3))


convolution("conv3d", 3)
convolution("conv_transpose1d", 1, transposed=True)
convolution("conv_transpose3d", 3, transposed=True)


def window(draw):
    """A kernel, a stride and a padding."""
    return numbers(draw, 3, 2, 3), numbers(draw, 3, 1, 3), numbers(draw, 3, 0, 1)


@case("avg_pool3d")
def _(draw):
    options = draw.flag(), draw.flag(), draw.choice((None, None, 5))
    return draw.F.avg_pool3d(images(draw, 3), *window(draw), *options)


def max_pooling(name, with_indices):
    @case(name)
    def _(draw):
        options = numbers(draw, 3, 1, 2), draw.flag(), with_indices
        return draw.F.max_pool3d(images(draw, 3), *window(draw), *options)


max_pooling("max_pool3d", False)
max_pooling("max_pool3d_with_indices", True)
case("adaptive_avg_pool3d")(
    lambda draw: draw.F.adaptive_avg_pool3d(images(draw, 3), numbers(draw, 3, 1, 5))
)


@case("adaptive_max_pool")
def _(draw):
    axes = draw.randint(1, 3)
    pool = getattr(draw.F, f"adaptive_max_pool{axes}d")
    return pool(images(draw, axes), numbers(draw, axes, 1, 5), True)


def patches(draw):
    """A kernel, a dilation, a padding and a stride."""
    return [numbers(draw, 2, *bounds) for bounds in ((1, 3), (1, 2), (0, 2), (1, 3))]


case("im2col")(lambda draw: draw.F.unfold(images(draw, 2), *patches(draw)))


@case("col2im")
def _(draw):
    x, settings = images(draw, 2), patches(draw)
    columns = draw.real(draw.F.unfold(x.detach(), *settings).shape)
    return draw.F.fold(columns, x.shape[-2:], *settings)


@case("affine_grid")
def _(draw):
    axes = draw.randint(2, 3)
    size = [2, 1, *(draw.randint(2, 4) for _ in range(axes))]
    return draw.F.affine_grid(draw.real([2, axes, axes + 1]), size, draw.flag())


@case("grid_sample", kinks=False)
def _(draw):
    draw.order, axes = 1, draw.randint(2, 3)
    x = draw.real([2, 2, *(draw.randint(1, 5) for _ in range(axes))])
    grid = draw.real([2, *(draw.randint(1, 3) for _ in range(axes)), axes])
    mode = draw.choice(("bilinear", "nearest", "bicubic")[: 5 - axes])
    padding = draw.choice(("zeros", "border", "reflection"))
    return draw.F.grid_sample(x, grid, mode, padding, draw.flag())
