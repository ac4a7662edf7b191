"""Optimizers that have no update op. Each works out a direction from ordinary ops, and SGD's op
moves the parameter along it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, ClassVar

from .. import _core
from .._ops import OPS
from .._symbolic import is_capturing
from .._tensor import Tensor
from .._types import bfloat16, finfo
from ..autograd import no_grad
from .fused import describe, scalar
from .optimizer import Group, ParamsT
from .stepping import ParameterwiseOptimizer, Work, gradient_of, settings_from

State = dict[str, Any]

_PLAIN_SGD = {"momentum": 0, "dampening": 0, "nesterov": False, "maximize": False}


def _widened(x: Tensor) -> Tensor:
    return x.float() if x.dtype._is_narrow else x


class _ComposedOptimizer(ParameterwiseOptimizer):
    _not_negative: ClassVar[tuple[str, ...]]

    def _require(self, group: Group, name: str, holds: bool, rule: str) -> None:
        if not holds:
            raise ValueError(f"{type(self).__name__}: {name} must be {rule}, not {group[name]!r}")

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        for name in self._not_negative:
            self._require(group, name, 0 <= float(group[name]) < math.inf, "at least 0, and finite")

    def _first_state(self, group: Group, parameter: Tensor) -> State:
        raise NotImplementedError

    def _advance(self, group: Group, parameter: Tensor, gradient: Tensor, state: State) -> None:
        raise NotImplementedError

    def _count(self, state: State) -> int:
        """Counts a step, for an optimizer whose settings depend on the count."""
        if is_capturing():
            raise RuntimeError(
                f"{type(self).__name__} works out its rates in Python, which a program cannot "
                "repeat: return the gradients, and step outside"
            )
        state["step"] += 1
        return int(state["step"])

    def _move(self, parameter: Tensor, direction: Tensor, rate: float, shrink: float = 0) -> None:
        """Subtracts rate * direction + shrink * parameter."""
        settings = {**_PLAIN_SGD, "lr": rate, "weight_decay": shrink / rate if rate else 0}
        state = self.state[parameter]
        if parameter.dtype._is_narrow and "remainder" not in state:
            state["remainder"] = _core.zero_remainder(parameter)
        call = (settings, 1, parameter, direction.to(parameter.dtype), None, state.get("remainder"))
        _core.apply_updates(type(self).__name__, describe("sgd_update").op, (call,))

    def _apply_steps(self, work: Work, steps: int) -> None:
        for group, _ in work:
            self._check_group(group)  # a script may have changed it
        with no_grad():
            for group, parameters in work:
                for parameter in parameters:
                    if (gradient := gradient_of(parameter)) is None:
                        continue
                    if not (state := self.state[parameter]):
                        state.update(self._first_state(group, parameter))
                    gradient = _widened(-gradient if group.get("maximize") else gradient)
                    self._advance(group, parameter, gradient, state)
        self._step_count += steps


def _root_mean_square(x: Tensor) -> Tensor:
    return OPS["vector_norm"](_widened(x)) / math.sqrt(x.numel())


class Adafactor(_ComposedOptimizer):
    """Adafactor (Shazeer and Stern, 2018). For a matrix it keeps the variances of the rows and of
    the columns only. A step is relative to the parameter's size, and `lr` is its upper limit."""

    _not_negative = ("lr", "weight_decay")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, settings_from(locals()))

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        first, second = group["eps"]
        self._require(group, "eps", (first or 0) >= 0 and second >= 0, "at least 0")
        self._require(group, "beta2_decay", group["beta2_decay"] <= 0, "at most 0")
        self._require(group, "d", group["d"] >= 1, "at least 1")

    def _first_state(self, group: Group, parameter: Tensor) -> State:
        if parameter.dim() < 2:
            return {"step": scalar(), "variance": _core.zero_state(parameter)}
        *batch, rows, columns = parameter.shape
        return {
            "step": scalar(),
            "row_var": _widened(parameter.new_zeros((*batch, rows, 1))),
            "col_var": _widened(parameter.new_zeros((*batch, 1, columns))),
        }

    def _advance(self, group: Group, parameter: Tensor, gradient: Tensor, state: State) -> None:
        step, rate = self._count(state), float(group["lr"])
        if not parameter.numel():
            return
        weight = step ** group["beta2_decay"]
        least_root, least_size = group["eps"]
        if least_root is None:
            least_root = finfo(parameter.dtype).eps
        if parameter.dim() < 2:
            variance = state["variance"].lerp_(gradient * gradient, weight).clone()
        else:
            for name, dim in (("row_var", -1), ("col_var", -2)):
                norms = OPS["vector_norm"](gradient, dim=dim, keepdim=True)
                state[name].lerp_(norms * norms / gradient.shape[dim], weight)
            rows = state["row_var"]
            variance = rows / rows.mean(-2, keepdim=True).clamp(min=least_root) * state["col_var"]
        direction = variance.clamp_(min=least_root**2).rsqrt_().mul_(gradient)
        excess = (_root_mean_square(direction) / group["d"]).clamp(min=1)
        direction.mul_(_root_mean_square(parameter).clamp(min=least_size) / excess)
        self._move(parameter, direction, min(rate, step**-0.5), rate * group["weight_decay"])


