"""Copies nested values between real PyTorch and ebbgrad, and compares them."""

import numpy as np
import torch

import ebbgrad


class Unsupported(Exception):
    """A value, such as a sparse tensor, that ebbgrad has no counterpart of."""


def mapped(function, value):
    """Applies a function to whatever is in tuples, lists, dicts and slices."""
    if isinstance(value, dict):
        return {key: mapped(function, item) for key, item in value.items()}
    if isinstance(value, slice):
        return slice(*mapped(function, (value.start, value.stop, value.step)))
    if isinstance(value, (tuple, list)) and not isinstance(value, (torch.Size, ebbgrad.Size)):
        return (list if isinstance(value, list) else tuple)(mapped(function, x) for x in value)
    return function(value)


def leaves(value):
    found = []
    mapped(found.append, value)
    return found


def _named_alike(library, value):
    name = str(value).rpartition(".")[2]
    if library is ebbgrad and isinstance(value, torch.dtype) and name not in ebbgrad._types.DTYPES:
        raise Unsupported(name)
    if not hasattr(library, name):
        raise Unsupported(name)
    return getattr(library, name)


def _our_tensor(x):
    if x.layout is not torch.strided:
        raise Unsupported(str(x.layout))
    dtype = _named_alike(ebbgrad, x.dtype)
    whole = torch.empty(0, dtype=torch.uint8).set_(x.detach().resolve_neg().untyped_storage())
    storage = ebbgrad._core.from_bytes(whole.numpy().tobytes(), dtype)
    offset = x.storage_offset() if x.numel() else 0
    copy = ebbgrad._core.alias(storage, tuple(x.shape), x.stride(), offset)
    return copy.requires_grad_(x.requires_grad)


def to_ours(value, memo=None):
    """Each tensor becomes a leaf with the same strides, over a copy of its whole storage. `memo`
    gets each tensor and its copy, by the tensor's id."""
    memo = {} if memo is None else memo

    def convert(item):
        if isinstance(item, torch.Tensor):
            if id(item) not in memo:
                memo[id(item)] = item, _our_tensor(item)
            return memo[id(item)][1]
        if isinstance(item, (torch.dtype, torch.layout, torch.memory_format)):
            return _named_alike(ebbgrad, item)
        if isinstance(item, torch.nn.PairwiseDistance):  # a loss takes one as an argument
            return ebbgrad.nn.PairwiseDistance(item.norm, item.eps, item.keepdim)
        if isinstance(item, torch.device):
            return ebbgrad.device(str(item))
        return ebbgrad.Size(item) if isinstance(item, torch.Size) else item

    return mapped(convert, value)


def to_torch(value):
    """Each tensor becomes a contiguous copy with no history."""

    def convert(item):
        if isinstance(item, ebbgrad.Tensor):
            plain = item.detach().float() if item.dtype is ebbgrad.bfloat16 else item.detach()
            return torch.from_numpy(np.array(plain.numpy())).to(_named_alike(torch, item.dtype))
        if isinstance(item, ebbgrad.dtype):
            return _named_alike(torch, item)
        return torch.Size(item) if isinstance(item, ebbgrad.Size) else item

    return mapped(convert, value)


TOLERANCES = {torch.float64: 1e-8, torch.float32: 5e-5, torch.float16: 4e-3, torch.bfloat16: 2e-2}


def _tensor_difference(want, got, tolerance):
    if (want.dtype, want.shape) != (got.dtype, got.shape):
        return f"is {got.dtype} {list(got.shape)}, not {want.dtype} {list(want.shape)}"
    if want.is_floating_point():
        limit = tolerance or TOLERANCES[want.dtype]
        want, got = want.detach().double(), got.double()
        # A sum that cancels keeps the rounding error of its terms, which its neighbours suggest.
        sizes = want[want.isfinite()].abs()
        typical = max(1, sizes.median().item()) if len(sizes) else 1
        wrong = ~torch.isclose(got, want, limit, limit * typical, equal_nan=True)
    else:
        wrong = want != got
    if not wrong.any():
        return None
    place = tuple(wrong.nonzero()[0].tolist())
    return f"at {place} is {got[place].item()}, not {want[place].item()}"


def difference(expected, actual, tolerance=None):
    """What is wrong with ebbgrad's values, given PyTorch's, or None."""
    expected, actual = leaves(expected), leaves(to_torch(actual))
    if len(expected) != len(actual):
        return f"{len(actual)} results, not {len(expected)}"
    for number, (want, got) in enumerate(zip(expected, actual, strict=True)):
        if isinstance(want, torch.Tensor) and isinstance(got, torch.Tensor):
            if text := _tensor_difference(want, got, tolerance):
                return f"result {number} {text}"
        elif type(want) is not type(got) or want != got:
            return f"result {number} is {got!r}, not {want!r}"
    return None
