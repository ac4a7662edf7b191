"""Rate schedules. As in PyTorch, most go from the last rate to the next, and so combine."""

from __future__ import annotations

import copy
import math
import types
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .._tensor import Tensor
from .optimizers import Optimizer

__all__ = [
    "ChainedScheduler",
    "ConstantLR",
    "CosineAnnealingLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "SequentialLR",
    "StepLR",
]


class LRScheduler:
    """A subclass sets its attributes, calls this __init__, and overrides get_lr."""

    _unsaved: tuple[str, ...] = ("optimizer",)

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"{type(optimizer).__name__} is not an Optimizer")
        for group in optimizer.param_groups:
            if last_epoch == -1:
                group.setdefault("initial_lr", copy.deepcopy(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError("to resume a schedule, each parameter group needs an initial_lr")
        self.optimizer, self.last_epoch = optimizer, last_epoch
        self.base_lrs: list[float] = [group["initial_lr"] for group in optimizer.param_groups]
        self._initial_step()

    def _initial_step(self) -> None:
        self._step_count = 0
        self.step()

    def _rates(self) -> list[float]:
        return [copy.deepcopy(group["lr"]) for group in self.optimizer.param_groups]

    def _set_rates(self, rates: Iterable[float]) -> None:
        groups, rates = self.optimizer.param_groups, list(rates)
        if len(rates) != len(groups):
            raise ValueError(
                f"{type(self).__name__} has {len(rates)} rates for {len(groups)} parameter groups: "
                "make the scheduler after add_param_group"
            )
        for group, rate in zip(groups, rates, strict=True):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(float(rate))
            else:
                group["lr"] = rate
        self._last_lr = self._rates()

    def _ratio(self) -> float:
        """Of the rate at last_epoch to the one before it."""
        raise NotImplementedError

    def get_lr(self) -> list[float]:
        ratio = self._ratio()
        return [rate * ratio for rate in self._rates()]

    def get_last_lr(self) -> list[float]:
        return self._last_lr

    def step(self) -> None:
        self._step_count += 1
        self.last_epoch += 1
        self._set_rates(self.get_lr())

    def _restart(self) -> None:
        self.last_epoch = -1
        self.step()

    def state_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in self._unsaved}

    def _fits(self, state_dict: dict[str, Any]) -> bool:
        return state_dict.keys() == self.state_dict().keys()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(
            {name: value for name, value in state_dict.items() if name not in self._unsaved}
        )


class LambdaLR(LRScheduler):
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

    def get_lr(self) -> list[float]:
        return [
            base * factor(self.last_epoch)
            for base, factor in zip(self.base_lrs, self.lr_lambdas, strict=True)
        ]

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
        super().load_state_dict(state_dict)
        saved = state_dict.get("lr_lambdas", [None] * len(self.lr_lambdas))
        for function, attributes in zip(self.lr_lambdas, saved, strict=True):
            if attributes:
                vars(function).update(attributes)


class StepLR(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        if step_size < 1:
            raise ValueError(f"step_size must be positive, not {step_size}")
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _ratio(self) -> float:
        return self.gamma if self.last_epoch and self.last_epoch % self.step_size == 0 else 1


class MultiStepLR(LRScheduler):
    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = list(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _ratio(self) -> float:
        return self.gamma ** Counter(self.milestones)[self.last_epoch]  # PyTorch saves a Counter


class ExponentialLR(LRScheduler):
    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _ratio(self) -> float:
        return self.gamma if self.last_epoch and self._step_count > 1 else 1


class ConstantLR(LRScheduler):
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


class LinearLR(LRScheduler):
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
            epoch / self.total_iters
        )

    def _ratio(self) -> float:
        if self.last_epoch == 0:
            return self.start_factor
        if self._step_count == 1 or self.last_epoch > self.total_iters:
            return 1
        return self._factor(self.last_epoch) / self._factor(self.last_epoch - 1)


class CosineAnnealingLR(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        if not T_max > 0:
            raise ValueError(f"T_max must be positive, not {T_max}")
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def _wave(self, epoch: int) -> float:
        return (1 + math.cos(math.pi * epoch / self.T_max)) / 2

    def get_lr(self) -> list[float]:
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


class _Combined(LRScheduler):
    def __init__(self, optimizer: Optimizer | None, schedulers: Sequence[LRScheduler]) -> None:
        if not schedulers:
            raise ValueError(f"{type(self).__name__} needs at least one scheduler")
        self.optimizer, self._schedulers = optimizer or schedulers[0].optimizer, list(schedulers)
        if any(scheduler.optimizer is not self.optimizer for scheduler in schedulers):
            raise ValueError("all schedulers must belong to the same optimizer")
        self._last_lr = self._rates()

    def state_dict(self) -> dict[str, Any]:
        return {
            **super().state_dict(),
            "_schedulers": [part.state_dict() for part in self._schedulers],
        }

    def _fits(self, state_dict: dict[str, Any]) -> bool:
        saved = state_dict.get("_schedulers", [])
        return len(saved) == len(self._schedulers) and all(
            part._fits(state) for part, state in zip(self._schedulers, saved, strict=True)
        )

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for part, state in list(zip(self._schedulers, state_dict["_schedulers"], strict=True)):
            part.load_state_dict(state)
        super().load_state_dict({**state_dict, "_schedulers": self._schedulers})


class ChainedScheduler(_Combined):
    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        super().__init__(optimizer, schedulers)

    def step(self) -> None:
        for scheduler in self._schedulers:
            scheduler.step()
        self._last_lr = self._rates()

    def _restart(self) -> None:
        for scheduler in self._schedulers:
            scheduler._restart()


class SequentialLR(_Combined):
    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        super().__init__(optimizer, schedulers)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(
                f"{len(schedulers)} schedulers need one milestone fewer, not {len(milestones)}"
            )
        self._milestones = list(milestones)
        self._restart()
        for _ in range(last_epoch + 1):
            self.step()

    def _begin(self, scheduler: LRScheduler) -> None:
        self._set_rates(group["initial_lr"] for group in self.optimizer.param_groups)
        scheduler._restart()
        self._last_lr = self._rates()

    def _current(self) -> LRScheduler:
        return self._schedulers[sum(milestone <= self.last_epoch for milestone in self._milestones)]

    def _restart(self) -> None:
        self.last_epoch = 0
        self._begin(self._current())

    def step(self) -> None:
        self.last_epoch += 1
        if self.last_epoch in self._milestones:
            self._begin(self._current())
        else:
            self._current().step()
            self._last_lr = self._rates()
