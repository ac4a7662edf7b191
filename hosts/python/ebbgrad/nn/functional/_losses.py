"""Losses."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable
from typing import Any

from ... import _types
from ..._creation import arange, as_tensor
from ..._ops import OPS, public
from ..._tensor import Tensor
from ..._types import ArgumentError
from .._reduction import chosen

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cosine_embedding_loss",
    "cross_entropy",
    "ctc_loss",
    "gaussian_nll_loss",
    "hinge_embedding_loss",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "linear_cross_entropy",
    "margin_ranking_loss",
    "mse_loss",
    "multi_margin_loss",
    "multilabel_margin_loss",
    "multilabel_soft_margin_loss",
    "nll_loss",
    "poisson_nll_loss",
    "smooth_l1_loss",
    "soft_margin_loss",
    "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
]


def _reduce(losses: Tensor, reduction: str) -> Tensor:
    if reduction not in ("none", "mean", "sum"):
        raise ArgumentError(f"reduction must be 'none', 'mean' or 'sum', not {reduction!r}")
    return losses if reduction == "none" else losses.mean() if reduction == "mean" else losses.sum()


def _beside_target(loss: str, input: Tensor, target: Tensor) -> Tensor:
    """The op refuses a target that enlarges its input. PyTorch warns, and broadcasts both."""
    if not isinstance(input, Tensor) or not isinstance(target, Tensor):
        return input
    own, other = input._sizes, target._sizes
    pairs = list(itertools.zip_longest(own[::-1], other[::-1], fillvalue=1))
    if own == other or any(a != b and 1 not in (a, b) for a, b in pairs):
        return input
    enlarges = any(a == 1 != b for a, b in pairs)
    how = "both are" if enlarges and any(b == 1 != a for a, b in pairs) else "one is"
    warnings.warn(
        f"{loss}: the input is {list(own)} and the target is {list(other)}, so {how} broadcast: "
        "give them one shape",
        stacklevel=3,
    )
    return input + OPS["zeros_like"](target).to(input.dtype) if enlarges else input


@public
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """-log softmax(input)[target], for a target of class numbers or of probabilities."""
    reduction = chosen(size_average, reduce, reduction)
    return OPS["cross_entropy"](input, target, weight, ignore_index, reduction, label_smoothing)


@public
def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: Any = None,
) -> Tensor:
    """cross_entropy of linear. For class numbers and a weight of [classes, in], it never holds all
    of the logits. It chooses its own chunks, whatever `options` says."""
    ignored = -100 if ignore_index is None else ignore_index
    if linear_weight.dim() > 2 or target.is_floating_point():
        bias = None if linear_bias is None else linear_bias.flatten()
        logits = OPS["linear"](input, linear_weight.flatten(0, -2), bias)
        logits = logits.unflatten(-1, linear_weight.shape[:-1])
        return OPS["cross_entropy"](logits, target, weight, ignored, reduction, label_smoothing)
    return OPS["linear_cross_entropy"](
        input, linear_weight, target, linear_bias, weight, ignored, label_smoothing, reduction
    )


@public
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """-input[target], for log-probabilities [n, classes, ...]."""
    reduction = chosen(size_average, reduce, reduction)
    return OPS["nll_loss"](input, target, weight, ignore_index, reduction)


@public
def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """Half the squared error up to delta, and linear beyond."""
    input = _beside_target("huber_loss", input, target)
    return OPS["huber_loss"](input, target, reduction, delta, weight)


@public
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared error."""
    reduction = chosen(size_average, reduce, reduction)
    input = _beside_target("mse_loss", input, target)
    return OPS["mse_loss"](input, target, reduction, weight)


@public
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The absolute error."""
    reduction = chosen(size_average, reduce, reduction)
    input = _beside_target("l1_loss", input, target)
    return OPS["l1_loss"](input, target, reduction, weight)


@public
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """The absolute error, made quadratic below beta."""
    reduction = chosen(size_average, reduce, reduction)
    input = _beside_target("smooth_l1_loss", input, target)
    return OPS["smooth_l1_loss"](input, target, reduction, beta)


@public
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The cross-entropy of probabilities against targets from 0 to 1."""
    reduction = chosen(size_average, reduce, reduction)
    return OPS["binary_cross_entropy"](input, target, weight, reduction)


@public
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """binary_cross_entropy of sigmoid(input), computed without overflow."""
    reduction = chosen(size_average, reduce, reduction)
    return OPS["binary_cross_entropy_with_logits"](input, target, weight, pos_weight, reduction)


@public
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """target * (log(target) - input). The reduction "batchmean" gives the KL divergence."""
    reduction = chosen(size_average, reduce, reduction)
    return OPS["kl_div"](input, target, reduction, log_target)


@public
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The negative log-likelihood of counts, for Poisson rates or their logarithms."""
    reduction = chosen(size_average, reduce, reduction)
    return OPS["poisson_nll_loss"](input, target, log_input, full, eps, reduction)


@public
def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """The negative log-likelihood of targets, for normal means and variances."""
    if not isinstance(var, Tensor):
        var = input.new_full((), var).expand_as(input)
    return OPS["gaussian_nll_loss"](input, target, var, full, eps, reduction)


@public
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Connectionist temporal classification, for log_probs of [steps, batch, classes]."""
    lengths = [as_tensor(x, dtype=_types.int64).flatten() for x in (input_lengths, target_lengths)]
    if log_probs.dim() != 2:
        return OPS["ctc_loss"](log_probs, targets, *lengths, blank, reduction, zero_infinity)
    batch = (log_probs.unsqueeze(1), targets.reshape(1, targets.numel()))
    return OPS["ctc_loss"](*batch, *lengths, blank, reduction, zero_infinity).reshape(())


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
