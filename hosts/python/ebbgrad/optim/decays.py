"""Rate schedules that follow one curve."""

from __future__ import annotations

import math
import types
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .optimizer import Optimizer
from .scheduler import LRScheduler


class _ByFunction(LRScheduler):
    _unsaved = ("optimizer", "lr_lambdas")

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        count = len(optimizer.param_groups)
        self.lr_lambdas = [lr_lambda] * count if callable(lr_lambda) else list(lr_lambda)
        if len(self.lr_lambdas) != count:
            raise ValueError(f"Expected {count} lr_lambdas, but got {len(self.lr_lambdas)}")
        super().__init__(optimizer, last_epoch)

    def state_dict(self) -> dict[str, Any]:
        """With the attributes of each callable object, and None for each function."""
        attributes = [
            None if isinstance(x, types.FunctionType) else dict(getattr(x, "__dict__", {}))
            for x in self.lr_lambdas
        ]
        return {**super().state_dict(), "lr_lambdas": attributes}

    def _fits(self, state_dict: dict[str, Any]) -> bool:
        saved = state_dict.get("lr_lambdas", [None] * len(self.lr_lambdas))
        return (
            super()._fits({**state_dict, "lr_lambdas": saved})
            and isinstance(saved, list)
            and len(saved) == len(self.lr_lambdas)
            and all(isinstance(attributes, dict | None) for attributes in saved)
        )

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restores the attributes, and those of each callable object."""
        super().load_state_dict(state_dict)
        saved = state_dict.get("lr_lambdas", [None] * len(self.lr_lambdas))
        for function, attributes in zip(self.lr_lambdas, saved, strict=True):
            if attributes:
                vars(function).update(attributes)


class LambdaLR(_ByFunction):
    """The initial rate times lr_lambda(epoch). A list has one function for each group."""

    def get_lr(self) -> list[float]:
        """Works out each group's next rate."""
        return [
            base * factor(self.last_epoch)
            for base, factor in zip(self.base_lrs, self.lr_lambdas, strict=True)
        ]


class MultiplicativeLR(_ByFunction):
    """Multiplies the rate by lr_lambda(epoch) each epoch. A list has a function for each group."""

    _takes_over = True

    def get_lr(self) -> list[float]:
        """Works out each group's next rate."""
        if self._is_initial:
            return self._rates()
        pairs = zip(self._rates(), self.lr_lambdas, strict=True)
        return [rate * factor(self.last_epoch) for rate, factor in pairs]


class _Scaled(LRScheduler):
    def _factor(self, epoch: int) -> float:
        """Of the rate at an epoch to the initial one."""
        raise NotImplementedError

    def _get_closed_form_lr(self) -> list[float]:
        return [base * self._factor(self.last_epoch) for base in self.base_lrs]


class StepLR(_Scaled):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        if step_size < 1:
            raise ValueError(f"step_size must be positive, not {step_size}")
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _ratio(self) -> float:
        return self.gamma if self.last_epoch and self.last_epoch % self.step_size == 0 else 1

    def _factor(self, epoch: int) -> float:
        return self.gamma ** (epoch // self.step_size)


class MultiStepLR(_Scaled):
    """Multiplies the rate by `gamma` at each milestone."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, milestones=Counter(state["milestones"]))

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restores the attributes. The milestones may be a list, as in a training checkpoint."""
        super().load_state_dict(state_dict)
        self.milestones = Counter(self.milestones)

    def _ratio(self) -> float:
        return self.gamma ** self.milestones[self.last_epoch]

    def _factor(self, epoch: int) -> float:
        return self.gamma ** sum(x <= epoch for x in self.milestones.elements())


class ExponentialLR(_Scaled):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _ratio(self) -> float:
        return self.gamma if self.last_epoch and self._step_count > 1 else 1

    def _factor(self, epoch: int) -> float:
        return self.gamma**epoch


class ConstantLR(_Scaled):
    """Keeps the rate at `factor` times its value for the first `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not 0 <= factor <= 1:
            raise ValueError(f"factor must be from 0 to 1, not {factor}")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _ratio(self) -> float:
        if self.last_epoch == 0:
            return self.factor
        return 1 / self.factor if self.last_epoch == self.total_iters else 1

    def _factor(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1


class LinearLR(_Scaled):
    """Scales the rate by a factor that goes in a straight line over `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1):
            raise ValueError("the factors must be from 0 to 1, and start_factor above 0")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.start_factor + (self.end_factor - self.start_factor) * (
            min(epoch, self.total_iters) / self.total_iters
        )

    def _ratio(self) -> float:
        if self.last_epoch == 0:
            return self.start_factor
        if self._step_count == 1 or self.last_epoch > self.total_iters:
            return 1
        return self._factor(self.last_epoch) / self._factor(self.last_epoch - 1)


class PolynomialLR(_Scaled):
    """Takes the rate to 0 over `total_iters` epochs, as the share that is left to this power."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        if not total_iters > 0:
            raise ValueError(f"total_iters must be positive, not {total_iters}")
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return math.pow(1 - min(epoch, self.total_iters) / self.total_iters, self.power)

    def _ratio(self) -> float:
        if self._is_initial or not 0 < self.last_epoch <= self.total_iters:
            return 1
        left = self.total_iters - self.last_epoch
        return math.pow(left / (left + 1), self.power)


class CosineAnnealingLR(LRScheduler):
    """Takes the rate down half a cosine wave, to `eta_min` after `T_max` epochs."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        if not T_max > 0:
            raise ValueError(f"T_max must be positive, not {T_max}")
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def _wave(self, epoch: int) -> float:
        return (1 + math.cos(math.pi * epoch / self.T_max)) / 2

    def _get_closed_form_lr(self) -> list[float]:
        height = self._wave(self.last_epoch)
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]

    def get_lr(self) -> list[float]:
        """Works out each group's next rate."""
        if self.last_epoch == 0 or self._step_count == 1:
            return self._rates()
        now, before, floor = (
            self._wave(self.last_epoch),
            self._wave(self.last_epoch - 1),
            self.eta_min,
        )
        if before == 0:  # no ratio leads out of the wave's trough
            return [
                rate + (base - floor) * now
                for rate, base in zip(self._rates(), self.base_lrs, strict=False)
            ]
        return [floor + (rate - floor) * now / before for rate in self._rates()]
