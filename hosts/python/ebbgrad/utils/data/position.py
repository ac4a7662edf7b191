"""Which of a DataLoader's passes a training checkpoint should resume.

A script may have several at once: its training loop, an evaluation inside that, a look at one
batch. The one that trained last counts, until it is complete. A loader that has never trained has
the position of its outermost open pass.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from ..._tensor import Tensor, TrainingSteps
from ...autograd import is_grad_enabled


@dataclass(eq=False)
class Position:
    next: int = 0
    order: Tensor | None = None  # of a shuffled epoch
    digest: int | None = None  # a CRC of a sampler's indices so far, or of a stream's batches
    start: dict[str, tuple[int, int]] = field(default_factory=dict)  # the first random states
    worker_seed: int | None = None
    is_open: bool = False
    trained_turn: int = 0  # when a step of training last followed one of its batches
    turn: int = 0  # when it last gave a batch


class Positions:
    def __init__(self, loaded: Position | None = None, has_trained: bool = False) -> None:
        self._loaded, self._all = loaded, [loaded] if loaded else []
        self._steps, self._turn = TrainingSteps.count, 0
        self._resuming: Position | None = None
        self.has_trained = has_trained

    def _notice_training(self) -> None:
        """A step belongs to the open pass that gave a batch last, which supersedes closed ones."""
        trained, self._steps = self._steps != TrainingSteps.count, TrainingSteps.count
        passes = [position for position in self._all if position.is_open]
        if trained and passes:
            max(passes, key=lambda position: position.turn).trained_turn = self._turn
            self._all, self._loaded = [x for x in passes if x.trained_turn], None
            self.has_trained = True

    def current(self) -> Position:
        self._notice_training()
        if not self.has_trained:
            return self._all[0] if self._all else Position()
        trained = [position for position in self._all if position.trained_turn]
        return max(trained, key=lambda x: x.trained_turn, default=self._loaded or Position())

    def begin(self) -> Position:
        """Of a new pass: the loaded position until a pass has used that up, and else the start. An
        evaluation leaves the position of a training loop alone."""
        self._notice_training()
        loaded = self._loaded
        evaluates = self.has_trained and not is_grad_enabled()
        if loaded is None or self._resuming is not None or evaluates:
            return Position(is_open=True)
        self._resuming = replace(loaded, is_open=True)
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
        gone = [position] if is_complete or not position.trained_turn else []
        if is_complete and position.trained_turn:  # an older pass that is still held is over too
            gone += [x for x in self._all if 0 < x.trained_turn < position.trained_turn]
        if position is self._resuming:
            self._resuming = None
            if is_complete and self._loaded:
                gone, self._loaded = [*gone, self._loaded], None
        self._all = [other for other in self._all if other not in gone]
