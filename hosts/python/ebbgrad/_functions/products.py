"""Products of matrices, and the older names of linalg's functions."""

from __future__ import annotations

import string
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .. import _creation, return_types
from .._ops import OPS, is_tensor, several, sizes_from
from .listing import add_in_place, function, offered

if TYPE_CHECKING:
    from .._tensor import Tensor


def _product(name: str, rank: int, input: Tensor, other: Tensor) -> Tensor:
    if input.dim() != rank or other.dim() != rank or input._sizes[:-2] != other._sizes[:-2]:
        raise RuntimeError(f"{name}() cannot multiply {list(input.shape)} and {list(other.shape)}")
    return OPS["matmul"](input, other)


@offered
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """The inner product of two vectors."""
    return _product("dot", 1, input, tensor)


@offered
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices."""
    return _product("mm", 2, input, mat2)


@offered
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The products of two batches of as many matrices."""
    return _product("bmm", 3, input, mat2)


@offered
def mv(input: Tensor, vec: Tensor) -> Tensor:
    """The product of a matrix and a vector."""
    if (input.dim(), vec.dim()) != (2, 1):
        raise RuntimeError(f"mv() cannot multiply {list(input.shape)} and {list(vec.shape)}")
    return OPS["matmul"](input, vec)


@offered
def addr(input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * input + alpha * outer(vec1, vec2)."""
    return OPS["addmm"](input, vec1[:, None], vec2[None], beta, alpha)


@offered
def addbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    """beta * input + alpha * the sum of a batch of products."""
    if batch1.size(0) != batch2.size(0):
        raise RuntimeError(
            f"addbmm() cannot multiply {list(batch1.shape)} and {list(batch2.shape)}"
        )
    return OPS["addmm"](input, batch1.transpose(0, 1).flatten(1), batch2.flatten(0, 1), beta, alpha)


add_in_place("addr", addr)
add_in_place("addbmm", addbmm)


@offered
def inner(input: Tensor, other: Tensor) -> Tensor:
    """The sum of products over the last dimension of each."""
    if not (input.dim() and other.dim()):
        return input * other
    if input._sizes[-1] != other._sizes[-1]:
        raise RuntimeError(f"inner() cannot multiply {list(input.shape)} and {list(other.shape)}")
    return OPS["tensordot"](input, other, -1, -1)


@function
def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Tensor:
    """The sum of products over a's last and b's first dimensions, or over two lists of them."""
    if is_tensor(dims):
        dims = dims.item() if dims._sizes in ((), (1,)) else dims.tolist()
    if not isinstance(dims, Sequence):
        if dims < 0:
            raise RuntimeError(f"tensordot() cannot sum over {dims} dimensions")
        dims = list(range(-dims, 0)), list(range(dims))
    return OPS["tensordot"](a, b, *dims)


def _as_letters(subscripts: Sequence[Any]) -> str:
    letters = string.ascii_uppercase + string.ascii_lowercase
    return "".join("..." if label is Ellipsis else letters[label] for label in subscripts)


@function
def einsum(equation: Any, *operands: Any) -> Tensor:
    """The sum of products that an equation such as "bij,bjk->bik" describes. Or each operand is
    followed by a list of numbers for its subscripts, and the last by the result's."""
    if isinstance(equation, str):
        return OPS["einsum"](sizes_from(operands), equation)
    given = (equation, *operands)
    result = "->" + _as_letters(given[-1]) if len(given) % 2 else ""
    return OPS["einsum"](given[:-1:2], ",".join(map(_as_letters, given[1::2])) + result)


@offered
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """The cross products along dim, or along the first dimension of size 3."""
    if dim is None:
        dim = input._sizes.index(3) if 3 in input._sizes else -1
    return OPS["cross"](input, other, dim)


@function
def cdist(
    x1: Tensor,
    x2: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor:
    """The p-norm of the difference of each row of x1 and each of x2."""
    modes = {
        "use_mm_for_euclid_dist_if_necessary": max(x1._sizes[-2:-1], x2._sizes[-2:-1]) > (25,),
        "use_mm_for_euclid_dist": True,
        "donot_use_mm_for_euclid_dist": False,
    }
    if compute_mode not in modes:
        raise ValueError(f"{compute_mode} is not a valid value for compute_mode")
    return OPS["cdist"](x1, x2, p, modes[compute_mode])


@offered
def cholesky(input: Tensor, upper: bool = False) -> Tensor:
    return OPS["cholesky"](input.mT).mT if upper else OPS["cholesky"](input)


@offered
def cholesky_inverse(input: Tensor, upper: bool = False) -> Tensor:
    """A matrix's inverse, from its Cholesky factor."""
    identity = _creation.eye(input.size(-1), dtype=input.dtype, device=input.device)
    return OPS["cholesky_solve"](identity, input, upper)


@offered
def qr(input: Tensor, some: bool = True) -> return_types.linalg_qr:
    """linalg.qr, which is complete unless `some`."""
    return return_types.linalg_qr(*several("qr", input, not some))


@offered
def svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> return_types.svd:
    """linalg.svd with V in place of its transpose. Without compute_uv, U and V are zeros."""
    u, s, vh = several("svd", input, not (some and compute_uv))
    if not compute_uv:
        u, vh = u.zeros_like(), vh.zeros_like()
    return return_types.svd(u, s, vh.mT)


@function
def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """About the first q singular values and vectors of A - M, by the randomised subspace iteration
    of Halko et al. (2009)."""
    matrix = A if M is None else A - M
    basis = matrix @ _creation.randn(matrix.size(-1), q or 6, dtype=A.dtype, device=A.device)
    for _ in range(2 if niter is None else niter):
        basis = matrix @ qr(matrix.mT @ qr(basis).Q).Q
    basis = qr(basis).Q
    u, s, v = svd(basis.mT @ matrix)
    return basis @ u, s, v


@offered
def slogdet(input: Tensor) -> return_types.linalg_slogdet:
    return return_types.linalg_slogdet(*several("slogdet", input))


@offered
def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """The pseudoinverse. Singular values up to rcond times the greatest count as 0."""
    return OPS["pinv"](input, 0, rcond)
