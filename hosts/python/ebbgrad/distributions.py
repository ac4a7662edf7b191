"""The distributions that policies and variational models draw from."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ._creation import as_tensor, randn
from ._ops import OPS
from ._symbolic import is_capturing
from ._tensor import Tensor
from ._types import Size, finfo, float32
from .autograd import no_grad

__all__ = ["Categorical", "Normal"]


def _require(condition: Tensor, complaint: str) -> None:
    if not is_capturing() and not condition.all():  # a capture cannot look
        raise ValueError(complaint)


class Categorical:
    def __init__(self, probs: Tensor | None = None, logits: Tensor | None = None) -> None:
        if probs is not None and logits is None and probs.dim():
            self.probs = probs / probs.sum(-1, keepdim=True)
            margin = finfo(probs.dtype).eps
            self.logits = self.probs.clamp(margin, 1 - margin).log()
        elif logits is not None and probs is None and logits.dim():
            self.logits = logits - logits.logsumexp(-1, keepdim=True)
            self.probs = self.logits.softmax(-1)
        else:
            raise ValueError("give either probs or logits, with at least one dimension")
        _require(self.probs >= 0, "probs must be numbers from 0 on, and logits must not be NaN")
        self.batch_shape = self.probs.shape[:-1]

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        rows = self.probs.reshape(-1, self.probs.shape[-1])
        draws = OPS["multinomial"](rows, math.prod(sample_shape), True)
        return draws.transpose(0, 1).reshape((*sample_shape, *self.batch_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        _require((value == value.long()) & (value >= 0), "a class must be a whole number from 0 on")
        places = value.long()[..., None] + self.logits[..., :1].long().zeros_like()
        logits = self.logits.expand(*places.shape[:-1], -1)
        return logits.gather(-1, places).squeeze(-1)

    def entropy(self) -> Tensor:
        # A class that is masked out has a logit of minus infinity, and must add nothing.
        return -(self.logits.clamp(min=finfo(self.logits.dtype).min) * self.probs).sum(-1)


class Normal:
    def __init__(self, loc: Tensor | float, scale: Tensor | float) -> None:
        dtype = next((x.dtype for x in (loc, scale) if isinstance(x, Tensor)), float32)
        if not dtype.is_floating_point:
            raise RuntimeError(f"Normal needs floating tensors, not {dtype}")
        loc, scale = (x if isinstance(x, Tensor) else as_tensor(x, dtype) for x in (loc, scale))
        _require(~loc.isnan() & (scale > 0), "the scale must be positive, and loc must not be NaN")
        self.batch_shape: Size = (loc.detach() + scale.detach()).shape
        self.loc, self.scale = loc.expand(self.batch_shape), scale.expand(self.batch_shape)
        self.mean, self.stddev = self.loc, self.scale

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = randn((*sample_shape, *self.batch_shape), dtype=self.loc.dtype)
        return self.loc + noise * self.scale

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        with no_grad():
            return self.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        distance = (value - self.loc) / self.scale
        return -(distance**2) / 2 - self.scale.log() - math.log(2 * math.pi) / 2

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + math.log(2 * math.pi)) / 2
