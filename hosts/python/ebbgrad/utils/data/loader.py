"""DataLoader: its arguments, and its state in a checkpoint."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic

from ... import _core
from ..._creation import tensor
from ..._dicts import pack
from ..._tensor import Tensor
from ...random import Generator, default_generator
from .collation import default_collate, default_convert
from .datasets import Example, IterableDataset
from .order import Order
from .passes import IndexedPass, PrefetchingPass, StreamPass
from .position import Position, Positions
from .samplers import BatchSampler, EndlessSampler, RandomSampler, SequentialSampler, batch_count

if TYPE_CHECKING:
    from .pool import Pool

# The batch sampler is made from these, and so it would not follow a change.
_FIXED = ("dataset", "batch_size", "sampler", "batch_sampler", "drop_last", "persistent_workers")


class _IdlePools(list["Pool"]):
    """Persistent workers between two passes. A copy of the loader starts its own."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _IdlePools, ()


def _refuse_with(reason: str, **is_given: bool) -> None:
    for name, given in is_given.items():
        if given:
            raise ValueError(f"{name} option is mutually exclusive with {reason}")


def _pack_state(state: tuple[int, int]) -> Tensor:
    return tensor([(x + 2**63) % 2**64 - 2**63 for x in state])


def _numbers(tensors: Mapping[str, Tensor], key: str, count: int) -> list[int]:
    if tensors[key].numel() != count:
        raise ValueError(f"its {key!r} has {tensors[key].numel()} numbers, not {count}")
    return [x % 2**64 for x in tensors[key].reshape(-1).tolist()]


def _states_in(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, tuple[int, int]]:
    found = {key: _numbers(tensors, key, 2) for key in tensors if key.startswith(prefix)}
    return {key.removeprefix(prefix): (seed, stream) for key, (seed, stream) in found.items()}


