"""The Kullback-Leibler divergence, for the pairs of distributions that have a formula."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeVar

from .._ops import OPS
from .._tensor import Tensor
from .continuous import EULER_GAMMA, HALF_LOG_TAU, Exponential, Gumbel, Laplace, Normal, Uniform
from .derived import Independent, TransformedDistribution
from .discrete import Bernoulli, Categorical, OneHotCategorical, Poisson
from .distribution import Distribution
from .gamma_family import Beta, Dirichlet, Gamma, expected_logs, log_beta
from .multivariate_normal import MultivariateNormal
from .utils import _sum_rightmost
from .wishart import Wishart

__all__ = ["kl_divergence", "register_kl"]

Formula = TypeVar("Formula", bound=Callable[..., Tensor])

_FORMULAS: dict[tuple[type, type], Callable[[Any, Any], Tensor]] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[Formula], Formula]:
    """A decorator for the formula of kl_divergence(p, q) for two classes and their subclasses."""
    for kind in (type_p, type_q):
        if not (isinstance(kind, type) and issubclass(kind, Distribution)):
            raise TypeError(f"{kind!r} is not a subclass of Distribution")

    def register(formula: Formula) -> Formula:
        _FORMULAS[type_p, type_q] = formula
        return formula

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean of log p(x) - log q(x) for x drawn from p. It uses the formula for the nearest
    class of p that has one, and then of q."""
    for first in type(p).__mro__:
        for second in type(q).__mro__:
            if formula := _FORMULAS.get((first, second)):
                return formula(p, q)
    raise NotImplementedError(
        f"there is no formula for the divergence of {type(p).__name__} from {type(q).__name__}: "
        "add one with register_kl"
    )


def _weighted(p: Tensor, q: Tensor, log_ratio: Tensor) -> Tensor:
    """Outcomes' terms. One that p excludes is 0, and one that only q excludes is infinite."""
    terms = p * log_ratio.masked_fill((p == 0) | (q == 0), 0)
    return terms.masked_fill((q == 0) & (p != 0), math.inf)


@register_kl(Bernoulli, Bernoulli)
def _bernoulli(p: Bernoulli, q: Bernoulli) -> Tensor:
    log = OPS["logsigmoid"]
    ones = _weighted(p.probs, q.probs, log(p.logits) - log(q.logits))
    return ones + _weighted(1 - p.probs, 1 - q.probs, log(-p.logits) - log(-q.logits))


@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
def _categorical(p: Categorical, q: Categorical) -> Tensor:
    return _weighted(p.probs, q.probs, p.logits - q.logits).sum(-1)


@register_kl(Poisson, Poisson)
def _poisson(p: Poisson, q: Poisson) -> Tensor:
    return _weighted(p.rate, q.rate, p.rate.log() - q.rate.log()) - p.rate + q.rate


@register_kl(Normal, Normal)
def _normal(p: Normal, q: Normal) -> Tensor:
    ratio, shift = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return (ratio**2 + shift**2 - 1) / 2 - ratio.log()


@register_kl(Beta, Normal)
@register_kl(Exponential, Normal)
@register_kl(Gamma, Normal)
@register_kl(Gumbel, Normal)
@register_kl(Laplace, Normal)
@register_kl(Uniform, Normal)
def _from_normal(p: Distribution, q: Normal) -> Tensor:
    """A normal log-density is quadratic, so its mean needs only two moments of p."""
    squares = (p.variance + (p.mean - q.loc) ** 2) / q.variance
    return squares / 2 + q.scale.log() + HALF_LOG_TAU - p.entropy()


@register_kl(Uniform, Uniform)
def _uniform(p: Uniform, q: Uniform) -> Tensor:
    return (q.entropy() - p.entropy()).masked_fill((p.low < q.low) | (p.high > q.high), math.inf)


@register_kl(Exponential, Exponential)
def _exponential(p: Exponential, q: Exponential) -> Tensor:
    ratio = q.rate / p.rate
    return ratio - 1 - ratio.log()


@register_kl(Laplace, Laplace)
def _laplace(p: Laplace, q: Laplace) -> Tensor:
    gap = (p.loc - q.loc).abs()
    mean_distance = gap + p.scale * (-gap / p.scale).exp()
    return mean_distance / q.scale - 1 - (p.scale / q.scale).log()


@register_kl(Gumbel, Gumbel)
def _gumbel(p: Gumbel, q: Gumbel) -> Tensor:
    ratio, shift = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return shift + EULER_GAMMA * (ratio - 1) - ratio.log() + ((ratio + 1).lgamma() - shift).expm1()


@register_kl(Gamma, Gamma)
def _gamma(p: Gamma, q: Gamma) -> Tensor:
    a, b, ratio = p.concentration, q.concentration, q.rate / p.rate
    return (a - b) * a.digamma() - a.lgamma() + b.lgamma() - b * ratio.log() + a * (ratio - 1)


@register_kl(Dirichlet, Dirichlet)
def _dirichlet(p: Dirichlet, q: Dirichlet) -> Tensor:
    a, b = p.concentration, q.concentration
    return ((a - b) * expected_logs(a)).sum(-1) + log_beta(b) - log_beta(a)


@register_kl(Beta, Beta)
def _beta(p: Beta, q: Beta) -> Tensor:
    return _dirichlet(p._dirichlet, q._dirichlet)


@register_kl(MultivariateNormal, MultivariateNormal)
def _multivariate_normal(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    if p.event_shape != q.event_shape:
        raise ValueError(f"p has vectors of {p.event_shape[0]}, and q of {q.event_shape[0]}")
    ratio = OPS["solve_triangular"](q._unbroadcasted_scale_tril, p._unbroadcasted_scale_tril)
    squares = (ratio**2).sum((-2, -1)) + q._squared_distance(p.loc - q.loc)
    return (squares - p._size) / 2 + q._half_log_determinant() - p._half_log_determinant()


@register_kl(Wishart, Wishart)
def _wishart(p: Wishart, q: Wishart) -> Tensor:
    return p._cross_entropy(q) - p.entropy()


@register_kl(Independent, Independent)
def _independent(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("p and q have different reinterpreted_batch_ndims")
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@register_kl(TransformedDistribution, TransformedDistribution)
def _transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    if p.transforms != q.transforms or p.event_shape != q.event_shape:
        raise NotImplementedError("p and q have different transforms or event shapes")
    return kl_divergence(p.base_dist, q.base_dist)
