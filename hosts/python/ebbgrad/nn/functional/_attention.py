"""Attention with several heads."""

from __future__ import annotations

from typing import Any

from ... import _types
from ..._ops import OPS, public, several
from ..._tensor import Tensor

__all__ = ["multi_head_attention_forward"]


def _check_shape(mask: Tensor, name: str, *shapes: tuple[Any, ...]) -> None:
    """A wrong mask might broadcast. A size that is dynamic in a capture is left to the ops."""

    def fits(shape: tuple[Any, ...]) -> bool:
        return mask.dim() == len(shape) and all(
            type(own) is not int or type(size) is not int or own == size
            for own, size in zip(mask.shape, shape, strict=True)
        )

    if not any(map(fits, shapes)):
        wanted = " or ".join(str(list(shape)) for shape in shapes)
        raise RuntimeError(f"{name} is {list(mask.shape)}, and must be {wanted}")


def _append(sequence: Tensor, along: int, learned: Tensor | None, zero: bool) -> Tensor:
    """Keys or values with the learned one and a zero one after them."""
    parts, shape = [sequence], [*sequence.shape[:along], 1, *sequence.shape[along + 1 :]]
    if learned is not None:
        parts.append(learned.flatten().expand(shape))
    if zero:
        parts.append(sequence.new_zeros(shape))
    return OPS["cat"](parts, along)


def attend(
    inputs: tuple[Tensor, Tensor, Tensor],
    weight: Tensor | tuple[Tensor | None, ...],
    bias: Tensor | None,
    *,
    num_heads: int,
    batch_first: bool,
    dropout: float,
    attn_mask: Tensor | None,
    key_padding_mask: Tensor | None,
    is_causal: bool,
    need_weights: bool,
    average_weights: bool,
    bias_kv: tuple[Tensor | None, Tensor | None],
    add_zero: bool,
) -> tuple[Tensor, Tensor | None]:
    """The heads before the output projection, and the attention weights. `weight` is the packed
    input projection, or one for each input, with None for an input that is already projected."""
    query, key, value = inputs
    if query.dim() not in (2, 3) or not query.dim() == key.dim() == value.dim():
        raise ValueError("query, key and value must all have 2 dimensions, or all 3")
    if is_causal and attn_mask is None:
        raise RuntimeError("is_causal only says what attn_mask is, so give that too")
    if (bias_kv[0] is None) != (bias_kv[1] is None):
        raise ValueError("bias_k and bias_v go together")
    batched = query.dim() == 3
    along = int(batched and batch_first)
    causal = bool(is_causal) and key_padding_mask is None and not need_weights
    if attn_mask is not None:
        matrices = num_heads * query.shape[1 - along] if batched else num_heads
        lengths = (query.shape[along], key.shape[along])
        _check_shape(attn_mask, "attn_mask", lengths, (matrices, *lengths))
    allowed = None if causal else attn_mask
    added = (bias_kv[0] is not None) + bool(add_zero)
    if added and isinstance(weight, Tensor):
        weight = tuple(weight.chunk(3))
    packed: tuple[Any, Any] = (weight, bias)
    if isinstance(weight, tuple):
        biases = (None,) * 3 if bias is None else bias.chunk(3)
        query, key, value = (
            x if w is None else OPS["linear"](x, w, b)
            for x, w, b in zip(inputs, weight, biases, strict=True)
        )
        packed = (None, None)
    if added:
        key = _append(key, along, bias_kv[0], add_zero)
        value = _append(value, along, bias_kv[1], add_zero)
        allowed, key_padding_mask = (
            None if mask is None else OPS["pad"](mask, (0, added))
            for mask in (allowed, key_padding_mask)
        )
    if allowed is not None:  # in attn_mask true forbids, and batch and heads share a dimension
        if batched and allowed.dim() == 3:
            allowed = allowed.unflatten(0, (-1, num_heads))
        if allowed.dtype is _types.bool_:
            allowed = ~allowed
    arguments = (query, key, value, *packed, allowed, key_padding_mask, num_heads, dropout)
    if not need_weights:
        return OPS["multi_head_attention"](*arguments, bool(batch_first), causal), None
    heads, weights = several("multi_head_attention_with_weights", *arguments, bool(batch_first))
    return heads, weights.mean(-3) if average_weights else weights


def _join_heads(split: Tensor, num_heads: int, batched: bool) -> Tensor:
    """[batch * heads, length, head width] as [length, batch, width]."""
    joined = split.transpose(0, 1).unflatten(1, (-1, num_heads)).flatten(2)
    return joined if batched else joined.squeeze(1)


@public
def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """What nn.MultiheadAttention computes, for inputs of [length, batch, width]. static_k and
    static_v, [batch * heads, length, head width], stand in for the projected keys and values."""
    if query.size(-1) != embed_dim_to_check:
        raise _types.ArgumentError(f"the query is {query.size(-1)} wide, not {embed_dim_to_check}")
    separate = (q_proj_weight, k_proj_weight, v_proj_weight)
    if any(x is None for x in (separate if use_separate_proj_weight else (in_proj_weight,))):
        raise _types.ArgumentError("a weight of the input projection is None")
    weight: Any = separate if use_separate_proj_weight else in_proj_weight
    if static_k is not None or static_v is not None:
        if bias_k is not None:
            raise _types.ArgumentError("bias_k and bias_v cannot go with static keys or values")
        for_query, for_key, for_value = separate if use_separate_proj_weight else weight.chunk(3)
        if static_k is not None:
            key, for_key = _join_heads(static_k, num_heads, query.dim() == 3), None
        if static_v is not None:
            value, for_value = _join_heads(static_v, num_heads, query.dim() == 3), None
        weight = (for_query, for_key, for_value)
    heads, weights = attend(
        (query, key, value),
        weight,
        in_proj_bias,
        num_heads=num_heads,
        batch_first=False,
        dropout=dropout_p if training else 0.0,
        attn_mask=attn_mask,
        key_padding_mask=key_padding_mask,
        is_causal=is_causal,
        need_weights=need_weights,
        average_weights=average_attn_weights,
        bias_kv=(bias_k, bias_v),
        add_zero=add_zero_attn,
    )
    return OPS["linear"](heads, out_proj_weight, out_proj_bias), weights
