"""Invertible maps of a distribution's values, with the determinants of their Jacobians."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import Self

from .._functions.shapes import broadcast_shapes
from .._ops import OPS
from .._tensor import Tensor
from .._types import finfo
from . import constraints
from .constraints import Constraint
from .distribution import Shape
from .utils import _sum_rightmost

__all__ = [
    "AffineTransform",
    "ComposeTransform",
    "ExpTransform",
    "SigmoidTransform",
    "TanhTransform",
    "Transform",
    "identity_transform",
]


def widened(constraint: Constraint, event_dim: int) -> Constraint:
    """A constraint on values of at least so many dimensions."""
    more = event_dim - constraint.event_dim
    return constraints.independent(constraint, more) if more > 0 else constraint


class Transform:
    """A subclass sets `domain` and `codomain`, and has _call, _inverse and log_abs_det_jacobian.
    With a `cache_size` of 1 the last pair is kept, so that inverting a result is exact."""

    bijective = False
    domain: Constraint
    codomain: Constraint
    _cache_size = 0
    _last: tuple[Tensor, Tensor] | None = None

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"cache_size must be 0 or 1, not {cache_size}")
        self._cache_size = cache_size

    def __call__(self, x: Tensor) -> Tensor:
        if self._last and self._last[0] is x:
            return self._last[1]
        y = self._call(x)
        self._last = (x, y) if self._cache_size else None
        return y

    def _inv_call(self, y: Tensor) -> Tensor:
        if self._last and self._last[1] is y:
            return self._last[0]
        x = self._inverse(y)
        self._last = (x, y) if self._cache_size else None
        return x

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    @property
    def event_dim(self) -> int:
        """How many of the last dimensions are mapped together."""
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError("the domain and the codomain have different event_dims: ask them")
        return self.domain.event_dim

    @property
    def inv(self) -> Transform:
        """The inverse map."""
        return _InverseTransform(self)

    @property
    def sign(self) -> Tensor | int:
        """For a monotone map of numbers, 1 where it rises and -1 where it falls."""
        raise NotImplementedError

    def with_cache(self, cache_size: int = 1) -> Self:
        """The same map, with this cache size."""
        other = copy.copy(self)
        other._last = None
        Transform.__init__(other, cache_size)
        return other

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """log |det dy/dx|, where y is the image of x."""
        raise NotImplementedError

    def forward_shape(self, shape: Shape) -> Shape:
        """The shape of the result for an input of this shape."""
        return shape

    def inverse_shape(self, shape: Shape) -> Shape:
        """The shape of the inverse's result for an input of this shape."""
        return shape


class _InverseTransform(Transform):
    def __init__(self, transform: Transform) -> None:
        self._inv, self.bijective = transform, transform.bijective
        self.domain, self.codomain = transform.codomain, transform.domain

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _InverseTransform) and self._inv == other._inv

    def __call__(self, x: Tensor) -> Tensor:
        return self._inv._inv_call(x)

    def _inv_call(self, y: Tensor) -> Tensor:
        return self._inv(y)

    @property
    def inv(self) -> Transform:
        return self._inv

    @property
    def sign(self) -> Tensor | int:
        return self._inv.sign

    def with_cache(self, cache_size: int = 1) -> Self:
        return type(self)(self._inv.with_cache(cache_size))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._inv.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Shape) -> Shape:
        return self._inv.inverse_shape(shape)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self._inv.forward_shape(shape)


