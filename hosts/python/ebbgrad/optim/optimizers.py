"""SGD, and Adam with its relatives. `foreach`, `fused` and `capturable` choose among PyTorch's
implementations, and change nothing here: every step is one fused pass."""

from __future__ import annotations

import functools
import math
import threading
from typing import Any

from .. import _core
from .._ops import OPS
from .._symbolic import CAPTURES, is_capturing
from .._tensor import Tensor
from .fused import Action, Call, Update, _FusedOptimizer, describe, scalar
from .optimizer import Group, Optimizer, ParamsT
from .stepping import settings_from

__all__ = ["SGD", "Adam", "AdamW", "Adamax", "NAdam", "Optimizer", "RAdam"]


def _complete(optimizer: Optimizer, **settings: Any) -> None:
    """Adds the settings that a pickle may lack."""
    settings.update(maximize=False, foreach=None, differentiable=False, fused=None)
    for group in (optimizer.defaults, *optimizer.param_groups):
        group.update({name: x for name, x in settings.items() if name not in group})


class SGD(_FusedOptimizer):
    """Stochastic gradient descent, with plain or Nesterov momentum."""

    _update = "sgd_update"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, settings_from(locals()))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        _complete(self)


class Adam(_FusedOptimizer):
    """Adam (Kingma and Ba, 2015). With `amsgrad` it divides by the greatest variance so far."""

    _update = "adam_update"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(params, settings_from(locals()))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        _complete(self, capturable=False)

    def _update_of(self, group: Group) -> Update:
        return describe("amsgrad_update" if group["amsgrad"] else self._update)

    def _update_op(self) -> _core.Op:
        return self._update_of({"amsgrad": any(group["amsgrad"] for group in self.param_groups)}).op


class AdamW(Adam):
    """Adam whose weight decay shrinks the parameters, and does not pass through the gradient."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, **settings_from(locals()), decoupled_weight_decay=True)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:  # the state may be Adam's
            group["decoupled_weight_decay"] = True


class Adamax(_FusedOptimizer):
    """Adam with a decaying maximum of the gradient's size in place of the variance's root."""

    _update = "adamax_update"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, settings_from(locals()))


class RAdam(_FusedOptimizer):
    """Rectified Adam (Liu et al., 2020): plain momentum until the variance can be trusted."""

    _update = "radam_update"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, settings_from(locals()))


def _momentum_at(group: Group, step: Any) -> Any:
    return float(group["betas"][0]) * (1 - 0.96 ** (step * group["momentum_decay"]) / 2)


def _steady_product(group: Group, steps: int) -> float:
    """NAdam's product of momenta, if the group's settings have never changed."""
    product = 1.0
    for step in range(1, steps + 1):
        product *= _momentum_at(group, step)
        if product < 1e-46:  # which is 0 in float32
            break
    return product


def _require_steady_product(group: Group, state: dict[str, Any]) -> None:
    """A program cannot pass a tensor's value as a setting, so its op works the product out."""

    @functools.cache
    def check() -> None:
        steady = _steady_product(group, int(state["step"]))
        if not math.isclose(float(state["mu_product"]), steady, abs_tol=1e-6):
            raise RuntimeError(
                "NAdam's betas or momentum_decay changed in its last few steps, which a program "
                "cannot follow: capture it later, or return the gradients and step outside"
            )

    CAPTURES[threading.get_ident()].guards.append(check)


class NAdam(_FusedOptimizer):
    """Adam with Nesterov momentum (Dozat, 2016)."""

    _update = "nadam_update"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, settings_from(locals()))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:
            for own in filter(None, map(self.state.get, group["params"])):
                if "mu_product" not in own:  # C and Lua keep none
                    own["mu_product"] = scalar(_steady_product(group, int(own["step"])))

    def _adjust(self, call: Call, state: dict[str, Any], changes: list[Action]) -> Call:
        group, step, *inputs = call
        kept = state["mu_product"] if state else scalar(1)
        if not isinstance(kept, Tensor):
            kept = scalar(kept)
        product = kept * _momentum_at(group, step)
        changes.append(functools.partial(OPS["copy_"], kept, product))
        changes.append(functools.partial(state.update, mu_product=kept))
        if is_capturing():
            _require_steady_product(group, state)
            return call
        return ({**group, "mu_product": product.item()}, step, *inputs)
