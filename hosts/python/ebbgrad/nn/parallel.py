"""Data-parallel training."""

from __future__ import annotations

import contextlib
import operator
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from .. import _core, _types
from .._tensor import around_backward
from ..distributed import _describe
from .module import Module

__all__ = ["DistributedDataParallel"]


class DistributedDataParallel(Module):
    """While it lives, each backward averages the module's gradients over the ranks.

    Unused parameters are always found. Buffers are rank 0's at the start, and then each rank's own.
    """

    def __init__(
        self,
        module: Module,
        device_ids: None = None,
        *,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
    ) -> None:
        super().__init__()
        _types.refuse("DistributedDataParallel", device_ids=device_ids)
        if bucket_cap_mb is not None and not bucket_cap_mb > 0:
            raise ValueError(f"bucket_cap_mb must be positive, not {bucket_cap_mb}")
        self.module, self.require_backward_grad_sync = module, True
        self._averaged = tuple(module.parameters())
        self._parallel = _core.create_parallel(
            self._averaged, tuple(module.buffers()), int((bucket_cap_mb or 0) * 2**20)
        )
        if not around_backward:
            _living.clear()
            around_backward.append(_average_during)
        _living.append(weakref.ref(self))

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """A backward in here only accumulates, on this rank alone."""
        previous, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = previous

    def _run(self, backward: Callable[[], object]) -> None:
        now = tuple(self.module.parameters())
        if len(now) != len(self._averaged) or not all(map(operator.is_, now, self._averaged)):
            changed = RuntimeError("the module has other parameters than it had: wrap it again")
            _core.begin_parallel(self._parallel, _describe(changed))
            raise changed
        _core.begin_parallel(self._parallel)
        try:
            backward()
        except BaseException as error:
            _core.end_parallel(self._parallel, _describe(error))
            raise
        _core.end_parallel(self._parallel)


_living: list[weakref.ref[DistributedDataParallel]] = []


def _average_during(backward: Callable[[], object]) -> None:
    """One model's gradients travel during backward, and those of any others after it."""
    models = [model for held in _living if (model := held()) and model.require_backward_grad_sync]
    with contextlib.ExitStack() as stack:
        for model in models:  # so that a backward inside a hook is a plain one
            stack.enter_context(model.no_sync())
        for model in models:
            model._run(backward if model is models[0] else lambda: None)
    if not models:
        backward()
