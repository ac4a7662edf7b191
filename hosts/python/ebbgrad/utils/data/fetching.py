"""Making batches from a data set, in whichever process does that."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from ..._creation import tensor
from ..._tensor import Tensor
from .collation import default_collate
from .datasets import Subset, TensorDataset, fetch_examples
from .samplers import in_batches


@dataclass(frozen=True)
class WorkerInfo:
    """A worker's number, the count of workers, its seed, and its own copy of the data set."""

    id: int
    num_workers: int
    seed: int
    dataset: Any
    current: ClassVar[WorkerInfo | None] = None


def get_worker_info() -> WorkerInfo | None:
    """Which of a DataLoader's workers this process is, or None if it is not one."""
    return WorkerInfo.current


@dataclass
class Fetcher:
    """The part of a DataLoader that its workers need."""

    dataset: Any
    collate_fn: Callable[[Any], Any]
    is_batched: bool
    stream_batch_size: int | None
    drop_last: bool

    def fetch(self, indices: Any) -> Any:
        """The batch at these indices. Without batching, `indices` is a single index."""
        if not self.is_batched:
            return self.collate_fn(self.dataset[indices])
        if self.collate_fn is default_collate and (batch := self._gather(indices)):
            return batch
        return self.collate_fn(fetch_examples(self.dataset, indices))

    def _gather(self, indices: Any) -> list[Any] | None:
        """Takes a TensorDataset's rows with one op for each tensor, and not one for each row."""
        dataset = self.dataset
        while type(dataset) is Subset and type(indices) is list:
            indices = [dataset.indices[index] for index in indices]
            dataset = dataset.dataset
        if type(dataset) is not TensorDataset or type(indices) is not list:
            return None
        if set(map(type, indices)) != {int} or set(map(type, dataset.tensors)) != {Tensor}:
            return None
        return list(dataset[tensor(indices)])

    def stream(self) -> Iterator[Any]:
        """The batches of an IterableDataset. An exception in collate_fn does not end them."""
        if self.stream_batch_size is None:
            return map(self.collate_fn, self.dataset)
        return map(
            self.collate_fn, in_batches(self.dataset, self.stream_batch_size, self.drop_last)
        )
