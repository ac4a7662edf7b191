"""Attention with several heads."""

from __future__ import annotations

import math
from typing import Any

from .. import _types
from .._creation import zeros
from .._tensor import Tensor
from . import functional, init
from .layers import Linear
from .module import Module, Parameter


def _as_scores(mask: Tensor, name: str, dtype: _types.dtype) -> Tensor:
    """In this layer's masks, unlike the op's, true forbids a key."""
    if mask.is_floating_point():
        return mask
    if mask.dtype is not _types.bool_:
        raise RuntimeError(f"{name} is {mask.dtype}, and must be bool or floating")
    return zeros(mask.shape, dtype=dtype).masked_fill(mask, -math.inf)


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
            "in_proj_bias", Parameter(zeros(3 * embed_dim, dtype=dtype)) if bias else None
        )
        self.out_proj = Linear(embed_dim, embed_dim, bias, dtype=dtype)
        if self.out_proj.bias is not None:
            init.zeros_(self.out_proj.bias)

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        """Gives [batch, heads, length, head_dim] for each."""
        joint, bias = self.in_proj_weight, self.in_proj_bias
        parts: Any
        if joint is not None and query is key is value:
            parts = functional.linear(query, joint, bias).chunk(3, -1)
        else:
            weights = (
                (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
                if joint is None
                else joint.chunk(3)
            )
            parts = map(
                functional.linear,
                (query, key, value),
                weights,
                [None] * 3 if bias is None else bias.chunk(3),
            )
        parts = (
            x[None] if x.dim() == 2 else x if self.batch_first else x.transpose(0, 1) for x in parts
        )
        return [x.unflatten(-1, (self.num_heads, self.head_dim)).transpose(1, 2) for x in parts]

    def _join_masks(
        self, attn_mask: Tensor | None, key_padding_mask: Tensor | None, dtype: _types.dtype
    ) -> Tensor | None:
        mask = None if attn_mask is None else _as_scores(attn_mask, "attn_mask", dtype)
        if mask is not None and mask.dim() == 3:
            mask = mask.unflatten(0, (-1, self.num_heads))
        if key_padding_mask is None:
            return mask
        padding = _as_scores(key_padding_mask, "key_padding_mask", dtype)[..., None, None, :]
        return padding if mask is None else mask + padding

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
        queries, keys, values = self._project(query, key, value)
        batch, lengths = queries.shape[0], (queries.shape[2], keys.shape[2])
        if attn_mask is not None:
            _check_shape(attn_mask, "attn_mask", lengths, (batch * self.num_heads, *lengths))
        if key_padding_mask is not None:
            shape = (batch, lengths[1]) if query.dim() == 3 else lengths[1:]
            _check_shape(key_padding_mask, "key_padding_mask", shape)
        causal = is_causal and key_padding_mask is None and not need_weights
        mask = None if causal else self._join_masks(attn_mask, key_padding_mask, query.dtype)
        dropout, weights = self.dropout if self.training else 0.0, None
        if need_weights:
            scores = (queries * self.head_dim**-0.5) @ keys.mT
            weights = functional.dropout(
                (scores if mask is None else scores + mask).softmax(-1), dropout
            )
            mixed = weights @ values
            weights = weights.mean(1) if average_attn_weights else weights
        else:
            mixed = functional.scaled_dot_product_attention(
                queries, keys, values, mask, dropout, causal
            )
        if query.dim() == 2:
            return self.out_proj(
                mixed[0].transpose(0, 1).flatten(1)
            ), None if weights is None else weights[0]
        return self.out_proj(
            mixed.permute((0, 2, 1, 3) if self.batch_first else (2, 0, 1, 3)).flatten(2)
        ), weights
