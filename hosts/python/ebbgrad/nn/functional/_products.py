"""Convolutions, embeddings and other products with weights."""

from __future__ import annotations

from typing import Any

from ... import _types
from ..._creation import arange, ones
from ..._ops import OPS, public
from ..._symbolic import surely_differ
from ..._tensor import Tensor
from ..._types import ArgumentError, refuse
from ...autograd import no_grad

__all__ = [
    "bilinear",
    "conv1d",
    "conv2d",
    "conv3d",
    "embedding",
    "embedding_bag",
    "grouped_mm",
    "pdist",
]


def _convolve(op: str, *args: Any, padding: Any, dilation: Any, groups: int) -> Tensor:
    if not isinstance(padding, str):
        return OPS[op](*args, padding, dilation, groups)
    if padding not in ("same", "valid"):
        raise ArgumentError(f"padding must be 'same', 'valid' or numbers, not {padding!r}")
    return OPS[op](*args, 0, dilation, groups, padding == "same")


@public
def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlates [batch, in, length]. The padding is numbers, "same" or "valid"."""
    return _convolve(
        "conv1d", input, weight, bias, stride, padding=padding, dilation=dilation, groups=groups
    )


@public
def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlates [batch, in, h, w]. The padding is numbers, "same" or "valid"."""
    return _convolve(
        "conv2d", input, weight, bias, stride, padding=padding, dilation=dilation, groups=groups
    )


@public
def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlates [batch, in, d, h, w]. The padding is numbers, "same" or "valid"."""
    return _convolve(
        "conv3d", input, weight, bias, stride, padding=padding, dilation=dilation, groups=groups
    )


@public
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input1 @ weight[k] @ input2 + bias[k], for each k."""
    return OPS["bilinear"](input1, input2, weight, bias)


@public
def grouped_mm(
    mat_a: Tensor,
    mat_b: Tensor,
    *,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: _types.dtype | None = None,
) -> Tensor:
    """A matrix product for each group, as a mixture of experts needs. An operand of rank 3 has a
    matrix per group, and one of rank 2 is cut where `offs` says that each group ends."""
    refuse("grouped_mm", bias=bias is not None)
    if out_dtype is None or out_dtype is mat_a.dtype:
        return OPS["grouped_mm"](mat_a, mat_b, offs)
    wide = _types.promote_types(mat_a.dtype, out_dtype)
    return OPS["grouped_mm"](mat_a.to(wide), mat_b.to(wide), offs).to(out_dtype)


@public
def pdist(input: Tensor, p: float = 2) -> Tensor:
    """The distance from each row of a matrix to each later row, as a vector."""
    if input.dim() != 2:
        raise ArgumentError(f"pdist takes a matrix, not {input.dim()} dimensions")
    later = ones(len(input), len(input), dtype=_types.bool_).triu(1)
    return OPS["cdist"](input, input, p).masked_select(later)


def _limit_norms(input: Tensor, weight: Tensor, max_norm: float, norm_type: float) -> None:
    with no_grad():
        rows = OPS["embedding"](input, weight)
        norms = rows.norm(norm_type, -1, keepdim=True)
        weight[input] = rows.where(norms <= max_norm, rows * (max_norm / (norms + 1e-7)))


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that the input names. Any above max_norm is first shrunk, in place."""
    if sparse:
        refuse("embedding", sparse=True)
    if max_norm is not None:
        _limit_norms(input, weight, max_norm, norm_type)
    return OPS["embedding"](input, weight, padding_idx, scale_grad_by_freq)


@public
def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The sum, mean or max of the rows of `weight` in each bag. A bag is a row of a matrix of
    indices, or the part of a vector that begins at one of the offsets."""
    refuse("embedding_bag", sparse=sparse, scale_grad_by_freq=scale_grad_by_freq)
    scales = per_sample_weights
    if mode not in ("sum", "mean", "max"):
        raise ArgumentError(f"mode must be 'sum', 'mean' or 'max', not {mode!r}")
    if scales is not None and (mode != "sum" or surely_differ(scales.shape, input.shape)):
        raise ArgumentError("per_sample_weights needs mode='sum', and the input's shape")
    if input.dim() != (2 if offsets is None else 1):
        raise ArgumentError("embedding_bag takes a matrix of indices, or a vector and offsets")
    if padding_idx is not None and not -len(weight) <= padding_idx < len(weight):
        raise ArgumentError(f"padding_idx {padding_idx} is not among {len(weight)} rows")
    if max_norm is not None:
        _limit_norms(input, weight, max_norm, norm_type)
    if offsets is None:
        offsets = arange(input.size(0), device=input.device) * input.size(1)
        input, scales = input.flatten(), None if scales is None else scales.flatten()
    elif include_last_offset:
        used, offsets = slice(int(offsets[-1])), offsets[:-1]
        input, scales = input[used], None if scales is None else scales[used]
    skipped = -1 if padding_idx is None else padding_idx % len(weight)
    combiner = "amax" if mode == "max" else mode
    return OPS["embedding_bag"](input, weight, offsets, scales, combiner, skipped)
