"""Layers, with their keys and buffers; gradient clipping; and schedules."""

import zlib

from harness import case


def prepared(draw, layer):
    """Gives the parameters drawn values, and lists them as leaves."""
    layer.to(draw.dtype).train(draw.flag(0.7))
    for parameter in layer.parameters():
        parameter.data.copy_(draw.real(parameter.shape, lambda x: x / 2, grad=False))
        draw.leaves.append(parameter)
    return layer


def flattened(results):
    if isinstance(results, tuple):
        return [x for result in results for x in flattened(result)]
    return [] if results is None else [results]


def run(draw, layer, *inputs, **keywords):
    """The results, the buffers after two calls, and a number that stands for the keys."""
    prepared(draw, layer)(*inputs, **keywords)
    results = flattened(layer(*inputs, **keywords))
    keys = zlib.crc32(
        repr([(key, list(x.shape)) for key, x in layer.state_dict().items()]).encode()
    )
    return (*results, *layer.buffers(), draw.lib.tensor(keys % 997))


@case("nn.convolutions", kinks=False)
def _(draw):
    name, groups = draw.choice(("Conv1d", "Conv2d", "ConvTranspose2d")), draw.randint(1, 2)
    options = dict(dilation=draw.randint(1, 2), groups=groups, bias=draw.flag())
    options.update(
        draw.choice(({"padding": "same"}, {"padding": "valid"}, {"padding": 1, "stride": 2}))
    )
    if name != "ConvTranspose2d":
        options["padding_mode"] = draw.choice(("zeros", "reflect", "replicate", "circular"))
    else:
        options.update(padding=draw.randint(0, 1), stride=2, output_padding=draw.randint(0, 1))
    layer = getattr(draw.lib.nn, name)(2 * groups, 3 * groups, draw.randint(1, 3), **options)
    x = draw.real([2, 2 * groups, *([7] if name == "Conv1d" else [6, 7])])
    if name == "ConvTranspose2d" and draw.flag():
        return run(draw, layer, x, output_size=layer.to(x.dtype)(x).shape)
    return run(draw, layer, x)


@case("nn.norms", kinks=False)
def _(draw):
    nn, affine = draw.lib.nn, draw.flag(0.7)
    statistics = dict(
        momentum=draw.choice((0.1, 0.5, None)), affine=affine, track_running_stats=draw.flag(0.7)
    )
    layer, shape = draw.choice(
        (
            (nn.LayerNorm((3, 5), 1e-3, affine, draw.flag()), [2, 3, 5]),
            (nn.RMSNorm(9, elementwise_affine=affine), [2, 9]),
            (nn.GroupNorm(2, 4, affine=affine), [2, 4, 5]),
            (nn.BatchNorm1d(3, **statistics), [9, 3]),
            (nn.BatchNorm2d(3, **statistics), [2, 3, 2, 3]),
        )
    )
    return run(draw, layer, draw.real(shape))


@case("nn.Embedding")
def _(draw):
    layer = draw.lib.nn.Embedding(5, 3, draw.choice((None, 0, -1)), scale_grad_by_freq=draw.flag())
    draw.order -= layer.scale_grad_by_freq  # PyTorch's second gradient leaves the scaling out
    return run(draw, layer, draw.integers([2, 4], 0, 4))


@case("nn.recurrent", kinks=False)
def _(draw):
    name, batch = draw.choice(("LSTM", "GRU", "LSTMCell", "GRUCell")), draw.choice(([], [3]))
    layers, both = draw.randint(1, 2), draw.flag()
    if name.endswith("Cell"):
        layer, x, state = getattr(draw.lib.nn, name)(2, 4, draw.flag()), [*batch, 2], [*batch, 4]
    else:
        layer = getattr(draw.lib.nn, name)(
            2, 4, layers, draw.flag(), draw.flag(), bidirectional=both
        )
        x, state = [3, *batch, 2], [layers * (1 + both), *batch, 4]
    first = (draw.real(state), draw.real(state)) if "LSTM" in name else draw.real(state)
    return run(draw, layer, draw.real(x), first if draw.flag() else None)


@case("nn.MultiheadAttention", kinks=False)
def _(draw):
    lib, batch, width = draw.lib, draw.choice(([], [3])), draw.choice((4, 4, 5))
    layer = lib.nn.MultiheadAttention(
        4, 2, bias=draw.flag(), kdim=width, vdim=width, batch_first=draw.flag()
    )
    query = draw.real([3, *batch, 4])
    key = query if width == 4 and draw.flag() else draw.real([3, *batch, width])
    options = dict(need_weights=draw.flag(), average_attn_weights=draw.flag())
    if draw.flag():
        options["key_padding_mask"] = (lib.arange(3) == 2).expand(*batch, 3)
    if draw.flag():
        options.update(attn_mask=lib.ones(3, 3).triu(1).bool(), is_causal=draw.flag())
    elif not options.keys() & {"key_padding_mask"}:
        options["attn_mask"] = draw.maybe(draw.real, [6 if batch else 2, 3, 3], grad=False)
    return run(draw, layer, query, key, key, **options)


