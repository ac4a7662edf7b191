"""The gamma distribution, and those whose draws are made from its draws."""

from __future__ import annotations

import math
from types import MappingProxyType

from .._ops import OPS
from .._tensor import Tensor
from .._types import finfo
from . import constraints
from .distribution import Family, Shape


def _standard_gamma(concentration: Tensor, shape: Shape) -> Tensor:
    """Draws in at least float32, none of which is 0."""
    wide = concentration.float() if concentration.dtype._is_narrow else concentration
    return OPS["standard_gamma"](wide.expand(shape)).clamp(min=finfo(wide.dtype).tiny)


def log_beta(concentration: Tensor) -> Tensor:
    """The logarithm of the multivariate beta function, over the last dimension."""
    return concentration.lgamma().sum(-1) - concentration.sum(-1).lgamma()


def expected_logs(concentration: Tensor) -> Tensor:
    """The mean of the logarithm of each share of a Dirichlet draw."""
    return concentration.digamma() - concentration.sum(-1, keepdim=True).digamma()


class Gamma(Family):
    """The gamma distribution, with mean concentration / rate."""

    arg_constraints = MappingProxyType(
        {"concentration": constraints.positive, "rate": constraints.positive}
    )
    support = constraints.nonnegative
    has_rsample = True

    def __init__(
        self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.concentration, self.rate = self._floating(concentration, rate)
        super().__init__(self.rate.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        """The most likely value."""
        return ((self.concentration - 1) / self.rate).clamp(min=0)

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        return self.concentration / self.rate**2

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws values through which gradients reach the parameters."""
        draws = _standard_gamma(self.concentration, self._extended_shape(sample_shape)) / self.rate
        return draws.to(self.rate.dtype).clamp(min=finfo(self.rate.dtype).tiny)

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at each value."""
        value, shape = self._checked(value), self.concentration
        constant = shape.xlogy(self.rate) - shape.lgamma()
        return constant + (shape - 1).xlogy(value) - self.rate * value

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        shape = self.concentration
        return shape + shape.lgamma() - (shape - 1) * shape.digamma() - self.rate.log()


class Dirichlet(Family):
    """The Dirichlet distribution of shares that sum to 1, along the last dimension."""

    arg_constraints = MappingProxyType(
        {"concentration": constraints.independent(constraints.positive, 1)}
    )
    support = constraints.simplex
    has_rsample = True

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        (self.concentration,) = self._floating(concentration)
        if not (shape := self.concentration.shape):
            raise ValueError("concentration must have at least one dimension")
        super().__init__(shape[:-1], shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        return self.concentration / self.concentration.sum(-1, keepdim=True)

    @property
    def mode(self) -> Tensor:
        """The most likely value."""
        excess = (self.concentration - 1).clamp(min=0)
        corner = OPS["one_hot"](self.concentration.argmax(-1), excess.shape[-1]).to(excess.dtype)
        has_no_peak = (self.concentration < 1).all(-1, keepdim=True)
        return OPS["where"](has_no_peak, corner, excess / excess.sum(-1, keepdim=True))

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        return self.mean * (1 - self.mean) / (self.concentration.sum(-1, keepdim=True) + 1)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws values through which gradients reach the parameters."""
        # Gamma(a) is Gamma(a + 1) * U^(1 / a). In logarithms a small a cannot underflow.
        larger = _standard_gamma(self.concentration + 1, self._extended_shape(sample_shape))
        logs = larger.log() - OPS["exponential_like"](larger.detach()) / self.concentration
        limits = finfo(self.concentration.dtype)
        return logs.softmax(-1).to(self.concentration.dtype).clamp(limits.tiny, 1 - limits.eps / 2)

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at each value."""
        powers = (self.concentration - 1).xlogy(self._checked(value))
        return powers.sum(-1) - log_beta(self.concentration)

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        powers = (self.concentration - 1) * expected_logs(self.concentration)
        return log_beta(self.concentration) - powers.sum(-1)


class Beta(Family):
    """The beta distribution, with mean concentration1 / (concentration1 + concentration0)."""

    arg_constraints = MappingProxyType(
        {
            "concentration1": constraints.positive,
            "concentration0": constraints.positive,
        }
    )
    support = constraints.unit_interval
    has_rsample = True

    def __init__(
        self,
        concentration1: Tensor | float,
        concentration0: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self.concentration1, self.concentration0 = self._floating(concentration1, concentration0)
        super().__init__(self.concentration1.shape, validate_args=validate_args)

    @property
    def _dirichlet(self) -> Dirichlet:
        return Dirichlet(OPS["stack"]([self.concentration1, self.concentration0], -1), False)

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        return self._dirichlet.mean[..., 0]

    @property
    def mode(self) -> Tensor:
        """The most likely value."""
        return self._dirichlet.mode[..., 0]

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        return self._dirichlet.variance[..., 0]

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws values through which gradients reach the parameters."""
        return self._dirichlet.rsample(sample_shape)[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at each value."""
        value = self._checked(value)
        return self._dirichlet.log_prob(OPS["stack"]([value, 1 - value], -1))

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        return self._dirichlet.entropy()


class StudentT(Family):
    """Student's t distribution with `df` degrees of freedom, shifted and scaled."""

    arg_constraints = MappingProxyType(
        {
            "df": constraints.positive,
            "loc": constraints.real,
            "scale": constraints.positive,
        }
    )
    support = constraints.real
    has_rsample = True

    def __init__(
        self,
        df: Tensor | float,
        loc: Tensor | float = 0.0,
        scale: Tensor | float = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        self.df, self.loc, self.scale = self._floating(df, loc, scale)
        super().__init__(self.df.shape, validate_args=validate_args)

    def _log_normalizer(self) -> Tensor:
        gammas = (self.df / 2).lgamma() - ((self.df + 1) / 2).lgamma()
        return gammas + (math.pi * self.df).log() / 2 + self.scale.log()

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        return self.loc.masked_fill(self.df <= 1, math.nan)

    @property
    def mode(self) -> Tensor:
        """The most likely value."""
        return self.loc

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        is_heavy = self.df <= 2
        finite = self.scale**2 * self.df / (self.df - 2).masked_fill(is_heavy, 1)
        return finite.masked_fill(is_heavy, math.inf).masked_fill(self.df <= 1, math.nan)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws values through which gradients reach the parameters."""
        squares = 2 * _standard_gamma(self.df / 2, self._extended_shape(sample_shape))
        draws = OPS["randn_like"](squares.detach()) * (squares / self.df).rsqrt()
        return self.loc + self.scale * draws.to(self.df.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at each value."""
        z = (self._checked(value) - self.loc) / self.scale
        return -(self.df + 1) / 2 * (z**2 / self.df).log1p() - self._log_normalizer()

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        half = (self.df + 1) / 2
        return half * (half.digamma() - (self.df / 2).digamma()) + self._log_normalizer()
