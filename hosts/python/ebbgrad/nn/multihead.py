"""Attention with several heads."""

from __future__ import annotations

from typing import Any

from .. import _types
from .._creation import zeros
from .._ops import OPS, several
from .._tensor import Tensor
from . import functional, init
from .layers import Linear
from .module import Module, Parameter


def _check_shape(mask: Tensor, name: str, *shapes: tuple[Any, ...]) -> None:
    """A wrong one might broadcast. A size that is dynamic in a capture is left to the ops."""

    def fits(shape: tuple[Any, ...]) -> bool:
        return mask.dim() == len(shape) and all(
            type(own) is not int or type(size) is not int or own == size
            for own, size in zip(mask.shape, shape, strict=True)
        )

    if not any(map(fits, shapes)):
        wanted = " or ".join(str(list(shape)) for shape in shapes)
        raise RuntimeError(f"{name} is {list(mask.shape)}, and must be {wanted}")


class MultiheadAttention(Module):
    """With need_weights=False it holds no length-by-length matrix."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__()
        _types.refuse("MultiheadAttention", add_bias_kv=add_bias_kv, add_zero_attn=add_zero_attn)
        if embed_dim < 1 or num_heads < 1 or embed_dim % num_heads:
            raise ValueError(f"num_heads={num_heads} must be positive and divide {embed_dim}")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.batch_first = dropout, batch_first
        sizes = {"q": embed_dim, "k": self.kdim, "v": self.vdim}
        shapes = {f"{name}_proj_weight": (embed_dim, size) for name, size in sizes.items()}
        self.register_parameter("in_proj_weight", None)
        if self.kdim == self.vdim == embed_dim:
            shapes = {"in_proj_weight": (3 * embed_dim, embed_dim)}
        for name, shape in shapes.items():
            self.register_parameter(
                name, Parameter(init.xavier_uniform_(zeros(shape, device=device, dtype=dtype)))
            )
        self.register_parameter(
            "in_proj_bias",
            Parameter(zeros(3 * embed_dim, device=device, dtype=dtype)) if bias else None,
        )
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        if self.out_proj.bias is not None:
            init.zeros_(self.out_proj.bias)
        if type(self)._reset_parameters is not MultiheadAttention._reset_parameters:
            self._reset_parameters()

    def _reset_parameters(self) -> None:
        for name, parameter in self.named_parameters():
            if name.endswith("proj_weight"):
                init.xavier_uniform_(parameter)
            elif name.endswith("bias"):
                init.zeros_(parameter)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        if query.dim() not in (2, 3) or not query.dim() == key.dim() == value.dim():
            raise ValueError("query, key and value must all have 2 dimensions, or all 3")
        if is_causal and attn_mask is None:
            raise RuntimeError("is_causal only says what attn_mask is, so give that too")
        batched = query.dim() == 3
        along = int(batched and self.batch_first)
        batch = query.shape[1 - along] if batched else 1
        lengths = (query.shape[along], key.shape[along])
        causal = is_causal and key_padding_mask is None and not need_weights
        allowed = None
        if attn_mask is not None:
            _check_shape(attn_mask, "attn_mask", lengths, (batch * self.num_heads, *lengths))
            allowed = None if causal else self._as_allowed(attn_mask, batched)
        inputs: Any = (query, key, value, self.in_proj_weight, self.in_proj_bias)
        if self.in_proj_weight is None:
            weights = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
            biases = [None] * 3 if self.in_proj_bias is None else self.in_proj_bias.chunk(3)
            inputs = (*map(functional.linear, inputs[:3], weights, biases), None, None)
        dropout = self.dropout if self.training else 0.0
        inputs += (allowed, key_padding_mask, self.num_heads, dropout, bool(self.batch_first))
        if not need_weights:
            return self.out_proj(OPS["multi_head_attention"](*inputs, bool(causal))), None
        heads, attention = several("multi_head_attention_with_weights", *inputs)
        return self.out_proj(heads), attention.mean(-3) if average_attn_weights else attention

    def _as_allowed(self, attn_mask: Tensor, batched: bool) -> Tensor:
        """Here true forbids a key, and the batch and the heads share a dimension."""
        if batched and attn_mask.dim() == 3:
            attn_mask = attn_mask.unflatten(0, (-1, self.num_heads))
        return ~attn_mask if attn_mask.dtype is _types.bool_ else attn_mask
