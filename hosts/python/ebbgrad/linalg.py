"""Linear algebra. Factorisations take float32 and float64. All but a large float32 SVD are
computed in float64."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from . import _creation, _ops, _types, return_types
from ._functions import products
from ._functions.reductions import in_dtype, matrix_norm_over
from ._ops import OPS, public, several
from ._tensor import Tensor

__all__ = [
    "LinAlgError",
    "cholesky",
    "cholesky_ex",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eigh",
    "eigvalsh",
    "inv",
    "inv_ex",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "multi_dot",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "vecdot",
    "vector_norm",
]

Dtype = _types.dtype | None

matmul, det, cross, matrix_power = (OPS[x] for x in ("matmul", "det", "cross", "matrix_power"))
slogdet = products.slogdet


class LinAlgError(_types.ArgumentError):
    """A matrix is singular, or is not as a factorisation needs it."""


def _factor(op: Callable[..., Any], *args: Any) -> Any:
    try:
        return op(*args)
    except _types.ArgumentError as error:
        raise LinAlgError(*error.args) from None


@public
def vector_norm(
    x: Tensor, ord: float = 2, dim: Any = None, keepdim: bool = False, *, dtype: Dtype = None
) -> Tensor:
    return in_dtype("vector_norm", x, dtype, ord, dim, keepdim)


@public
def matrix_norm(
    A: Tensor, ord: Any = "fro", dim: Any = (-2, -1), keepdim: bool = False, *, dtype: Dtype = None
) -> Tensor:
    """Of order "fro", "nuc", 1, 2 or infinity, or their negatives."""
    return matrix_norm_over(A.to(dtype), ord, dim, keepdim)


@public
def norm(
    input: Tensor, ord: Any = None, dim: Any = None, keepdim: bool = False, *, dtype: Dtype = None
) -> Tensor:
    """A vector's norm over one dimension, or a matrix's over two."""
    dims = range(input.dim()) if dim is None else dim if isinstance(dim, Sequence) else [dim]
    if ord is None or (len(dims) == 1 and not isinstance(ord, str)):
        return vector_norm(input, 2 if ord is None else ord, dim, keepdim, dtype=dtype)
    return matrix_norm(input, ord, tuple(dims), keepdim, dtype=dtype)


@public
def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    return OPS["diagonal"](A, offset, dim1, dim2)


@public
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """The inner products along dim."""
    return (x * y).sum(dim)


@public
def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """The product of two or more matrices, from the left."""
    if len(tensors) < 2:
        raise RuntimeError(f"multi_dot() needs at least 2 tensors, and got {len(tensors)}")
    return functools.reduce(matmul, tensors)


@public
def inv(A: Tensor) -> Any:
    """The inverse of each square matrix."""
    return _factor(OPS["inverse"], A)


@public
def cholesky(A: Tensor, *, upper: bool = False) -> Any:
    return _factor(products.cholesky, A, upper)


def _with_info(
    function: Callable[[Tensor], Tensor], A: Tensor, checks: bool
) -> tuple[Tensor, Tensor]:
    try:
        return function(A), A.new_zeros(A.shape[:-2], dtype=_types.int32)
    except LinAlgError:
        if checks:
            raise
    if A.dim() == 2:
        return A.full_like(float("nan")), A.new_ones((), dtype=_types.int32)
    results, infos = zip(*(_with_info(function, matrix, False) for matrix in A), strict=True)
    return OPS["stack"](results), OPS["stack"](infos)


@public
def cholesky_ex(
    A: Tensor, *, upper: bool = False, check_errors: bool = False
) -> tuple[Tensor, Tensor]:
    """cholesky, and for each matrix 0; or NaN and 1 if it is not positive-definite."""
    return _with_info(functools.partial(cholesky, upper=upper), A, check_errors)


@public
def inv_ex(A: Tensor, *, check_errors: bool = False) -> tuple[Tensor, Tensor]:
    """inv, and for each matrix 0; or NaN and 1 if it is singular."""
    return _with_info(inv, A, check_errors)


def _are_vectors(A: Tensor, B: Tensor) -> bool:
    return B.dim() == 1 or B._sizes == A._sizes[:-1]


@public
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Any:
    """X with A @ X = B, or unless `left` with X @ A = B. B may hold vectors."""
    if not left:
        return _factor(OPS["solve"], A.mT, B.mT).mT
    if _are_vectors(A, B):
        return _factor(OPS["solve"], A, B.unsqueeze(-1)).squeeze(-1)
    return _factor(OPS["solve"], A, B)


@public
def solve_triangular(
    A: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    if left:
        return OPS["solve_triangular"](A, B, upper, unitriangular)
    return OPS["solve_triangular"](A.mT, B.mT, not upper, unitriangular).mT


@public
def qr(A: Tensor, mode: str = "reduced") -> return_types.linalg_qr:
    """A = Q @ R. The mode "complete" makes Q square, and "r" leaves it empty."""
    if mode not in ("reduced", "complete", "r"):
        raise _types.ArgumentError(f"qr() has no mode {mode!r}")
    q, r = several("qr", A, mode == "complete")
    return return_types.linalg_qr(A.new_empty(0) if mode == "r" else q, r)


@public
def svd(A: Tensor, full_matrices: bool = True, *, driver: None = None) -> return_types.linalg_svd:
    return return_types.linalg_svd(*_factor(OPS["svd"], A, full_matrices))


@public
def svdvals(A: Tensor, *, driver: None = None) -> Tensor:
    """The singular values, in descending order."""
    return svd(A, False).S


@public
def eigh(A: Tensor, UPLO: str = "L") -> return_types.linalg_eigh:
    if UPLO.upper() not in ("L", "U"):
        raise _types.ArgumentError(f'UPLO must be "L" or "U", not {UPLO!r}')
    return return_types.linalg_eigh(*_factor(OPS["eigh"], A, UPLO.upper() == "U"))


@public
def eigvalsh(A: Tensor, UPLO: str = "L") -> Tensor:
    """The eigenvalues of symmetric matrices, in ascending order."""
    return eigh(A, UPLO).eigenvalues


def _mirrored(A: Tensor, hermitian: bool) -> Tensor:
    """A matrix that is said to be symmetric is read from its lower triangle."""
    return A.tril() + A.tril(-1).mT if hermitian else A


@public
def pinv(
    A: Tensor, rcond: Any = None, hermitian: bool = False, *, atol: Any = None, rtol: Any = None
) -> Any:
    matrices = _mirrored(A, hermitian)
    if hermitian:  # whose gradient is symmetric
        matrices = matrices.detach() + (A - A.detach())
    return _factor(OPS["pinv"], matrices, atol, rtol if rcond is None else rcond)


@public
def matrix_rank(
    A: Tensor, tol: Any = None, hermitian: bool = False, *, atol: Any = None, rtol: Any = None
) -> Tensor:
    """How many singular values are above max(atol, rtol * the greatest)."""
    values = svdvals(_mirrored(A.detach(), hermitian))
    least = _creation.as_tensor(
        next((x for x in (tol, atol) if x is not None), 0), A.dtype, A.device
    )
    if rtol is None:
        rtol = (least <= 0).to(A.dtype) * (_types.finfo(A.dtype).eps * max(A.shape[-2:]))
    relative = _creation.as_tensor(rtol, A.dtype, A.device)[..., None] * values[..., :1]
    return OPS["sum"](values > relative.maximum(least[..., None]), -1)


@public
def cond(A: Tensor, p: Any = None) -> Tensor:
    """The condition number in a matrix norm, by default that of order 2."""
    if p not in (None, 2, -2):
        inverse, failed = inv_ex(A)
        return (matrix_norm(A, p) * matrix_norm(inverse, p)).masked_fill(failed > 0, float("inf"))
    values = svdvals(A)
    return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]


@public
def lstsq(
    A: Tensor, B: Tensor, rcond: Any = None, *, driver: str | None = None
) -> return_types.linalg_lstsq:
    """The least X that brings A @ X closest to B. As in PyTorch, the driver says which of the other
    results are empty."""
    sides = B.unsqueeze(-1) if _are_vectors(A, B) else B
    solution, ranks = pinv(A, rcond) @ sides, matrix_rank(A, rtol=rcond)
    is_fitted = (
        A.size(-2) > A.size(-1)
        and driver not in (None, "gelsy")
        and bool((ranks == A.size(-1)).all())
    )
    return return_types.linalg_lstsq(
        solution if sides is B else solution.squeeze(-1),
        (A @ solution - sides).square().sum(-2) if is_fitted else A.new_empty(0),
        ranks.new_empty(0) if driver == "gels" else ranks,
        svdvals(A.detach()) if driver in ("gelsd", "gelss") else A.new_empty(0),
    )


def __getattr__(name: str) -> Callable[..., Tensor]:
    return _ops.missing_attribute(__name__, name)
