"""Sequences of several lengths, padded or packed."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from ... import _types
from ..._creation import arange, as_tensor
from ..._ops import OPS
from ..._tensor import Tensor

__all__ = [
    "PackedSequence",
    "invert_permutation",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


class _Packed(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_Packed):
    """Sequences without padding. `data` has the first step of each, the longest first, then the
    second step of each that has one, and so on; batch_sizes counts the sequences at each step."""

    def __new__(
        cls,
        data: Any,
        batch_sizes: Any = None,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> Self:
        if batch_sizes is None:  # one sequence of the fields, as code that maps over tuples gives
            return cls(*data)
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """The same sequences, with the data converted by Tensor.to."""
        data = self.data.to(*args, **kwargs)
        return self if data is self.data else self._replace(data=data)

    def cpu(self) -> Self:
        """The sequences on the CPU."""
        return self.to("cpu")

    def float(self) -> Self:
        """The sequences in float32."""
        return self.to(_types.float32)

    def double(self) -> Self:
        """The sequences in float64."""
        return self.to(_types.float64)

    def half(self) -> Self:
        """The sequences in float16."""
        return self.to(_types.float16)

    def long(self) -> Self:
        """The sequences in int64."""
        return self.to(_types.int64)

    def pin_memory(self) -> Self:
        """The sequences themselves: only a GPU needs pinned memory."""
        return self

    @property
    def is_cuda(self) -> bool:
        """False."""
        return False


def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    """The indices that undo a reordering."""
    return None if permutation is None else permutation.argsort()


def pad_sequence(
    sequences: Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Pads sequences to the longest one's length, and stacks them as [length, batch, ...]."""
    if padding_side not in ("left", "right"):
        raise RuntimeError(f"padding_side must be 'left' or 'right', not {padding_side!r}")
    if not (sequences := list(sequences)):
        raise RuntimeError("received an empty list of sequences")
    return OPS["pad_sequence"](sequences, padding_value, bool(batch_first), padding_side)


def unpad_sequence(
    padded_sequences: Tensor, lengths: Any, batch_first: bool = False
) -> list[Tensor]:
    """The inverse of pad_sequence."""
    rows = padded_sequences.unbind(0 if batch_first else 1)
    return [row[: int(length)] for row, length in zip(rows, lengths, strict=True)]


def pack_padded_sequence(
    input: Tensor, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Packs [length, batch, ...]. With enforce_sorted the longest sequence must come first."""
    input = input.transpose(0, 1) if batch_first else input
    lengths = as_tensor(lengths, dtype=_types.int64)
    if lengths.shape != (input.size(1),) or not len(lengths):
        raise RuntimeError(f"lengths is {list(lengths.shape)}, for a batch of {input.size(1)}")
    descending, order = lengths.sort(descending=True, stable=True)
    longest = int(descending[0])
    if descending[-1] < 1 or longest > len(input):
        raise RuntimeError(f"each length must be from 1 to {len(input)}")
    if enforce_sorted and not descending.equal(lengths):
        raise RuntimeError("the lengths must be sorted, longest first, unless enforce_sorted=False")
    present = arange(longest).unsqueeze(1) < descending
    steps, ranks = present.nonzero().unbind(1)
    return PackedSequence(
        input[steps, order[ranks]], present.sum(1), None if enforce_sorted else order
    )


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The inverse of pack_padded_sequence: the padded sequences, and their lengths."""
    data, batch_sizes, _, inverse = sequence
    length, batch = len(batch_sizes) if total_length is None else total_length, int(batch_sizes[0])
    if length < len(batch_sizes):
        raise ValueError(f"total_length is {length}, and a sequence has {len(batch_sizes)} steps")
    present = arange(batch) < batch_sizes.unsqueeze(1)
    steps, rows = present.nonzero().unbind(1)
    lengths = present.sum(0)
    if inverse is not None:
        rows, lengths = inverse.argsort()[rows], lengths[inverse]
    padded = data.new_full((length, batch, *data.shape[1:]), padding_value)
    padded[steps, rows] = data
    return padded.transpose(0, 1) if batch_first else padded, lengths


def pack_sequence(sequences: list[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Packs a list of sequences."""
    lengths = [len(x) for x in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """The inverse of pack_sequence."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
