"""Whole modules in a file. PyTorch's layers store a few attributes that follow from the others, and
that ours do without: they are added on saving and dropped on loading."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import Any

from .. import nn


def _paddings_from_last(layer: Any) -> list[int]:
    """Before and after each dimension, in the order of functional.pad."""
    if not isinstance(layer.padding, str):
        return [amount for amount in reversed(layer.padding) for _ in range(2)]
    spans = zip(layer.kernel_size, layer.dilation, strict=True)
    totals = [(size - 1) * step * (layer.padding == "same") for size, step in spans]
    return [amount for total in reversed(totals) for amount in (total // 2, total - total // 2)]


def _activation_number(layer: Any) -> int:
    own = layer.activation
    is_relu = own is nn.functional.relu or isinstance(own, nn.ReLU)
    is_gelu = own is nn.functional.gelu or (isinstance(own, nn.GELU) and own.approximate == "none")
    return 1 if is_relu else 2 if is_gelu else 0


# By the name of one of our classes, which its subclasses follow.
_DERIVED: dict[str, dict[str, Callable[[Any], object]]] = {
    "Module": {"_is_full_backward_hook": lambda layer: True if layer._backward_hooks else None},
    "_ConvNd": {"_reversed_padding_repeated_twice": _paddings_from_last},
    "RNNBase": {
        "_all_weights": lambda layer: layer._all_weights,
        "_flat_weights_names": lambda layer: layer._flat_weights_names,
        "_flat_weights": lambda layer: [getattr(layer, name) for name in layer._flat_weights_names],
    },
    "ParameterDict": {"_keys": lambda layer: dict.fromkeys(layer._parameters)},
    "ParameterList": {"_size": len},
    "TransformerEncoderLayer": {"activation_relu_or_gelu": _activation_number},
    "Upsample": {"name": lambda layer: type(layer).__name__},
}


def _derived_of(module: nn.Module) -> dict[str, Callable[[Any], object]]:
    ours = (kind for kind in type(module).__mro__ if kind.__module__.startswith(nn.__name__))
    return {name: rule for kind in ours for name, rule in _DERIVED.get(kind.__name__, {}).items()}


def state_for_file(module: nn.Module, state: dict[str, Any]) -> dict[str, Any]:
    """A module's attributes as PyTorch has them."""
    derived = {
        name: rule(module) for name, rule in _derived_of(module).items() if name not in state
    }
    tables: dict[str, Any] = {
        name: dict(state[name]) for name in ("_parameters", "_modules") if name in state
    }
    return {**state, **tables, **derived}


def state_from_file(module: nn.Module, state: dict[str, Any]) -> dict[str, Any]:
    """A module's attributes as we have them."""
    kind, derived = type(module).__name__, _derived_of(module)
    if state.get("_backward_hooks") and state.get("_is_full_backward_hook") is False:
        raise pickle.UnpicklingError(
            f"its {kind} has a register_backward_hook, which ebbgrad lacks"
        )
    if "_keys" in derived or "_size" in derived:
        parameters = state["_parameters"]
        count = len(state.get("_keys", ())) if "_keys" in derived else state.get("_size", 0)
        if count > len(parameters):
            raise pickle.UnpicklingError(f"its {kind} holds more than parameters, as ours cannot")
    return {name: value for name, value in state.items() if name not in derived}
