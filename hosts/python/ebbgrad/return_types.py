"""The named tuples that functions with several results give."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ._tensor import Tensor


class ValuesAndIndices(NamedTuple):
    """Elements, and where they were."""

    values: Tensor
    indices: Tensor


class aminmax(NamedTuple):
    """The least and the greatest."""

    min: Tensor
    max: Tensor


class linalg_qr(NamedTuple):
    """x = Q @ R."""

    Q: Tensor
    R: Tensor


class linalg_svd(NamedTuple):
    """x = U @ diag(S) @ Vh."""

    U: Tensor
    S: Tensor
    Vh: Tensor


class svd(NamedTuple):
    """x = U @ diag(S) @ V^T."""

    U: Tensor
    S: Tensor
    V: Tensor


class linalg_eigh(NamedTuple):
    """The eigenvectors are columns."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class linalg_slogdet(NamedTuple):
    """The determinant is sign * exp(logabsdet)."""

    sign: Tensor
    logabsdet: Tensor


class linalg_lstsq(NamedTuple):
    """A least-squares solution, and what is known of the matrix."""

    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


max = min = sort = topk = median = kthvalue = cummax = cummin = ValuesAndIndices
