"""Margin and embedding losses."""

from __future__ import annotations

from collections.abc import Callable

from ..._creation import arange
from ..._ops import OPS, public
from ..._tensor import Tensor
from ..._types import ArgumentError
from .._reduction import chosen

__all__ = [
    "cosine_embedding_loss",
    "hinge_embedding_loss",
    "margin_ranking_loss",
    "multi_margin_loss",
    "multilabel_margin_loss",
    "multilabel_soft_margin_loss",
    "soft_margin_loss",
    "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
]


def _reduce(losses: Tensor, reduction: str) -> Tensor:
    if reduction not in ("none", "mean", "sum"):
        raise ArgumentError(f"reduction must be 'none', 'mean' or 'sum', not {reduction!r}")
    return losses if reduction == "none" else losses.mean() if reduction == "mean" else losses.sum()


@public
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """1 - cosine where the target is 1, and max(0, cosine - margin) where it is -1."""
    reduction = chosen(size_average, reduce, reduction)
    return OPS["cosine_embedding_loss"](input1, input2, target, margin, reduction)


@public
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """max(0, margin - target * (input1 - input2))."""
    reduction = chosen(size_average, reduce, reduction)
    return OPS["margin_ranking_loss"](input1, input2, target, margin, reduction)


@public
def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The input where the target is 1, and max(0, margin - input) where it is -1."""
    reduction = chosen(size_average, reduce, reduction)
    return OPS["hinge_embedding_loss"](input, target, margin, reduction)


@public
def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """log(1 + exp(-target * input))."""
    reduction = chosen(size_average, reduce, reduction)
    return OPS["soft_margin_loss"](input, target, reduction)


@public
def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """binary_cross_entropy_with_logits, averaged over the classes first."""
    reduction = chosen(size_average, reduce, reduction)
    return OPS["multilabel_soft_margin_loss"](input, target, weight, reduction)


@public
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The hinge loss of the target's score against each other class's."""
    reduction = chosen(size_average, reduce, reduction)
    return OPS["multi_margin_loss"](input, target, weight, p, margin, reduction)


@public
def multilabel_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The hinge loss of each target class against each other class. -1 ends a row's targets."""
    reduction = chosen(size_average, reduce, reduction)
    if input.dim() > 2 or input.shape != target.shape:
        raise ArgumentError(
            "expected an input and a target of one shape, [n, classes] or [classes]"
        )
    if input.dim() == 0:
        input, target = input.reshape(1), target.reshape(1)
    ended = (target < 0).cumsum(-1) > 0
    own_scores = input.gather(-1, target.masked_fill(ended, 0)).unsqueeze(-1)
    classes = arange(input.size(-1), device=input.device)
    is_target = (target.masked_fill(ended, -1).unsqueeze(-1) == classes).any(-2, keepdim=True)
    hinges = (1 - own_scores + input.unsqueeze(-2)).relu()
    hinges = hinges.masked_fill(ended.unsqueeze(-1) | is_target, 0)
    return _reduce(hinges.sum(-2).mean(-1), reduction)


@public
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """max(0, margin + the anchor's p-norm distance to the positive - that to the negative)."""
    reduction = chosen(size_average, reduce, reduction)
    return OPS["triplet_margin_loss"](anchor, positive, negative, margin, p, eps, swap, reduction)


@public
def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """triplet_margin_loss with any distance."""
    if margin <= 0:
        raise ArgumentError(f"margin must be positive, not {margin}")
    if not anchor.dim() == positive.dim() == negative.dim():
        raise ArgumentError("anchor, positive and negative must have as many dimensions")
    distance = OPS["pairwise_distance"] if distance_function is None else distance_function
    near, far = distance(anchor, positive), distance(anchor, negative)
    if swap:
        far = far.minimum(distance(positive, negative))
    return _reduce((margin + near - far).clamp(min=0), reduction)
