"""Distances between vectors, as modules."""

from __future__ import annotations

from .._tensor import Tensor
from . import functional
from .layer import Configured, from_fields


@from_fields
class CosineSimilarity(Configured):
    """The cosine of the angle between vectors along dim."""

    dim: int = 1
    eps: float = 1e-8

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return functional.cosine_similarity(x1, x2, self.dim, self.eps)


class PairwiseDistance(Configured):
    """The p-norm of x1 - x2 + eps along the last dimension."""

    _shown = ("norm", "eps", "keepdim")

    def __init__(self, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> None:
        super().__init__()
        self.norm, self.eps, self.keepdim = p, eps, keepdim

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return functional.pairwise_distance(x1, x2, self.norm, self.eps, self.keepdim)
