"""The ranks of one mpirun, under the names of torch.distributed."""

from __future__ import annotations

import atexit
import enum
import os
import sys
from pathlib import Path

from . import _core
from ._tensor import Tensor, around_backward
from .autograd import no_grad

__all__ = [
    "ReduceOp",
    "all_reduce",
    "barrier",
    "broadcast",
    "destroy_process_group",
    "get_rank",
    "get_world_size",
    "init_process_group",
    "is_available",
    "is_initialized",
]

_LIBRARY = Path(_core.__file__).with_name("libebbgrad-mpi.so")
_membership: tuple[int, int] | None = None


class ReduceOp(enum.Enum):
    """How all_reduce combines the ranks' tensors."""

    SUM = enum.auto()
    AVG = enum.auto()


def is_available() -> bool:
    """Whether MPI was there when the package was built."""
    return _LIBRARY.exists()


def is_initialized() -> bool:
    """Whether this process has joined the other ranks, and not left them."""
    return _membership is not None


def init_process_group(backend: str | None = None) -> None:
    """Joins the other ranks. Each rank calls it once, first. The one backend is "mpi"."""
    global _membership
    if backend not in (None, "mpi"):
        raise NotImplementedError(f"the one backend is 'mpi', not {backend!r}: start it by mpirun")
    _membership = _core.join_world(os.fsencode(_LIBRARY))
    atexit.register(_leave_at_exit, os.getpid())


def _describe(error: BaseException | None) -> str | None:
    """As a text that C can take."""
    return None if error is None else ascii(error)


def _leave(error: BaseException | None) -> None:
    global _membership
    _membership = None
    around_backward.clear()
    atexit.unregister(_leave_at_exit)
    _core.quit_world(_describe(error))


def _leave_at_exit(process: int) -> None:
    if process == os.getpid():  # and not in a forked child
        _leave(getattr(sys, "last_value", None))


def destroy_process_group() -> None:
    """While an exception is being handled, as in a `finally`, the other ranks get its text."""
    _leave(sys.exception())


def _get_membership() -> tuple[int, int]:
    if _membership is None:
        raise ValueError("call init_process_group first")
    return _membership


def get_rank() -> int:
    """This process's number, from 0."""
    return _get_membership()[0]


def get_world_size() -> int:
    """The number of ranks."""
    return _get_membership()[1]


def barrier() -> None:
    """Waits until every rank has called it."""
    _core.barrier()


def broadcast(tensor: Tensor, src: int) -> None:
    """Overwrites each rank's tensor with that of rank `src`."""
    _core.exchange(tensor, src)


def all_reduce(tensor: Tensor, op: ReduceOp = ReduceOp.SUM) -> None:
    """Overwrites each rank's tensor with the sum, or the mean, over all ranks."""
    if not isinstance(op, ReduceOp) or (op is ReduceOp.AVG and not tensor.is_floating_point()):
        raise ValueError(f"op must be SUM, or AVG for a floating tensor, not {op!r}")
    _core.exchange(tensor)
    if op is ReduceOp.AVG:
        with no_grad():
            tensor.div_(get_world_size())
