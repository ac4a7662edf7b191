"""The Wishart distribution."""

from __future__ import annotations

import math

from .._creation import arange, as_tensor
from .._functions.shapes import broadcast_shapes
from .._ops import OPS
from .._tensor import Tensor
from . import constraints
from .distribution import Shape
from .gamma_family import _standard_gamma
from .multivariate_normal import MATRICES, WithCovariance, one_matrix


class Wishart(WithCovariance):
    """The distribution of the sum of `df` outer products of normal vectors with this covariance.
    Give one of the covariance, its inverse, and its lower Cholesky factor."""

    support = constraints.positive_definite

    def __init__(
        self,
        df: Tensor | float,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = one_matrix(covariance_matrix, precision_matrix, scale_tril)
        if matrix.dim() < 2 or matrix.shape[-1] != matrix.shape[-2]:
            raise ValueError(f"{name} must be square matrices, not of shape {list(matrix.shape)}")
        df = as_tensor(df, matrix.dtype)
        batch_shape = broadcast_shapes(df.shape, matrix.shape[:-2])
        self.df = df.expand(batch_shape)
        self.arg_constraints = {"df": constraints.greater_than(matrix.shape[-1] - 1), **MATRICES}
        super().__init__(name, matrix, batch_shape, matrix.shape[-2:], validate_args)

    def _halves(self) -> Tensor:
        """Half the degrees of freedom that each row has left, along a last dimension."""
        return (self.df[..., None] - arange(self._size, dtype=self.df.dtype)) / 2

    def _log_normalizer(self) -> Tensor:
        size = self._size
        gammas = self._halves().lgamma().sum(-1) + size * (size - 1) / 4 * math.log(math.pi)
        return gammas + self.df * (size * math.log(2) / 2 + self._half_log_determinant())

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        return self.df[..., None, None] * self.covariance_matrix

    @property
    def mode(self) -> Tensor:
        """The most likely value, or NaN if there is none."""
        factor = self.df - self._size - 1
        return factor.masked_fill(factor <= 0, math.nan)[..., None, None] * self.covariance_matrix

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        diagonal = self.covariance_matrix.diagonal(0, -2, -1)
        products = diagonal[..., :, None] * diagonal[..., None, :]
        return self.df[..., None, None] * (self.covariance_matrix**2 + products)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws by Bartlett's decomposition, through which gradients reach the parameters."""
        below = self._noise("randn_like", self._unbroadcasted_scale_tril, sample_shape).tril(-1)
        diagonal = (2 * _standard_gamma(self._halves(), below.shape[:-1])).sqrt().to(below.dtype)
        factor = self._unbroadcasted_scale_tril @ (below + OPS["diag_embed"](diagonal))
        return factor @ factor.transpose(-1, -2)

    _bartlett_sampling = rsample  # peft calls it by this name

    def _linear_log_prob(self, log_determinant: Tensor, value: Tensor) -> Tensor:
        """The log-density is linear in these two, so their means give its mean."""
        power = (self.df - self._size - 1) / 2 * log_determinant
        return power - (self.precision_matrix * value).sum((-2, -1)) / 2 - self._log_normalizer()

    def _cross_entropy(self, other: Wishart) -> Tensor:
        constant = self._size * math.log(2) + 2 * self._half_log_determinant()
        return -other._linear_log_prob(self._halves().digamma().sum(-1) + constant, self.mean)

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density at each value."""
        return self._linear_log_prob(OPS["logdet"](self._checked(value)), value)

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        return self._cross_entropy(self)
