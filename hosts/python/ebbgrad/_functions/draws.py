"""Random draws in place, and from distributions whose parameters are tensors."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from .. import _creation, _types
from .._ops import OPS, is_tensor
from .listing import function, method, offered
from .shapes import broadcast_shapes

if TYPE_CHECKING:
    from .._tensor import Tensor
    from ..random import Generator

    Source = Generator | None


@method
def uniform_(
    self: Tensor, a: float = 0.0, to: float = 1.0, *, generator: Source = None, **named: float
) -> Tensor:
    """Overwrites it with uniform draws between two numbers. The first may be named `from`."""
    low = named.pop("from", a)
    return self.copy_(OPS["uniform_like"](self, low, to, generator=generator, **named))


@method
def normal_(
    self: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Source = None
) -> Tensor:
    """Overwrites it with normal draws."""
    if generator is None:  # a keyword costs more than a small tensor's draws
        return self.copy_(OPS["normal_like"](self, mean, std))
    return self.copy_(OPS["normal_like"](self, mean, std, generator=generator))


@method
def log_normal_(
    self: Tensor, mean: float = 1.0, std: float = 2.0, *, generator: Source = None
) -> Tensor:
    """Overwrites it with draws whose logarithm is normal."""
    return self.copy_(OPS["normal_like"](self, mean, std, generator=generator).exp_())


@method
def exponential_(self: Tensor, lambd: float = 1.0, *, generator: Source = None) -> Tensor:
    """Overwrites it with draws from the exponential distribution of this rate."""
    return self.copy_(OPS["exponential_like"](self, lambd, generator=generator))


@method
def cauchy_(
    self: Tensor, median: float = 0.0, sigma: float = 1.0, *, generator: Source = None
) -> Tensor:
    """Overwrites it with draws from the Cauchy distribution."""
    if not sigma > 0:
        raise _types.ArgumentError(f"sigma, {sigma}, must be positive")
    angles = OPS["uniform_like"](self.double(), -math.pi / 2, math.pi / 2, generator=generator)
    return self.copy_(angles.tan_().mul_(sigma).add_(median))


@method
def geometric_(self: Tensor, p: float, *, generator: Source = None) -> Tensor:
    """Overwrites it with the numbers of trials that a first success takes, at this chance."""
    if not 0 < p < 1:
        raise _types.ArgumentError(f"p, {p}, must lie between 0 and 1")
    return self.copy_(
        OPS["exponential_like"](self.double(), -math.log1p(-p), generator=generator).ceil_()
    )


@method
def random_(
    self: Tensor, low: int | None = None, to: int | None = None, *, generator: Source = None
) -> Tensor:
    """Overwrites it with whole numbers below a bound, or from one and below another. With neither,
    they are any from 0 on that the dtype holds."""
    if to is None:
        low, to = 0, min(2**self.dtype._digits, 2**63 - 1) if low is None else low
    return self.copy_(_creation.randint_like(self, low or 0, to, generator=generator))


@offered
def bernoulli(input: Tensor, p: Any = None, *, generator: Source = None) -> Tensor:
    """1 with each probability in the input, or with probability p, and else 0."""
    if p is None:
        return OPS["bernoulli"](input, generator=generator)
    chances = p if is_tensor(p) else _creation.full((), float(p), device=input.device)
    return OPS["bernoulli"](chances.expand_as(input), generator=generator).to(input.dtype)


@method
def bernoulli_(self: Tensor, p: Any = 0.5, *, generator: Source = None) -> Tensor:
    """Overwrites it with 1 with probability p, and else with 0."""
    return self.copy_(bernoulli(self, p, generator=generator))


@function
def normal(
    mean: Any = 0.0, std: Any = 1.0, size: Any = None, *, generator: Source = None, **keywords: Any
) -> Tensor:
    """Normal draws with these means and standard deviations. Two numbers need a size."""
    given = [_creation.as_tensor(x) for x in (mean, std) if is_tensor(x)]
    if not given:
        wanted = keywords.pop("requires_grad", False)
        draws = _creation.empty(size, **keywords).normal_(mean, std, generator=generator)
        return draws.requires_grad_(wanted)
    if not given[0].is_meta and not _creation.as_tensor(std >= 0).all():
        raise RuntimeError("normal() needs standard deviations of at least 0")
    shape = broadcast_shapes(*(x.shape for x in given))
    noise = OPS["randn_like"](given[0].expand(shape), generator=generator)
    return OPS["detach"](noise * std + mean)
