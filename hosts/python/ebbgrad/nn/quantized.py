"""Layers whose frozen weights are GGUF's quantized blocks."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, Self

from .. import _core, _types
from .._creation import empty
from .._ops import OPS
from .._tensor import Tensor
from .._types import BlockType
from .layers import Embedding, Linear, NonDynamicallyQuantizableLinear
from .module import Module

_BY_BYTES = {row.bytes: row.name for row in _types.BLOCK_TYPES.values()}


class _Quantized(Module):
    """Its weight is a buffer [rows, blocks, bytes of a block]. The last size tells the type, so no
    file can be loaded into a layer of another."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError(f"nn.quantize makes a {type(self).__name__} of a plain layer")

    @property
    def block_type(self) -> str:
        """The format of the weight's blocks, such as "q8_0"."""
        return _BY_BYTES[self.weight.size(2)]

    def dequantize(self) -> Tensor:
        """The weight's values, as float32."""
        return OPS["dequantize"](self.weight.flatten(1), self.block_type)

    def reset_parameters(self) -> None:
        raise RuntimeError("a quantized weight is frozen, and cannot be drawn again")

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, {self.block_type}"


class QuantizedLinear(_Quantized, Linear):
    """A Linear whose weight is frozen, quantized blocks. Only nn.quantize makes one."""

    def forward(self, input: Tensor) -> Tensor:
        return OPS["quantized_linear"](input, self.weight.flatten(1), self.bias, self.block_type)


class QuantizedEmbedding(_Quantized, Embedding):
    """An Embedding whose weight is frozen, quantized blocks. Only nn.quantize makes one."""

    _dtype: _types.dtype  # of its rows, which follows Module.to as a weight's would

    def forward(self, input: Tensor) -> Tensor:
        blocks = self.weight.flatten(1)
        return OPS["quantized_embedding"](input, blocks, self.block_type, self._dtype)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self._dtype = fn(empty(0, dtype=self._dtype, device=self.weight.device)).dtype
        return super()._apply(fn, recurse)


def quantized_weights(model: Module) -> dict[str, Tensor]:
    """By their keys in the state dict."""
    modules = model.named_modules(remove_duplicate=False)
    return {f"{k}.weight".lstrip("."): x.weight for k, x in modules if isinstance(x, _Quantized)}


def _find_layers(model: Module) -> dict[str, Any]:
    """The plain layers, by their weights' keys. A subclass may use its weight in any way, and an
    embedding with max_norm writes to it."""
    return {
        f"{path}.weight".lstrip("."): layer
        for path, layer in model.named_modules(remove_duplicate=False)
        if (
            type(layer) in (Linear, NonDynamicallyQuantizableLinear)
            or (type(layer) is Embedding and layer.max_norm is None)
        )
        and layer._parameters.get("weight") is not None
        and not {"lora_A", "lora_B"}.intersection(path.split("."))
    }


def _make_blocks(weight: Tensor, kind: BlockType) -> Tensor:
    shape = (weight.size(0), weight.size(1) // kind.values, kind.bytes)
    if weight.is_meta:
        return empty(shape, dtype=_types.uint8, device="meta")
    return OPS["quantize"](weight, kind.name).view(shape)


def quantize(
    model: Module, type: str | None = None, *, like: str | os.PathLike[str] | None = None
) -> int:
    """Quantizes the weight of each Linear and Embedding to "q8_0" or "q4_0", and returns how many.
    The layers stay the same objects, and tied weights stay tied. Subclasses, LoRA's adapters and
    layers whose rows are no whole number of blocks stay as they are.

    A model on the meta device takes any block type, or for each layer the one that it has in the
    GGUF file `like`, from which load_weights can then fill it."""
    if (type is None) == (like is None):
        raise TypeError("quantize takes a block type or like=, and not both")
    layers = _find_layers(model)
    names = dict.fromkeys(layers, type)
    if like is not None:
        file, stored, _ = _core.open_tensor_file(os.fsencode(like), False)
        if not layers.keys() & stored:
            raise ValueError(f"no layer's weight has its name in {os.fsdecode(like)}")
        names = {key: _core.block_type_in_file(file, key) for key in layers}
    elif type is not None:
        _types.block_type_named(type)
    blocks: dict[int, Tensor] = {}
    for key, name in names.items():
        weight, kind = layers[key].weight, name and _types.block_type_named(name)
        if kind and id(weight) not in blocks and weight.size(1) % kind.values == 0:
            if like is not None and not weight.is_meta:
                raise ValueError(
                    "like= would discard the weights: build the model on the meta device"
                )
            blocks[id(weight)] = _make_blocks(weight, kind)
    if not blocks and like is None:
        raise ValueError(
            "the model has no plain Linear or Embedding whose rows are a multiple of "
            f"{_types.block_type_named(type).values} long"
        )
    chosen = {layer: layer.weight for layer in layers.values() if id(layer.weight) in blocks}
    for layer, weight in chosen.items():
        del layer.weight
        layer.register_buffer("weight", blocks[id(weight)])
        if isinstance(layer, Embedding):
            vars(layer)["_dtype"] = weight.dtype
        layer.__class__ = QuantizedLinear if isinstance(layer, Linear) else QuantizedEmbedding
    return len(chosen)
