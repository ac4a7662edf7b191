"""Numbers that a capture leaves open, such as a dynamic dimension's size."""

from __future__ import annotations

import math
import numbers
import operator
import threading
import weakref
from collections.abc import Callable, MutableMapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _core, _types
from ._ops import OPS

if TYPE_CHECKING:
    from ._tensor import Tensor

# By thread, each capture in progress, so that other code pays for one test only.
CAPTURES: dict[int, Capture] = {}

# Each gives objects with a description of their present settings, for a capture to start from.
WATCHED: list[Callable[[], dict[int, Any]]] = []


class Capture:
    """What Python notes during a capture."""

    def __init__(self) -> None:
        # Each raises if a run of the program would not do what the captured function would.
        self.guards: list[Callable[[], None]] = []
        self.rebound: list[tuple[str, Any]] = []  # attributes of modules, with their old tensors
        self.new_modules: MutableMapping[int, Any] = weakref.WeakValueDictionary()  # by id
        self.twins: dict[int, Any] = {}  # by a tensor's id, as is the next; see _twins.py
        self.sources: dict[int, Any] = {}
        self.is_export = False  # for ONNX
        self.settings = {key: x for describe in WATCHED for key, x in describe().items()}


def is_capturing() -> bool:
    """Whether this thread's ops are being captured."""
    return bool(CAPTURES) and _core.is_capturing()


def is_tracing() -> bool:
    """Whether this thread is capturing a model for ONNX. Libraries then skip their shortcuts that
    read a tensor's values."""
    capture = CAPTURES.get(threading.get_ident())
    return capture is not None and capture.is_export


def sizes_of(x: Tensor) -> tuple[Any, ...]:
    found = (_core.open_size(x, dim) for dim in range(len(x._sizes)))
    return tuple(
        known[0] if size is None else SymbolicNumber(size, *known) for size, *known in found
    )


def surely_differ(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Whether two shapes differ in every run. For a check that the ops repeat when they run."""
    pairs = zip(first, second, strict=False)
    return len(first) != len(second) or any((a != b) is True for a, b in pairs)


def _operands(first: Any, second: Any, real: bool) -> list[Any]:
    """Python computes with int64 and float64, and so must the ops."""
    real |= any(
        x.is_real if isinstance(x, SymbolicNumber) else not isinstance(x, numbers.Integral)
        for x in (first, second)
    )
    dtype = _types.float64 if real else _types.int64
    return [x.tensor.to(dtype) if isinstance(x, SymbolicNumber) else x for x in (first, second)]


def _arithmetic(op: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def compute(self: SymbolicNumber, other: Any) -> Any:
        if not isinstance(other, (SymbolicNumber, numbers.Real)):
            return NotImplemented
        first, second = (other, self) if reflected else (self, other)
        real = op == "div" or (op == "pow" and isinstance(second, int) and second < 0)
        return SymbolicNumber(OPS[op](*_operands(first, second, real)))

    return compute


def _comparison(op: str) -> Callable[[Any, Any], Any]:
    """Gives a bool if the range decides it, and else a tensor, for cond."""

    def compare(self: SymbolicNumber, other: Any) -> Any:
        if not isinstance(other, (SymbolicNumber, numbers.Real)):
            return NotImplemented
        if not isinstance(other, SymbolicNumber):
            inside = min(max(other, self.least), self.most)
            answers = {getattr(operator, op)(x, other) for x in (self.least, inside, self.most)}
            if len(answers) == 1:
                return answers.pop()
        elif self.identity and self.identity == other.identity:
            return getattr(operator, op)(0, 0)
        return OPS[op](*_operands(self, other, False))

    return compare


class SymbolicNumber:
    """An int or a float that each run of a program works out anew. Ops take it as a size, an index
    or a number, and arithmetic gives another. A capture refuses to make a plain number of it."""

    def __init__(
        self, tensor: Tensor, least: float = -math.inf, most: float = math.inf, identity: int = 0
    ) -> None:
        self.tensor, self.least, self.most, self.identity = tensor, least, most, identity

    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", True)
    __sub__, __rsub__ = _arithmetic("sub"), _arithmetic("sub", True)
    __mul__, __rmul__ = _arithmetic("mul"), _arithmetic("mul", True)
    __truediv__, __rtruediv__ = _arithmetic("div"), _arithmetic("div", True)
    __floordiv__, __rfloordiv__ = _arithmetic("floor_divide"), _arithmetic("floor_divide", True)
    __mod__, __rmod__ = _arithmetic("remainder"), _arithmetic("remainder", True)
    __pow__, __rpow__ = _arithmetic("pow"), _arithmetic("pow", True)
    __eq__, __ne__ = _comparison("eq"), _comparison("ne")
    __lt__, __le__ = _comparison("lt"), _comparison("le")
    __gt__, __ge__ = _comparison("gt"), _comparison("ge")
    __hash__ = None  # type: ignore[assignment]

    @property
    def is_real(self) -> bool:
        """Whether it stands for a float, and not an int."""
        return self.tensor.is_floating_point()

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __pos__(self) -> SymbolicNumber:
        return self

    def __neg__(self) -> SymbolicNumber:
        return SymbolicNumber(-self.tensor)

    def __abs__(self) -> SymbolicNumber:
        return SymbolicNumber(abs(self.tensor))

    def _rounded(self, op: str) -> SymbolicNumber:
        return SymbolicNumber(OPS[op](self.tensor).long()) if self.is_real else self

    def __floor__(self) -> SymbolicNumber:
        return self._rounded("floor")

    def __ceil__(self) -> SymbolicNumber:
        return self._rounded("ceil")

    def __round__(self) -> SymbolicNumber:
        return self._rounded("round")

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        return operator.index(self._read())

    def __int__(self) -> int:
        return int(self._read())

    def __float__(self) -> float:
        return float(self._read())

    def _read(self) -> Any:
        if is_capturing():
            raise RuntimeError(
                "a capture cannot make a plain number of a dynamic size, for the program would "
                "keep the example's. Pass it to ops as it is, branch with cond, or use while_loop"
            )
        return self.tensor.item()

    def _symbol(self) -> float:
        return _core.symbol(self.tensor)

    def __repr__(self) -> str:
        return "?"


def _extreme(op: str, plain: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    if isinstance(a, SymbolicNumber) or isinstance(b, SymbolicNumber):
        return SymbolicNumber(OPS[op](*_operands(a, b, False)))
    return plain(a, b)


def sym_min(a: Any, b: Any) -> Any:
    """min, for numbers that may be symbolic."""
    return _extreme("minimum", min, a, b)


def sym_max(a: Any, b: Any) -> Any:
    """max, for numbers that may be symbolic."""
    return _extreme("maximum", max, a, b)
