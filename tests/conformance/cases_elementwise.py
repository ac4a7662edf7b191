"""Elementwise ops, activations and creation."""

from harness import case


def unary(name, make="any", **settings):
    @case(name, special=True, **settings)
    def _(draw):
        shape = draw.shape()
        return draw.call(
            name, draw.any(shape, bools=True) if make == "any" else draw.positive(shape)
        )


for name in [
    "neg",
    "abs",
    "sign",
    "floor",
    "ceil",
    "round",
    "exp",
    "expm1",
    "sin",
    "cos",
    "tanh",
    "sigmoid",
    "erf",
    "relu",
]:
    unary(name)
for name in ["sqrt", "rsqrt", "reciprocal", "log", "log1p"]:
    unary(name, "positive")


def operands(draw, second=None):
    shape = draw.shape()
    x = draw.any(shape if draw.flag(0.8) else draw.smaller(shape), bools=True)
    if draw.flag(0.2):
        return x, draw.choice((2, 3, 0.5, -1.5, 1))
    if draw.flag(0.1):
        return x, draw.positive(draw.smaller(shape), dtype=draw.lib.float32)
    return x, second(draw.smaller(shape)) if second else draw.any(draw.smaller(shape), bools=True)


def predicate(name):
    """In place on a tensor with a history, PyTorch's logic passes a gradient on; ours gives 0."""

    @case(name, special=True)
    def _(draw):
        given = [x.detach() if hasattr(x, "detach") else x for x in operands(draw)]
        return draw.call(name, *given[: 1 if name == "logical_not" else 2])


for name in (
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
    "logical_and",
    "logical_or",
    "logical_xor",
    "logical_not",
):
    predicate(name)
case("mul", special=True)(lambda draw: draw.call("mul", *operands(draw)))
for name in ("add", "sub"):
    case(name, special=True)(
        lambda draw, name=name: draw.call(name, *operands(draw), alpha=draw.choice((1, 1, 2, -0.5)))
    )
for name in ("maximum", "minimum"):
    case(name, special=True)(lambda draw, name=name: getattr(draw.lib, name)(*operands(draw)))
for name in ("isnan", "isinf", "isfinite"):
    case(name, special=True)(lambda draw, name=name: getattr(draw.any(draw.shape()), name)())


def divisor(draw):
    def make(shape):
        if draw.flag(0.3):
            return draw.whole(shape, low=1) * draw.choice((1, -1))
        return draw.positive(shape) * draw.choice((1, -1))

    return make


for name, mode in (("div", None), ("floor_divide", "floor"), ("trunc_divide", "trunc")):
    case(name, special=True)(
        lambda draw, mode=mode: draw.call("div", *operands(draw, divisor(draw)), rounding_mode=mode)
    )
case("remainder", special=True)(lambda draw: draw.call("remainder", *operands(draw, divisor(draw))))


def bitwise(name):
    @case(name)
    def _(draw):
        shape, make = draw.shape(), draw.choice((draw.whole, draw.mask))
        others = [] if name == "bitwise_not" else [make(draw.smaller(shape))]
        return draw.call(name, make(shape), *others)


for name in ("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not"):
    bitwise(name)


@case("pow", special=True, special_order=0)
def _(draw):
    shape, form = draw.shape(), draw.randrange(5)
    if form == 0:
        return draw.call("pow", draw.any(shape), draw.choice((0, 1, 2, 3, 4)))
    if form == 1:
        return draw.call("pow", draw.positive(shape), draw.choice((0.5, -0.5, -1, -2, 1.7)))
    if form == 2:
        return draw.choice((2, 0.5, 10)) ** draw.real(shape, lambda x: x / 8)
    if form == 3:
        return draw.whole(shape).pow(draw.whole(shape or [1]))
    exponent = draw.real(draw.smaller(shape) or [1], lambda x: x or 1.0)
    return draw.call("pow", draw.positive(shape), exponent)


@case("operators")
def _(draw):
    shape = draw.shape()
    x, y, mask = draw.real(shape), draw.positive(shape), draw.mask(shape)
    return (
        2 - x,
        3 / y,
        abs(-x),
        x % y,
        y**x,
        7 % y,
        ~mask,
        mask & (x > 0),
        mask | (x <= 0),
        mask ^ True,
    )


@case("clamp", special=True)
def _(draw):
    shape = draw.shape()
    if draw.flag():
        bounds = [draw.choice((-1, -0.5, None)), draw.choice((0, 1.5, -2, None))]
    else:
        bounds = [draw.maybe(draw.real, draw.smaller(shape)) for _ in range(2)]
    return draw.call("clamp", draw.any(shape), *bounds)


@case("where", special=True)
def _(draw):
    shape = draw.shape()
    x, y = (
        draw.any(draw.smaller(shape)) if draw.flag(0.8) else draw.choice((0, 0.1)) for _ in range(2)
    )
    return draw.lib.where(draw.mask(draw.smaller(shape)), x, y)


@case("masked_fill", special=True)
def _(draw):
    shape = draw.shape()
    x = draw.any(shape)
    value = (
        draw.real([])
        if x.is_floating_point() and draw.flag(0.3)
        else draw.choice((0, 2.5, float("-inf")))
    )
    return draw.call("masked_fill", x, draw.mask(draw.smaller(shape)), value)


@case("copy")
def _(draw):
    shape = draw.shape()
    return draw.real(shape).clone().copy_(draw.any(draw.smaller(shape), bools=True))


