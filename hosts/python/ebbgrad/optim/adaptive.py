"""The optimizers that divide a step by the root of a sum or mean of squared gradients."""

from __future__ import annotations

from .. import _core
from .._tensor import Tensor
from .fused import _FusedOptimizer, scalar
from .optimizer import ParamsT
from .stepping import settings_from


class Adadelta(_FusedOptimizer):
    """Adadelta (Zeiler, 2012), which scales the gradient to the size of its recent steps."""

    _update = "adadelta_update"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, settings_from(locals()))


class Adagrad(_FusedOptimizer):
    """Adagrad (Duchi et al., 2011). Trainable parameters have their state from the start."""

    _update = "adagrad_update"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, settings_from(locals()))
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.requires_grad:
                    total = _core.zero_state(parameter).fill_(group["initial_accumulator_value"])
                    self.state[parameter] = {"step": scalar(), "sum": total}


class RMSprop(_FusedOptimizer):
    """RMSprop. With `centered` it divides by the gradient's standard deviation."""

    _update = "rmsprop_update"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, settings_from(locals()))
