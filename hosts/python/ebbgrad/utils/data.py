"""Data sets, and a loader whose position in an epoch can be saved."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

from .. import _core, _types, distributed
from .._creation import as_tensor, get_rng_state, manual_seed, randperm, set_rng_state, tensor
from .._dicts import pack
from .._ops import OPS
from .._tensor import Tensor

__all__ = [
    "DataLoader",
    "Dataset",
    "DistributedSampler",
    "Subset",
    "TensorDataset",
    "default_collate",
]

Example = TypeVar("Example", covariant=True)


class Dataset(Generic[Example]):
    def __getitem__(self, index: Any) -> Example:
        raise NotImplementedError


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    def __init__(self, *tensors: Tensor) -> None:
        if len(set(map(len, tensors))) != 1:
            raise ValueError("a TensorDataset needs tensors of one length")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(x[index] for x in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class Subset(Dataset[Example]):
    def __init__(self, dataset: Dataset[Example], indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, index: Any) -> Example:
        return self.dataset[self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)


class DistributedSampler:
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

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        whole, rest = divmod(len(self.dataset), self.num_replicas)
        return whole + bool(rest and not self.drop_last)

    def __iter__(self) -> Iterator[int]:
        order: Sequence[int] = range(len(self.dataset))
        if self.shuffle:
            own = get_rng_state()
            try:
                manual_seed(self.seed + self.epoch)
                order = randperm(len(order)).tolist()
            finally:
                set_rng_state(own)
        indices = range(self.rank, len(self) * self.num_replicas, self.num_replicas)
        return (order[index % len(order)] for index in indices)


def default_collate(batch: Sequence[Any]) -> Any:
    first = batch[0]
    if isinstance(first, (str, bytes)):
        return batch
    if isinstance(first, Mapping):
        return {key: default_collate([example[key] for example in batch]) for key in first}
    if isinstance(first, Sequence):
        fields = [default_collate(field) for field in zip(*batch, strict=True)]
        return type(first)(*fields) if hasattr(first, "_fields") else fields
    if isinstance(first, (int, float)):
        return tensor(batch, dtype=_types.float64 if isinstance(first, float) else None)
    return OPS["stack"]([as_tensor(example) for example in batch])


class DataLoader:
    """Loads in the calling thread. After load_state_dict, the next loop ends the saved epoch.

    A sampler's order is not saved, since each rank has its own: it must give the same one again.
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
        self._next, self._resumes = 0, False
        self._order: Tensor | None = None

    def _count(self) -> int:
        return len(self.dataset if self.sampler is None else self.sampler)

    def __len__(self) -> int:
        whole, rest = divmod(self._count(), self.batch_size)
        return whole + bool(rest and not self.drop_last)

    def _fetch(self, indices: Sequence[int]) -> Any:
        if type(self.dataset) is TensorDataset and self.collate_fn is default_collate:
            return list(self.dataset[tensor(indices)])
        return self.collate_fn([self.dataset[index] for index in indices])

    def __iter__(self) -> Iterator[Any]:
        if not self._resumes:
            self._next, self._order = 0, randperm(len(self.dataset)) if self._shuffle else None
        order, self._resumes = self._order, False
        indices = range(len(self.dataset)) if self.sampler is None else list(self.sampler)
        for number in range(self._next, len(self)):
            part = slice(number * self.batch_size, (number + 1) * self.batch_size)
            batch = self._fetch(list(indices[part]) if order is None else order[part].tolist())
            self._next, self._order = number + 1, order
            yield batch
        self._next = 0

    def state_dict(self) -> dict[str, Tensor]:
        position = {"position": tensor([self._count(), self.batch_size, self._next])}
        return (
            {**position, "order": self._order}
            if self._next and self._order is not None
            else position
        )

    def _check_state(self, state: Mapping[str, Any]) -> dict[str, Tensor]:
        """Gives the state's tensors, or raises a ValueError if this loader cannot go on from it."""
        tensors = {
            k: state[k].long() for k in ("position", "order") if isinstance(state.get(k), Tensor)
        }
        _core.check_data_position(
            pack(tensors), self._count(), self.batch_size, len(self), self._shuffle
        )
        return tensors

    def load_state_dict(self, state_dict: Mapping[str, Tensor]) -> None:
        state = self._check_state(state_dict)
        self._next, self._order = int(state["position"][2]), state.get("order")
        self._resumes = self._next > 0