@case("cast", special=True)
def _(draw):
    names = ["float32", "float64", "float16", "bfloat16", "bool"]
    names += [] if draw.style == "special" else ["int64", "int32"]
    x = draw.any(draw.shape(), bools=True)
    x = x * draw.choice((1, 1, 1e-6, 1e3)) if x.is_floating_point() else x
    # Through 16 bits and back, a value must be PyTorch's to the bit.
    exact = x.detach().to(getattr(draw.lib, draw.choice(("float16", "bfloat16")))).double()
    return x.to(getattr(draw.lib, draw.choice(names))), (
        exact.masked_fill(~exact.isfinite(), 0) * 2**24
    ).long()


@case("half arithmetic")
def _(draw):
    shape, dtype = draw.shape(1), getattr(draw.lib, draw.choice(("float16", "bfloat16")))
    draw.order = 1  # a second gradient in 16 bits is mostly rounding
    x, y = draw.real(shape, dtype=dtype), draw.real(shape, dtype=dtype)
    return x * y + 0.1, x + y.float(), x.sum(0), draw.lib.cat([x, y])[1:], x.clone().mul_(3).tanh()


def activation(name, arguments, in_place=True, **settings):
    @case(name, special=True, **settings)
    def _(draw):
        x, keywords = draw.real(draw.shape()), arguments(draw)
        if in_place and draw.flag(0.25):
            return getattr(draw.F, name)(x.clone(), inplace=True, **keywords)
        return getattr(draw.F, name)(x, **keywords)


activation("leaky_relu", lambda draw: {"negative_slope": draw.choice((0.01, 0.2))})
# PyTorch's gradient at a NaN depends on where that falls in a vector.
activation("elu", lambda draw: {"alpha": draw.choice((1.0, 0.3))}, special_order=0)
activation("silu", lambda draw: {})
activation("gelu", lambda draw: {"approximate": draw.choice(("none", "tanh"))}, False)
activation(
    "softplus",
    lambda draw: {"beta": draw.choice((1, 2.5)), "threshold": draw.choice((20, 1.1))},
    False,
)

for name in ("softmax", "log_softmax"):

    @case(name, special=True)
    def _(draw, name=name):
        shape = draw.shape()
        return getattr(draw.F, name)(draw.real(shape), draw.dim(len(shape)))


@case("dropout")
def _(draw):
    """The draws differ, so this compares what does not depend on them."""
    p, ones = draw.choice((0.2, 0.5)), draw.lib.ones(4000, dtype=draw.dtype)
    dropped = draw.F.dropout(ones, p)
    fixed = draw.F.dropout(
        draw.real(draw.shape()), *draw.choice(((0.0, True), (1.0, True), (0.5, False)))
    )
    return fixed, dropped.max(), ((dropped == 0).double().mean() - p).abs() < 0.05


def any_dtype(draw):
    return getattr(draw.lib, draw.choice(("float32", "float64", "int64", "int32", "float16")))


case("full")(
    lambda draw: draw.lib.full(
        draw.shape(), draw.choice((2, 1.5, True)), dtype=draw.maybe(any_dtype, draw)
    )
)
case("eye")(lambda draw: draw.lib.eye(*draw.shape(1, 2), dtype=draw.maybe(any_dtype, draw)))
case("full_like")(
    lambda draw: draw.lib.full_like(draw.any(draw.shape()), 3, dtype=draw.maybe(any_dtype, draw))
)
for name in ("zeros_like", "ones_like"):
    case(name)(
        lambda draw, name=name: getattr(draw.lib, name)(
            draw.any(draw.shape()), dtype=draw.maybe(any_dtype, draw)
        )
    )


@case("arange")
def _(draw):
    bounds = draw.choice(
        ([7], [0], [2, 9], [1, 10, 3], [5, -4, -2], [0, 1, 0.1], [2.5], [1, 2.5, 0.5])
    )
    return draw.lib.arange(*bounds, dtype=draw.dtype if draw.flag() else None)


@case("linspace")
def _(draw):
    bounds = draw.choice(([0, 1], [-3.5, 10], [8, 2]))
    return draw.lib.linspace(
        *bounds, draw.choice((0, 1, 2, 5, 30)), dtype=draw.maybe(any_dtype, draw)
    )


@case("one_hot")
def _(draw):
    return draw.F.one_hot(draw.integers(draw.shape(), 0, 4), draw.choice((-1, 5, 9)))


def moments(name, make, mean, deviation):
    @case(name)
    def _(draw):
        x = make(draw)
        error = (x.double().mean() - mean).abs() + (x.double().std() - deviation).abs()
        return draw.lib.zeros_like(x), error < 0.2 * deviation


moments("rand", lambda draw: draw.lib.rand(50, 80, dtype=draw.dtype), 0.5, 12**-0.5)
moments("randn", lambda draw: draw.lib.randn(50, 80, dtype=draw.dtype), 0, 1)
moments(
    "rand_like", lambda draw: draw.lib.rand_like(draw.real([50, 80], grad=False)), 0.5, 12**-0.5
)
moments("randn_like", lambda draw: draw.lib.randn_like(draw.real([50, 80], grad=False)), 0, 1)
moments("randint", lambda draw: draw.lib.randint(3, 6, (50, 80)), 4, (2 / 3) ** 0.5)
case("randperm")(lambda draw: draw.lib.randperm(draw.choice((0, 1, 40))).sort()[0])


@case("multinomial")
def _(draw):
    lib = draw.lib
    weights = lib.tensor([1.0, 0.0, 3.0, 4.0], dtype=draw.dtype)
    with_replacement = lib.multinomial(weights, 4000, replacement=True)
    without = lib.multinomial(weights.expand(4000, 4), 3)
    shares = [draw.F.one_hot(x, 4).double().mean(0) for x in (with_replacement, without[:, 0])]
    return [(share - weights / 8).abs() < 0.05 for share in shares], without.sort(1)[0][:9]
