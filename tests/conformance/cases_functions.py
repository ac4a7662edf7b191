"""Special functions, functions of two and three operands, reductions, and random draws."""

import math

from cases_elementwise import divisor, operands, unary
from harness import case

SMOOTH = "acos asin asinh atan atanh cosh sinh tan erfc exp2 deg2rad rad2deg frac trunc"
for name in SMOOTH.split():
    unary(name)
for name in ("log2", "log10"):
    unary(name, "positive")
for name in ("isneginf", "isposinf", "signbit"):
    case(name, special=True)(lambda draw, name=name: getattr(draw.any(draw.shape()), name)())
# PyTorch's second gradient is NaN at 0 for sinc, and ours at 1 for erfinv.
for name in ("sinc", "erfinv"):
    unary(name, kinks=False, special_order=0)


def gamma_function(name):
    @case(name, kinks=False, special=True, special_order=0)
    def _(draw):
        draw.order = min(draw.order, int(name == "lgamma") + 2 * draw.single)  # as for polygamma
        return draw.call(name, draw.real(draw.shape(), lambda x: x + 3))


gamma_function("lgamma")
gamma_function("digamma")


@case("acosh", special=True)
def _(draw):
    return draw.call("acosh", draw.real(draw.shape(), lambda x: x + 3))


@case("polygamma")
def _(draw):
    order = draw.randint(0, 4)
    dtype = draw.lib.float32 if order < 2 else draw.dtype  # PyTorch's trigamma has nine digits
    return draw.lib.polygamma(order, draw.positive(draw.shape(), dtype=dtype))


@case("logit", kinks=False)
def _(draw):
    x = draw.real(draw.shape(), lambda x: 0.5 + math.tanh(x) / 2.1)
    return draw.call("logit", x, draw.choice((None, 0.2)))


@case("round_decimals", special=True)
def _(draw):
    return draw.call(
        "round", draw.real(draw.shape(), lambda x: 30 * x), decimals=draw.randint(-1, 2)
    )


@case("nan_to_num", special=True)
def _(draw):
    x = draw.any(draw.shape())
    limits = draw.choice(((1.5, 7, -7), (0, 2, -3)))
    return draw.call("nan_to_num", x, *limits), x.detach().nan_to_num().sign()


def binary(name, in_place=True, **settings):
    @case(name, **settings)
    def _(draw):
        shape = draw.shape()
        x, y = draw.real(shape), draw.real(draw.smaller(shape))
        return draw.call(name, x, y) if in_place else getattr(x, name)(y)


binary("atan2", kinks=False, special=True, special_order=0)
binary("hypot", kinks=False, special=True, special_order=0)
binary("copysign", kinks=False, special=True, special_order=0)
binary("ldexp")
binary("logaddexp", False, special=True, special_order=0)
for name in ("fmax", "fmin"):
    binary(name, False, special=True, special_order=0)  # PyTorch gives a NaN that loses a gradient
case("fmod", special=True)(lambda draw: draw.call("fmod", *operands(draw, divisor(draw))))


@case("heaviside")
def _(draw):
    shape = draw.shape()
    x = draw.real(shape, round, grad=False)
    return draw.call("heaviside", x, draw.real(draw.smaller(shape), grad=False))


@case("xlogy", special=True, special_order=0)
def _(draw):
    shape = draw.shape()
    return draw.call("xlogy", draw.real(shape), draw.positive(draw.smaller(shape)))


def shift(name):
    @case(name)
    def _(draw):
        shape = draw.shape()
        x = draw.whole(shape)
        return draw.call(name, x, draw.integers(draw.smaller(shape), 0, 70, x.dtype))


shift("bitwise_left_shift")
shift("bitwise_right_shift")


def accumulation(name):
    @case(name, special=True, special_order=0)
    def _(draw):
        shape = draw.shape()
        x, first, second = draw.real(shape), draw.real(draw.smaller(shape)), draw.positive(shape)
        return draw.call(name, x, first, second, value=draw.choice((1, -0.3)))


accumulation("addcmul")
accumulation("addcdiv")


