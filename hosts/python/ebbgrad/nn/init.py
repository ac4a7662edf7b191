"""Filling parameters with their first values. Each function writes in place, records no history,
and returns its tensor."""

from __future__ import annotations

import math
from typing import Any

from .._ops import OPS
from .._tensor import Tensor
from ..autograd import no_grad
from ..random import Generator

Source = Generator | None


def _draw(op: str, tensor: Tensor, generator: Source, *arguments: Any) -> Tensor:
    if tensor.is_meta or tensor.numel() == 0:
        return tensor
    with no_grad():
        return tensor.copy_(OPS[op](tensor, *arguments, generator=generator))


def _no_grad_uniform_(tensor: Tensor, a: float, b: float, generator: Source = None) -> Tensor:
    return _draw("uniform_like", tensor, generator, a, b)


def _no_grad_normal_(tensor: Tensor, mean: float, std: float, generator: Source = None) -> Tensor:
    return _draw("normal_like", tensor, generator, mean, std)


def _no_grad_trunc_normal_(
    tensor: Tensor, mean: float, std: float, a: float, b: float, generator: Source = None
) -> Tensor:
    return _draw("truncated_normal_like", tensor, generator, mean, std, a, b)


def _no_grad_fill_(tensor: Tensor, val: float) -> Tensor:
    with no_grad():
        return tensor.fill_(val)


def _no_grad_zero_(tensor: Tensor) -> Tensor:
    return _no_grad_fill_(tensor, 0)


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Source = None) -> Tensor:
    """Uniform draws from a to b."""
    return _no_grad_uniform_(tensor, a, b, generator)


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Source = None
) -> Tensor:
    """Normal draws."""
    return _no_grad_normal_(tensor, mean, std, generator)


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Source = None,
) -> Tensor:
    """Normal draws, given that they lie from a to b."""
    return _no_grad_trunc_normal_(tensor, mean, std, a, b, generator)


def constant_(tensor: Tensor, val: float) -> Tensor:
    """One value everywhere."""
    return _no_grad_fill_(tensor, val)


def zeros_(tensor: Tensor) -> Tensor:
    """Zeros."""
    return _no_grad_fill_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Ones."""
    return _no_grad_fill_(tensor, 1)


def _check_rank(tensor: Tensor, least: int, most: float = math.inf) -> None:
    if not least <= tensor.dim() <= most:
        wanted = (
            f"at least {least}"
            if most == math.inf
            else least
            if least == most
            else f"{least} to {most}"
        )
        raise ValueError(f"expected a tensor of {wanted} dimensions, and got {tensor.dim()}")


def eye_(tensor: Tensor) -> Tensor:
    """The identity matrix, which need not be square."""
    _check_rank(tensor, 2, 2)
    _no_grad_zero_(tensor).detach().diagonal().fill_(1)
    return tensor


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """The convolution weight that passes on as many of each group's channels as it can."""
    _check_rank(tensor, 3, 5)
    if tensor.size(0) % groups:
        raise ValueError(f"groups={groups} does not divide {tensor.size(0)} output channels")
    centres = _no_grad_zero_(tensor).detach()[(..., *(size // 2 for size in tensor.shape[2:]))]
    centres.unflatten(0, (groups, tensor.size(0) // groups)).diagonal(0, 1, 2).fill_(1)
    return tensor


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Source = None) -> Tensor:
    """Random orthonormal rows or columns, times the gain. Later dimensions count as one."""
    _check_rank(tensor, 2)
    return _draw("orthogonal_like", tensor, generator, gain)


def sparse_(tensor: Tensor, sparsity: float, std: float = 0.01, generator: Source = None) -> Tensor:
    """Normal draws, with this fraction of each column zeroed at random."""
    _check_rank(tensor, 2, 2)
    if tensor.is_meta:
        return tensor
    values = _no_grad_normal_(tensor, 0, std, generator).detach()
    shuffled = OPS["rand_like"](values.float(), generator=generator).argsort(0)
    values.scatter_(0, shuffled[: math.ceil(sparsity * tensor.size(0))], 0)
    return tensor


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that makes up for an activation's loss of variance. `param` is a leaky slope."""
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


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    _check_rank(tensor, 2)
    outputs, inputs, *window = tensor.shape
    return inputs * math.prod(window), outputs * math.prod(window)


def _fan_mode(mode: str) -> str:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}")
    return mode.lower()


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    return _calculate_fan_in_and_fan_out(tensor)[_fan_mode(mode) == "fan_out"]


def _scale_variance(
    tensor: Tensor, generator: Source, gain: float, mode: str, uniform: bool
) -> Tensor:
    _check_rank(tensor, 2)
    return _draw("variance_scaling", tensor, generator, gain, mode, uniform)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Source = None,
) -> Tensor:
    """Uniform draws with a standard deviation of the nonlinearity's gain / sqrt(fan)."""
    return _scale_variance(
        tensor, generator, calculate_gain(nonlinearity, a), _fan_mode(mode), True
    )


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Source = None,
) -> Tensor:
    """Normal draws with a standard deviation of the nonlinearity's gain / sqrt(fan)."""
    return _scale_variance(
        tensor, generator, calculate_gain(nonlinearity, a), _fan_mode(mode), False
    )


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Source = None) -> Tensor:
    """Uniform draws with a standard deviation of gain / sqrt(the mean of fan in and fan out)."""
    return _scale_variance(tensor, generator, gain, "fan_avg", True)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Source = None) -> Tensor:
    """Normal draws with a standard deviation of gain / sqrt(the mean of fan in and fan out)."""
    return _scale_variance(tensor, generator, gain, "fan_avg", False)


# The older names, which scripts still call.
uniform, normal, constant, eye, dirac = uniform_, normal_, constant_, eye_, dirac_
orthogonal, sparse = orthogonal_, sparse_
xavier_uniform, xavier_normal = xavier_uniform_, xavier_normal_
kaiming_uniform, kaiming_normal = kaiming_uniform_, kaiming_normal_
