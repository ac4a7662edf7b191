"""The base of all rate schedules, and the two that combine others. As in PyTorch, most schedules go
from the last rate to the next, and so can be chained."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from typing import Any

from .._tensor import Tensor
from .optimizer import Optimizer


def per_group(name: str, optimizer: Optimizer, value: Any) -> list[Any]:
    """A setting that is given once for all parameter groups, or as a list with one for each."""
    count = len(optimizer.param_groups)
    if not isinstance(value, Sequence):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"Expected {count} values of {name}, but got {len(value)}")
    return list(value)


class LRScheduler:
    """A subclass sets its attributes, calls this __init__, and overrides get_lr."""

    _unsaved: tuple[str, ...] = ("optimizer",)
    _needs_metric = False
    _takes_over = False  # whether it goes on from the last rate at a milestone of SequentialLR
    # Subclasses written for PyTorch read these two flags in get_lr.
    _is_initial = False
    _get_lr_called_within_step = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"{type(optimizer).__name__} is not an Optimizer")
        for group in optimizer.param_groups:
            if last_epoch == -1:
                group.setdefault("initial_lr", copy.deepcopy(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError("to resume a schedule, each parameter group needs an initial_lr")
        self.optimizer, self.last_epoch = optimizer, last_epoch
        self.base_lrs: list[float] = [
            copy.deepcopy(group["initial_lr"]) for group in optimizer.param_groups
        ]
        self._initial_step()

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        self.step()
        self._is_initial = False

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
        """Works out each group's next rate, for step. get_last_lr has the rates in use."""
        ratio = self._ratio()
        return [rate * ratio for rate in self._rates()]

    def get_last_lr(self) -> list[float]:
        """Each group's rate, as the last step set it."""
        return self._last_lr

    def step(self, epoch: int | None = None) -> None:
        """Sets the rates of the next epoch. Given an epoch, it sets those that this schedule alone
        would have there."""
        self._step_count += 1
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        rates = self.get_lr if epoch is None else getattr(self, "_get_closed_form_lr", self.get_lr)
        self._get_lr_called_within_step = True
        try:
            self._set_rates(rates())
        finally:
            self._get_lr_called_within_step = False

    def _restart(self) -> None:
        self.last_epoch = -1
        self._initial_step()

    def state_dict(self) -> dict[str, Any]:
        """The attributes, without the optimizer."""
        return {name: value for name, value in vars(self).items() if name not in self._unsaved}

    def _fits(self, state_dict: dict[str, Any]) -> bool:
        flags = {"_is_initial", "_get_lr_called_within_step"}  # which are False between steps
        return state_dict.keys() - flags == self.state_dict().keys() - flags

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restores the attributes. The rates in use come back with the optimizer's state dict."""
        vars(self).update(
            {name: value for name, value in state_dict.items() if name not in self._unsaved}
        )


class _Combined(LRScheduler):
    def __init__(self, optimizer: Optimizer | None, schedulers: Sequence[LRScheduler]) -> None:
        if not schedulers:
            raise ValueError(f"{type(self).__name__} needs at least one scheduler")
        self.optimizer, self._schedulers = optimizer or schedulers[0].optimizer, list(schedulers)
        if any(scheduler.optimizer is not self.optimizer for scheduler in schedulers):
            raise ValueError("all schedulers must belong to the same optimizer")
        if any(scheduler._needs_metric for scheduler in schedulers):
            raise ValueError(f"{type(self).__name__} has no metric to give ReduceLROnPlateau")
        self._last_lr = self._rates()

    def state_dict(self) -> dict[str, Any]:
        """The attributes, with the state dict of each scheduler."""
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
        """Restores the attributes, and each scheduler's."""
        for part, state in list(zip(self._schedulers, state_dict["_schedulers"], strict=True)):
            part.load_state_dict(state)
        super().load_state_dict({**state_dict, "_schedulers": self._schedulers})


class ChainedScheduler(_Combined):
    """Steps all of its schedulers each time, so that their factors multiply."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        super().__init__(optimizer, schedulers)

    def step(self) -> None:  # type: ignore[override]
        """Sets the rates of the next epoch."""
        for scheduler in self._schedulers:
            scheduler.step()
        self._last_lr = self._rates()

    def _restart(self) -> None:
        for scheduler in self._schedulers:
            scheduler._restart()


class SequentialLR(_Combined):
    """Follows one scheduler at a time. At each milestone the next begins, from the initial rate."""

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

    def step(self) -> None:  # type: ignore[override]
        """Sets the rates of the next epoch."""
        self.last_epoch += 1
        current = self._current()
        if self.last_epoch not in self._milestones:
            current.step()
        elif current._takes_over:
            current.step(0)
        else:
            self._begin(current)
        self._last_lr = self._rates()