@case("lerp")
def _(draw):
    shape = draw.shape()
    weight = draw.real(draw.smaller(shape)) if draw.flag() else draw.choice((0, 0.3, 0.8, 1))
    return draw.call("lerp", draw.real(shape), draw.real(draw.smaller(shape)), weight)


def along(name, make="any", **settings):
    """A reduction or a scan over one dimension."""

    @case(name, **settings)
    def _(draw):
        shape = draw.shape()
        return getattr(getattr(draw, make)(shape), name)(draw.dim(len(shape)))


for name in ("prod", "cumprod"):
    along(name)
for name in ("cummax", "cummin"):
    along(name, special=True)


def over_dims(name):
    # The mean of nothing but NaN has a gradient of NaN in PyTorch, and of 0 here.
    @case(name, special=True, special_order=int(name != "nanmean"))
    def _(draw):
        shape = draw.shape()
        x, dims = draw.real(shape), draw.maybe(draw.dims, len(shape))
        return (
            x.count_nonzero(dims)
            if name == "count_nonzero"
            else getattr(x, name)(dims, draw.flag())
        )


for name in ("nansum", "nanmean", "count_nonzero"):
    over_dims(name)


@case("linear_scan")
def _(draw):
    shape = draw.shape(1, empty=False)
    factors, terms = draw.real(shape, lambda x: x / 2), draw.real(shape)
    dim, reverse = draw.dim(len(shape)), draw.flag()
    if draw.lib.__name__ == "ebbgrad":
        return draw.lib.linear_scan(factors, terms, dim, reverse)
    states, step = [], -1 if reverse else 1
    for factor, term in zip(factors.unbind(dim)[::step], terms.unbind(dim)[::step], strict=True):
        states.append(factor * (states[-1] if states else 0) + term)
    return draw.lib.stack(states[::step], dim)


@case("diff")
def _(draw):
    shape = draw.shape(1)
    x = draw.any(shape, bools=True)
    return x.diff(draw.randint(0, 3), draw.dim(len(shape)), x if draw.flag(0.3) else None)


def distinct(draw, shape):
    """Among equal elements, the index of a given rank is open."""
    return draw.real(shape, lambda x: x + draw.random() / 100)


@case("kthvalue", kinks=False)
def _(draw):
    shape = draw.shape(1, empty=False)
    dim = draw.dim(len(shape))
    return distinct(draw, shape).kthvalue(draw.randint(1, shape[dim]), dim, draw.flag())


@case("median_along", kinks=False)
def _(draw):
    shape = draw.shape(empty=False)
    return distinct(draw, shape).median(draw.dim(len(shape)), draw.flag())


case("median", special=True, special_order=0)(
    lambda draw: draw.any(draw.shape(empty=False)).median()
)


@case("quantile", kinks=False, special=True, special_order=0)
def _(draw):
    shape = draw.shape(empty=False)
    x = draw.real(shape, lambda x: 2.0 if math.isinf(x) else x)
    q = draw.choice((0, 0.37, 1, draw.lib.tensor([0.13, 0.81], dtype=draw.dtype)))
    how = draw.choice(("linear", "lower", "higher", "midpoint", "nearest"))
    function = draw.choice((x.quantile, x.nanquantile))
    return function(q, draw.maybe(draw.dim, len(shape)), draw.flag(), interpolation=how)


@case("renorm", kinks=False)
def _(draw):
    shape = draw.shape(2, empty=False)
    settings = draw.choice((1, 2, 3.5, math.inf)), draw.dim(len(shape)), draw.choice((0.7, 2.3))
    return draw.call("renorm", draw.real(shape), *settings)


@case("bincount")
def _(draw):
    count = draw.choice((0, 1, 9, 40))
    weights = draw.maybe(draw.real, [count], grad=False) if count else None
    return draw.whole([count], low=0).bincount(weights, draw.choice((0, 8)))


@case("histc")
def _(draw):
    limits = draw.choice(((0, 0), (-1, 1), (-0.3, 2.2)))
    return draw.real(draw.shape(), grad=False).histc(draw.choice((1, 4, 7)), *limits)


