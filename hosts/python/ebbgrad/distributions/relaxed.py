"""Continuous stand-ins for discrete distributions, whose draws have a gradient."""

from __future__ import annotations

import math

from .._creation import as_tensor
from .._ops import OPS
from .._tensor import Tensor
from .._types import finfo
from . import constraints
from .discrete import Bernoulli, _either, _OverClasses, _WithOdds
from .distribution import Shape
from .utils import probs_to_logits


class RelaxedBernoulli(_WithOdds):
    """Numbers between 0 and 1 that tend to Bernoulli's as `temperature` falls to 0, and have a
    gradient (Maddison et al., 2017)."""

    arg_constraints = Bernoulli.arg_constraints
    support = constraints.unit_interval
    has_rsample = True

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, given = _either(probs, logits)
        (vars(self)[name],) = self._floating(given)
        self.temperature = as_tensor(temperature, self._param.dtype)
        super().__init__(self.param_shape, validate_args=validate_args)

    def _inside(self, x: Tensor) -> Tensor:
        return x.clamp(finfo(x.dtype).tiny, 1 - finfo(x.dtype).eps)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws values through which gradients reach the parameters."""
        noise = probs_to_logits(self._noise("rand_like", self.logits, sample_shape), True)
        return self._inside(((self.logits + noise) / self.temperature).sigmoid())

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at each value."""
        value = self._inside(self._checked(value))
        z = self.logits - self.temperature * value.logit()
        logistic = OPS["logsigmoid"](z) + OPS["logsigmoid"](-z)
        return logistic + self.temperature.log() - value.log() - (-value).log1p()


class RelaxedOneHotCategorical(_OverClasses):
    """Shares that sum to 1, and tend to OneHotCategorical's rows as `temperature` falls to 0: the
    Gumbel-softmax."""

    support = constraints.simplex
    has_rsample = True
    _event_dims = 1

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(probs, logits, validate_args)
        self.temperature = as_tensor(temperature, self._param.dtype)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws values through which gradients reach the parameters."""
        noise = -self._noise("exponential_like", self.logits, sample_shape).log()
        return ((self.logits + noise) / self.temperature).softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density at each value."""
        logs, count = self._checked(value).log(), self._num_events
        terms = (self.logits - self.temperature * logs).log_softmax(-1) - logs
        return terms.sum(-1) + math.lgamma(count) + (count - 1) * self.temperature.log()
