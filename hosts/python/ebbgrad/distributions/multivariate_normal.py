"""The multivariate normal distribution."""

from __future__ import annotations

from types import MappingProxyType

from .._creation import eye
from .._functions.shapes import broadcast_shapes
from .._ops import OPS
from .._tensor import Tensor
from . import constraints
from .continuous import HALF_LOG_TAU
from .distribution import Family, Shape
from .utils import lazy_property


def _identity(like: Tensor) -> Tensor:
    return eye(like.shape[-1], dtype=like.dtype)


def _factor_of_precision(precision: Tensor) -> Tensor:
    """With rows and columns reversed, a Cholesky factor gives P = U U^T for an upper U. The
    covariance is then U^-T U^-1, and U^-T is lower."""
    upper = OPS["cholesky"](precision.flip(-2, -1)).flip(-2, -1)
    return OPS["solve_triangular"](upper.transpose(-1, -2), _identity(upper))


MATRICES = {
    "covariance_matrix": constraints.positive_definite,
    "precision_matrix": constraints.positive_definite,
    "scale_tril": constraints.lower_cholesky,
}


def one_matrix(*matrices: Tensor | None) -> tuple[str, Tensor]:
    """The name and the value of the only one of MATRICES that is given."""
    given = [(name, x) for name, x in zip(MATRICES, matrices, strict=True) if x is not None]
    if len(given) != 1:
        raise ValueError(f"give exactly one of {', '.join(MATRICES)}")
    return given[0]


class WithCovariance(Family):
    """A distribution that is given one of MATRICES, and works out the others when asked."""

    has_rsample = True

    def __init__(
        self,
        name: str,
        matrix: Tensor,
        batch_shape: Shape,
        event_shape: Shape,
        validate_args: bool | None,
    ) -> None:
        vars(self)[name] = matrix  # a matrix that the batch shares is checked once
        super().__init__(batch_shape, event_shape, validate_args)
        vars(self)[name] = self._for_batch(matrix)
        if name == "covariance_matrix":
            matrix = OPS["cholesky"](matrix)
        elif name == "precision_matrix":
            matrix = _factor_of_precision(matrix)
        self._unbroadcasted_scale_tril = matrix

    @property
    def _size(self) -> int:
        return int(self.event_shape[0])

    def _for_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand(*self.batch_shape, -1, -1)

    def _half_log_determinant(self) -> Tensor:
        return self._unbroadcasted_scale_tril.diagonal(0, -2, -1).log().sum(-1)

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance."""
        return self._for_batch(self._unbroadcasted_scale_tril)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariance."""
        factor = self._unbroadcasted_scale_tril
        return self._for_batch(factor @ factor.transpose(-1, -2))

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        factor = self._unbroadcasted_scale_tril
        inverse = OPS["solve_triangular"](factor, _identity(factor))
        return self._for_batch(inverse.transpose(-1, -2) @ inverse)


class MultivariateNormal(WithCovariance):
    """The normal distribution of vectors with mean `loc`. Give one of the covariance, its inverse,
    and its lower Cholesky factor, which is what is computed with."""

    arg_constraints = MappingProxyType(
        {
            "loc": constraints.real_vector,
            **MATRICES,
        }
    )
    support = constraints.real_vector

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = one_matrix(covariance_matrix, precision_matrix, scale_tril)
        if not loc.dim() or matrix.shape[-2:] != (loc.shape[-1],) * 2:
            raise ValueError(
                f"loc must be vectors, and {name} square matrices of their size, not of the "
                f"shapes {list(loc.shape)} and {list(matrix.shape)}"
            )
        batch_shape = broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand(*batch_shape, -1)
        super().__init__(name, matrix, batch_shape, loc.shape[-1:], validate_args)

    def _log_normalizer(self) -> Tensor:
        return self._half_log_determinant() + self._size * HALF_LOG_TAU

    def _squared_distance(self, offsets: Tensor) -> Tensor:
        """Mahalanobis's. The offsets that share a factor are the columns of one solve, so that the
        factor is never repeated for each."""
        factor = self._unbroadcasted_scale_tril
        shared = offsets.dim() + 1 - factor.dim()
        count, rest = offsets.shape[:shared].numel(), offsets.shape[shared:]
        columns = offsets.reshape(count, *rest).movedim(0, -1)
        squares = (OPS["solve_triangular"](factor, columns) ** 2).sum(-2)
        return squares.movedim(-1, 0).reshape(offsets.shape[:-1])

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        return self.loc

    @property
    def mode(self) -> Tensor:
        """The most likely value."""
        return self.loc

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        return (self._unbroadcasted_scale_tril**2).sum(-1).expand(self._extended_shape())

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws values through which gradients reach the parameters."""
        noise = self._noise("randn_like", self.loc, sample_shape)[..., None, :]
        return self.loc + (noise @ self._unbroadcasted_scale_tril.transpose(-1, -2)).squeeze(-2)

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at each value."""
        return -self._squared_distance(self._checked(value) - self.loc) / 2 - self._log_normalizer()

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        return (self._log_normalizer() + self._size / 2).expand(self.batch_shape)
