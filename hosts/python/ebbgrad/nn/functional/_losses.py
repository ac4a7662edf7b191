"""Losses of regression, classification and likelihood."""

from __future__ import annotations

import itertools
import warnings
from typing import Any

from ... import _types
from ..._creation import as_tensor
from ..._ops import OPS, public
from ..._tensor import Tensor
from .._reduction import chosen

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "ctc_loss",
    "gaussian_nll_loss",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "linear_cross_entropy",
    "mse_loss",
    "nll_loss",
    "poisson_nll_loss",
    "smooth_l1_loss",
]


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
    if reduction != "batchmean":
        return OPS["kl_div"](input, target, reduction, log_target)
    total = OPS["kl_div"](input, target, "sum", log_target)
    return total / input.size(0) if input.dim() else total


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
    if var.shape != input.shape and var.shape == input.shape[:-1]:  # one for each vector
        var = var.unsqueeze(-1)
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
