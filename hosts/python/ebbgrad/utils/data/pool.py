"""A DataLoader's worker processes, as its own process sees them.

Each worker has one socket, and answers its tasks in order. No read or write blocks without watching
the workers and the clock. A failure in mid-message would leave a socket out of step, so any failure
closes the whole pool.
"""

from __future__ import annotations

import contextlib
import math
import multiprocessing
import os
import select
import signal
import socket
import time
import weakref
from collections.abc import Iterator
from multiprocessing.reduction import ForkingPickler
from typing import TYPE_CHECKING, Any

from .fetching import Fetcher
from .messages import Message, encode, pieces_of, read_message
from .worker import PATIENCE, Job, work

if TYPE_CHECKING:
    from .loader import DataLoader

_WATCH_PERIOD = 0.2  # seconds between looks at whether the workers live, during a wait
_SOCKET_BYTES = 4 << 20  # asked for; the system may give less

_pools: weakref.WeakSet[Pool] = weakref.WeakSet()


def _disown_pools() -> None:
    """A worker sees the end of its socket only once no process has the other side open. So a forked
    child closes its copies, and leaves the workers to its parent."""
    for pool in list(_pools):
        pool._finalizer.detach()
        for channel in pool._channels:
            channel.close()


os.register_at_fork(after_in_child=_disown_pools)


def _stop(processes: list[Any], channels: list[socket.socket], patience: float) -> None:
    for channel in channels:
        channel.close()
    deadline = time.monotonic() + patience
    try:
        for process in processes:
            process.join(max(0, deadline - time.monotonic()))
    finally:
        for process in processes:
            if process.is_alive():
                process.kill()
        for process in processes:
            process.join()
        processes.clear()


class _SentLater:
    """Reaches a spawned process as None, and keeps the job's pickle for the socket. Process.start
    hangs if its child dies before it has read large arguments, but only during that call can the
    locks and shared values of multiprocessing be pickled."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self.message: Message = []

    def __reduce__(self) -> tuple[Any, ...]:
        self.message = [ForkingPickler.dumps(self._job)]
        return type(None), ()


def _cause_of_death(exit_code: int | None) -> str:
    if exit_code is None:
        return "closed its connection"
    if exit_code >= 0:
        return f"exited with status {exit_code}"
    hint = ", perhaps for lack of memory" if -exit_code == signal.SIGKILL else ""
    return f"was ended by signal {-exit_code} ({signal.strsignal(-exit_code)}){hint}"


class Pool:
    """Workers, which start with their first pass and end with this object at the latest."""

    def __init__(self, loader: DataLoader[Any], fetcher: Fetcher) -> None:
        self.size = loader.num_workers
        self._context = loader.multiprocessing_context or multiprocessing.get_context()
        self._job = Job(fetcher, self.size, loader.worker_init_fn, loader.persistent_workers)
        self._processes: list[Any] = []
        self._channels: list[socket.socket] = []
        self._owed = [0] * self.size  # replies that each worker has yet to deliver
        self._stale = [0] * self.size  # how many of those are for a pass that was abandoned
        self._timeout, self._deadline = 0.0, math.inf
        self._finalizer = weakref.finalize(self, _stop, self._processes, self._channels, PATIENCE)
        _pools.add(self)

    @property
    def is_closed(self) -> bool:
        """Whether the workers have ended, or belong to the process that this was forked from."""
        return not self._finalizer.alive

    def close(self, patience: float = PATIENCE) -> None:
        """Ends the workers. Those that are still busy after `patience` seconds are killed."""
        if self._finalizer.detach():
            _stop(self._processes, self._channels, patience)

    def begin_pass(self, seed: int, timeout: float) -> None:
        """Starts the workers if need be, and has them begin an epoch."""
        self._timeout, self._stale = timeout, list(self._owed)
        with self._exchange():
            jobs = [self._start(worker) for worker in range(len(self._processes), self.size)]
            for worker, job in enumerate(jobs):
                if job:
                    self._write(worker, job)
            for worker in range(self.size):
                self._write(worker, encode(("begin", seed)))

    def submit(self, worker: int, task: Message) -> None:
        """Gives a worker a task that has a reply."""
        with self._exchange():
            self._write(worker, task)
            self._owed[worker] += 1

    def receive(self, worker: int) -> Message:
        """The reply to this pass's oldest unanswered task for that worker."""
        while self._stale[worker]:
            self._read(worker)
            self._stale[worker] -= 1
        return self._read(worker)

    def _start(self, worker: int) -> Message:
        """Gives the job's pickle, or nothing if the worker has inherited the job."""
        ours, theirs = socket.socketpair()
        self._channels.append(ours)
        ours.setblocking(False)
        later = _SentLater(self._job)
        job = self._job if self._context.get_start_method() == "fork" else later
        with theirs:
            theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
            process = self._context.Process(target=work, args=(worker, theirs, job), daemon=True)
            process.start()
        self._processes.append(process)
        return later.message

    @contextlib.contextmanager
    def _exchange(self) -> Iterator[None]:
        self._deadline = time.monotonic() + self._timeout if self._timeout else math.inf
        try:
            yield
        except BaseException:
            self.close(patience=0)
            raise

    def _death(self, worker: int) -> RuntimeError:
        process = self._processes[worker]
        process.join(PATIENCE)
        cause = _cause_of_death(process.exitcode)
        return RuntimeError(f"DataLoader worker {worker} (pid {process.pid}) {cause}")

    def _wait(self, worker: int, event: int) -> None:
        poller = select.poll()
        poller.register(self._channels[worker], event)
        while not poller.poll(1000 * max(0, min(_WATCH_PERIOD, self._deadline - time.monotonic()))):
            for number, process in enumerate(self._processes):
                if not process.is_alive():
                    raise self._death(number)
            if time.monotonic() >= self._deadline:
                raise RuntimeError(f"DataLoader timed out after {self._timeout} seconds")

    def _write(self, worker: int, message: Message) -> None:
        for piece in pieces_of(message):
            rest = piece
            while rest:
                try:
                    rest = rest[self._channels[worker].send(rest, socket.MSG_NOSIGNAL) :]
                except BlockingIOError:
                    self._wait(worker, select.POLLOUT)
                except ConnectionError:
                    raise self._death(worker) from None

    def _read(self, worker: int) -> Message:
        def read_into(space: memoryview) -> int:
            while True:
                with contextlib.suppress(BlockingIOError):
                    return self._channels[worker].recv_into(space)
                self._wait(worker, select.POLLIN)

        with self._exchange():
            try:
                message = read_message(read_into)
            except (EOFError, ConnectionError):
                raise self._death(worker) from None
            self._owed[worker] -= 1
            return message