# Muon's factor on the rate, from a matrix's rows and columns.
_RATE_FACTORS: dict[str, Callable[[int, int], float]] = {
    "original": lambda rows, columns: math.sqrt(max(1, rows / columns)),
    "match_rms_adamw": lambda rows, columns: 0.2 * math.sqrt(max(rows, columns)),
    "spectral_unclamped": lambda rows, columns: math.sqrt(rows / columns),
}


class Muon(_ComposedOptimizer):
    """Muon (Jordan et al., 2024), for matrices only: momentum that Newton-Schulz iterations, in
    bfloat16, bring near to an orthogonal matrix."""

    _not_negative = ("lr", "weight_decay", "momentum", "eps")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        super().__init__(params, settings_from(locals()))

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        known = group["adjust_lr_fn"] in (None, *_RATE_FACTORS)
        self._require(group, "adjust_lr_fn", known, f"None or one of {', '.join(_RATE_FACTORS)}")
        self._require(group, "ns_coefficients", len(group["ns_coefficients"]) == 3, "3 numbers")
        self._require(group, "ns_steps", 0 <= group["ns_steps"] < 100, "from 0 to 99")
        for parameter in group["params"]:
            if parameter.dim() != 2:
                raise ValueError(f"Muon takes only matrices, not the shape {list(parameter.shape)}")

    def _first_state(self, group: Group, parameter: Tensor) -> State:
        return {"momentum_buffer": _core.zero_state(parameter)}

    def _advance(self, group: Group, parameter: Tensor, gradient: Tensor, state: State) -> None:
        if not parameter.numel():
            return
        rate, momentum = float(group["lr"]), group["momentum"]
        trend = state["momentum_buffer"].lerp_(gradient, 1 - momentum)
        trend = (gradient.lerp(trend, momentum) if group["nesterov"] else trend).to(bfloat16)
        direction = OPS["newton_schulz"](
            trend, group["ns_steps"], *group["ns_coefficients"], group["eps"]
        )
        factor = _RATE_FACTORS[group["adjust_lr_fn"] or "original"](*parameter.shape)
        self._move(parameter, direction, rate * factor, rate * group["weight_decay"])


class ASGD(_ComposedOptimizer):
    """Averaged SGD (Polyak and Juditsky, 1992). The state's "ax" is the mean of the parameter over
    the steps after `t0`."""

    _not_negative = ("lr", "weight_decay")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, settings_from(locals()))

    def _first_state(self, group: Group, parameter: Tensor) -> State:
        rate, mean = scalar(float(group["lr"])), _core.zero_state(parameter)
        return {"step": scalar(), "eta": rate, "mu": scalar(1), "ax": mean}

    def _advance(self, group: Group, parameter: Tensor, gradient: Tensor, state: State) -> None:
        step, rate, eta = self._count(state), float(group["lr"]), float(state["eta"])
        self._move(parameter, gradient, eta, eta * (group["lambd"] + group["weight_decay"]))
        state["ax"].lerp_(_widened(parameter), float(state["mu"]))
        state["eta"].fill_(rate / (1 + group["lambd"] * rate * step) ** group["alpha"])
        state["mu"].fill_(1 / max(1, step - group["t0"]))


class Rprop(_ComposedOptimizer):
    """Resilient backpropagation (Riedmiller and Braun, 1993). Each element has a step size, which
    grows while its gradient keeps its sign and shrinks when that changes."""

    _not_negative = ("lr",)

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, settings_from(locals()))

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        shrink, grow = group["etas"]
        self._require(group, "etas", 0 < shrink < 1 < grow, "one between 0 and 1, and one above 1")

    def _first_state(self, group: Group, parameter: Tensor) -> State:
        sizes = _core.zero_state(parameter).fill_(float(group["lr"]))
        return {"step": scalar(), "prev": _core.zero_state(parameter), "step_size": sizes}

    def _advance(self, group: Group, parameter: Tensor, gradient: Tensor, state: State) -> None:
        state["step"] += 1
        agreement, (shrink, grow) = gradient * state["prev"], group["etas"]
        turned = agreement < 0
        factors = OPS["ones_like"](agreement).masked_fill_(agreement > 0, grow)
        sizes = state["step_size"].mul_(factors.masked_fill_(turned, shrink))
        state["prev"].copy_(gradient).masked_fill_(turned, 0)
        self._move(parameter, state["prev"].sign() * sizes.clamp_(*group["step_sizes"]), 1)
