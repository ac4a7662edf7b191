"""Elementwise ops: arithmetic, functions, comparisons and activations."""

import functools
import math
from collections.abc import Callable
from typing import Any

from ... import _creation, _functions, _types
from .._builder import Builder, Value, is_real, require
from .table import maps, promoted


def _plain(name: str) -> Callable[..., Value]:
    return lambda g, *inputs: g.node(name, *inputs)


def _rounding(function: Callable[[Builder, Value], Value]) -> Callable[..., Value]:
    return lambda g, x: function(g, x) if is_real(x.dtype) else x


def _trunc(g: Builder, x: Value) -> Value:
    return g.Where(x < 0, g.Ceil(x), g.Floor(x))


def is_infinite(g: Builder, x: Value) -> Value:
    return g.Equal(g.Abs(x), math.inf)


def _log1p(g: Builder, x: Value) -> Value:
    """The quotient corrects for the rounding of 1 + x, and so keeps a small x's digits."""
    total = x + 1
    is_exact = g.Equal(total, 1) | g.Equal(x, math.inf)
    return g.Where(is_exact, x, g.Log(total) * (x / (total - 1)))


def _expm1(g: Builder, x: Value) -> Value:
    half = g.Tanh(x / 2)
    return g.Where(g.Abs(x) < 0.5, 2 * half / (1 - half), g.Exp(x) - 1)


def _softplus(g: Builder, x: Value) -> Value:
    return g.Max(x, 0) + _log1p(g, g.Exp(-g.Abs(x)))


def _hardsigmoid(g: Builder, x: Value) -> Value:
    return g.Min(g.Max(x + 3, 0), 6) / 6


_FORMULAS: dict[str, Callable[..., Value]] = {
    **{
        name.lower(): _plain(name)
        for name in """Abs Acos Acosh Asin Asinh Atan Atanh Cos Cosh Div Erf Exp Log Mul Neg
            Reciprocal Sigmoid Sin Sinh Sqrt Tan Tanh""".split()  # noqa: SIM905
    },
    "maximum": _plain("Max"),
    "minimum": _plain("Min"),
    "ceil": _rounding(_plain("Ceil")),
    "floor": _rounding(_plain("Floor")),
    "round": _rounding(_plain("Round")),
    "trunc": _rounding(_trunc),
    "frac": lambda g, x: x - _trunc(g, x),
    "sign": lambda g, x: (x > 0).to(x.dtype) - (x < 0).to(x.dtype),
    "rsqrt": lambda g, x: g.Reciprocal(g.Sqrt(x)),
    "exp2": lambda g, x: g.Pow(2, x),
    "expm1": _expm1,
    "log1p": _log1p,
    "log2": lambda g, x: g.Log(x) / math.log(2),
    "log10": lambda g, x: g.Log(x) / math.log(10),
    "xlogy": lambda g, x, y: g.Where(g.Equal(x, 0) & ~g.IsNaN(y), 0, x * g.Log(y)),
    "logaddexp": lambda g, x, y: (
        g.Max(x, y) + _log1p(g, g.Exp(-g.Abs(g.Where(g.Equal(x, y), 0, x - y))))
    ),
    "lerp": lambda g, x, end, weight: g.Where(
        g.Abs(weight) < 0.5, x + weight * (end - x), end - (end - x) * (1 - weight)
    ),
    "relu": lambda g, x: g.Relu(x) if is_real(x.dtype) else g.Max(x, 0),
    "silu": lambda g, x: x * g.Sigmoid(x),
    "swiglu": lambda g, gate, up: gate * g.Sigmoid(gate) * up,
    "mish": lambda g, x: x * g.Tanh(_softplus(g, x)),
    "logsigmoid": lambda g, x: -_softplus(g, -x),
    "hardsigmoid": _hardsigmoid,
    "hardswish": lambda g, x: x * _hardsigmoid(g, x),
    "leaky_relu": lambda g, x, negative_slope: g.Where(x > 0, x, x * negative_slope),
    "elu": lambda g, x, alpha: g.Where(x > 0, x, _expm1(g, x) * alpha),
    "softplus": lambda g, x, beta, threshold: g.Where(
        x * beta > threshold, x, _softplus(g, x * beta) / beta
    ),
    "huber": lambda g, x, delta: g.Where(
        g.Abs(x) < delta, x * x / 2, (g.Abs(x) - delta / 2) * delta
    ),
    "fmod": lambda g, x, y: g.Mod(x, y, fmod=1) if is_real(x.dtype) else x - x / y * y,
    "trunc_divide": lambda g, x, y: _trunc(g, x / y) if is_real(x.dtype) else x / y,
    "fmax": lambda g, x, y: _skipping_nan(g, "Max", x, y),
    "fmin": lambda g, x, y: _skipping_nan(g, "Min", x, y),
    "softshrink": lambda g, x, lambd: x - g.Min(g.Max(x, -lambd), lambd),
    "hardshrink": lambda g, x, lambd: g.Where(g.Abs(x) <= lambd, 0, x),
    "threshold": lambda g, x, threshold, value: g.Where(x <= threshold, value, x),
}
for _name, _formula in _FORMULAS.items():
    maps(_name, promote=True)(_formula)


