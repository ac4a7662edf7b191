"""Weight normalisation and spectral normalisation, as parametrizations."""

from __future__ import annotations

from functools import partial
from typing import Any

from ..._tensor import Tensor
from ...autograd import no_grad
from ..functional import normalize
from ..module import Module
from .parametrize import register_parametrization

__all__ = ["spectral_norm", "weight_norm"]


def norm_except_dim(v: Tensor, pow: float = 2, dim: int = 0) -> Any:
    """The norm of each slice along a dimension, or with -1, of the whole."""
    if dim == -1:
        return v.norm(pow)
    others = [other for other in range(v.dim()) if other != dim % v.dim()]
    return v.norm(pow, others, keepdim=True) if others else v.abs()


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Any:
        return weight_v * (weight_g / norm_except_dim(weight_v, 2, self.dim))

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return norm_except_dim(weight, 2, self.dim), weight


def _rename_hooked_keys(name: str, state: dict[str, Any], prefix: str, *rest: Any) -> None:
    old_keys = [f"{prefix}{name}_g", f"{prefix}{name}_v"]
    if all(key in state for key in old_keys):
        for number, key in enumerate(old_keys):
            state[f"{prefix}parametrizations.{name}.original{number}"] = state.pop(key)


def weight_norm(module: Module, name: str = "weight", dim: int | None = 0) -> Module:
    """Trains a weight's length and its direction apart. It loads the state dicts of
    nn.utils.weight_norm too."""
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module._register_load_state_dict_pre_hook(partial(_rename_hooked_keys, name))
    return module


class PowerIteration:
    """Estimates a weight's largest singular value from two vectors, which it improves in place."""

    def __init__(self, module: Module, rounds: int, eps: float, dim: int | None) -> None:
        if rounds < 1:
            raise ValueError(f"n_power_iterations must be positive, not {rounds}")
        self.rounds, self.eps = rounds, eps
        self.dim = int(getattr(module, "transposed", False)) if dim is None else dim

    def _matrix(self, weight: Tensor) -> Tensor:
        return weight.movedim(self.dim, 0).reshape(weight.shape[self.dim], -1)

    def _unit(self, x: Tensor) -> Tensor:
        return normalize(x, dim=0, eps=self.eps)

    def start(self, weight: Tensor) -> list[Tensor]:
        return [self._unit(weight.new_empty(size).normal_()) for size in self._matrix(weight).shape]

    def improve(self, weight: Tensor, u: Tensor, v: Tensor, rounds: int, u_first: bool) -> None:
        with no_grad():
            matrix = self._matrix(weight)
            steps = [(u, matrix, v), (v, matrix.T, u)][:: 1 if u_first else -1]
            for target, factor, source in steps * rounds:
                target.copy_(self._unit(factor @ source))

    def divide(self, weight: Tensor, u: Tensor, v: Tensor) -> Tensor:
        # Copies, since a second forward may improve the vectors before this one's backward.
        return weight / u.clone().dot(self._matrix(weight) @ v.clone())


class _SpectralNorm(Module):
    def __init__(self, weight: Tensor, iteration: PowerIteration) -> None:
        super().__init__()
        self.iteration = iteration
        if weight.dim() > 1:
            for name, vector in zip(("_u", "_v"), iteration.start(weight), strict=True):
                self.register_buffer(name, vector)
            iteration.improve(weight, self._u, self._v, 15, True)

    def forward(self, weight: Tensor) -> Tensor:
        if weight.dim() == 1:
            return normalize(weight, dim=0, eps=self.iteration.eps)
        if self.training:
            self.iteration.improve(weight, self._u, self._v, self.iteration.rounds, True)
        return self.iteration.divide(weight, self._u, self._v)

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: Module,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> Module:
    """Divides a weight by an estimate of its largest singular value, which training improves."""
    iteration = PowerIteration(module, n_power_iterations, eps, dim)
    return register_parametrization(module, name, _SpectralNorm(getattr(module, name), iteration))
