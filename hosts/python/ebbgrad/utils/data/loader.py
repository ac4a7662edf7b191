"""DataLoader, and collating examples into a batch."""

from __future__ import annotations

import copy
import itertools
import numbers
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence, Sized
from typing import Any, Self

from ... import _core, _types, distributed
from ..._creation import as_tensor, randperm, tensor
from ..._dicts import pack
from ..._ops import OPS
from ..._tensor import Tensor
from .datasets import DistributedSampler, TensorDataset, fetch_examples
from .position import Position, Positions


def default_collate(batch: Sequence[Any]) -> Any:
    first = batch[0]
    if isinstance(first, (str, bytes)):
        return batch
    if isinstance(first, Mapping):
        collated = copy.copy(first) if isinstance(first, MutableMapping) else {}
        collated.update({key: default_collate([x[key] for x in batch]) for key in first})
        return collated
    if isinstance(first, Sequence):
        if any(len(example) != len(first) for example in batch):
            raise _types.ArgumentError("the examples of a batch must have equal lengths")
        fields = [default_collate(field) for field in zip(*batch, strict=True)]
        return type(first)(*fields) if hasattr(first, "_fields") else fields
    if isinstance(first, (int, float)):
        return tensor(batch, dtype=_types.float64 if isinstance(first, float) else None)
    return OPS["stack"]([as_tensor(example) for example in batch])


def _digest(indices: list[Any], so_far: int) -> int:
    plain = [
        int(x) if isinstance(x, numbers.Integral) else x if isinstance(x, (str, Tensor)) else None
        for x in indices
    ]
    return zlib.crc32(repr(plain).encode(), so_far)


class _Pass:
    """One loop over a loader. It is no generator, which an exception in the data set would end."""

    def __init__(self, loader: DataLoader) -> None:
        self._loader, self._positions = loader, loader._positions
        self._position: Position | None = None
        self._batches: Iterator[list[Any]] | None = None

    def __iter__(self) -> Self:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        if self._batches is None:
            self._position = self._positions.begin()
            self._batches = self._loader._batches_from(self._position)
        indices = next(self._batches, None)
        if indices is None or self._position is None:
            self._end(is_complete=True)
            raise StopIteration
        self._positions.advance(self._position)
        try:
            return self._loader._fetch(indices)
        except KeyboardInterrupt:  # a checkpoint that is saved now must not skip this batch
            self._position.next -= 1
            self._position.digest = None
            self._batches = itertools.chain([indices], self._batches)
            raise

    def _end(self, is_complete: bool) -> None:
        if self._position is not None:
            self._positions.end(self._position, is_complete)
        self._position = None

    def __del__(self) -> None:
        self._end(is_complete=False)


class DataLoader:
    """Loads in the calling thread. After load_state_dict, the next loop ends the saved epoch.

    A sampler's order is not saved: it must give the same one again, or that loop raises.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        *,
        num_workers: int = 0,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
    ) -> None:
        _types.refuse("DataLoader", num_workers=num_workers != 0, pin_memory=pin_memory)
        if not isinstance(batch_size, int) or batch_size < 1:
            raise ValueError(f"batch_size must be a positive integer, not {batch_size}")
        if shuffle and sampler is not None:
            raise ValueError("sampler option is mutually exclusive with shuffle")
        self.dataset, self.batch_size, self.drop_last = dataset, batch_size, drop_last
        self.sampler = sampler
        self.collate_fn, self._shuffle = collate_fn or default_collate, bool(shuffle)
        self._positions = Positions()

    def _count(self) -> int:
        return len(self.dataset if self.sampler is None else self.sampler)

    def __len__(self) -> int:
        whole, rest = divmod(self._count(), self.batch_size)
        return whole + bool(rest and not self.drop_last)

    def __iter__(self) -> Iterator[Any]:
        return self._get_iterator()

    def _get_iterator(self) -> Iterator[Any]:
        return _Pass(self)

    def _fetch(self, indices: list[Any]) -> Any:
        plain = type(self.dataset) is TensorDataset and self.collate_fn is default_collate
        if plain and all(type(index) is int for index in indices):
            return list(self.dataset[tensor(indices)])
        return self.collate_fn(fetch_examples(self.dataset, indices))

    def _batches_from(self, position: Position) -> Iterator[list[Any]]:
        """The indices of each batch that is still to come."""
        batches = self._slices(position) if self.sampler is None else self._sampled(position)
        return itertools.takewhile(
            lambda indices: len(indices) >= (self.batch_size if self.drop_last else 1), batches
        )

    def _slices(self, position: Position) -> Iterator[list[int]]:
        if self._shuffle and position.order is None:
            position.order = randperm(len(self.dataset))
        everything, order = range(len(self.dataset)), position.order
        for start in everything[position.next * self.batch_size :: self.batch_size]:
            part = slice(start, start + self.batch_size)
            yield list(everything[part]) if order is None else order[part].tolist()

    def _sampled(self, position: Position) -> Iterator[list[Any]]:
        source, digest = iter(self.sampler), 0
        # One rank saves the position for all, and each has indices of its own.
        is_shared = distributed.is_initialized() or isinstance(self.sampler, DistributedSampler)
        batches = iter(lambda: list(itertools.islice(source, self.batch_size)), [])
        for indices in itertools.islice(batches, position.next):
            digest = _digest(indices, digest)
        if position.digest not in (None, digest) and not is_shared:
            raise RuntimeError(
                "the sampler gives another order than in the epoch that was saved, so examples "
                "would be skipped and repeated: seed it by the epoch, or use shuffle=True"
            )
        for indices in batches:
            digest = _digest(indices, digest)
            position.digest = None if is_shared else digest
            yield indices

    def _saved_count(self) -> int:
        return self._count() if isinstance(self.sampler, Sized | None) else 0

    def state_dict(self) -> dict[str, Tensor]:
        position = self._positions.current()
        state = {"position": tensor([self._saved_count(), self.batch_size, position.next])}
        if position.next and position.order is not None:
            state["order"] = position.order
        if position.next and position.digest is not None:
            state["digest"] = tensor(position.digest)
        if self._positions.has_trained:
            state["trains"] = tensor(True)
        return state

    def _check_state(self, state: Mapping[str, Any]) -> Position:
        """Raises a ValueError if this loader cannot go on from the state."""
        tensors = {k: x.long() for k, x in state.items() if isinstance(x, Tensor)}
        most = len(self) if self.sampler is None else sys.maxsize  # a sampler's len may be wrong
        _core.check_data_position(
            pack(tensors), self._saved_count(), self.batch_size, most, self._shuffle
        )
        digest = int(tensors["digest"].sum()) if "digest" in tensors else None
        return Position(int(tensors["position"][2]), tensors.get("order"), digest)

    def load_state_dict(self, state_dict: Mapping[str, Tensor]) -> None:
        position = self._check_state(state_dict)
        self._positions = Positions(position if position.next else None, "trains" in state_dict)
