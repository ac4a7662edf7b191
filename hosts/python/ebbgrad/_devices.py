"""Devices. Tensors live on the CPU or the meta device. Others can be named, and not used."""

from __future__ import annotations

import re
import threading
from dataclasses import dataclass, field
from typing import Any, Self

from ._core import TensorBase, set_meta
from ._types import as_dtype, dtype

_NAME = re.compile(r"(cpu|meta|cuda|xpu|mps|xla|hpu|mtia|ipu|hip|lazy|privateuseone)(?::(\d+))?")


class _OpenBlocks(threading.local):
    def __init__(self) -> None:
        self.were_meta: list[bool] = []


_BLOCKS = _OpenBlocks()


@dataclass(frozen=True, init=False, repr=False)
class device:
    """ "cpu", or "meta", where tensors have shapes and no data. In a with block, it is this
    thread's default. Putting a tensor on any other raises."""

    type: str
    index: int | None = field(default=None)

    def __init__(self, type: str | int | device | None = "cpu", index: int | None = None) -> None:
        found = _NAME.fullmatch(f"cuda:{type}" if isinstance(type, int) else str(type or "cpu"))
        if not found:
            raise RuntimeError(f"{type!r} is no device: ebbgrad runs on the CPU only")
        object.__setattr__(self, "type", found[1])
        if found[1] != "cpu":  # there is only one
            object.__setattr__(self, "index", int(found[2]) if found[2] else index)

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (str(self),)

    def __enter__(self) -> Self:
        _BLOCKS.were_meta.append(set_meta(usable(self) is META))
        return self

    def __exit__(self, *exception: object) -> None:
        set_meta(_BLOCKS.were_meta.pop())


CPU, META = device("cpu"), device("meta")


def usable(given: Any) -> device:
    """CPU or META themselves."""
    kind = given.type if isinstance(given, device) else device(given).type
    if kind not in ("cpu", "meta"):
        raise RuntimeError(f"ebbgrad runs on the CPU only, not on {str(given)!r}")
    return CPU if kind == "cpu" else META


def get_default_device() -> device:
    """Where this thread makes the tensors for which no device is named."""
    return META if set_meta(None) else CPU


def set_default_device(device: Any) -> None:
    """Sets that. None means the CPU."""
    set_meta(usable(device) is META)


def targets_of_to(
    targets: tuple[Any, ...], given: Any, place: Any
) -> tuple[dtype | None, device | None]:
    """The dtype and the device that the arguments of a `to` ask for, if any."""
    wanted, chosen = as_dtype(given), None
    for target in (*targets, place):
        if isinstance(target, dtype | type):
            wanted = as_dtype(target)
        elif isinstance(target, TensorBase):
            wanted, chosen = target.dtype, META if target.is_meta else CPU
        elif target is not None and not isinstance(target, bool):  # which is non_blocking
            chosen = usable(target)
    return wanted, chosen
