"""Distributions of classes and of counts."""

from __future__ import annotations

import math
from types import MappingProxyType
from typing import Any

from .._creation import arange
from .._ops import OPS
from .._tensor import Tensor
from .._types import Size, finfo
from ..autograd import no_grad
from . import constraints
from .distribution import Family, Shape
from .gamma_family import Gamma
from .utils import lazy_property, logits_to_probs, probs_to_logits


def _either(probs: Any, logits: Any) -> tuple[str, Any]:
    if (probs is None) == (logits is None):
        raise ValueError("give either probs or logits")
    return ("probs", probs) if logits is None else ("logits", logits)


class _WithOdds(Family):
    """A distribution that is given `probs` or `logits`, and works out the other when asked."""

    _is_binary = True

    @lazy_property
    def probs(self) -> Tensor:
        """The probabilities."""
        return logits_to_probs(self.logits, self._is_binary)

    @lazy_property
    def logits(self) -> Tensor:
        """The log-odds of two outcomes, or the log-probabilities of classes."""
        return probs_to_logits(self.probs, self._is_binary)

    @property
    def _param(self) -> Tensor:
        return self.probs if "probs" in vars(self) else self.logits

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and `logits`."""
        return self._param.shape

    def _listed(self, values: Tensor, expand: bool) -> Tensor:
        values = values.view(len(values), *[1] * len(self.batch_shape), *self.event_shape)
        return values.expand(self._extended_shape([len(values)])) if expand else values


class Bernoulli(_WithOdds):
    """Draws 1 with the probability `probs`, and else 0."""

    arg_constraints = MappingProxyType(
        {"probs": constraints.unit_interval, "logits": constraints.real}
    )
    support = constraints.boolean
    has_enumerate_support = True

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, given = _either(probs, logits)
        (vars(self)[name],) = self._floating(given)
        super().__init__(self.param_shape, validate_args=validate_args)

    def _cross_entropy(self, target: Tensor) -> Tensor:
        logits = self.logits.clamp(finfo(self.logits.dtype).min, finfo(self.logits.dtype).max)
        return -target * OPS["logsigmoid"](logits) - (1 - target) * OPS["logsigmoid"](-logits)

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        return self.probs

    @property
    def mode(self) -> Tensor:
        """The most likely value."""
        return (self.probs > 0.5).to(self.probs.dtype).masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws values that have no gradient."""
        return self._noise("bernoulli", self.probs, sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at each value."""
        return -self._cross_entropy(self._checked(value).to(self.logits.dtype))

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        return self._cross_entropy(self.probs)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """All possible values along a first dimension. Without `expand`, batch sizes are 1."""
        return self._listed(arange(2, dtype=self._param.dtype), expand)


class _OverClasses(_WithOdds):
    arg_constraints = MappingProxyType(
        {"probs": constraints.simplex, "logits": constraints.real_vector}
    )
    _is_binary = False
    _event_dims = 0

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, given = _either(probs, logits)
        if not given.dim():
            raise ValueError(f"{name} must have at least one dimension")
        if name == "probs":
            self.probs = given / given.sum(-1, keepdim=True)
        else:
            self.logits = given - given.logsumexp(-1, keepdim=True)
        super().__init__(given.shape[:-1], given.shape[-1:][: self._event_dims], validate_args)

    def _require(self, what: str, value: Tensor, constraint: constraints.Constraint) -> None:
        # The probabilities were just divided by their sum, so only rounding keeps that from 1.
        is_sum = what == "parameter probs"
        super()._require(what, value, constraints.nonnegative if is_sum else constraint)

    @property
    def _num_events(self) -> int:
        return int(self.param_shape[-1])


class _DrawsClasses(_OverClasses):
    has_enumerate_support = True

    def _draw_classes(self, sample_shape: Shape) -> Tensor:
        rows = self.probs.detach().reshape(-1, self._num_events)
        draws = OPS["multinomial"](rows, math.prod(sample_shape), True)
        return draws.transpose(0, 1).reshape((*sample_shape, *self.batch_shape))

    def _logits_of(self, classes: Tensor) -> Tensor:
        indices = classes[..., None] + OPS["zeros_like"](self.logits[..., :1]).long()
        return self.logits.expand(*indices.shape[:-1], -1).gather(-1, indices).squeeze(-1)

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        # A class that is masked out has a logit of minus infinity, and must add nothing.
        return -(self.logits.clamp(min=finfo(self.logits.dtype).min) * self.probs).sum(-1)


class Categorical(_DrawsClasses):
    """Draws an index of the last dimension. Neither `probs` nor `logits` need be normalised."""

    @property
    def support(self) -> constraints.Constraint:
        """The set of possible values."""
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        return self.probs.new_full(self.batch_shape, math.nan)

    @property
    def mode(self) -> Tensor:
        """The most likely value."""
        return self.probs.argmax(-1)

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        return self.mean

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws values that have no gradient."""
        return self._draw_classes(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at each value."""
        return self._logits_of(self._checked(value).long())

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """All possible values along a first dimension. Without `expand`, batch sizes are 1."""
        return self._listed(arange(self._num_events), expand)


class OneHotCategorical(_DrawsClasses):
    """As Categorical, with each class as a row of zeros that has one 1."""

    support = constraints.one_hot
    _event_dims = 1

    def _rows(self, classes: Tensor) -> Tensor:
        return OPS["one_hot"](classes, self._num_events).to(self._param.dtype)

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        return self.probs

    @property
    def mode(self) -> Tensor:
        """The most likely value."""
        return self._rows(self.probs.argmax(-1))

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws values that have no gradient."""
        return self._rows(self._draw_classes(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at each value."""
        return self._logits_of(self._checked(value).argmax(-1))

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """All possible values along a first dimension. Without `expand`, batch sizes are 1."""
        return self._listed(self._rows(arange(self._num_events)), expand)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """A OneHotCategorical whose rsample has the gradient of `probs` (Bengio et al., 2013)."""

    has_rsample = True

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws values through which gradients reach the parameters."""
        return self.sample(sample_shape) + (self.probs - self.probs.detach())


def _count_arrivals(rate: Tensor) -> Tensor:
    """Poisson draws, as the number of exponential waits that fit into a short time."""
    counts, left = OPS["zeros_like"](rate), rate.clone()
    while (arrived := left.sub_(OPS["exponential_like"](rate)) > 0).any():
        counts += arrived
    return counts


def _reject_for_poisson(rate: Tensor) -> Tensor:
    """Poisson draws for rates from 10 on, by transformed rejection (Hoermann, 1993)."""
    b = 0.931 + 2.53 * rate.sqrt()
    a, height = 0.02483 * b - 0.059, 1.1239 + 1.1328 / (b - 3.4)
    counts, pending = rate.clone(), rate.isfinite()
    while pending.any():
        u, v = OPS["rand_like"](rate) - 0.5, OPS["rand_like"](rate)
        edge = 0.5 - u.abs()
        k = ((2 * a / edge + b) * u + rate + 0.43).floor()
        is_sure = (edge >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
        is_under = (v * height / (a / edge**2 + b)).log() <= k * rate.log() - rate - (
            k + 1
        ).lgamma()
        accepted = pending & (k >= 0) & (is_sure | is_under)
        counts, pending = OPS["where"](accepted, k, counts), pending & ~accepted
    return counts


def _draw_poisson(rate: Tensor) -> Tensor:
    wide = rate.detach().double()
    small = _count_arrivals(wide.clamp(max=10))
    return OPS["where"](wide < 10, small, _reject_for_poisson(wide.clamp(min=10))).to(rate.dtype)


class Poisson(Family):
    """The Poisson distribution of counts with mean `rate`."""

    arg_constraints = MappingProxyType({"rate": constraints.nonnegative})
    support = constraints.nonnegative_integer

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        (self.rate,) = self._floating(rate)
        super().__init__(self.rate.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        return self.rate

    @property
    def mode(self) -> Tensor:
        """The most likely value."""
        return self.rate.floor()

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        return self.rate

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws values that have no gradient."""
        return _draw_poisson(self.rate.expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at each value."""
        value = self._checked(value).to(self.rate.dtype)
        return value.xlogy(self.rate) - self.rate - (value + 1).lgamma()


class NegativeBinomial(_WithOdds):
    """The number of successes, each of probability `probs`, before `total_count` failures."""

    arg_constraints = MappingProxyType(
        {
            "total_count": constraints.nonnegative,
            "probs": constraints.half_open_interval(0.0, 1.0),
            "logits": constraints.real,
        }
    )
    support = constraints.nonnegative_integer

    def __init__(
        self,
        total_count: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, given = _either(probs, logits)
        vars(self)[name], count = self._floating(given, total_count)
        self.total_count = count.to(self._param.dtype)
        super().__init__(self.param_shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        return self.total_count * self.logits.exp()

    @property
    def mode(self) -> Tensor:
        """The most likely value."""
        return ((self.total_count - 1) * self.logits.exp()).floor().clamp(min=0)

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        return self.mean * (1 + self.logits.exp())

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws values that have no gradient."""
        is_empty = self.total_count == 0
        with no_grad():
            rates = Gamma(self.total_count.masked_fill(is_empty, 1), (-self.logits).exp(), False)
            return _draw_poisson(rates.sample(sample_shape).masked_fill(is_empty, 0))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at each value."""
        value, count = self._checked(value).to(self.logits.dtype), self.total_count
        orders = (count + value).lgamma() - count.lgamma() - (value + 1).lgamma()
        each = count * OPS["logsigmoid"](-self.logits) + value * OPS["logsigmoid"](self.logits)
        return each + orders.masked_fill(count + value == 0, 0)