def _skipping_nan(g: Builder, name: str, x: Value, y: Value) -> Value:
    extreme = g.node(name, x, y)
    return g.Where(g.IsNaN(x), y, g.Where(g.IsNaN(y), x, extreme)) if is_real(x.dtype) else extreme


@maps("add sub", symbolic="alpha", promote=True)
def _add(g: Builder, x: Value, y: Value, alpha: Any) -> Value:
    if isinstance(alpha, Value) or alpha != 1:
        y = y * g.scalar(alpha, y.dtype)
    return x + y if g.op == "add" else x - y


@maps("pow", promote=True)
def _pow(g: Builder, x: Value, exponent: Value) -> Value:
    if is_real(x.dtype):
        return g.Pow(x, exponent)
    # Runtimes take an integer's power in float64, which rounds it. This squares and multiplies.
    result, square, rest = g.constant(1, x.dtype), x, g.Abs(exponent)
    for _ in range(63 if x.dtype == "int64" else 31):
        result = g.Where(g.Equal(g.Mod(rest, 2), 1), result * square, result)
        square, rest = square * square, rest / 2
    return g.Where((exponent < 0) & ~g.Equal(g.Abs(x), 1), 0, result)


def _crosses_zero(g: Builder, rest: Value, y: Value) -> Value:
    return ((rest < 0) & (y > 0)) | ((rest > 0) & (y < 0))


@maps("remainder", promote=True)
def _remainder(g: Builder, x: Value, y: Value) -> Value:
    if not is_real(x.dtype):
        return g.Mod(x, y)
    rest = g.Mod(x, y, fmod=1)
    return g.Where(_crosses_zero(g, rest, y), rest + y, rest)


@maps("floor_divide", promote=True)
def _floor_divide(g: Builder, x: Value, y: Value) -> Value:
    """Floor(x / y) is one too many where the quotient rounds up to a whole number."""
    rest = _FORMULAS["fmod"](g, x, y)
    quotient = (x - rest) / y - _crosses_zero(g, rest, y).to(x.dtype)
    return g.Where(g.Equal(y, 0), x / y, g.Round(quotient)) if is_real(x.dtype) else quotient


@maps("clamp", promote=True)
def _clamp(g: Builder, x: Value, least: Value | None, most: Value | None) -> Value:
    x = x if least is None else g.Max(x, least)
    return x if most is None else g.Min(x, most)


