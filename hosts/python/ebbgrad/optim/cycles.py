"""Rate schedules that rise as well as fall."""

from __future__ import annotations

import math
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .optimizer import Optimizer
from .scheduler import LRScheduler, per_group

PerGroup = float | Sequence[float]


def _cosine(start: float, end: float, share: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * share)) / 2


def _line(start: float, end: float, share: float) -> float:
    return start + (end - start) * share


class CosineAnnealingWarmRestarts(LRScheduler):
    """Takes the rate down half a cosine wave to `eta_min`, again and again (SGDR). The first run
    lasts `T_0` epochs, and each is `T_mult` times as long as the last."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        for name, value in (("T_0", T_0), ("T_mult", T_mult)):
            if not isinstance(value, int) or value < 1:
                raise ValueError(f"{name} must be a positive integer, not {value!r}")
        self.T_0, self.T_i, self.T_mult, self.eta_min = T_0, T_0, T_mult, eta_min
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """Works out each group's next rate."""
        return [_cosine(base, self.eta_min, self.T_cur / self.T_i) for base in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        """Sets the rates of the next epoch, or of the one given, which may have a fraction."""
        if epoch is None and self.last_epoch >= 0:
            epoch, self.T_cur = self.last_epoch + 1, self.T_cur + 1
        elif (epoch := epoch or 0) < 0:
            raise ValueError(f"epoch must be at least 0, not {epoch}")
        else:
            self.T_cur, self.T_i = epoch % self.T_0 if self.T_mult == 1 else epoch, self.T_0
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        self.last_epoch = math.floor(epoch)
        self._get_lr_called_within_step = True
        self._set_rates(self.get_lr())
        self._get_lr_called_within_step = False


class _WithMomentum(LRScheduler):
    """A schedule that also moves the momentum, or Adam's first beta, against the rate."""

    def _begin_momentum(
        self, optimizer: Optimizer, base: PerGroup, most: PerGroup, last_epoch: int
    ) -> tuple[list[float], list[float]]:
        self.use_beta1 = "betas" in optimizer.defaults
        if not self.use_beta1 and "momentum" not in optimizer.defaults:
            raise ValueError(
                f"{type(optimizer).__name__} has no momentum or betas: pass cycle_momentum=False"
            )
        lows = per_group("base_momentum", optimizer, base)
        highs = per_group("max_momentum", optimizer, most)
        if last_epoch == -1:
            for group, low, high in zip(optimizer.param_groups, lows, highs, strict=True):
                group.update(max_momentum=high, base_momentum=low)
        return lows, highs

    def _set_momenta(self, momenta: Iterable[float]) -> None:
        for group, momentum in zip(self.optimizer.param_groups, momenta, strict=True):
            if self.use_beta1:
                group["betas"] = (momentum, *group["betas"][1:])
            else:
                group["momentum"] = momentum


# What CyclicLR's amplitude depends on in each of its modes.
_SCALE_MODES = {"triangular": "cycle", "triangular2": "cycle", "exp_range": "iterations"}


class CyclicLR(_WithMomentum):
    """Takes the rate from `base_lr` to `max_lr` and back in straight lines, again and again (Smith,
    2017). The amplitude stays in "triangular" mode, halves each cycle in "triangular2", and shrinks
    by `gamma` each step in "exp_range". `scale_fn` gives it instead, from the number of the "cycle"
    or of the "iterations"."""

    _unsaved = ("optimizer", "_scale_fn_custom")

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: PerGroup,
        max_lr: PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.8,
        max_momentum: PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        if scale_fn is None and mode not in _SCALE_MODES:
            raise ValueError(f"mode must be one of {', '.join(_SCALE_MODES)}, not {mode!r}")
        down = step_size_up if step_size_down is None else step_size_down
        if not (step_size_up > 0 and down >= 0):
            raise ValueError("step_size_up must be positive, and step_size_down at least 0")
        bases = per_group("base_lr", optimizer, base_lr)
        self.max_lrs = per_group("max_lr", optimizer, max_lr)
        self.total_size = float(step_size_up + down)
        self.step_ratio = step_size_up / self.total_size
        self.mode, self.gamma, self._scale_fn_custom = mode, gamma, scale_fn
        self.scale_mode = _SCALE_MODES[mode] if scale_fn is None else scale_mode
        self.cycle_momentum = cycle_momentum
        if cycle_momentum:
            self.base_momentums, self.max_momentums = self._begin_momentum(
                optimizer, base_momentum, max_momentum, last_epoch
            )
        if last_epoch == -1:
            self.optimizer = optimizer
            self._set_rates(bases)
        self._bases = bases
        super().__init__(optimizer, last_epoch)

    def _initial_step(self) -> None:
        self.base_lrs = vars(self).pop("_bases", self.base_lrs)  # whatever initial_lr says
        super()._initial_step()

    def scale_fn(self, x: float) -> float:
        """The amplitude in a cycle, which count from 1, or at an iteration."""
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(x)
        if self.mode == "exp_range":
            return math.pow(self.gamma, x)
        return math.pow(2, 1 - x) if self.mode == "triangular2" else 1.0

    def get_lr(self) -> list[float]:
        """Works out each group's next rate, and sets its momentum."""
        done, into = divmod(self.last_epoch, self.total_size)
        share, peak = into / self.total_size, self.step_ratio
        height = share / peak if share <= peak else (1 - share) / (1 - peak)
        height *= self.scale_fn(int(done) + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.cycle_momentum:
            pairs = zip(self.max_momentums, self.base_momentums, strict=True)
            self._set_momenta(_line(high, low, height) for high, low in pairs)
        return [_line(*ends, height) for ends in zip(self.base_lrs, self.max_lrs, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        """The attributes, with those of a `scale_fn` that is a callable object."""
        scale = self._scale_fn_custom
        is_object = scale is not None and not isinstance(scale, types.FunctionType)
        attributes = dict(getattr(scale, "__dict__", {})) if is_object else None
        return {**super().state_dict(), "_scale_fn_custom": attributes}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restores the attributes, and those of a `scale_fn` that is a callable object."""
        super().load_state_dict(state_dict)
        if attributes := state_dict.get("_scale_fn_custom"):
            vars(self._scale_fn_custom).update(attributes)


def _phase(end_step: float, rates: tuple[str, str], momenta: tuple[str, str]) -> dict[str, Any]:
    """A part of the one cycle. It names the keys of a group that hold its first and last values."""
    keys = ("end_step", "start_lr", "end_lr", "start_momentum", "end_momentum")
    return dict(zip(keys, (end_step, *rates, *momenta), strict=True))


class OneCycleLR(_WithMomentum):
    """Raises the rate from max_lr / div_factor to `max_lr` over the first `pct_start` of the steps,
    and then lowers it to `final_div_factor` times less than it began (Smith and Topin, 2018). With
    `three_phase` it first falls as it rose. Step it after each batch."""

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.85,
        max_momentum: PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        counts: list[Any] = [epochs, steps_per_epoch] if total_steps is None else [total_steps]
        if not all(isinstance(count, int) and count > 0 for count in counts):
            raise ValueError(
                "give total_steps, or epochs and steps_per_epoch, as positive integers"
            )
        if not 0 <= pct_start <= 1:
            raise ValueError(f"pct_start must be from 0 to 1, not {pct_start}")
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f"anneal_strategy must be 'cos' or 'linear', not {anneal_strategy!r}")
        self.total_steps: int = math.prod(counts)
        self._anneal_func_type, self.cycle_momentum = anneal_strategy, cycle_momentum
        peak, last = float(pct_start * self.total_steps) - 1, self.total_steps - 1
        low, high = "base_momentum", "max_momentum"
        self._schedule_phases = [_phase(peak, ("initial_lr", "max_lr"), (high, low))]
        if three_phase:
            self._schedule_phases += [
                _phase(2 * peak, ("max_lr", "initial_lr"), (low, high)),
                _phase(last, ("initial_lr", "min_lr"), (high, high)),
            ]
        else:
            self._schedule_phases.append(_phase(last, ("max_lr", "min_lr"), (low, high)))
        tops = per_group("max_lr", optimizer, max_lr)
        if cycle_momentum:
            self._begin_momentum(optimizer, base_momentum, max_momentum, last_epoch)
        if last_epoch == -1:
            for group, top in zip(optimizer.param_groups, tops, strict=True):
                first = top / div_factor
                group.update(initial_lr=first, max_lr=top, min_lr=first / final_div_factor)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """Works out each group's next rate, and sets its momentum."""
        step, phases = self.last_epoch, self._schedule_phases
        if step > self.total_steps:
            raise ValueError(f"step {step} is past the cycle's end, at {self.total_steps} steps")
        number = next((n for n, x in enumerate(phases) if step <= x["end_step"]), len(phases) - 1)
        phase, begins = phases[number], phases[number - 1]["end_step"] if number else 0
        length = phase["end_step"] - begins
        share = (step - begins) / length if length else 1
        curve = _cosine if self._anneal_func_type == "cos" else _line

        def values(name: str) -> list[float]:
            start, end = phase[f"start_{name}"], phase[f"end_{name}"]
            return [curve(x[start], x[end], share) for x in self.optimizer.param_groups]

        if self.cycle_momentum:
            self._set_momenta(values("momentum"))
        return values("lr")
