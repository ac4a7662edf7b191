"""A pass: one loop over a DataLoader, which keeps its position as it gives batches."""

from __future__ import annotations

import hashlib
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

from ...random import default_generator
from .fetching import Fetcher
from .messages import Message, decode, encode, open_reply
from .order import Order, Step, digest_batch
from .position import Position

if TYPE_CHECKING:
    from .loader import DataLoader
    from .pool import Pool


class Pass:
    """The base of a loader's iterators. They are not generators, which an exception would end.

    After an exception in the data set, the next batch is the one that follows. After Ctrl-C or a
    worker's failure it is the same batch again, and so a checkpoint saved then does not skip it.
    """

    def __init__(self, loader: DataLoader[Any]) -> None:
        self._is_open = self._is_over = False
        self._pool: Pool | None = None
        self._loader, self._positions, self._order = loader, loader._positions, Order(loader)
        self._position = Position()
        self._dataset, self._num_workers = loader.dataset, loader.num_workers
        self._prefetch = loader.num_workers * (loader.prefetch_factor or 2)
        is_batched = loader.batch_sampler is not None
        self._fetcher = Fetcher(
            loader.dataset, loader.collate_fn, is_batched, loader.batch_size, loader.drop_last
        )

    def __iter__(self) -> Self:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        if self._is_over:
            raise StopIteration
        if not self._is_open:
            self._position, self._is_open = self._positions.begin(), True
            if self._num_workers and self._position.worker_seed is None:
                self._position.worker_seed = self._new_worker_seed()
            self._begin()
        return self._next()

    def _begin(self) -> None:
        raise NotImplementedError

    def _next(self) -> Any:
        raise NotImplementedError

    def _new_worker_seed(self) -> int:
        """Nothing is drawn for it, so that workers change neither a shuffle nor a dropout mask."""
        generator = self._loader.generator or default_generator
        generator._worker_passes += 1
        key = repr((generator._get(), generator._worker_passes)).encode()
        return int.from_bytes(hashlib.blake2b(key, digest_size=8).digest()) >> 2

    def _workers(self) -> Pool:
        """This pass's workers. Persistent ones are borrowed, so a nested pass gets others."""
        if self._pool is None or self._pool.is_closed:
            from .pool import Pool

            idle = self._loader._idle_pools
            pool = idle.pop() if idle else None
            if pool is None or pool.is_closed or pool.size != self._num_workers:
                pool = Pool(self._loader, self._fetcher)
            pool.begin_pass(self._position.worker_seed or 0, self._loader.timeout)
            self._pool = pool
        return self._pool

    def _has_lost_workers(self) -> bool:
        return self._pool is not None and self._pool.is_closed

    def _end(self, is_complete: bool) -> None:
        if self._is_open:
            self._positions.end(self._position, is_complete)
        pool, self._pool, self._is_open, self._is_over = self._pool, None, False, True
        if pool is not None and not pool.is_closed:
            if self._loader.persistent_workers and not self._loader._idle_pools:
                self._loader._idle_pools.append(pool)
            else:
                pool.close()

    def __del__(self) -> None:
        self._end(is_complete=False)


class IndexedPass(Pass):
    """Fetches a sampler's batches in the calling thread."""

    def _begin(self) -> None:
        self._steps = self._order.steps(self._position)
        self._interrupted: Step | None = None

    def _next(self) -> Any:
        try:
            step, self._interrupted = self._interrupted or next(self._steps, None), None
        except KeyboardInterrupt:  # that has ended the generator, but not the epoch
            self._begin()
            raise
        if step is None:
            self._end(is_complete=True)
            raise StopIteration
        position, before = self._position, self._position.digest
        self._positions.advance(position)
        indices, position.digest = step
        try:
            return self._fetcher.fetch(indices)
        except KeyboardInterrupt:
            position.next, position.digest, self._interrupted = position.next - 1, before, step
            raise


