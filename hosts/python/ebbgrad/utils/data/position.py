"""Which of a DataLoader's passes a training checkpoint should resume.

A script may have several at once: its training loop, an evaluation inside that, a look at one
batch. The outermost that is open counts. One that was abandoned counts only if a backward ran
during it, as in a training loop that was interrupted.
"""

from __future__ import annotations

from dataclasses import dataclass

from ..._tensor import Backwards, Tensor


@dataclass(eq=False)
class Position:
    next: int = 0
    order: Tensor | None = None  # of a shuffled epoch
    digest: int | None = None  # of the indices that a sampler has given so far
    is_open: bool = False
    has_trained: bool = False
    turn: int = 0  # when it last gave a batch


class Positions:
    def __init__(self, loaded: Position | None = None) -> None:
        self._loaded, self._all = loaded, [loaded] if loaded else []
        self._backwards, self._turn = Backwards.count, 0
        self._resuming: Position | None = None

    def _notice_training(self) -> None:
        """A backward belongs to the open pass that gave a batch last, which supersedes the rest."""
        trained, self._backwards = self._backwards != Backwards.count, Backwards.count
        passes = [position for position in self._all if position.is_open]
        if trained and passes:
            max(passes, key=lambda position: position.turn).has_trained = True
            self._all, self._loaded = [x for x in passes if x.has_trained], None

    def current(self) -> Position:
        self._notice_training()
        return self._all[0] if self._all else Position()

    def begin(self) -> Position:
        """Of a new pass: the loaded position until a pass has used that up, and else the start."""
        self._notice_training()
        loaded = self._loaded
        if loaded is None or self._resuming is not None:
            return Position(is_open=True)
        self._resuming = Position(loaded.next, loaded.order, loaded.digest, is_open=True)
        return self._resuming

    def advance(self, position: Position) -> None:
        self._notice_training()
        self._turn = position.turn = self._turn + 1
        position.next += 1
        if position not in self._all:
            self._all.insert(0 if position is self._resuming else len(self._all), position)

    def end(self, position: Position, is_complete: bool) -> None:
        self._notice_training()
        position.is_open = False
        gone = [position] if is_complete or not position.has_trained else []
        if position is self._resuming:
            self._resuming = None
            if is_complete and self._loaded:
                gone, self._loaded = [*gone, self._loaded], None
        self._all = [other for other in self._all if other not in gone]
