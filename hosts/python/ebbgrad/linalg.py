"""Linear algebra."""

from __future__ import annotations

from typing import Any

from . import _types
from ._functions import in_dtype
from ._ops import OPS
from ._tensor import Tensor

__all__ = ["matmul", "norm", "vector_norm"]

matmul = OPS["matmul"]


def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Any = None,
    keepdim: bool = False,
    *,
    dtype: _types.dtype | None = None,
) -> Tensor:
    return in_dtype("vector_norm", x, dtype, ord, dim, keepdim)


def norm(
    input: Tensor,
    ord: Any = None,
    dim: Any = None,
    keepdim: bool = False,
    *,
    dtype: _types.dtype | None = None,
) -> Tensor:
    """A vector's norm, or a matrix's Frobenius norm."""
    count = input.dim() if dim is None else 1 if not isinstance(dim, (tuple, list)) else len(dim)
    if ord is None or (ord == "fro" and count == 2):
        ord = 2
    else:
        _types.refuse("norm", **{f"ord={ord!r} over {count} dimensions": count != 1})
    return vector_norm(input, ord, dim, keepdim, dtype=dtype)