@case("isin")
def _(draw):
    return draw.lib.isin(draw.whole(draw.shape()), draw.any(draw.shape(0, 2)), invert=draw.flag())


@case("searchsorted", special=True)
def _(draw):
    batch = draw.shape(0, 2)
    edges = draw.real([*batch, draw.size()], lambda x: 0.0 if math.isnan(x) else x, grad=False)
    values = draw.real([*batch, draw.size()] if batch else draw.shape(), grad=False)
    return draw.lib.searchsorted(edges.sort()[0], values, right=draw.flag())


@case("unique")
def _(draw):
    shape = draw.shape(1, 3, empty=False)
    x = draw.real(shape, round, grad=False) if draw.flag() else draw.integers(shape, 0, 1)
    function = draw.choice((x.unique, x.unique_consecutive))
    return function(return_inverse=True, return_counts=True, dim=draw.maybe(draw.dim, len(shape)))


# The draws of the two libraries differ, so these cases compare what does not depend on them.
MANY = 40_000


def near(x, mean, variance):
    x = x.detach().double()
    is_centred = (x.mean() - mean).abs() < 6 * math.sqrt(variance / x.numel())
    return is_centred, (x.var() / variance - 1).abs() < 0.12


@case("bernoulli")
def _(draw):
    p = draw.choice((0.1, 0.5, 0.8))
    x = draw.lib.full((MANY,), p, dtype=draw.dtype).bernoulli()
    certain = draw.mask(draw.shape()).to(draw.dtype).bernoulli()
    return certain, x.unique(), near(x, p, p * (1 - p))


@case("exponential_like")
def _(draw):
    rate = draw.choice((0.5, 3))
    x = draw.lib.empty(MANY, dtype=draw.dtype).exponential_(rate)
    return x.min().sign(), near(x, 1 / rate, rate**-2)


@case("standard_gamma")
def _(draw):
    shape = draw.choice((0.7, 1.0, 6.0))
    given = draw.lib.full((MANY,), shape, dtype=draw.dtype, requires_grad=True)
    x = getattr(
        draw.lib, "standard_gamma" if draw.lib.__name__ == "ebbgrad" else "_standard_gamma"
    )(given)
    (slopes,) = draw.lib.autograd.grad(x.sum(), given)
    return x.detach().min().sign(), near(x, shape, shape), (slopes.mean() - 1).abs() < 0.03


@case("truncated_normal_like")
def _(draw):
    std = draw.choice((0.5, 2))
    x = draw.lib.nn.init.trunc_normal_(
        draw.lib.empty(MANY, dtype=draw.dtype), 1, std, 1 - std, 1 + std
    )
    return x.min().round(decimals=1), x.max().round(decimals=1), near(x, 1, 0.2911 * std**2)


@case("orthogonal_like")
def _(draw):
    shape = draw.shape(2, 3, empty=False)
    x = draw.lib.nn.init.orthogonal_(draw.lib.empty(shape, dtype=draw.dtype), draw.choice((1, 2)))
    matrix = x.flatten(1)
    return matrix @ matrix.T if len(matrix) < matrix.size(1) else matrix.T @ matrix


@case("alpha_dropout")
def _(draw):
    p = draw.choice((0.2, 0.5))
    dropped = draw.F.alpha_dropout(draw.lib.ones(MANY, dtype=draw.dtype), p, True)
    share = (dropped == dropped.min()).double()
    fixed = draw.F.alpha_dropout(draw.real(draw.shape()), *draw.choice(((0, True), (p, False))))
    return fixed, dropped.unique(), near(share, p, p * (1 - p))


@case("gumbel_softmax")
def _(draw):
    logits, hard = draw.real([3], lambda x: x / 3, grad=False), draw.flag()
    x = draw.F.gumbel_softmax(logits.expand(MANY, 3), draw.choice((0.5, 2)), hard)
    p = logits.softmax(0)[0].item()
    return x[:3].sum(1), (x[0].max() > 0.9999) | (not hard), near(x.argmax(1) == 0, p, p * (1 - p))
