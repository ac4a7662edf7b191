"""Gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import _core
from .._tensor import Tensor, TrainingSteps, as_tuple, prepare_gradients, run_backward
from .checking import GradcheckError, gradcheck, gradgradcheck
from .function import Function
from .grad_mode import (
    detect_anomaly,
    enable_grad,
    inference_mode,
    is_anomaly_enabled,
    is_grad_enabled,
    is_inference_mode_enabled,
    no_grad,
    set_detect_anomaly,
    set_grad_enabled,
)

__all__ = [
    "Function",
    "GradcheckError",
    "Variable",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "inference_mode",
    "is_anomaly_enabled",
    "is_grad_enabled",
    "is_inference_mode_enabled",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
]

Tensors = Tensor | Sequence[Tensor]
Gradients = Tensor | Sequence[Tensor | None] | None


def backward(
    tensors: Tensors,
    grad_tensors: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensors | None = None,
) -> None:
    """Adds the gradients of `tensors` to the `grad` of each leaf, or only of `inputs`."""
    run_backward(tensors, grad_tensors, retain_graph, create_graph, inputs)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    *,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradients of `outputs` with respect to `inputs`, as a tuple. No `grad` changes."""
    if not only_inputs or (materialize_grads and allow_unused is False):
        raise ValueError("only_inputs cannot be False, nor can allow_unused with materialize_grads")
    wanted = as_tuple(inputs)
    prepare_gradients(wanted)
    TrainingSteps.count += 1
    retain_graph = create_graph if retain_graph is None else retain_graph
    gradients = _core.backward(
        as_tuple(outputs),
        as_tuple(grad_outputs),
        wanted,
        retain_graph,
        create_graph,
        allow_unused or materialize_grads,
        False,
    )
    if not materialize_grads:
        return gradients
    return tuple(
        input.zeros_like().requires_grad_(create_graph) if gradient is None else gradient
        for input, gradient in zip(wanted, gradients, strict=True)
    )


class _AnyTensor(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor)

    def __call__(cls, data: Tensor, requires_grad: bool = False, volatile: bool = False) -> Tensor:
        return data.detach().requires_grad_(requires_grad)


class Variable(metaclass=_AnyTensor):
    """PyTorch's old wrapper, which gives a new leaf over a tensor's data."""
