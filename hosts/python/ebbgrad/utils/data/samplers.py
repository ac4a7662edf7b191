"""Samplers: the order of an epoch's indices.

Each random sampler draws from its generator only for its first index. So the order is the same
however far workers read ahead, and a resumed epoch can repeat it from one saved random state.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

from ... import _types, distributed
from ..._creation import as_tensor, randint, randperm
from ..._tensor import Tensor
from ...random import Generator

Index = TypeVar("Index", covariant=True)

_CHUNK = 4096  # indices that are Python ints at one time: those take five times a tensor's bytes


def _numbers_in(order: Tensor) -> Iterator[int]:
    for start in range(0, len(order), _CHUNK):
        yield from order[start : start + _CHUNK].tolist()


def _check_count(name: str, value: object) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value < 1:
        raise ValueError(f"{name} must be a positive integer, not {value!r}")


class Sampler(Generic[Index]):
    """The base of samplers. A subclass defines `__iter__`, and `__len__` if it can."""

    def __iter__(self) -> Iterator[Index]:
        raise NotImplementedError(f"{type(self).__name__} does not define __iter__")


class EndlessSampler(Sampler[None]):
    """The `sampler` of a loader whose data set is a stream, and so has no indices."""

    def __iter__(self) -> Iterator[None]:
        return itertools.repeat(None)


class SequentialSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """A shuffle, or as many shuffles as `num_samples` takes, or draws with replacement."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        if not isinstance(replacement, bool):
            raise TypeError(f"replacement must be a bool, not {replacement!r}")
        self.data_source, self.replacement = data_source, replacement
        self._num_samples, self.generator = num_samples, generator
        _check_count("num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        """How many indices an epoch has."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        size, left, generator = len(self.data_source), self.num_samples, self.generator
        if left and not size:
            raise ValueError(f"{left} samples cannot be drawn from an empty data set")
        if self.replacement or left > size:
            generator = Generator().manual_seed(int(randint(2**53, (), generator=generator)))
        while left > 0:
            if self.replacement:
                drawn = randint(size, (min(left, _CHUNK),), generator=generator)
            else:
                drawn = randperm(size, generator=generator)[:left]
            left -= len(drawn)
            yield from _numbers_in(drawn)

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """These indices, shuffled."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        for index in _numbers_in(randperm(len(self.indices), generator=self.generator)):
            yield self.indices[index]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """Draws index i with a probability in proportion to weights[i]."""

    def __init__(
        self,
        weights: Sequence[float] | Tensor,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        _check_count("num_samples", num_samples)
        if not isinstance(replacement, bool):
            raise ValueError(f"replacement must be a bool, not {replacement!r}")
        self.weights = as_tensor(weights, dtype=_types.float64)
        if self.weights.dim() != 1:
            raise ValueError(f"weights must have one dimension, not {self.weights.dim()}")
        self.num_samples, self.replacement, self.generator = num_samples, replacement, generator

    def __iter__(self) -> Iterator[int]:
        yield from _numbers_in(
            self.weights.multinomial(self.num_samples, self.replacement, generator=self.generator)
        )

    def __len__(self) -> int:
        return self.num_samples


def in_batches(items: Iterable[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    """Lists of `size` items, and then any shorter rest unless that is dropped."""
    source = iter(items)
    while len(batch := list(itertools.islice(source, size))) == size:
        yield batch
    if batch and not drop_last:
        yield batch


def batch_count(examples: int, size: int, drop_last: bool) -> int:
    """How many lists in_batches gives."""
    whole, rest = divmod(examples, size)
    return whole + bool(rest and not drop_last)


class BatchSampler(Sampler[list[int]]):
    """Another sampler's indices, in lists of `batch_size`."""

    def __init__(self, sampler: Any, batch_size: int, drop_last: bool) -> None:
        _check_count("batch_size", batch_size)
        if not isinstance(drop_last, bool):
            raise ValueError(f"drop_last must be a bool, not {drop_last!r}")
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return in_batches(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return batch_count(len(self.sampler), self.batch_size, self.drop_last)


class DistributedSampler(Sampler[int]):
    """One rank's shard of a data set. Its order follows from the seed and set_epoch alone."""

    def __init__(
        self,
        dataset: Any,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        self.num_replicas = distributed.get_world_size() if num_replicas is None else num_replicas
        self.rank = distributed.get_rank() if rank is None else rank
        if not 0 <= self.rank < self.num_replicas:
            raise ValueError(f"rank {self.rank} is outside 0 to {self.num_replicas - 1}")
        self.dataset, self.shuffle, self.seed, self.drop_last = dataset, shuffle, seed, drop_last
        self.epoch = 0
        self.num_samples = batch_count(len(dataset), self.num_replicas, drop_last)
        self.total_size = self.num_samples * self.num_replicas

    def set_epoch(self, epoch: int) -> None:
        """Chooses the shuffle. Call it before each epoch, or all have the same order."""
        self.epoch = epoch

    def __len__(self) -> int:
        return self.num_samples

    def __iter__(self) -> Iterator[int]:
        order: Sequence[int] = range(len(self.dataset))
        if self.shuffle:
            generator = Generator().manual_seed(self.seed + self.epoch)
            order = randperm(len(order), generator=generator).tolist()
        indices = range(self.rank, self.total_size, self.num_replicas)
        return (order[index % len(order)] for index in indices)
