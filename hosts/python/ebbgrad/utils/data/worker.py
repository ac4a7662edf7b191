"""A DataLoader's worker process.

Its main thread makes batches. One more thread reads tasks and another writes replies, so neither
process ever blocks the other on a full socket. The loader bounds both queues, by how many tasks
it has outstanding. The socket's end tells the worker to exit, also when the loader's process dies.
"""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
import queue
import random
import signal
import socket
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ... import _core
from ...random import default_generator
from .fetching import Fetcher, WorkerInfo
from .messages import Message, decode, encode, error_reply, pieces_of, read_message

PATIENCE = 1.0  # seconds for a worker to finish its batch, once it is to exit


@dataclass
class Job:
    """What all workers of a loader are started with."""

    fetcher: Fetcher
    size: int
    init: Callable[[int], object] | None
    is_persistent: bool


def _seed(own: int, python: int, array: int) -> None:
    default_generator.manual_seed(own)
    random.seed(python)
    if numpy := sys.modules.get("numpy"):
        # One word more than Python's key, or the two Mersenne Twisters would give the same numbers.
        numpy.random.seed([array % 2**32, array >> 32, 1])


def _fingerprints() -> list[int]:
    """A number for the state of each generator that _seed seeds."""
    numpy = sys.modules.get("numpy")
    array = zlib.crc32(pickle.dumps(numpy.random.get_state(legacy=False))) if numpy else 0
    return [hash(default_generator._get()), hash(random.getstate()[1]), array]


def _batch_seed(base: int, number: int) -> int:
    """SplitMix64's output for this state."""
    x = (base + (number + 1) * 0x9E3779B97F4A7C15) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return (x ^ x >> 31) >> 1


class _Worker:
    def __init__(self, number: int, job: Job | Message) -> None:
        self._number, self._job, self._is_new = number, job, True
        self._failure: Message | None = None  # of the start, which then answers every task
        self._bases: list[int] = []  # of each generator's seeds for batches
        self._stream: Iterator[Any] | None = None

    def _loaded_job(self) -> Job:
        if not isinstance(self._job, Job):
            self._job = pickle.loads(self._job.pop())
        assert isinstance(self._job, Job)
        return self._job

    def _begin_pass(self, seed: int) -> None:
        job, own = self._loaded_job(), seed + self._number
        is_new, self._is_new, self._stream, self._bases = self._is_new, False, None, [seed] * 3
        WorkerInfo.current = WorkerInfo(self._number, job.size, own, job.fetcher.dataset)
        _seed(own, own, own)
        if is_new and job.init is not None:
            before = _fingerprints()
            job.init(self._number)
            # Batches follow the seeds that worker_init_fn chose. But it runs only once in a
            # persistent worker, whose epochs would then all be alike.
            if not job.is_persistent:
                pairs = zip(before, _fingerprints(), strict=True)
                self._bases = [seed if old == new else new for old, new in pairs]

    def _fetch(self, number: int, indices: Any) -> tuple[Any, ...]:
        _seed(*(_batch_seed(base, number) for base in self._bases))
        return "batch", self._loaded_job().fetcher.fetch(indices)

    def _read_stream(self) -> tuple[Any, ...]:
        if self._stream is None:
            self._stream = iter(())  # what is left if the data set's __iter__ raises
            self._stream = self._loaded_job().fetcher.stream()
        for batch in self._stream:
            return "batch", batch
        self._stream = iter(())
        return ("end",)

    def answer(self, task: Message) -> Message | None:
        """Every task but the start of a pass has one reply."""
        kind = None
        try:
            kind, *arguments = decode(task)
            if self._failure is not None:
                return None if kind == "begin" else self._failure
            if kind == "begin":
                self._begin_pass(*arguments)
                return None
            return encode(self._fetch(*arguments) if kind == "fetch" else self._read_stream())
        except Exception as error:
            if kind != "begin":
                return error_reply(error, self._number)
            self._failure = error_reply(error, self._number)
            return None


def _read_tasks(
    channel: socket.socket, tasks: queue.SimpleQueue[Message], is_over: threading.Event
) -> None:
    try:
        with contextlib.suppress(EOFError, OSError):
            while True:
                tasks.put(read_message(channel.recv_into))
    finally:
        is_over.set()
        tasks.put([])
        time.sleep(PATIENCE)
        os._exit(1)  # the main thread is stuck in the data set


def _write_replies(channel: socket.socket, replies: queue.SimpleQueue[Message]) -> None:
    with contextlib.suppress(OSError):
        while True:
            for piece in pieces_of(replies.get()):
                channel.sendall(piece)


def work(number: int, channel: socket.socket, job: Job | None) -> None:
    """A worker's main function. A job that was not inherited is the first message."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the loader's process to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # and so is a handler that saves a checkpoint
    signal.set_wakeup_fd(-1)
    gc.freeze()  # to collect inherited objects would copy their pages, and run their finalizers
    _core.set_budget(0)
    _core.set_num_threads(1)
    channel.setblocking(True)
    tasks, replies = queue.SimpleQueue[Message](), queue.SimpleQueue[Message]()
    is_over = threading.Event()
    threading.Thread(target=_read_tasks, args=(channel, tasks, is_over), daemon=True).start()
    threading.Thread(target=_write_replies, args=(channel, replies), daemon=True).start()
    worker = _Worker(number, job or tasks.get())
    while not is_over.is_set() and (task := tasks.get()):
        if reply := worker.answer(task):
            replies.put(reply)
        del reply  # a batch is freed once it is written, and not when the next is made
