"""Random states: the process's own, and generators."""

from __future__ import annotations

import contextlib
import operator
import random
import secrets
import struct
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

from . import _core, _devices, _types

if TYPE_CHECKING:
    from ._tensor import Tensor

__all__ = [
    "Generator",
    "fork_rng",
    "get_rng_state",
    "initial_seed",
    "manual_seed",
    "seed",
    "set_rng_state",
]

# PyTorch's state of a Mersenne Twister, so that it can resume from a checkpoint of ours. Our own
# state is the seed and a count of draws. That count and a mark go where PyTorch reads nothing.
_STATE = struct.Struct("<QiiQ624QQ8s24x")
_MARK = b"ebbgrad1"


class Generator(_core.GeneratorBase):
    """A random state of its own, for the `generator` argument of whatever draws."""

    _worker_passes = 0  # epochs since manual_seed whose DataLoader workers were seeded from it

    def __init__(self, device: Any = "cpu") -> None:
        self.device = _devices.usable(device)
        self.manual_seed(67280421310721)  # PyTorch's default

    def _get(self) -> tuple[int, int]:
        return self._seed, self._stream

    def _set(self, seed: int, stream: int) -> None:
        self._seed, self._stream = seed % 2**64, stream % 2**64

    def manual_seed(self, seed: int) -> Self:
        """Starts the sequence of this seed."""
        self._set(operator.index(seed), 0)
        self._worker_passes = 0
        return self

    def seed(self) -> int:
        """Takes a seed from the system, and returns it."""
        return self.manual_seed(secrets.randbits(63)).initial_seed()

    def initial_seed(self) -> int:
        """The last seed."""
        return self._get()[0]

    def get_state(self) -> Tensor:
        """The state, as uint8."""
        seed, stream = self._get()
        words = random.Random(stream << 64 | seed).getstate()[1][:624]
        return _core.from_bytes(_STATE.pack(seed, 1, 1, 0, *words, stream, _MARK), _types.uint8)

    def set_state(self, new_state: Tensor) -> Self:
        """Goes on from a state. One of PyTorch's gives other numbers than there, but fixed ones."""
        if new_state.shape == (2,) and new_state.dtype is _types.int64:  # as version 0.1 gave it
            self._set(*new_state.tolist())
        elif new_state.shape == (_STATE.size,) and new_state.dtype is _types.uint8:
            data = bytes(new_state._memory())
            seed, *_, stream, mark = _STATE.unpack(data)
            self._set(seed, stream if mark == _MARK else zlib.crc32(data) << 32)
        else:
            raise TypeError("the state must come from get_rng_state or get_state")
        return self

    def clone_state(self) -> Generator:
        """A generator that goes on from here by itself."""
        return Generator().set_state(self.get_state())

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (), self._get()

    def __setstate__(self, state: tuple[int, int]) -> None:
        self._set(*state)


class _ProcessGenerator(Generator):
    """The state that ops use when they are given no generator."""

    def __init__(self) -> None:
        self.device, self._is_default = _devices.CPU, True

    def _get(self) -> tuple[int, int]:
        settings = _core.get_settings()
        return settings["seed"], settings["stream"]

    def _set(self, seed: int, stream: int) -> None:
        _core.set_random_state(seed, stream)


default_generator = _ProcessGenerator()


def manual_seed(seed: int) -> Generator:
    """Seeds the process's random state, and returns its generator."""
    return default_generator.manual_seed(seed)


def seed() -> int:
    """Seeds it from the system, and returns that seed."""
    return default_generator.seed()


def initial_seed() -> int:
    """Its last seed."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The process's random state."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Goes on from what get_rng_state gave."""
    default_generator.set_state(new_state)


@contextlib.contextmanager
def fork_rng(
    devices: Any = None, enabled: bool = True, device_type: str = "cuda"
) -> Iterator[None]:
    """Restores the process's random state at the end of a with block."""
    before = default_generator._get()
    try:
        yield
    finally:
        if enabled:
            default_generator._set(*before)
