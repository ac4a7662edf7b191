"""The base of all distributions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self

from .._creation import as_tensor
from .._ops import OPS
from .._symbolic import is_capturing
from .._tensor import Tensor
from .._types import Size
from ..autograd import no_grad
from .constraints import Constraint, is_dependent
from .utils import broadcast_all, lazy_property

Shape = Sequence[int]


class Distribution:
    """A batch of distributions. A sample's shape is sample_shape + batch_shape + event_shape.
    Unless `validate_args` is False, a parameter or value out of its range raises ValueError."""

    has_rsample = False
    has_enumerate_support = False
    arg_constraints: Mapping[str, Constraint] = {}
    _validate_args = True

    def __init__(
        self, batch_shape: Shape = (), event_shape: Shape = (), validate_args: bool | None = None
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if not self._validate_args:
            return
        for name, constraint in self.arg_constraints.items():
            is_lazy = isinstance(getattr(type(self), name, None), lazy_property)
            if not is_dependent(constraint) and (name in vars(self) or not is_lazy):
                self._require(f"parameter {name}", getattr(self, name), constraint)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "batch_shape" in state:  # a pickle may have the shape under its public name
            self._batch_shape, self._event_shape = state["batch_shape"], Size(())
        vars(self).update(state)

    def __repr__(self) -> str:
        given = {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}
        parts = (f"{name}: {x.item() if x.numel() == 1 else x.shape}" for name, x in given.items())
        return f"{type(self).__name__}({', '.join(parts)})"

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Sets whether distributions check their parameters and values, unless they are told."""
        if value not in (True, False):
            raise ValueError(f"value must be True or False, not {value!r}")
        Distribution._validate_args = value

    def _require(self, what: str, value: Tensor, constraint: Constraint) -> None:
        if is_capturing() or value.is_meta:  # neither has values to look at
            return
        if not constraint.check(value).all():
            raise ValueError(
                f"{type(self).__name__}: {what} must satisfy the constraint {constraint}, "
                f"and is {value}"
            )

    def _validate_sample(self, value: Tensor) -> None:
        if not isinstance(value, Tensor):
            raise ValueError(f"a value must be a Tensor, not {type(value).__name__}")
        if is_capturing():  # a comparison would fix a dynamic size
            return
        own, count = self._extended_shape(), len(self._event_shape)
        sizes = zip(reversed(value.shape), reversed(own), strict=False)
        if (count and value.shape[-count:] != self._event_shape) or any(
            1 != a != b != 1 for a, b in sizes
        ):
            raise ValueError(
                f"a value of shape {list(value.shape)} does not fit the batch_shape "
                f"{list(self._batch_shape)} and the event_shape {list(self._event_shape)}"
            )
        if (support := self.support) is not None:
            self._require("a value", value, support)

    def _checked(self, value: Tensor | float) -> Tensor:
        value = value if isinstance(value, Tensor) else as_tensor(value)
        if self._validate_args:
            self._validate_sample(value)
        return value

    def _extended_shape(self, sample_shape: Shape = ()) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _get_checked_instance(self, cls: type, _instance: Self | None = None) -> Self:
        return object.__new__(type(self)) if _instance is None else _instance

    def _rebatched(self, batch_shape: Shape, instance: Self | None) -> Self:
        """A copy with another batch shape, whose parameters the caller must still expand."""
        new = self._get_checked_instance(type(self), instance)
        vars(new).update({**vars(self), **vars(new)}, _batch_shape=Size(batch_shape))
        return new

    def _lacks(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {what}")

    @property
    def batch_shape(self) -> Size:
        """The shape of the batch of independent distributions."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one draw from one of them."""
        return self._event_shape

    @property
    def support(self) -> Constraint | None:
        """The set of possible values, if it is known."""
        return None

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        raise self._lacks("mean")

    @property
    def mode(self) -> Tensor:
        """The most likely value."""
        raise self._lacks("mode")

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        """The standard deviation of each element."""
        return self.variance.sqrt()

    def expand(self, batch_shape: Shape, _instance: Self | None = None) -> Self:
        """The same distribution with a larger batch shape. It shares the parameters' memory."""
        raise self._lacks("expand")

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws values that have no gradient."""
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws values through which gradients reach the parameters."""
        raise self._lacks("rsample")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at each value."""
        raise self._lacks("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a draw that is at most each value."""
        raise self._lacks("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The quantile at each probability."""
        raise self._lacks("icdf")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """All possible values along a first dimension. Without `expand`, batch sizes are 1."""
        raise self._lacks("enumerate_support")

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        raise self._lacks("entropy")

    def perplexity(self) -> Tensor:
        """The exponential of the entropy."""
        return self.entropy().exp()


class Family(Distribution):
    """A distribution whose only tensors are the parameters in its arg_constraints."""

    def _floating(self, *values: Tensor | float) -> tuple[Tensor, ...]:
        tensors = broadcast_all(*values)
        if not any(x.dtype.is_floating_point for x in tensors):
            raise RuntimeError(
                f"{type(self).__name__} needs floating tensors, not {tensors[0].dtype}"
            )
        dtype = next(x.dtype for x in tensors if x.dtype.is_floating_point)
        return tuple(x if x.dtype.is_floating_point else x.to(dtype) for x in tensors)

    def _noise(self, op: str, parameter: Tensor, sample_shape: Shape, *settings: float) -> Tensor:
        """One of the ops that draw a tensor like another, in a sample's shape."""
        return OPS[op](parameter.detach().expand(self._extended_shape(sample_shape)), *settings)

    def expand(self, batch_shape: Shape, _instance: Self | None = None) -> Self:
        """The same distribution with a larger batch shape. It shares the parameters' memory."""
        new = self._rebatched(batch_shape, _instance)
        for name in self.arg_constraints.keys() & vars(self).keys():
            x = vars(self)[name]
            vars(new)[name] = x.expand((*batch_shape, *x.shape[len(self._batch_shape) :]))
        return new