class ComposeTransform(Transform):
    """Several maps, one after another."""

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = [part.with_cache() if cache_size else part for part in parts]
        self.bijective = all(part.bijective for part in parts)
        first = last = 0  # the event dimensions of the input, and after the parts so far
        for part in parts:
            missing = max(0, part.domain.event_dim - last)
            first += missing
            last += missing + part.codomain.event_dim - part.domain.event_dim
        self.domain = widened(parts[0].domain, first) if parts else constraints.real
        self.codomain = widened(parts[-1].codomain, last) if parts else constraints.real

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ComposeTransform) and self.parts == other.parts

    def _call(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def _inverse(self, y: Tensor) -> Tensor:
        for part in reversed(self.parts):
            y = part.inv(y)
        return y

    @property
    def sign(self) -> Tensor | int:
        """The product of the parts' signs."""
        sign: Tensor | int = 1
        for part in self.parts:
            sign = sign * part.sign
        return sign

    def with_cache(self, cache_size: int = 1) -> Self:
        """The same maps, each with this cache size."""
        return type(self)([part.with_cache(cache_size) for part in self.parts], cache_size)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """log |det dy/dx|, where y is the image of x."""
        total, event_dim = None, self.domain.event_dim
        for number, part in enumerate(self.parts, 1):
            image = y if number == len(self.parts) else part(x)
            term = part.log_abs_det_jacobian(x, image)
            term = _sum_rightmost(term, event_dim - part.domain.event_dim)
            total, x = term if total is None else total + term, image
            event_dim += part.codomain.event_dim - part.domain.event_dim
        return OPS["zeros_like"](x) if total is None else total

    def forward_shape(self, shape: Shape) -> Shape:
        """The shape of the result for an input of this shape."""
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Shape) -> Shape:
        """The shape of the inverse's result for an input of this shape."""
        for part in reversed(self.parts):
            shape = part.inverse_shape(shape)
        return shape


identity_transform = ComposeTransform([])


class _Rising(Transform):
    """A rising function of each number, with no settings."""

    bijective = True
    domain = constraints.real
    sign = 1

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)


class ExpTransform(_Rising):
    """y = exp(x)."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """log |det dy/dx|, where y is the image of x."""
        return x


class SigmoidTransform(_Rising):
    """y = 1 / (1 + exp(-x)), kept off 0 and 1."""

    codomain = constraints.unit_interval

    def _inside(self, y: Tensor) -> Tensor:
        return y.clamp(finfo(y.dtype).tiny, 1 - finfo(y.dtype).eps)

    def _call(self, x: Tensor) -> Tensor:
        return self._inside(x.sigmoid())

    def _inverse(self, y: Tensor) -> Tensor:
        return self._inside(y).logit()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """log |det dy/dx|, where y is the image of x."""
        return OPS["logsigmoid"](x) + OPS["logsigmoid"](-x)


class TanhTransform(_Rising):
    """y = tanh(x). A large x rounds to 1, which has no inverse: give it a `cache_size` of 1."""

    codomain = constraints.interval(-1.0, 1.0)

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """log |det dy/dx|, where y is the image of x."""
        return math.log(4) + OPS["logsigmoid"](2 * x) + OPS["logsigmoid"](-2 * x)


class AffineTransform(Transform):
    """y = loc + scale * x, where the last `event_dim` dimensions make up one value."""

    bijective = True

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, event_dim: int = 0, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale
        self.domain = self.codomain = widened(constraints.real, event_dim)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, AffineTransform):
            return False
        matches = (self.loc == other.loc, self.scale == other.scale)
        return all(x.all() if isinstance(x, Tensor) else x for x in matches)

    def _call(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    @property
    def sign(self) -> Tensor | int:
        """The sign of the scale."""
        scale = self.scale
        return scale.sign() if isinstance(scale, Tensor) else int(scale > 0) - int(scale < 0)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """log |det dy/dx|, where y is the image of x."""
        scale = self.scale if isinstance(self.scale, Tensor) else x.new_full((), self.scale)
        return _sum_rightmost(scale.abs().log().expand(self.forward_shape(x.shape)), self.event_dim)

    def forward_shape(self, shape: Shape) -> Shape:
        """The shape of the result for an input of this shape."""
        return broadcast_shapes(shape, *(getattr(x, "shape", ()) for x in (self.loc, self.scale)))

    def inverse_shape(self, shape: Shape) -> Shape:
        """The shape of the inverse's result for an input of this shape."""
        return self.forward_shape(shape)
