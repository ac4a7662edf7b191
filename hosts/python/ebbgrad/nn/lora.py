"""Low-rank adaptation (Hu et al., 2021), with PEFT's names for its tensors."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any

from .. import _types
from .._ops import OPS
from .._tensor import Tensor
from ..autograd import no_grad
from . import functional, init
from .containers import _is_transparent
from .layers import Linear
from .module import Module, Parameter
from .quantized import QuantizedLinear


def _is_bare(layer: Module) -> bool:
    """Whether a layer only multiplies by its weight. One that was hooked or replaced is called."""
    return _is_transparent(layer, Linear) and layer.bias is None


class LoRA(Module):
    """Freezes a linear layer, and adds a correction that starts as zero. alpha defaults to rank.
    The adapters are float32 beside a 16-bit or quantized layer."""

    def __init__(
        self, base_layer: Linear, rank: int = 8, alpha: float | None = None, dropout: float = 0.0
    ) -> None:
        super().__init__()
        if not isinstance(base_layer, Linear):
            raise TypeError(f"LoRA wraps a Linear, not {type(base_layer).__name__}")
        if rank < 1 or not 0 <= dropout <= 1:
            raise ValueError("rank must be positive, and dropout from 0 to 1")
        self.in_features, self.out_features = base_layer.in_features, base_layer.out_features
        self.scaling, self.dropout = (rank if alpha is None else alpha) / rank, dropout
        self.base_layer = base_layer.requires_grad_(False)
        dtype = _types.float64 if base_layer.weight.dtype is _types.float64 else _types.float32
        device = None if base_layer.weight.is_meta else base_layer.weight.device
        self.lora_A = Linear(self.in_features, rank, bias=False, device=device, dtype=dtype)
        self.lora_B = Linear(rank, self.out_features, bias=False, device=device, dtype=dtype)
        init.zeros_(self.lora_B.weight)
        base_layer.zero_grad()
        self.train(base_layer.training)

    def forward(self, input: Tensor) -> Any:
        """The base layer's result, plus the scaled correction."""
        base, down, up = self.base_layer(input), self.lora_A, self.lora_B
        if _is_bare(down) and _is_bare(up):
            return OPS["lora"](
                base, input, down.weight, up.weight, self.scaling, self.dropout, self.training
            )
        low = down(functional.dropout(input, self.dropout, self.training)) * self.scaling
        return (base + up(low)).to(base.dtype)

    def merge(self) -> Linear:
        """A new layer whose own weight includes the correction. Nothing else changes, since the
        base layer or its weight may be shared. A quantized layer's new weight is float32."""
        layer = copy.copy(self.base_layer)
        old: Tensor = layer.weight
        for name, value in vars(layer).items():
            if isinstance(value, (dict, set)):
                vars(layer)[name] = value.copy()
        if isinstance(layer, QuantizedLinear):
            old = layer.dequantize()
            del layer.weight
            layer.__class__ = Linear  # type: ignore[assignment]
        with no_grad():
            weight = OPS["lora_merged_weight"](
                old, self.lora_A.weight, self.lora_B.weight, self.scaling
            )
        layer.weight = Parameter(weight, old.requires_grad)
        return layer


def add_lora(
    model: Module,
    names: str | Iterable[str],
    rank: int = 8,
    alpha: float | None = None,
    dropout: float = 0.0,
) -> int:
    """Wraps each Linear whose path ends in one of these names, such as "proj" or "attn.proj", and
    returns how many. It freezes no other layer: call model.requires_grad_(False) first."""
    wanted = {names} if isinstance(names, str) else set(names)
    found, missing = {}, set(wanted)
    for path, parent in model.named_modules(remove_duplicate=False):
        for name, child in parent._modules.items():
            parts = f"{path}.{name}".split(".")
            matches = wanted.intersection(".".join(parts[start:]) for start in range(len(parts)))
            if matches and isinstance(child, Linear) and not isinstance(parent, LoRA):
                found[parent, name] = child
                missing -= matches
    if missing:
        raise ValueError(f"the model has no plain Linear called {sorted(missing)}")
    for (parent, name), child in found.items():
        parent.add_module(name, LoRA(child, rank, alpha, dropout))
    return len(found)


def merge_lora(model: Module) -> None:
    """Replaces each LoRA inside the model with its merged Linear."""
    for parent in list(model.modules()):
        for name, child in parent._modules.items():
            if isinstance(child, LoRA):
                parent.add_module(name, child.merge())
