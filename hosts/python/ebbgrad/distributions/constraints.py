"""The sets in which a distribution's parameters and values must lie."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .. import linalg
from .._creation import as_tensor
from .._tensor import Tensor

Bound = Tensor | float


class Constraint:
    """A set of values. The last `event_dim` dimensions of a tensor make up one value."""

    is_discrete = False
    event_dim = 0

    def check(self, value: Tensor) -> Tensor:
        """For each value in a batch, whether it is in the set."""
        raise NotImplementedError

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={x}" for name, x in vars(self).items())
        return f"{type(self).__name__}({settings})"


class _Named(Constraint):
    def __init__(
        self, name: str, test: Callable[[Tensor], Tensor], event_dim: int, is_discrete: bool = False
    ) -> None:
        self.name, self.test, self.event_dim, self.is_discrete = name, test, event_dim, is_discrete

    def check(self, value: Tensor) -> Tensor:
        return self.test(value)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name


class _Dependent(Constraint):
    def __init__(self, *, is_discrete: bool = False, event_dim: int = 0) -> None:
        self.is_discrete, self.event_dim = is_discrete, event_dim

    def __call__(self, *, is_discrete: bool = False, event_dim: int = 0) -> _Dependent:
        return _Dependent(is_discrete=is_discrete, event_dim=event_dim)

    def check(self, value: Tensor) -> Tensor:
        raise ValueError("this constraint depends on other values, and cannot be checked alone")


class dependent_property(property, _Dependent):
    """A property whose value is a constraint. On the class it counts as a dependent one."""

    def __init__(
        self,
        fn: Callable[[Any], Constraint] | None = None,
        *,
        is_discrete: bool = False,
        event_dim: int = 0,
    ) -> None:
        property.__init__(self, fn)
        self.is_discrete, self.event_dim = is_discrete, event_dim

    def __call__(self, fn: Callable[[Any], Constraint]) -> dependent_property:  # type: ignore[override]
        return dependent_property(fn, is_discrete=self.is_discrete, event_dim=self.event_dim)


def is_dependent(constraint: Constraint) -> bool:
    """Whether a constraint depends on other values."""
    return isinstance(constraint, _Dependent)


class independent(Constraint):
    """A constraint on values that have so many more dimensions, all of whose parts must meet it."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        self.base_constraint = base_constraint
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.is_discrete = base_constraint.is_discrete
        self.event_dim = base_constraint.event_dim + reinterpreted_batch_ndims

    def check(self, value: Tensor) -> Tensor:
        """For each value in a batch, whether all its parts are in the set."""
        if value.dim() < self.event_dim:
            raise ValueError(f"a value needs {self.event_dim} dimensions, and has {value.dim()}")
        holds = self.base_constraint.check(value)
        for _ in range(self.reinterpreted_batch_ndims):
            holds = holds.all(-1)
        return holds


class _Above(Constraint):
    def __init__(self, lower_bound: Bound) -> None:
        self.lower_bound = lower_bound


class _Between(Constraint):
    def __init__(self, lower_bound: Bound, upper_bound: Bound) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound


class greater_than(_Above):
    """The numbers above a bound."""

    def check(self, value: Tensor) -> Tensor:
        """Whether each element is in the set."""
        return value > self.lower_bound


class greater_than_eq(_Above):
    """The numbers from a bound on."""

    def check(self, value: Tensor) -> Tensor:
        """Whether each element is in the set."""
        return value >= self.lower_bound


class less_than(Constraint):
    """The numbers below a bound."""

    def __init__(self, upper_bound: Bound) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        """Whether each element is in the set."""
        return value < self.upper_bound


class interval(_Between):
    """The numbers between two bounds, with both."""

    def check(self, value: Tensor) -> Tensor:
        """Whether each element is in the set."""
        return (value >= self.lower_bound) & (value <= self.upper_bound)


class half_open_interval(_Between):
    """The numbers between two bounds, without the upper one."""

    def check(self, value: Tensor) -> Tensor:
        """Whether each element is in the set."""
        return (value >= self.lower_bound) & (value < self.upper_bound)


class integer_interval(interval):
    """The whole numbers between two bounds, with both."""

    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        """Whether each element is in the set."""
        return _is_whole(value) & super().check(value)


def _is_whole(x: Tensor) -> Tensor:
    return x.frac() == 0 if x.dtype.is_floating_point else ~x.isnan()


def _is_binary(x: Tensor) -> Tensor:
    return (x == 0) | (x == 1)


def _is_simplex(x: Tensor) -> Tensor:
    return (x >= 0).all(-1) & ((x.sum(-1) - 1).abs() < 1e-6)


def _is_square(x: Tensor) -> Tensor:
    return as_tensor(x.shape[-1] == x.shape[-2]).expand(x.shape[:-2])


def _is_lower(x: Tensor) -> Tensor:
    return (x.tril() == x).all(-1).all(-1)


def _is_cholesky(x: Tensor) -> Tensor:
    return _is_lower(x) & (x.diagonal(0, -2, -1) > 0).all(-1)


def _is_symmetric(x: Tensor) -> Tensor:
    if x.shape[-1] != x.shape[-2]:
        return _is_square(x)
    return x.isclose(x.transpose(-1, -2), atol=1e-6).all(-1).all(-1)


def _is_definite(x: Tensor) -> Tensor:
    holds = _is_symmetric(x)
    return linalg.cholesky_ex(x.detach())[1] == 0 if holds.all() else holds


def _is_semidefinite(x: Tensor) -> Tensor:
    holds = _is_symmetric(x)
    return (linalg.eigvalsh(x.detach()) >= 0).all(-1) if holds.all() else holds


dependent = _Dependent()
real = _Named("real", lambda x: ~x.isnan(), 0)
real_vector = independent(real, 1)
positive = greater_than(0.0)
nonnegative = greater_than_eq(0.0)
unit_interval = interval(0.0, 1.0)
boolean = _Named("boolean", _is_binary, 0, True)
nonnegative_integer = _Named("nonnegative_integer", lambda x: _is_whole(x) & (x >= 0), 0, True)
positive_integer = _Named("positive_integer", lambda x: _is_whole(x) & (x >= 1), 0, True)
one_hot = _Named("one_hot", lambda x: _is_binary(x).all(-1) & (x.sum(-1) == 1), 1, True)
simplex = _Named("simplex", _is_simplex, 1)
square = _Named("square", _is_square, 2)
symmetric = _Named("symmetric", _is_symmetric, 2)
lower_triangular = _Named("lower_triangular", _is_lower, 2)
lower_cholesky = _Named("lower_cholesky", _is_cholesky, 2)
positive_definite = _Named("positive_definite", _is_definite, 2)
positive_semidefinite = _Named("positive_semidefinite", _is_semidefinite, 2)
