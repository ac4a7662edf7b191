"""Elementwise functions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import _creation, _types
from .._ops import OPS, is_tensor
from .listing import METHODS, add_in_place, function, method, offered

if TYPE_CHECKING:
    from .._tensor import Tensor


def _division(rounding_mode: str | None) -> str:
    names = {None: "div", "floor": "floor_divide", "trunc": "trunc_divide"}
    if rounding_mode not in names:
        raise _types.ArgumentError(f"rounding_mode must be one of {list(names)}")
    return names[rounding_mode]


@function
def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    """input / other, or that rounded down ("floor") or toward 0 ("trunc")."""
    return OPS[_division(rounding_mode)](input, other)


METHODS["div"] = div


@offered
def div_(input: Tensor, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    return OPS[_division(rounding_mode) + "_"](input, other)


@offered
def square(input: Tensor) -> Tensor:
    """input * input."""
    return OPS["pow"](input, 2)


@offered
def square_(input: Tensor) -> Tensor:
    """square, in place."""
    return OPS["pow_"](input, 2)


@offered
def clamp_min(input: Tensor, min: Any) -> Tensor:
    """Raises what is below a bound to it."""
    return OPS["clamp"](input, min)


@offered
def clamp_max(input: Tensor, max: Any) -> Tensor:
    """Lowers what is above a bound to it."""
    return OPS["clamp"](input, None, max)


@offered
def clamp_min_(input: Tensor, min: Any) -> Tensor:
    """clamp_min, in place."""
    return OPS["clamp_"](input, min)


@offered
def clamp_max_(input: Tensor, max: Any) -> Tensor:
    """clamp_max, in place."""
    return OPS["clamp_"](input, None, max)


@offered
def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """Rounds to so many decimal places, with ties to even."""
    return OPS["round_decimals"](input, decimals) if decimals else OPS["round"](input)


@offered
def round_(input: Tensor, *, decimals: int = 0) -> Tensor:
    return OPS["round_decimals_"](input, decimals) if decimals else OPS["round_"](input)


@offered
def rsub(input: Tensor, other: Any, *, alpha: float = 1) -> Tensor:
    """other - alpha * input."""
    return OPS["sub"](other, input, alpha)


@function
def float_power(input: Any, exponent: Any) -> Tensor:
    """pow, in float64."""
    operands = (x.double() if is_tensor(x) else x for x in (input, exponent))
    return OPS["pow"](*operands)


METHODS["float_power"] = float_power
add_in_place("heaviside", OPS["heaviside"])
add_in_place("ldexp", OPS["ldexp"])


@function
def polygamma(n: int, input: Tensor) -> Tensor:
    return OPS["polygamma"](input, n)


@function
def where(condition: Tensor, input: Any = None, other: Any = None) -> Any:
    """`input` where the condition is true, and `other` elsewhere; or with neither, the indices at
    which it is true."""
    if input is None and other is None:
        return condition.nonzero(as_tuple=True)
    if condition.dtype is _types.uint8:
        condition = condition.bool()
    return OPS["where"](condition, input, other)


@method
def fill_(self: Tensor, value: Any) -> Tensor:
    """Overwrites every element with a number, or with a tensor of rank 0."""
    if is_tensor(value) and value._sizes:
        raise RuntimeError(f"fill_() takes a tensor of no dimensions, and got {len(value._sizes)}")
    self[...] = value
    return self


@function
def fill(input: Tensor, value: Any) -> Tensor:
    """A copy with every element overwritten."""
    return input.clone().fill_(value)


@offered
def zero_(input: Tensor) -> Tensor:
    """Overwrites every element with 0."""
    return input.fill_(0)


@method
def fill_diagonal_(self: Tensor, fill_value: Any, wrap: bool = False) -> Tensor:
    """Overwrites the main diagonal. With `wrap`, it starts again in a tall matrix."""
    if self.dim() < 2 or (self.dim() > 2 and len(set(self.shape)) > 1):
        raise RuntimeError(f"fill_diagonal_() needs a matrix or a cube, not {list(self.shape)}")
    rows = _creation.arange(self.size(0) if wrap else min(self.shape), device=self.device)
    columns = rows % (self.size(1) + 1)
    kept = columns < self.size(1)
    self[(rows[kept], *[columns[kept]] * (self.dim() - 1))] = fill_value
    return self


@offered
def positive(input: Tensor) -> Tensor:
    """The tensor itself."""
    return input


@offered
def conj(input: Tensor) -> Tensor:
    """The tensor itself, since none is complex."""
    return input


@function
def real(input: Tensor) -> Tensor:
    """The tensor itself, since none is complex."""
    return input


@offered
def isreal(input: Tensor) -> Tensor:
    """True, for each element."""
    return _creation.ones_like(input, dtype=_types.bool_)
