"""Sequences of several lengths."""

from __future__ import annotations

from collections.abc import Iterable

from ..._ops import OPS
from ..._tensor import Tensor
from .. import functional

__all__ = ["pad_sequence"]


def pad_sequence(
    sequences: Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    if padding_side not in ("left", "right"):
        raise RuntimeError(f"padding_side must be 'left' or 'right', not {padding_side!r}")
    if not (sequences := list(sequences)):
        raise RuntimeError("received an empty list of sequences")
    longest, padded = max(map(len, sequences)), []
    for x in sequences:
        ends = (0, longest - len(x)) if padding_side == "right" else (longest - len(x), 0)
        padded.append(functional.pad(x, (0, 0) * (x.dim() - 1) + ends, value=padding_value))
    return OPS["stack"](padded, 0 if batch_first else 1)
