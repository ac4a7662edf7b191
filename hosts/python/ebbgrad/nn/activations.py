"""Activations and dropout."""

from __future__ import annotations

from typing import Any

from .. import _types
from .._creation import empty
from .._tensor import Tensor
from . import functional, init
from .layer import Builtin, Configured, Stateless, from_fields
from .module import Parameter


@from_fields
class ReLU(Stateless):
    """max(0, x)."""

    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return functional.relu(input, self.inplace)


@from_fields
class Hardtanh(Stateless):
    """x, clamped to a range."""

    min_val: float = -1.0
    max_val: float = 1.0
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return functional.hardtanh(input, self.min_val, self.max_val, self.inplace)


class ReLU6(Hardtanh):
    """x, clamped to the range from 0 to 6."""

    _shown = ("inplace",)
    min_val, max_val = 0.0, 6.0

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(0.0, 6.0, inplace)


@from_fields
class LeakyReLU(Stateless):
    """x if that is positive, else negative_slope * x."""

    negative_slope: float = 0.01
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return functional.leaky_relu(input, self.negative_slope, self.inplace)


class PReLU(Builtin):
    """LeakyReLU with a learned slope, or one for each channel."""

    _shown = ("num_parameters",)

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        device: Any = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = Parameter(empty(num_parameters, device=device, dtype=dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Sets each slope to its first value."""
        init.constant_(self.weight, self.init)

    def forward(self, input: Tensor) -> Tensor:
        return functional.prelu(input, self.weight)


@from_fields
class RReLU(Configured):
    """LeakyReLU with random slopes in training, and their mean otherwise."""

    lower: float = 1 / 8
    upper: float = 1 / 3
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return functional.rrelu(input, self.lower, self.upper, self.training, self.inplace)


@from_fields
class Threshold(Stateless):
    """x if that exceeds the threshold, else the value."""

    threshold: float
    value: float
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return functional.threshold(input, self.threshold, self.value, self.inplace)


@from_fields
class ELU(Stateless):
    """x if that is positive, else alpha * (exp(x) - 1)."""

    alpha: float = 1.0
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return functional.elu(input, self.alpha, self.inplace)


@from_fields
class CELU(Stateless):
    """x if that is positive, else alpha * (exp(x / alpha) - 1)."""

    alpha: float = 1.0
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return functional.celu(input, self.alpha, self.inplace)


@from_fields
class SELU(Stateless):
    """ELU, scaled to keep mean 0 and variance 1."""

    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return functional.selu(input, self.inplace)


@from_fields
class GELU(Stateless):
    """x times the normal distribution function of x, or its "tanh" approximation."""

    approximate: str = "none"

    def forward(self, input: Tensor) -> Tensor:
        return functional.gelu(input, self.approximate)


@from_fields
class SiLU(Stateless):
    """x * sigmoid(x)."""

    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return functional.silu(input, self.inplace)


@from_fields
class Mish(Stateless):
    """x * tanh(softplus(x))."""

    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return functional.mish(input, self.inplace)


@from_fields
class Hardswish(Stateless):
    """x * hardsigmoid(x)."""

    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return functional.hardswish(input, self.inplace)


@from_fields
class Hardsigmoid(Stateless):
    """x / 6 + 1 / 2, clamped to the range from 0 to 1."""

    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return functional.hardsigmoid(input, self.inplace)


@from_fields
class GLU(Stateless):
    """The first half along dim, times the sigmoid of the second."""

    dim: int = -1

    def forward(self, input: Tensor) -> Tensor:
        return functional.glu(input, self.dim)


@from_fields
class Softplus(Stateless):
    """log(1 + exp(beta * x)) / beta, or x where beta * x exceeds the threshold."""

    beta: float = 1.0
    threshold: float = 20.0

    def forward(self, input: Tensor) -> Tensor:
        return functional.softplus(input, self.beta, self.threshold)


@from_fields
class Softsign(Stateless):
    """x / (1 + |x|)."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.softsign(input)


@from_fields
class Hardshrink(Stateless):
    """x where |x| exceeds lambd, else 0."""

    lambd: float = 0.5

    def forward(self, input: Tensor) -> Tensor:
        return functional.hardshrink(input, self.lambd)


@from_fields
class Softshrink(Stateless):
    """x, moved toward 0 by up to lambd."""

    lambd: float = 0.5

    def forward(self, input: Tensor) -> Tensor:
        return functional.softshrink(input, self.lambd)


@from_fields
class Tanhshrink(Stateless):
    """x - tanh(x)."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.tanhshrink(input)


@from_fields
class Sigmoid(Stateless):
    """1 / (1 + exp(-x))."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.sigmoid(input)


@from_fields
class LogSigmoid(Stateless):
    """log(sigmoid(x))."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.logsigmoid(input)


@from_fields
class Tanh(Stateless):
    """The hyperbolic tangent."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.tanh(input)


@from_fields
class Softmax(Stateless):
    """exp(x) over its sum along dim."""

    dim: int | None = None

    def forward(self, input: Tensor) -> Tensor:
        return functional.softmax(input, self.dim)


@from_fields
class Softmin(Configured):
    """The softmax of -x."""

    dim: int | None = None

    def forward(self, input: Tensor) -> Tensor:
        return functional.softmin(input, self.dim)


@from_fields
class LogSoftmax(Stateless):
    """The logarithm of the softmax along dim."""

    dim: int | None = None

    def forward(self, input: Tensor) -> Tensor:
        return functional.log_softmax(input, self.dim)


@from_fields
class Softmax2d(Stateless):
    """The softmax over the channels of [..., channels, h, w]."""

    def forward(self, input: Tensor) -> Tensor:
        if input.dim() not in (3, 4):
            raise ValueError(f"expected an input of 3 or 4 dimensions, and got {input.dim()}")
        return functional.softmax(input, -3)


@from_fields
class _DropoutNd(Configured):
    p: float = 0.5
    inplace: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.p <= 1:
            raise ValueError(f"dropout probability has to be between 0 and 1, but got {self.p}")


class Dropout(_DropoutNd, Stateless):
    """In training, zeroes each element with probability p, and divides the rest by 1 - p."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.dropout(input, self.p, self.training, self.inplace)


class Dropout1d(_DropoutNd):
    """Dropout of whole channels of sequences."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.dropout1d(input, self.p, self.training, self.inplace)


class Dropout2d(_DropoutNd, Stateless):
    """Dropout of whole channels of images."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.dropout2d(input, self.p, self.training, self.inplace)


class Dropout3d(_DropoutNd):
    """Dropout of whole channels of volumes."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.dropout3d(input, self.p, self.training, self.inplace)


class AlphaDropout(_DropoutNd):
    """Dropout that keeps the mean and variance of SELU's results."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.alpha_dropout(input, self.p, self.training)


class FeatureAlphaDropout(_DropoutNd):
    """AlphaDropout of whole channels."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.feature_alpha_dropout(input, self.p, self.training)
