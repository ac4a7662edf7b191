"""Filling parameters with their first values."""

from __future__ import annotations

import math

from .._ops import OPS
from .._tensor import Tensor
from ..autograd import no_grad


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    with no_grad():
        return tensor.uniform_(a, b)


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    with no_grad():
        return tensor.normal_(mean, std)


def constant_(tensor: Tensor, val: float) -> Tensor:
    with no_grad():
        return tensor.fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 1)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    slope = 0.01 if param is None else param
    gains = {
        "tanh": 5 / 3,
        "relu": math.sqrt(2),
        "leaky_relu": math.sqrt(2 / (1 + slope**2)),
        "selu": 0.75,
    }
    if nonlinearity in ("linear", "sigmoid") or nonlinearity.startswith("conv"):
        return 1.0
    if nonlinearity not in gains:
        raise ValueError(f"Unsupported nonlinearity {nonlinearity}")
    return gains[nonlinearity]


def _scale_variance(tensor: Tensor, gain: float, mode: str, uniform: bool) -> Tensor:
    if tensor.dim() < 2:  # the op's error would be no ValueError
        raise ValueError("fan in and fan out need a tensor of at least 2 dimensions")
    with no_grad():
        return tensor.copy_(OPS["variance_scaling"](tensor, gain, mode, uniform))


def kaiming_uniform_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    return _scale_variance(tensor, calculate_gain(nonlinearity, a), mode, True)


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    return _scale_variance(tensor, calculate_gain(nonlinearity, a), mode, False)


def xavier_uniform_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    return _scale_variance(tensor, gain, "fan_avg", True)


def xavier_normal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    return _scale_variance(tensor, gain, "fan_avg", False)