class PrefetchingPass(Pass):
    """Has batch n fetched by worker n modulo their count, a bounded number of batches ahead."""

    def _begin(self) -> None:
        self._steps = self._order.steps(self._position)
        self._pending: deque[tuple[Message, int | None]] = deque()  # from position.next on
        self._sent = 0  # how many of those the present workers have been given
        self._sampler_error: Exception | None = None  # raised after the batches that precede it

    def _prefetch_more(self) -> None:
        first = self._position.next
        try:
            while len(self._pending) < self._prefetch and (step := next(self._steps, None)):
                task = encode(("fetch", first + len(self._pending), step[0]))
                self._pending.append((task, step[1]))
        except Exception as error:
            self._sampler_error, self._steps = error, iter(())
        except KeyboardInterrupt:  # that has ended the generator, but not the epoch
            self._begin()
            raise
        if self._has_lost_workers():
            self._sent = 0
        while self._sent < len(self._pending):
            worker = (first + self._sent) % self._num_workers
            self._workers().submit(worker, self._pending[self._sent][0])
            self._sent += 1

    def _next(self) -> Any:
        try:
            self._prefetch_more()
            if self._pending:
                return self._take()
        except KeyboardInterrupt:
            if self._pool is not None:
                self._pool.close(patience=0)
            raise
        if self._sampler_error is not None:
            error, self._sampler_error = self._sampler_error, None
            raise error
        self._end(is_complete=True)
        raise StopIteration

    def _take(self) -> Any:
        position = self._position
        message = self._workers().receive(position.next % self._num_workers)
        number, before, taken = position.next, position.digest, self._pending.popleft()
        try:
            self._sent -= 1
            self._positions.advance(position)
            position.digest = taken[1]
            return open_reply(decode(message))
        except KeyboardInterrupt:
            position.next, position.digest = number, before
            self._pending.appendleft(taken)
            raise


class StreamPass(Pass):
    """Reads an IterableDataset, from the workers in turn if there are any. A stream cannot seek,
    so a resumed epoch reads its earlier batches again and drops them."""

    def _begin(self) -> None:
        self._stream: Iterator[Any] | None = None
        self._turns: deque[int] = deque()  # the workers that owe a reply, in order

    def _restart(self) -> None:
        position, digest = self._position, 0
        with self._order.replaying(position):
            if self._num_workers:
                self._turns = deque(n % self._num_workers for n in range(self._prefetch))
                for worker in self._turns:
                    self._workers().submit(worker, encode(("next",)))
            self._stream = iter(()) if self._num_workers else self._fetcher.stream()
            for _ in range(position.next):
                try:
                    digest = digest_batch(self._read(), digest)
                except StopIteration:
                    break
        if position.digest not in (None, digest) and not self._order.is_shared:
            raise RuntimeError(
                "the IterableDataset gives other batches than in the epoch that was saved, so "
                "examples would be skipped and repeated: seed it by the epoch or read it in "
                "workers, and keep num_workers as it was"
            )

    def _read(self) -> Any:
        while self._turns:
            worker, pool = self._turns.popleft(), self._workers()
            reply = decode(pool.receive(worker))
            if reply[0] != "end":
                pool.submit(worker, encode(("next",)))
                self._turns.append(worker)
                return open_reply(reply)
        return next(self._stream or iter(()))

    def _forget_stream(self) -> None:
        self._stream = None
        if self._pool is not None:
            self._pool.close(patience=0)

    def _next(self) -> Any:
        if self._stream is None or self._has_lost_workers():
            try:
                self._restart()
            except BaseException:
                self._forget_stream()
                raise
        position = self._position
        try:
            batch = self._read()
            digest = None if self._order.is_shared else digest_batch(batch, position.digest or 0)
        except StopIteration:
            self._end(is_complete=True)
            raise
        except KeyboardInterrupt:
            self._forget_stream()
            raise
        self._positions.advance(position)
        position.digest = digest
        return batch