PLAIN = (
    ("LeakyReLU", 0.2),
    ("ELU", 0.5),
    ("GELU", "tanh"),
    ("GELU",),
    ("SiLU",),
    ("Softplus", 2, 1),
    ("Sigmoid",),
    ("Softmax", 1),
    ("LogSoftmax", -1),
    ("MaxPool1d", 2, 1, 1, 2, True, True),
    ("MaxPool2d", 2, None, 1, 1, True, True),
    ("AvgPool1d", 3, 2, 1, True, False),
    ("AvgPool2d", 2, 1, 1, True, False, 3),
    ("AdaptiveAvgPool1d", 2),
    ("AdaptiveAvgPool2d", (None, 2)),
    ("Upsample", None, 2, "linear", True),
    ("Unflatten", 1, (2, 2)),
    ("Flatten", 0, 1),
    ("Dropout2d", 1.0),
)


def plain(name, *arguments):
    @case(f"nn.{name}{arguments}", kinks=False)
    def _(draw):
        return run(draw, getattr(draw.lib.nn, name)(*arguments), draw.real([2, 4, 5]))


for row in PLAIN:
    plain(*row)


@case("nn.losses", kinks=False)
def _(draw):
    nn, reduction = draw.lib.nn, draw.choice(("mean", "sum", "none"))
    weight, classes = draw.maybe(draw.positive, [3], grad=False), draw.integers([4], 0, 2)
    reals = draw.real([4, 3], lambda x: abs(x) % 1, grad=False)
    layer, target = draw.choice(
        (
            (nn.MSELoss(reduction=reduction), reals),
            (nn.L1Loss(reduction=reduction), reals),
            (nn.HuberLoss(reduction, 0.5), reals),
            (nn.SmoothL1Loss(reduction=reduction, beta=0.5), reals),
            (nn.BCEWithLogitsLoss(reduction=reduction, pos_weight=weight), reals),
            (nn.NLLLoss(weight, reduction=reduction), classes),
            (nn.CrossEntropyLoss(weight, reduction=reduction, label_smoothing=0.1), classes),
        )
    )
    return run(draw, layer, draw.real([4, 3]), target)


@case("clipping")
def _(draw):
    parameters = [
        draw.lib.nn.Parameter(draw.lib.zeros(size, dtype=draw.dtype)) for size in (3, 5, 2)
    ]
    for parameter in parameters[:2]:
        parameter.grad = draw.real(parameter.shape, grad=False).clone()
    order = draw.choice((1, 2, "inf"))
    norm = draw.lib.nn.utils.clip_grad_norm_(parameters, draw.choice((0.5, 100)), order)
    draw.lib.nn.utils.clip_grad_value_(parameters[0], 0.1)
    return norm, parameters[0].grad, parameters[1].grad


def draw_schedule(draw, optimizer, may_combine):
    module = draw.lib.optim.lr_scheduler
    if may_combine and draw.flag():
        parts = [draw_schedule(draw, optimizer, False) for _ in range(3)]
        if draw.flag():
            return module.ChainedScheduler(parts)
        return module.SequentialLR(optimizer, parts, [draw.randint(1, 4), draw.randint(5, 8)])
    name, *arguments = draw.choice(
        (
            ("StepLR", 3, 0.5),
            ("MultiStepLR", [2, 2, 5]),
            ("ExponentialLR", 0.9),
            ("ConstantLR", 0.5, 3),
            ("LinearLR", 0.1, 0.9, 4),
            ("CosineAnnealingLR", 5, 0.01),
            ("LambdaLR", lambda step: 1 / (step + 2)),
        )
    )
    return getattr(module, name)(optimizer, *arguments)


@case("schedules")
def _(draw):
    groups = [{"params": [draw.lib.nn.Parameter(draw.lib.zeros(1))], "lr": lr} for lr in (1.0, 0.3)]
    optimizer = draw.lib.optim.SGD(groups)
    scheduler, rates = draw_schedule(draw, optimizer, True), []
    for _ in range(14):
        rates.append(scheduler.get_last_lr())
        optimizer.step()
        scheduler.step()
    return draw.lib.tensor(rates, dtype=draw.lib.float64)
