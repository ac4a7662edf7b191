"""Sequences of several lengths."""

from __future__ import annotations

from collections.abc import Iterable

from ..._ops import OPS
from ..._tensor import Tensor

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
    return OPS["pad_sequence"](sequences, padding_value, bool(batch_first), padding_side)