class DataLoader(Generic[Example]):
    """Batches of a data set, made in the calling thread or by `num_workers` processes.

    Workers change no order, whatever `in_order` says. The pinning of memory means nothing on a CPU.
    After load_state_dict, the next loop ends the saved epoch.
    """

    __initialized = False  # subclasses in libraries clear this, by its name, to swap a sampler

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        if num_workers < 0 or timeout < 0:
            raise ValueError("num_workers and timeout cannot be negative")
        if prefetch_factor is not None and prefetch_factor < 1:
            raise ValueError(f"prefetch_factor must be positive, not {prefetch_factor}")
        has_sampler, has_batch_sampler = sampler is not None, batch_sampler is not None
        if not num_workers:
            _refuse_with(
                "num_workers=0",
                prefetch_factor=prefetch_factor is not None,
                persistent_workers=persistent_workers,
            )
        if isinstance(dataset, IterableDataset):
            _refuse_with(
                "an IterableDataset",
                shuffle=bool(shuffle),
                sampler=has_sampler,
                batch_sampler=has_batch_sampler,
            )
            sampler = EndlessSampler()
        elif shuffle:
            _refuse_with("shuffle", sampler=has_sampler, batch_sampler=has_batch_sampler)
            sampler = RandomSampler(dataset, generator=generator)
        elif not has_sampler:
            sampler = SequentialSampler(dataset)
        if has_batch_sampler:
            _refuse_with(
                "batch_sampler",
                batch_size=batch_size != 1,
                sampler=has_sampler,
                drop_last=drop_last,
            )
            batch_size = None
        elif batch_size is None:
            _refuse_with("batch_size=None", drop_last=drop_last)
        else:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        if collate_fn is None:
            collate_fn = default_convert if batch_sampler is None else default_collate

        self.dataset, self.batch_size, self.drop_last = dataset, batch_size, drop_last
        self.sampler, self.batch_sampler, self.generator = sampler, batch_sampler, generator
        self.collate_fn: Callable[[Any], Any] = collate_fn
        self.num_workers, self.timeout, self.worker_init_fn = num_workers, timeout, worker_init_fn
        self.prefetch_factor = (prefetch_factor or 2) if num_workers else None
        self.persistent_workers, self.in_order = persistent_workers, in_order
        self.multiprocessing_context = multiprocessing_context
        self.pin_memory, self.pin_memory_device = pin_memory, pin_memory_device
        self._positions, self._idle_pools = Positions(), _IdlePools()
        self.__initialized = True

    def __setattr__(self, name: str, value: Any) -> None:
        if self.__initialized and name in _FIXED:
            raise ValueError(f"a DataLoader's {name} cannot be changed: make another loader")
        super().__setattr__(name, value)

    @property
    def multiprocessing_context(self) -> Any:
        """How workers start: a context or its name, or None for Python's default."""
        return self._context

    @multiprocessing_context.setter
    def multiprocessing_context(self, context: Any) -> None:
        if context is not None:
            import multiprocessing.context

            _refuse_with("num_workers=0", multiprocessing_context=not self.num_workers)
            if isinstance(context, str):
                context = multiprocessing.get_context(context)
            if not isinstance(context, multiprocessing.context.BaseContext):
                raise TypeError(f"{context!r} is neither a start method nor a context")
        self._context = context

    @property
    def _auto_collation(self) -> bool:
        return self.batch_sampler is not None

    @property
    def _index_sampler(self) -> Any:
        return self.batch_sampler if self._auto_collation else self.sampler

    def __len__(self) -> int:
        if isinstance(self.dataset, IterableDataset):
            length = len(self.dataset)  # type: ignore[arg-type]
            return batch_count(length, self.batch_size or 1, self.drop_last)
        return len(self._index_sampler)

    def __iter__(self) -> Iterator[Any]:
        return self._get_iterator()

    def _get_iterator(self) -> Iterator[Any]:
        if isinstance(self.dataset, IterableDataset):
            return StreamPass(self)
        return PrefetchingPass(self) if self.num_workers else IndexedPass(self)

    def state_dict(self) -> dict[str, Tensor]:
        """The position of the loop that last trained, and what makes later epochs the same."""
        position, order = self._positions.current(), Order(self)
        state = {"position": tensor([order.example_count(), order.batch_size, position.next])}
        if position.next:
            if position.order is not None:
                state["order"] = position.order
            numbers = {"digest": position.digest, "worker_seed": position.worker_seed}
            state.update({key: tensor(x) for key, x in numbers.items() if x is not None})
            state.update({f"start.{key}": _pack_state(x) for key, x in position.start.items()})
        for name, generator in order.generators().items():
            state[f"generator.{name}"] = _pack_state(generator._get())
        if self.num_workers:
            state["worker_passes"] = tensor((self.generator or default_generator)._worker_passes)
        if self._positions.has_trained:
            state["trains"] = tensor(True)
        return state

    def _check_state(self, state: Mapping[str, Any]) -> Callable[[], None]:
        """Gives the function that loads the state, or raises a ValueError if it does not fit."""
        tensors = {k: x.long() for k, x in state.items() if isinstance(x, Tensor)}
        order = Order(self)
        most = order.batch_count() if order.is_sliced else sys.maxsize  # a len may be wrong
        _core.check_data_position(
            pack(tensors), order.example_count(), order.batch_size, most, order.is_shuffle
        )
        digest, seed, passes = (
            _numbers(tensors, key, 1)[0] if key in tensors else None
            for key in ("digest", "worker_seed", "worker_passes")
        )
        start, states = _states_in(tensors, "start."), _states_in(tensors, "generator.")
        position = Position(int(tensors["position"][2]), tensors.get("order"), digest, start, seed)

        def load() -> None:
            self._positions = Positions(position if position.next else None, "trains" in state)
            for name, generator in order.generators().items():
                generator._set(*states.get(name, generator._get()))
            if passes is not None:
                (self.generator or default_generator)._worker_passes = passes

        return load

    def load_state_dict(self, state_dict: Mapping[str, Tensor]) -> None:
        """Makes the next loop go on from the saved position."""
        self._check_state(state_dict)()
