"""Attention with several heads."""

from __future__ import annotations

from typing import Any

from .. import _types
from .._creation import zeros
from .._tensor import Tensor
from . import init
from .functional._attention import attend
from .layer import Builtin
from .layers import NonDynamicallyQuantizableLinear
from .module import Parameter


class MultiheadAttention(Builtin):
    """Projects queries, keys and values, attends with each head, and projects the result. With
    need_weights=False it holds no length-by-length matrix."""

    add_zero_attn = False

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
        if embed_dim < 1 or num_heads < 1 or embed_dim % num_heads:
            raise ValueError(f"num_heads={num_heads} must be positive and divide {embed_dim}")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.batch_first, self.add_zero_attn = dropout, batch_first, add_zero_attn
        packed = self._qkv_same_embed_dim = self.kdim == self.vdim == embed_dim
        for name, shape, wanted in (
            ("in_proj_weight", (3 * embed_dim, embed_dim), packed),
            ("q_proj_weight", (embed_dim, embed_dim), not packed),
            ("k_proj_weight", (embed_dim, self.kdim), not packed),
            ("v_proj_weight", (embed_dim, self.vdim), not packed),
            ("in_proj_bias", (3 * embed_dim,), bias),
            ("bias_k", (1, 1, embed_dim), add_bias_kv),
            ("bias_v", (1, 1, embed_dim), add_bias_kv),
        ):
            self.register_parameter(
                name, Parameter(zeros(shape, device=device, dtype=dtype)) if wanted else None
            )
        # The input projection is drawn first, as in the C layer, so that a seed gives both the
        # same weights.
        self._reset_inputs()
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, device, dtype)
        if self.out_proj.bias is not None:
            init.zeros_(self.out_proj.bias)
        if type(self)._reset_parameters is not MultiheadAttention._reset_parameters:
            self._reset_parameters()

    def _reset_inputs(self) -> None:
        for name, parameter in self.named_parameters(recurse=False):
            if name.endswith("proj_weight"):
                init.xavier_uniform_(parameter)
            elif name in ("bias_k", "bias_v"):
                init.xavier_normal_(parameter)

    def _reset_parameters(self) -> None:
        self._reset_inputs()
        for bias in (self.in_proj_bias, self.out_proj.bias):
            if bias is not None:
                init.zeros_(bias)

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
        """The result and the attention weights. True in a mask forbids a key, and a real is added
        to its score."""
        weight = self.in_proj_weight
        if weight is None:
            weight = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
        heads, weights = attend(
            (query, key, value),
            weight,
            self.in_proj_bias,
            num_heads=self.num_heads,
            batch_first=self.batch_first,
            dropout=self.dropout if self.training else 0.0,
            attn_mask=attn_mask,
            key_padding_mask=key_padding_mask,
            is_causal=is_causal,
            need_weights=need_weights,
            average_weights=average_attn_weights,
            bias_kv=(getattr(self, "bias_k", None), getattr(self, "bias_v", None)),
            add_zero=self.add_zero_attn,
        )
        return self.out_proj(heads), weights
