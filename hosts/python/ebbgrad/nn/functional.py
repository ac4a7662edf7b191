"""Every registered op, and PyTorch's arguments for those that have more than the op does."""

from __future__ import annotations

import builtins
import inspect
import itertools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from .. import _ops, _types
from .._ops import OPS, several
from .._tensor import Tensor
from .._types import refuse
from ..autograd import no_grad


def _with_inplace(name: str) -> Callable[..., Tensor]:
    """An op and its in-place form as one function, whose last argument is PyTorch's `inplace`."""
    op, in_place, signature = OPS[name], OPS[name + "_"], inspect.signature(OPS[name])
    count = len(signature.parameters)

    def function(*args: Any, inplace: bool = False, **kwargs: Any) -> Tensor:
        if len(args) == count + 1:
            args, inplace = args[:-1], args[-1]
        return (in_place if inplace else op)(*args, **kwargs)

    last = inspect.Parameter("inplace", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=False)
    vars(function)["__signature__"] = inspect.Signature([*signature.parameters.values(), last])
    function.__name__ = function.__qualname__ = name
    function.__doc__ = op.__doc__
    return function


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    result = OPS["dropout"](input, p, bool(training))
    if not inplace:
        return result
    return input.copy_(result) if training and p > 0 else input


def _softmax_dim(input: Tensor, dim: int | None) -> int:
    return dim if dim is not None else 0 if input.dim() in (0, 1, 3) else 1


def softmax(input: Tensor, dim: int | None = None, *, dtype: _types.dtype | None = None) -> Tensor:
    return input.softmax(_softmax_dim(input, dim), dtype)


def log_softmax(
    input: Tensor, dim: int | None = None, *, dtype: _types.dtype | None = None
) -> Tensor:
    return input.log_softmax(_softmax_dim(input, dim), dtype)


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    refuse("embedding", sparse=sparse)
    if max_norm is not None:
        with no_grad():
            rows = OPS["embedding"](input, weight)
            norms = rows.norm(norm_type, -1, keepdim=True)
            weight[input] = rows.where(norms <= max_norm, rows * (max_norm / (norms + 1e-7)))
    return OPS["embedding"](input, weight, padding_idx, scale_grad_by_freq)


