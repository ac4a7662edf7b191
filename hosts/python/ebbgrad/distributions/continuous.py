"""Distributions of one real number that have a closed-form quantile."""

from __future__ import annotations

import math
from types import MappingProxyType

from .._ops import OPS
from .._tensor import Tensor
from . import constraints
from .distribution import Family, Shape

EULER_GAMMA = 0.5772156649015329
HALF_LOG_TAU = math.log(math.tau) / 2


class _LocationScale(Family):
    arg_constraints = MappingProxyType({"loc": constraints.real, "scale": constraints.positive})
    support = constraints.real
    has_rsample = True

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = self._floating(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    def _standardized(self, value: Tensor) -> Tensor:
        return (self._checked(value) - self.loc) / self.scale

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        return self.loc

    @property
    def mode(self) -> Tensor:
        """The most likely value."""
        return self.loc


class Normal(_LocationScale):
    """The normal distribution with mean `loc` and standard deviation `scale`."""

    @property
    def stddev(self) -> Tensor:
        """The standard deviation of each element."""
        return self.scale

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        return self.scale**2

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws values through which gradients reach the parameters."""
        return self.loc + self._noise("randn_like", self.loc, sample_shape) * self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at each value."""
        return -(self._standardized(value) ** 2) / 2 - self.scale.log() - HALF_LOG_TAU

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a draw that is at most each value."""
        return (-self._standardized(value) / math.sqrt(2)).erfc() / 2

    def icdf(self, value: Tensor) -> Tensor:
        """The quantile at each probability."""
        return self.loc + self.scale * (2 * value - 1).erfinv() * math.sqrt(2)

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        return self.scale.log() + (0.5 + HALF_LOG_TAU)


class Laplace(_LocationScale):
    """The Laplace distribution, whose density falls as exp(-|x - loc| / scale)."""

    @property
    def stddev(self) -> Tensor:
        """The standard deviation of each element."""
        return math.sqrt(2) * self.scale

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        return 2 * self.scale**2

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws values through which gradients reach the parameters."""
        distance = self._noise("exponential_like", self.loc, sample_shape)
        is_left = self._noise("rand_like", self.loc, sample_shape) < 0.5
        return self.loc + self.scale * OPS["where"](is_left, -distance, distance)

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at each value."""
        return -self._standardized(value).abs() - (2 * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a draw that is at most each value."""
        z = self._standardized(value)
        return OPS["where"](z < 0, z.clamp(max=0).exp() / 2, 1 - (-z.clamp(min=0)).exp() / 2)

    def icdf(self, value: Tensor) -> Tensor:
        """The quantile at each probability."""
        offset = value - 0.5
        return self.loc - self.scale * offset.sign() * (-2 * offset.abs()).log1p()

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        return 1 + (2 * self.scale).log()


class Gumbel(_LocationScale):
    """The Gumbel distribution of maxima, with mode `loc`."""

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        return self.loc + EULER_GAMMA * self.scale

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        return (math.pi * self.scale) ** 2 / 6

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws values through which gradients reach the parameters."""
        return self.loc - self.scale * self._noise("exponential_like", self.loc, sample_shape).log()

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at each value."""
        z = self._standardized(value)
        return -z - (-z).exp() - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a draw that is at most each value."""
        return (-(-self._standardized(value)).exp()).exp()

    def icdf(self, value: Tensor) -> Tensor:
        """The quantile at each probability."""
        return self.loc - self.scale * (-value.log()).log()

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        return self.scale.log() + (1 + EULER_GAMMA)


class Uniform(Family):
    """The uniform distribution from `low` up to, and without, `high`."""

    has_rsample = True

    def __init__(
        self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.low, self.high = self._floating(low, high)
        super().__init__(self.low.shape, validate_args=validate_args)

    @property
    def arg_constraints(self) -> dict[str, constraints.Constraint]:  # type: ignore[override]
        """Each end is bounded by the other."""
        return {"low": constraints.less_than(self.high), "high": constraints.greater_than(self.low)}

    @property
    def support(self) -> constraints.Constraint:
        """The set of possible values."""
        return constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        return (self.low + self.high) / 2

    @property
    def mode(self) -> Tensor:
        """The most likely value."""
        return self.high * math.nan

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        return (self.high - self.low) ** 2 / 12

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws values through which gradients reach the parameters."""
        return self.icdf(self._noise("rand_like", self.low, sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at each value."""
        value = self._checked(value)
        is_inside = (self.low <= value) & (value < self.high)
        return is_inside.to(self.low.dtype).log() - self.entropy()

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a draw that is at most each value."""
        return ((self._checked(value) - self.low) / (self.high - self.low)).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        """The quantile at each probability."""
        return self.low + value * (self.high - self.low)

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        return (self.high - self.low).log()


class Exponential(Family):
    """The exponential distribution, with mean 1 / rate."""

    arg_constraints = MappingProxyType({"rate": constraints.positive})
    support = constraints.nonnegative
    has_rsample = True

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        (self.rate,) = self._floating(rate)
        super().__init__(self.rate.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        return 1 / self.rate

    @property
    def mode(self) -> Tensor:
        """The most likely value."""
        return OPS["zeros_like"](self.rate)

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        return self.rate**-2

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws values through which gradients reach the parameters."""
        return self._noise("exponential_like", self.rate, sample_shape) / self.rate

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at each value."""
        return self.rate.log() - self.rate * self._checked(value)

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a draw that is at most each value."""
        return -(-self.rate * self._checked(value)).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        """The quantile at each probability."""
        return -(-value).log1p() / self.rate

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        return 1 - self.rate.log()
