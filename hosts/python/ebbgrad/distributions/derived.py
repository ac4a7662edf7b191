"""Distributions that are made from another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from .._tensor import Tensor
from ..autograd import no_grad
from . import constraints
from .continuous import Normal
from .distribution import Distribution, Shape
from .transforms import ComposeTransform, ExpTransform, Transform, widened
from .utils import _sum_rightmost


class Independent(Distribution):
    """Counts the last batch dimensions of a distribution as part of one value, so that log_prob
    and entropy sum over them."""

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        shape, count = base_distribution._extended_shape(), len(base_distribution.batch_shape)
        if not 0 <= reinterpreted_batch_ndims <= count:
            raise ValueError(
                f"reinterpreted_batch_ndims must be from 0 to {count}, "
                f"not {reinterpreted_batch_ndims}"
            )
        self.base_dist = base_distribution
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.has_rsample = base_distribution.has_rsample
        self.has_enumerate_support = (
            base_distribution.has_enumerate_support and not reinterpreted_batch_ndims
        )
        kept = count - reinterpreted_batch_ndims
        super().__init__(shape[:kept], shape[kept:], validate_args)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"

    @property
    def support(self) -> constraints.Constraint | None:
        """The set of possible values, if it is known."""
        base = self.base_dist.support
        return base and widened(base, base.event_dim + self.reinterpreted_batch_ndims)

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        return self.base_dist.mean

    @property
    def mode(self) -> Tensor:
        """The most likely value."""
        return self.base_dist.mode

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        return self.base_dist.variance

    def expand(self, batch_shape: Shape, _instance: Self | None = None) -> Self:
        """The same distribution with a larger batch shape. It shares the parameters' memory."""
        new = self._rebatched(batch_shape, _instance)
        inner = self.event_shape[: self.reinterpreted_batch_ndims]
        new.base_dist = self.base_dist.expand((*batch_shape, *inner))
        return new

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws values that have no gradient."""
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws values through which gradients reach the parameters."""
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at each value."""
        return _sum_rightmost(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        return _sum_rightmost(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """All possible values along a first dimension. Without `expand`, batch sizes are 1."""
        if self.reinterpreted_batch_ndims:
            raise self._lacks("enumerate_support over several dimensions")
        return self.base_dist.enumerate_support(expand)


class TransformedDistribution(Distribution):
    """The distribution of another's draws after each of `transforms` in turn."""

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | Sequence[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = list(transforms) if isinstance(transforms, Sequence) else [transforms]
        if not all(isinstance(x, Transform) for x in self.transforms):
            raise ValueError(f"transforms must be a Transform or a list of them, not {transforms}")
        whole, base = ComposeTransform(self.transforms), base_distribution
        given, needed = base._extended_shape(), whole.domain.event_dim
        if len(given) < needed:
            raise ValueError(f"the transforms need {needed} dimensions, not {list(given)}")
        shape = whole.forward_shape(given)
        source = whole.inverse_shape(shape)
        if tuple(source) != tuple(given):  # each element needs a draw of its own
            base = base.expand(source[: len(source) - len(base.event_shape)])
        if needed > len(base.event_shape):
            base = Independent(base, needed - len(base.event_shape))
        self.base_dist, self.has_rsample = base, base.has_rsample
        count = len(base.batch_shape)
        super().__init__(shape[:count], shape[count:], validate_args)

    @property
    def support(self) -> constraints.Constraint | None:
        """The set of possible values, if it is known."""
        if not self.transforms:
            return self.base_dist.support
        return widened(self.transforms[-1].codomain, len(self.event_shape))

    def _mapped(self, x: Tensor) -> Tensor:
        for transform in self.transforms:
            x = transform(x)
        return x

    def _oriented(self, probability: Tensor) -> Tensor:
        """A map that falls turns a lower tail into an upper one."""
        sign = ComposeTransform(self.transforms).sign
        return probability * sign + (1 - sign) / 2

    def expand(self, batch_shape: Shape, _instance: Self | None = None) -> Self:
        """The same distribution with a larger batch shape. It shares the parameters' memory."""
        new = self._rebatched(batch_shape, _instance)
        new.base_dist = self.base_dist.expand(batch_shape)
        return new

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws values that have no gradient."""
        with no_grad():
            return self._mapped(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws values through which gradients reach the parameters."""
        return self._mapped(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at each value."""
        y, event_dim, terms = self._checked(value), len(self.event_shape), []
        for transform in reversed(self.transforms):
            x = transform.inv(y)
            event_dim += transform.domain.event_dim - transform.codomain.event_dim
            stretch = transform.log_abs_det_jacobian(x, y)
            terms.append(-_sum_rightmost(stretch, event_dim - transform.domain.event_dim))
            y = x
        return sum(terms, self.base_dist.log_prob(y))

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a draw that is at most each value."""
        return self._oriented(self.base_dist.cdf(ComposeTransform(self.transforms).inv(value)))

    def icdf(self, value: Tensor) -> Tensor:
        """The quantile at each probability."""
        return self._mapped(self.base_dist.icdf(self._oriented(value)))


class LogNormal(TransformedDistribution):
    """The distribution of exp(x), for a normal x with mean `loc` and deviation `scale`."""

    arg_constraints = Normal.arg_constraints
    base_dist: Normal

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        super().__init__(Normal(loc, scale, validate_args), ExpTransform(), validate_args)

    @property
    def loc(self) -> Tensor:
        """The mean of the logarithm."""
        return self.base_dist.loc

    @property
    def scale(self) -> Tensor:
        """The standard deviation of the logarithm."""
        return self.base_dist.scale

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        return (self.loc + self.scale**2 / 2).exp()

    @property
    def mode(self) -> Tensor:
        """The most likely value."""
        return (self.loc - self.scale**2).exp()

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        return (self.scale**2).expm1() * self.mean**2

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        return self.base_dist.entropy() + self.loc