def _convolve(
    op: str,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    if not isinstance(padding, str):
        return OPS[op](input, weight, bias, stride, padding, dilation, groups)
    if padding not in ("same", "valid"):
        raise _types.ArgumentError(f"padding must be 'same', 'valid' or numbers, not {padding!r}")
    return OPS[op](input, weight, bias, stride, 0, dilation, groups, padding == "same")


def conv1d(input: Tensor, weight: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return _convolve("conv1d", input, weight, *args, **kwargs)


def conv2d(input: Tensor, weight: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return _convolve("conv2d", input, weight, *args, **kwargs)


def _single(value: Any) -> Any:
    return value[0] if isinstance(value, Sequence) and len(value) == 1 else value


def max_pool1d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    if not return_indices:
        return OPS["max_pool1d"](input, kernel_size, stride, padding, dilation, ceil_mode)
    pairs = (
        (1, _single(kernel_size)),
        (1, _single(stride or kernel_size)),
        (0, _single(padding)),
        (1, _single(dilation)),
    )
    return tuple(
        x.squeeze(-2)
        for x in several("max_pool2d_with_indices", input.unsqueeze(-2), *pairs, ceil_mode)
    )


def max_pool2d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    op = "max_pool2d_with_indices" if return_indices else "max_pool2d"
    return OPS[op](input, kernel_size, stride, padding, dilation, ceil_mode)


def avg_pool2d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    if divisor_override == 0:  # which the op would take for none
        raise _types.ArgumentError("avg_pool2d: divisor_override must not be 0")
    options = (stride, padding, ceil_mode, count_include_pad, divisor_override)
    return OPS["avg_pool2d"](input, kernel_size, *options)


def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> Tensor:
    if isinstance(output_size, Sequence) and None in output_size:
        output_size = [
            own if size is None else size
            for size, own in zip(output_size, input.shape[-2:], strict=True)
        ]
    return OPS["adaptive_avg_pool2d"](input, output_size)


def _per_axis(name: str, value: Any, count: int) -> list[Any]:
    values = list(value) if isinstance(value, Sequence) else [value] * count
    if len(values) != count:
        raise ValueError(f"{name} has {len(values)} numbers, and the input has {count} axes")
    return values


def interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    axes = input.dim() - 2
    known = ("nearest", "nearest-exact", "linear" if axes == 1 else "bilinear")
    refuse(
        "interpolate",
        antialias=antialias,
        **{f"mode {mode!r} on {axes} axes": axes not in (1, 2) or mode not in known},
    )
    if (size is None) == (scale_factor is None) or (
        align_corners is not None and "nearest" in mode
    ):
        raise ValueError("give size or scale_factor, and align_corners only with a linear mode")
    scales = [0.0] * axes if scale_factor is None else _per_axis("scale_factor", scale_factor, axes)
    if recompute_scale_factor and size is None:
        size = [math.floor(own * scale) for own, scale in zip(input.shape[2:], scales, strict=True)]
        scales = [0.0] * axes
    sizes = [] if size is None else _per_axis("size", size, axes)
    if axes == 2:
        return OPS["interpolate"](input, sizes, *scales, mode, align_corners)
    line = (sizes and [1, *sizes], 0 if sizes else 1, *scales, mode.replace("linear", "bilinear"))
    return OPS["interpolate"](input.unsqueeze(2), *line, align_corners).squeeze(2)


def _refuse_old_reductions(function: str, size_average: Any, reduce: Any) -> None:
    refuse(function, size_average=size_average is not None, reduce=reduce is not None)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: None = None,
    ignore_index: int = -100,
    reduce: None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    _refuse_old_reductions("cross_entropy", size_average, reduce)
    return OPS["cross_entropy"](input, target, weight, ignore_index, reduction, label_smoothing)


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
) -> Tensor:
    """cross_entropy of linear, for class numbers. It never holds all of the logits."""
    ignored = -100 if ignore_index is None else ignore_index
    return OPS["linear_cross_entropy"](
        input, linear_weight, target, linear_bias, weight, ignored, label_smoothing, reduction
    )


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: None = None,
    ignore_index: int = -100,
    reduce: None = None,
    reduction: str = "mean",
) -> Tensor:
    _refuse_old_reductions("nll_loss", size_average, reduce)
    return OPS["nll_loss"](input, target, weight, ignore_index, reduction)


def _beside_target(loss: str, input: Tensor, target: Tensor) -> Tensor:
    """The op refuses a target that enlarges its input. PyTorch warns, and broadcasts both."""
    if not isinstance(input, Tensor) or not isinstance(target, Tensor):
        return input
    own, other = input._sizes, target._sizes
    pairs = list(itertools.zip_longest(own[::-1], other[::-1], fillvalue=1))
    if own == other or builtins.any(a != b and 1 not in (a, b) for a, b in pairs):
        return input
    enlarges = builtins.any(a == 1 != b for a, b in pairs)
    how = "both are" if enlarges and builtins.any(b == 1 != a for a, b in pairs) else "one is"
    warnings.warn(
        f"{loss}: the input is {list(own)} and the target is {list(other)}, so {how} broadcast: "
        "give them one shape",
        stacklevel=3,
    )
    return input + OPS["zeros_like"](target).to(input.dtype) if enlarges else input


def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    input = _beside_target("huber_loss", input, target)
    return OPS["huber_loss"](input, target, reduction, delta, weight)


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: None = None,
    reduce: None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    _refuse_old_reductions("mse_loss", size_average, reduce)
    return OPS["mse_loss"](_beside_target("mse_loss", input, target), target, reduction, weight)


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: None = None,
    reduce: None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    _refuse_old_reductions("l1_loss", size_average, reduce)
    return OPS["l1_loss"](_beside_target("l1_loss", input, target), target, reduction, weight)


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: None = None,
    reduce: None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    _refuse_old_reductions("smooth_l1_loss", size_average, reduce)
    return OPS["smooth_l1_loss"](
        _beside_target("smooth_l1_loss", input, target), target, reduction, beta
    )


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: None = None,
    reduce: None = None,
    reduction: str = "mean",
) -> Tensor:
    _refuse_old_reductions("binary_cross_entropy", size_average, reduce)
    return OPS["binary_cross_entropy"](input, target, weight, reduction)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: None = None,
    reduce: None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    _refuse_old_reductions("binary_cross_entropy_with_logits", size_average, reduce)
    return OPS["binary_cross_entropy_with_logits"](input, target, weight, pos_weight, reduction)


for _name, _op in OPS.items():
    globals().setdefault(_name, _with_inplace(_name) if _name + "_" in OPS else _op)


def __getattr__(name: str) -> Callable[..., Tensor]:
    return _ops.missing_attribute(__name__, name)