@maps("gelu", promote=True)
def _gelu(g: Builder, x: Value, approximate: str) -> Value:
    if approximate == "tanh":
        return x * 0.5 * (1 + g.Tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return x * (g.Erf(x / math.sqrt(2)) + 1) * 0.5


@maps("logit", promote=True)
def _logit(g: Builder, x: Value, eps: float) -> Value:
    x = x if math.isnan(eps) else g.Where(x < eps, eps, g.Min(x, 1 - eps))
    return g.Log(x / (1 - x))


@maps("atan2", promote=True)
def _atan2(g: Builder, x: Value, y: Value) -> Value:
    """A reciprocal tells the sign of a zero."""
    signs = [g.Where((v < 0) | (1 / v < 0), g.constant(-1, v.dtype), 1) for v in (x, y)]
    ratio = g.Where(is_infinite(g, x) & is_infinite(g, y), 1, g.Abs(x / y))
    angle = g.Atan(g.Where(g.Equal(x, 0) & g.Equal(y, 0), 0, ratio))
    return signs[0] * g.Where(signs[1] < 0, math.pi - angle, angle)


@maps("logistic_loss", promote=True)
def _logistic_loss(g: Builder, logits: Value, target: Value, pos_weight: Value | None) -> Value:
    positive = target if pos_weight is None else target * pos_weight
    return positive * _softplus(g, -logits) + (1 - target) * _softplus(g, logits)


@maps("binary_surprise", promote=True)
def _binary_surprise(g: Builder, x: Value, target: Value) -> Value:
    return (target - 1) * g.Max(_log1p(g, -x), -100) - target * g.Max(g.Log(x), -100)


@maps("glu", promote=True)
def _glu(g: Builder, x: Value, dim: int) -> Value:
    half = x.size(dim) // 2
    return x.cut(dim, 0, half) * g.Sigmoid(x.cut(dim, half, 2 * half))


@maps("prelu", promote=True)
def _prelu(g: Builder, x: Value, weight: Value) -> Value:
    slope = weight.reshape([-1, *[1] * (x.rank - 2)] if x.rank else [])
    return g.Where(x > 0, x, x * slope)


@maps("nan_to_num")
def _nan_to_num(g: Builder, x: Value, nan: float, posinf: float, neginf: float) -> Value:
    if not is_real(x.dtype):
        return x
    most, x = _types.finfo(_types.DTYPES[x.dtype]).max, x.widened()
    mended = g.Where(g.Equal(x, math.inf), most if math.isnan(posinf) else posinf, x)
    mended = g.Where(g.Equal(x, -math.inf), -most if math.isnan(neginf) else neginf, mended)
    return g.Where(g.IsNaN(x), nan, mended)


@functools.cache
def _common_dtype(*operands: tuple[str, bool]) -> str:
    """Of operands with these dtypes, and with or without dimensions."""
    likes = [_creation.zeros([1] * dims, dtype=_types.DTYPES[name]) for name, dims in operands]
    return str(_functions.FUNCTIONS["result_type"](*likes).name)


_COMPARISONS = {"lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual"}


@maps("eq ne lt le gt ge")
def _compare(g: Builder, x: Value, y: Value) -> Value:
    dtype = _common_dtype((x.dtype, x.rank > 0), (y.dtype, y.rank > 0))
    result = g.node(_COMPARISONS.get(g.op, "Equal"), x.to(dtype).widened(), y.to(dtype).widened())
    return ~result if g.op == "ne" else result


@maps("isnan isinf isfinite")
def _classify(g: Builder, x: Value) -> Value:
    x = x.widened() if is_real(x.dtype) else x.to("float32")
    if g.op == "isfinite":
        return g.Abs(x) < math.inf
    return g.IsNaN(x) if g.op == "isnan" else is_infinite(g, x)


@maps("bitwise_and bitwise_or bitwise_xor bitwise_not")
def _bitwise(g: Builder, *inputs: Value) -> Value:
    name = g.op.removeprefix("bitwise_").title()
    if g.dtype == "bool":
        return g.node(name, *inputs)
    return g.node(f"Bitwise{name}", *(promoted(x, g.dtype) for x in inputs))


@maps("where")
def _where(g: Builder, condition: Value, x: Value, y: Value) -> Value:
    return g.where(condition, x.to(g.dtype), y.to(g.dtype))


@maps("masked_fill")
def _masked_fill(g: Builder, x: Value, mask: Value, value: Value) -> Value:
    return g.where(mask, value.to(x.dtype), x)


def refuse_dropout(probability: float, training: bool = True) -> None:
    require(
        not training or probability == 0,
        "its dropout draws random numbers in training mode: export in evaluation mode",
    )


@maps("dropout dropout2d alpha_dropout")
def _dropout(g: Builder, x: Value, p: float, training: bool) -> Value:
    refuse_dropout(p, training)
    return x
