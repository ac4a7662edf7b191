"""Distributed data parallel (DDP) training."""

from __future__ import annotations

import contextlib
import itertools
import operator
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from .. import _core, _types
from .._tensor import Tensor, around_backward
from ..autograd import is_grad_enabled
from ..distributed import _describe
from .module import Module

__all__ = ["DataParallel", "DistributedDataParallel"]

_numbers = itertools.count()
_running = threading.local()  # `reached`, during a backward: the replicas to average


class _Replica:
    """The part of a wrapper that a copy of it must not share."""

    def __init__(self, module: Module, bucket_bytes: int) -> None:
        self.module, self.parameters = module, tuple(module.parameters())
        self.handle = _core.create_parallel(self.parameters, tuple(module.buffers()), bucket_bytes)
        self.number, self.syncs, self.has_begun = next(_numbers), True, False
        self.forward_syncs: bool | None = None  # until a backward has followed it
        self.hooks: dict[int, Any] = {}
        self.watch()

    def __del__(self) -> None:
        for hook in getattr(self, "hooks", {}).values():
            hook.remove()

    def watch(self) -> None:
        """Hooks tell which backward concerns this module. A frozen parameter can have none yet."""
        held = weakref.ref(self)

        def notice(_: Tensor) -> None:
            if replica := held():
                replica.notice()

        for index, parameter in enumerate(self.parameters):
            if index not in self.hooks and parameter.requires_grad:
                self.hooks[index] = parameter.register_hook(notice)

    def notice(self) -> None:
        reached = getattr(_running, "reached", None)
        if reached is None or self in reached:
            return
        reached[self] = self.syncs if self.forward_syncs is None else self.forward_syncs
        self.forward_syncs = None
        if reached[self] and is_grad_enabled():
            raise RuntimeError("DistributedDataParallel cannot serve a backward with create_graph")
        # One module's gradients travel during backward, and those of any others after it.
        if reached[self] and not any(replica.has_begun for replica in reached):
            self.begin()

    def begin(self) -> None:
        now = tuple(self.module.parameters())
        if len(now) != len(self.parameters) or not all(map(operator.is_, now, self.parameters)):
            changed = RuntimeError("the module has other parameters than it had: wrap it again")
            _core.begin_parallel(self.handle, _describe(changed))
            raise changed
        _core.begin_parallel(self.handle)
        self.has_begun = True

    def end(self, error: BaseException | None = None) -> None:
        if not self.has_begun and error is None:
            self.begin()
        half = _core.end_parallel if self.has_begun else _core.begin_parallel
        self.has_begun = False
        half(self.handle, _describe(error))


def _average_after(backward: Callable[[], object]) -> None:
    if getattr(_running, "reached", None) is not None:  # inside a hook
        backward()
        return
    reached: dict[_Replica, bool] = {}
    _running.reached, failure = reached, None
    try:
        backward()
    except BaseException as error:
        failure = error
        raise
    finally:
        _running.reached = None
        for replica in sorted(reached, key=lambda own: (not own.has_begun, own.number)):
            if reached[replica]:
                replica.end(failure)
        del failure


class DistributedDataParallel(Module):
    """Each backward that reaches the module's parameters averages their gradients over the ranks.

    Unused parameters are always found. Buffers are rank 0's at the start, and then each rank's own.
    """

    def __init__(
        self,
        module: Module,
        device_ids: None = None,
        *,
        broadcast_buffers: bool = False,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
    ) -> None:
        super().__init__()
        _types.refuse(
            "DistributedDataParallel", device_ids=device_ids, broadcast_buffers=broadcast_buffers
        )
        if bucket_cap_mb is not None and not bucket_cap_mb > 0:
            raise ValueError(f"bucket_cap_mb must be positive, not {bucket_cap_mb}")
        self.module = module
        self._replica: _Replica | None = _Replica(module, int((bucket_cap_mb or 0) * 2**20))
        around_backward[:] = [_average_after]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_replica": None}

    def _get_replica(self) -> _Replica:
        if self._replica is None:
            raise RuntimeError("a copy of a DistributedDataParallel cannot train: wrap its module")
        return self._replica

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Calls the wrapped module. Backward then averages its gradients over the ranks."""
        if is_grad_enabled() and (self._replica or any(x.requires_grad for x in self.parameters())):
            replica = self._get_replica()
            replica.watch()
            replica.forward_syncs = replica.syncs
        return self.module(*args, **kwargs)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """The backward of a forward in here only accumulates, on this rank alone."""
        replica = self._get_replica()
        previous, replica.syncs = replica.syncs, False
        try:
            yield
        finally:
            replica.syncs = previous


class DataParallel(Module):
    """Calls its module, as PyTorch's does where there is no GPU."""

    def __init__(
        self, module: Module, device_ids: Any = None, output_device: Any = None, dim: int = 0
    ) -> None:
        super().__init__()
        self.module, self.device_ids = module, list[int]()

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        """Calls the wrapped module."""
        return self.module(*inputs, **kwargs)
