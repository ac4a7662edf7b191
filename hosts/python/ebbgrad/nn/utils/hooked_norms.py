"""Weight normalisation and spectral normalisation as forward pre-hooks. Their state dicts have
other keys than those of the parametrizations, and published models use both."""

from __future__ import annotations

from typing import Any

from ..._tensor import Tensor
from ..module import Module, Parameter
from .parametrizations import PowerIteration, _WeightNorm


class _Recomputed:
    """Sets a plain attribute from the members whose names add these suffixes to its own."""

    suffixes: tuple[str, ...]

    def __init__(self, name: str) -> None:
        self.name = name

    def compute(self, training: bool, *members: Tensor) -> Any:
        raise NotImplementedError

    def value(self, module: Module, training: bool) -> Any:
        return self.compute(training, *(getattr(module, self.name + x) for x in self.suffixes))

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.value(module, module.training))

    def attach(self, module: Module, *members: Tensor) -> Module:
        if not isinstance(getattr(module, self.name), Parameter):
            raise RuntimeError(f"{self.name!r} is no parameter, or is normalised already")
        delattr(module, self.name)
        for suffix, member in zip(self.suffixes, members, strict=True):
            if isinstance(member, Parameter):
                module.register_parameter(self.name + suffix, member)
            else:
                module.register_buffer(self.name + suffix, member)
        setattr(module, self.name, self.value(module, False).detach())
        module.register_forward_pre_hook(self)
        return module

    @classmethod
    def detach(cls, module: Module, name: str) -> Module:
        for key, hook in module._forward_pre_hooks.items():
            if isinstance(hook, cls) and hook.name == name:
                weight = Parameter(hook.value(module, False))
                for suffix in hook.suffixes:
                    delattr(module, name + suffix)
                setattr(module, name, weight)
                del module._forward_pre_hooks[key]
                return module
        raise ValueError(f"{name!r} of {module._get_name()} has no {cls.__name__}")


class WeightNorm(_Recomputed):
    suffixes = ("_g", "_v")

    def __init__(self, name: str, dim: int | None) -> None:
        super().__init__(name)
        self.formula = _WeightNorm(dim)

    def compute(self, training: bool, *members: Tensor) -> Any:
        return self.formula(*members)


class SpectralNorm(_Recomputed):
    suffixes = ("_orig", "_u", "_v")

    def __init__(self, name: str, iteration: PowerIteration) -> None:
        super().__init__(name)
        self.iteration = iteration

    def compute(self, training: bool, *members: Tensor) -> Any:
        weight, u, v = members
        self.iteration.improve(weight, u, v, self.iteration.rounds * training, False)
        return self.iteration.divide(weight, u, v)


def weight_norm(module: Module, name: str = "weight", dim: int | None = 0) -> Module:
    """Replaces a weight by its length, `weight_g`, and its direction, `weight_v`."""
    hook = WeightNorm(name, dim)
    return hook.attach(module, *map(Parameter, hook.formula.right_inverse(getattr(module, name))))


def remove_weight_norm(module: Module, name: str = "weight") -> Module:
    """Makes it one parameter again."""
    return WeightNorm.detach(module, name)


def spectral_norm(
    module: Module,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> Module:
    """Makes a weight `weight_orig` divided by an estimate of its largest singular value."""
    iteration, weight = PowerIteration(module, n_power_iterations, eps, dim), getattr(module, name)
    return SpectralNorm(name, iteration).attach(module, weight, *iteration.start(weight))


def remove_spectral_norm(module: Module, name: str = "weight") -> Module:
    """Makes it one parameter again."""
    return SpectralNorm.detach(module, name)
