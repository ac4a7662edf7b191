"""The order of an epoch's batches, and how a resumed epoch finds it again.

A plain shuffle is saved whole, in the form that C and Lua read. Any other order is replayed from
the random states at the epoch's start, and checked against a CRC of what the saved epoch gave.
"""

from __future__ import annotations

import contextlib
import itertools
import numbers
import zlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ... import distributed
from ..._creation import randperm
from ..._tensor import Tensor
from ...random import Generator, default_generator
from .datasets import IterableDataset
from .position import Position
from .samplers import (
    BatchSampler,
    DistributedSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    batch_count,
)

if TYPE_CHECKING:
    from .loader import DataLoader

Step = tuple[Any, int | None]  # a batch's indices, and the position's digest after that batch


def _digest_indices(indices: Any, so_far: int) -> int:
    values = indices.tolist() if hasattr(indices, "tolist") else indices
    plain = [
        x if isinstance(x, (str, Tensor)) or type(x) is int else _as_int(x)
        for x in (values if isinstance(values, (list, tuple, range)) else [values])
    ]
    return zlib.crc32(repr(plain).encode(), so_far)


def _as_int(index: object) -> int | None:
    return int(index) if isinstance(index, numbers.Integral) else None


def digest_batch(batch: Any, so_far: int) -> int:
    """Adds a batch's tensors, arrays, numbers and strings to a CRC."""
    if isinstance(batch, Tensor):
        is_empty = batch.is_meta or not batch.numel()
        return so_far if is_empty else zlib.crc32(batch.detach().contiguous()._memory(), so_far)
    if isinstance(batch, (str, bytes, int, float)):
        return zlib.crc32(ascii(batch).encode(), so_far)
    if hasattr(batch, "__array_interface__") and hasattr(batch, "dtype"):
        return so_far if batch.dtype.hasobject else zlib.crc32(batch.tobytes(), so_far)
    if isinstance(batch, (Mapping, list, tuple)):
        for field in batch.values() if isinstance(batch, Mapping) else batch:
            so_far = digest_batch(field, so_far)
    return so_far


class Order:
    """What a loader's samplers amount to. Libraries swap samplers, so each use makes a new one."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self._loader, self._source = loader, loader._index_sampler
        self.is_stream = isinstance(loader.dataset, IterableDataset)
        source = self._source
        self._is_batched = loader.batch_sampler is not None
        if not self._is_batched:
            self._sampler, self.batch_size, self._drop_last = source, 1, False
        elif type(source) is BatchSampler:
            self._sampler, self.batch_size = source.sampler, source.batch_size
            self._drop_last = source.drop_last
        else:
            self._sampler, self.batch_size, self._drop_last = None, 0, False
        sampler = self._sampler
        self.is_shuffle = (
            type(sampler) is RandomSampler
            and not sampler.replacement
            and sampler._num_samples is None
        )
        self.is_sliced = self.is_shuffle or type(sampler) is SequentialSampler
        # One rank saves the position for all, and each has indices of its own.
        self.is_shared = distributed.is_initialized() or isinstance(sampler, DistributedSampler)

    def example_count(self) -> int:
        """What a saved position must agree with, or 0 if the length is unknown."""
        try:
            return len(self._loader.dataset if self._sampler is None else self._sampler)
        except (TypeError, NotImplementedError):
            return 0

    def batch_count(self) -> int:
        """The length of a sliced epoch."""
        return batch_count(len(self._sampler), self.batch_size, self._drop_last)

    def generators(self) -> dict[str, Generator]:
        """The generators, besides the process's, whose states a checkpoint has."""
        inner = getattr(self._source, "sampler", None)
        found = {
            "loader": self._loader.generator,
            "sampler": getattr(inner, "generator", getattr(self._source, "generator", None)),
        }
        return {
            name: generator
            for name, generator in found.items()
            if isinstance(generator, Generator)
            and generator is not default_generator
            and not self.is_shared
        }

    @contextlib.contextmanager
    def replaying(self, position: Position) -> Iterator[None]:
        """Inside, the random states are those at the start of the position's epoch."""
        generators = {"process": default_generator, **self.generators()}
        now = {name: generator._get() for name, generator in generators.items()}
        if not position.next:
            position.start = {} if self.is_shared else now
            yield
            return
        rewound = {generators[name]: now[name] for name in position.start if name in generators}
        for name in position.start.keys() & generators.keys():
            generators[name]._set(*position.start[name])
        # A foreign sampler may draw for each index, and then its saved generator is ahead by the
        # batches that workers had prefetched. The replay leaves that generator in the right state.
        if self._loader.num_workers and type(self._sampler).__module__ != Sampler.__module__:
            rewound.pop(generators.get("sampler"), None)  # type: ignore[arg-type]
        try:
            yield
        finally:
            for generator, state in rewound.items():
                generator._set(*state)

    def steps(self, position: Position) -> Iterator[Step]:
        """The batches that are still to come, for a data set with indices."""
        return self._slices(position) if self.is_sliced else self._sampled(position)

    def _slices(self, position: Position) -> Iterator[Step]:
        everything = range(len(self._sampler))
        if self.is_shuffle and position.order is None:
            position.order = randperm(len(everything), generator=self._sampler.generator)
        for number in range(position.next, self.batch_count()):
            part = slice(number * self.batch_size, (number + 1) * self.batch_size)
            order = position.order
            indices = list(everything[part]) if order is None else order[part].tolist()
            yield indices if self._is_batched else indices[0], None

    def _sampled(self, position: Position) -> Iterator[Step]:
        digest = 0
        with self.replaying(position):
            source = iter(self._source)
            for indices in itertools.islice(source, position.next):
                digest = _digest_indices(indices, digest)
        if position.digest not in (None, digest) and not self.is_shared:
            raise RuntimeError(
                "the sampler gives another order than in the epoch that was saved, so examples "
                "would be skipped and repeated: seed it by the epoch, or use shuffle=True"
            )
        for indices in source:
            digest = _digest_indices(indices, digest)
            yield indices, None if self.is_shared else digest
