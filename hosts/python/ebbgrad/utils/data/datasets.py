"""Data sets, and ways to join and split them."""

from __future__ import annotations

import bisect
import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from ..._creation import randperm
from ..._tensor import Tensor
from ...random import Generator, default_generator

Example = TypeVar("Example", covariant=True)


class Dataset(Generic[Example]):
    """Examples by index. A subclass may add `__getitems__(indices)`, to fetch a batch at once."""

    def __getitem__(self, index: Any) -> Example:
        raise NotImplementedError(f"{type(self).__name__} does not define __getitem__")

    def __add__(self, other: Dataset[Example]) -> Dataset[Example]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[Example], Iterable[Example]):
    """A stream of examples. Every worker iterates over its own copy: see get_worker_info."""

    def __add__(self, other: Dataset[Example]) -> Dataset[Example]:
        return ChainDataset([self, other])


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Example i is row i of each tensor."""

    def __init__(self, *tensors: Tensor) -> None:
        if len(set(map(len, tensors))) != 1:
            raise ValueError("a TensorDataset needs tensors of one length")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(x[index] for x in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


def fetch_examples(dataset: Any, indices: Any) -> Any:
    """The examples of one batch, not yet collated."""
    at_once = getattr(dataset, "__getitems__", None)
    return at_once(indices) if at_once else [dataset[index] for index in indices]


class StackDataset(Dataset[Any]):
    """Example i is a tuple of each data set's example i, or a dict if they are given by keyword."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if bool(args) == bool(kwargs):
            raise ValueError("a StackDataset takes data sets either by position or by keyword")
        self.datasets: Any = args or kwargs
        if len(set(map(len, self._parts()))) != 1:
            raise ValueError("a StackDataset needs data sets of one length")

    def _parts(self) -> list[Any]:
        return list(self.datasets.values() if isinstance(self.datasets, dict) else self.datasets)

    def _join(self, fields: Iterable[Any]) -> Any:
        if isinstance(self.datasets, dict):
            return dict(zip(self.datasets, fields, strict=True))
        return tuple(fields)

    def __getitem__(self, index: Any) -> Any:
        return self._join([part[index] for part in self._parts()])

    def __getitems__(self, indices: list[Any]) -> list[Any]:
        if type(self).__getitem__ is not StackDataset.__getitem__:
            return [self[index] for index in indices]
        columns = [fetch_examples(part, indices) for part in self._parts()]
        if any(len(column) != len(indices) for column in columns):
            raise ValueError(f"a part's __getitems__ did not give {len(indices)} examples")
        return [self._join(fields) for fields in zip(*columns, strict=True)]

    def __len__(self) -> int:
        return len(self._parts()[0])


class ConcatDataset(Dataset[Example]):
    """Data sets with indices, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets:
            raise ValueError("a ConcatDataset needs at least one data set")
        if any(isinstance(part, IterableDataset) for part in self.datasets):
            raise ValueError("an IterableDataset has no indices: use ChainDataset")
        self.cumulative_sizes = self.cumsum(self.datasets)

    @staticmethod
    def cumsum(sequence: Iterable[Any]) -> list[int]:
        """The running total of the lengths."""
        return list(itertools.accumulate(map(len, sequence)))

    def __getitem__(self, idx: Any) -> Example:
        if idx < -len(self):
            raise ValueError(f"index {idx} is before the first of {len(self)} examples")
        index = idx + len(self) if idx < 0 else idx
        part = bisect.bisect(self.cumulative_sizes, index)
        first = self.cumulative_sizes[part - 1] if part else 0
        example: Example = self.datasets[part][index - first]
        return example

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[Any]):
    """Streams, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = datasets

    def _parts(self) -> Iterator[Any]:
        for part in self.datasets:
            if not isinstance(part, IterableDataset):
                raise ValueError(f"{type(part).__name__} is no IterableDataset: use ConcatDataset")
            yield part

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self._parts())

    def __len__(self) -> int:
        return sum(map(len, self._parts()))


class Subset(Dataset[Example]):
    """The examples of a data set at these indices."""

    def __init__(self, dataset: Dataset[Example], indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, index: Any) -> Example:
        if isinstance(index, list):
            return self.dataset[[self.indices[place] for place in index]]
        return self.dataset[self.indices[index]]

    def __getitems__(self, indices: list[int]) -> Any:
        if type(self).__getitem__ is not Subset.__getitem__:
            return [self[index] for index in indices]
        return fetch_examples(self.dataset, [self.indices[index] for index in indices])

    def __len__(self) -> int:
        return len(self.indices)


def _counts_of(fractions: Sequence[float], total: int) -> list[int]:
    """Rounds each share down, and deals what is left over from the first split on."""
    if not all(0 <= fraction <= 1 for fraction in fractions):
        raise ValueError(f"fractions are from 0 to 1, not {list(fractions)}")
    counts = [math.floor(total * fraction) for fraction in fractions]
    for extra in range(total - sum(counts)):
        counts[extra % len(counts)] += 1
    if 0 in counts:
        warnings.warn(f"split {counts.index(0)} of {total} examples is empty", stacklevel=3)
    return counts


def random_split(
    dataset: Any, lengths: Sequence[Any], generator: Generator | None = default_generator
) -> list[Subset[Any]]:
    """Disjoint random Subsets. `lengths` are counts, or fractions that add up to 1."""
    total = len(dataset)
    if math.isclose(sum(lengths), 1) and sum(lengths) <= 1 + 1e-12:
        lengths = _counts_of(lengths, total)
    if sum(lengths) != total or any(length < 0 for length in lengths):
        raise ValueError(f"{total} examples cannot be split into {list(lengths)}")
    order = randperm(total, generator=generator).tolist()
    bounds = itertools.pairwise([0, *itertools.accumulate(lengths)])
    return [Subset(dataset, order[start:stop]) for start, stop in bounds]
