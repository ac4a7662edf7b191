"""Limited-memory BFGS."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._ops import OPS
from .._tensor import Tensor
from ..autograd import enable_grad, no_grad
from .line_search import Point, WolfeSearch
from .optimizer import Group, Optimizer, ParamsT
from .stepping import gradient_of, settings_from

_LEAST_CURVATURE = 1e-10  # a pair with less would spoil the inverse Hessian, and is skipped


def _dot(a: Tensor, b: Tensor) -> float:
    return float(a @ b)


def _largest(x: Tensor) -> float:
    return float(x.abs().max())


def _remember(state: dict[str, Any], gradient: Tensor, limit: int) -> None:
    """Adds the last move to the history. "old_stps" has the moves, "old_dirs" the gradient's
    changes over them, and "ro" the reciprocals of their products."""
    move, change = state["d"] * state["t"], gradient - state["prev_flat_grad"]
    if (curvature := change @ move) > _LEAST_CURVATURE:
        for name, newest in (("old_stps", move), ("old_dirs", change), ("ro", 1 / curvature)):
            state[name] = [*state[name], newest][-limit:]
        state["H_diag"] = curvature / (change @ change)


def _descent(state: dict[str, Any], gradient: Tensor, limit: int) -> Tensor:
    """The two-loop recursion: minus the estimated inverse Hessian, times the gradient."""
    history = list(zip(state["old_stps"], state["old_dirs"], state["ro"], strict=True))
    direction, weights = -gradient, []
    for move, change, reciprocal in reversed(history):
        weights.append(move @ direction * reciprocal)
        direction.sub_(change, alpha=float(weights[-1]))
    weights.reverse()
    direction.mul_(state["H_diag"])
    for (move, change, reciprocal), weight in zip(history, weights, strict=True):
        direction.add_(move, alpha=float(weight - change @ direction * reciprocal))
    state["al"] = weights + [None] * (limit - len(weights))
    return direction


class _Objective:
    """The closure, as a function to minimise over all the parameters laid end to end."""

    def __init__(self, closure: Callable[[], Any], group: Group) -> None:
        self.closure, self.parameters = closure, group["params"]
        self.sign = -1 if group["maximize"] else 1
        self.evaluations = 0
        self.first_loss: Any = None  # as the closure gave it

    def evaluate(self) -> tuple[float, Tensor]:
        with enable_grad():
            loss = self.closure()
        if not self.evaluations:
            self.first_loss = loss
        self.evaluations += 1
        parts = [
            x.new_zeros(x.numel()) if (gradient := gradient_of(x)) is None else gradient.reshape(-1)
            for x in self.parameters
        ]
        return self.sign * float(loss), OPS["cat"](parts) * self.sign

    def move(self, direction: Tensor, distance: float) -> None:
        parts = direction.split([x.numel() for x in self.parameters])
        for parameter, part in zip(self.parameters, parts, strict=True):
            parameter.add_(part.view(parameter.shape), alpha=distance)

    def search(self, start: Point, direction: Tensor, distance: float, budget: int) -> Point:
        """Finds how far to go, and leaves the parameters as they were."""
        origin = [x.clone() for x in self.parameters]

        def probe(trial: float) -> Point:
            try:
                self.move(direction, trial)
                loss, gradient = self.evaluate()
            finally:
                for parameter, value in zip(self.parameters, origin, strict=True):
                    parameter.copy_(value)
            return Point(trial, loss, gradient, _dot(gradient, direction))

        return WolfeSearch(probe, start, _largest(direction), budget).run(distance)


class LBFGS(Optimizer):
    """Limited-memory BFGS, for one parameter group. It keeps two copies of the parameters for each
    of the last `history_size` iterations. `line_search_fn` is None or "strong_wolfe"."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
        *,
        maximize: bool = False,
    ) -> None:
        if max_eval is None:
            max_eval = max_iter * 5 // 4
        super().__init__(params, settings_from(locals()))
        self._only_group()

    def _only_group(self) -> Group:
        if len(self.param_groups) != 1:
            raise ValueError(f"LBFGS takes one parameter group, not {len(self.param_groups)}")
        return self.param_groups[0]

    def _check_group(self, group: Group) -> None:
        rate = group["lr"]
        if (isinstance(rate, Tensor) and rate.numel() != 1) or not rate >= 0:
            raise ValueError(f"LBFGS: lr must be one number from 0 on, not {rate!r}")
        if group["history_size"] < 1:
            raise ValueError(f"LBFGS: history_size must be positive, not {group['history_size']}")
        if (name := group["line_search_fn"]) not in (None, "strong_wolfe"):
            raise ValueError(f"LBFGS: line_search_fn must be None or 'strong_wolfe', not {name!r}")

    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        """Makes up to `max_iter` iterations. `closure` clears the gradients, computes the loss,
        calls backward and returns the loss. Returns the first loss."""
        group = self._only_group()
        self._check_group(group)
        state, objective = self.state[group["params"][0]], _Objective(closure, group)
        state.setdefault("func_evals", 0)
        state.setdefault("n_iter", 0)
        with no_grad():
            self._iterate(group, state, objective)
        state["func_evals"] += objective.evaluations
        self._step_count += 1
        return objective.first_loss

    def _aim(self, group: Group, state: dict[str, Any], loss: float, gradient: Tensor) -> None:
        """Begins an iteration: sets its direction "d", and the distance "t" to try."""
        distance = float(group["lr"])
        if state["n_iter"]:
            _remember(state, gradient, group["history_size"])
            direction = _descent(state, gradient, group["history_size"])
        else:
            state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1)
            direction, distance = -gradient, distance / max(1, float(gradient.abs().sum()))
        state.update(d=direction, t=distance, prev_flat_grad=gradient, prev_loss=loss)
        state["n_iter"] += 1

    def _iterate(self, group: Group, state: dict[str, Any], objective: _Objective) -> None:
        loss, gradient = objective.evaluate()
        least_change = group["tolerance_change"]
        for left in reversed(range(group["max_iter"])):
            if _largest(gradient) <= group["tolerance_grad"]:
                return
            self._aim(group, state, loss, gradient)
            direction = state["d"]
            start = Point(0, loss, gradient, _dot(gradient, direction))
            if start.slope > -least_change:
                return
            if group["line_search_fn"]:
                budget = group["max_eval"] - objective.evaluations
                state["t"], loss, gradient, _ = objective.search(
                    start, direction, state["t"], budget
                )
            objective.move(direction, state["t"])
            if left and not group["line_search_fn"]:
                loss, gradient = objective.evaluate()
            if (
                objective.evaluations >= group["max_eval"]
                or _largest(direction) * abs(state["t"]) <= least_change
                or abs(loss - start.loss) < least_change
            ):
                return
