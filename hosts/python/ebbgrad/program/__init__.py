"""Programs: a function's ops, captured once, to run at other sizes or in another process."""

from __future__ import annotations

import array
import json
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from .. import _core
from .._symbolic import CAPTURES, Capture, SymbolicNumber, is_capturing
from .._tensor import Tensor, TrainingSteps
from .._types import ArgumentError
from .names import find_names
from .structure import Leaves, count_leaves, flatten, rebuild

__all__ = ["Program", "SymbolicNumber", "capture", "is_capturing", "load", "load_plugin"]

Path = str | os.PathLike[str]
Range = tuple[int | None, int | None] | None
Dynamic = Mapping[int, Iterable[int] | Mapping[int, Range]]


def _check_tensors(what: str, values: tuple[Any, ...]) -> None:
    for place, value in enumerate(values):
        if not isinstance(value, Tensor):
            raise TypeError(f"{what} {place} must be a Tensor, not {type(value).__name__}")


class Program:
    """What capture and load give. Call it as the function was called."""

    def __init__(self, handle: object, structure: Any = None) -> None:
        self._handle = handle
        self._guards: list[Callable[[], None]] = []
        if structure is not None:
            _core.set_structure(handle, json.dumps(structure).encode())
        self._ops, self._weights, self._input_count, self._output_count, text = (
            _core.describe_program(handle)
        )
        self._trains = any("_update" in name for name in self._ops)
        count = self._output_count
        # Another host notes no structure.
        self._structure = (
            json.loads(text) if text else "tensor" if count == 1 else ["tuple", ["tensor"] * count]
        )
        if count_leaves(self._structure) != count:
            raise ValueError("the count of outputs")

    @property
    def ops(self) -> list[str]:
        """The ops' names, in order. Those of a branch or a loop follow its cond or while_loop."""
        return list(self._ops)

    @property
    def weights(self) -> list[Tensor]:
        """The tensors that the function closed over, in the order of their first use."""
        return list(self._weights)

    @property
    def weight_names(self) -> list[str | None]:
        """Each weight's path in its module, or None if it has no name."""
        return _core.weight_names(self._handle)

    def decompose(self, keep: Iterable[str] = ()) -> Program:
        """A program in which composite ops, but for those named, are the ops that they apply. One
        that depends on a dynamic size, on strides or on data stays."""
        return self._rewritten(_core.decompose_program(self._handle, tuple(keep)))

    def functionalize(self) -> Program:
        """A program with the same results that writes to no tensor, not even to its inputs."""
        return self._rewritten(_core.functionalize_program(self._handle))

    def _rewritten(self, handle: object) -> Program:
        program = Program(handle)
        program._guards, program._trains = self._guards, self._trains
        return program

    def __call__(self, *inputs: Tensor) -> Any:
        _check_tensors("input", inputs)
        for guard in self._guards:
            guard()
        TrainingSteps.count += self._trains
        return rebuild(self._structure, iter(_core.run_program(self._handle, inputs)))

    def prune(
        self, outputs: int | Sequence[int] | None = None, inputs: int | Sequence[int] | None = None
    ) -> Program:
        """A program with only these outputs and inputs, by default all, and the ops between them.
        Outputs are counted through any nesting. One number gives a tensor, and a list a tuple."""
        structure: Any = self._structure
        if outputs is None:
            outputs = range(self._output_count)
        elif isinstance(outputs, int):
            outputs, structure = [outputs], "tensor"
        else:
            structure = ["tuple", ["tensor"] * len(outputs)]
        inputs = [inputs] if isinstance(inputs, int) else inputs
        chosen = (range(self._input_count) if inputs is None else inputs, outputs)
        packed = [array.array("q", numbers).tobytes() for numbers in chosen]
        return Program(_core.prune_program(self._handle, *packed), structure)

    def save(self, path: Path) -> None:
        """Writes the ops and the weights as one file, atomically."""
        _core.save_program(self._handle, os.fsencode(path))

    def __repr__(self) -> str:
        return _core.format_program(self._handle).rstrip()


def _list_dims(dynamic: Dynamic) -> Iterable[tuple[int, int, int, int]]:
    wrong = TypeError(f"dynamic must be like {{0: [0]}} or {{0: {{1: (1, 64)}}}}, not {dynamic!r}")
    if not isinstance(dynamic, Mapping) or not all(
        isinstance(dims, Iterable) for dims in dynamic.values()
    ):
        raise wrong
    for number, dims in dynamic.items():
        for dim in dims:
            bounds = (dims[dim] if isinstance(dims, Mapping) else None) or (None, None)
            if not isinstance(bounds, Sequence) or len(bounds) != 2:
                raise wrong
            least, most = bounds
            if most is not None and most < 1:
                raise ArgumentError(f"the greatest size of a dynamic dimension cannot be {most}")
            yield number, dim, least or 0, most or 0


def capture(
    fn: Callable[..., Any],
    example_inputs: Tensor | Sequence[Tensor],
    dynamic: Dynamic | None = None,
    names: Mapping[str, Tensor] | None = None,
) -> Program:
    """Runs `fn` once, on copies of the examples, and keeps the ops that lead to its results or
    write to its weights and inputs. If `fn` gives a module a new tensor or flips its flag, two
    more calls check that the program does what those do.

    `dynamic` lists by input the dimensions whose sizes may differ from the example's, as in
    {0: [0]}, or gives each its least and greatest size, as in {0: {0: None, 1: (1, 64)}}.

    Weights get their `names`, and else their paths in a module that `fn` is or refers to.
    """
    examples = (example_inputs,) if isinstance(example_inputs, Tensor) else tuple(example_inputs)
    _check_tensors("example", examples)
    dims, structures = tuple(_list_dims(dynamic or {})), []

    def run(*inputs: Tensor) -> Leaves:
        for name, x in (*(names or {}).items(), *find_names(fn)):
            _core.name_weight(x, name)
        leaves, structure = flatten(fn(*inputs))
        structures.append(structure)
        return leaves

    thread = threading.get_ident()
    nested = thread in CAPTURES  # which the library refuses
    traced, steps = CAPTURES.setdefault(thread, Capture()), TrainingSteps.count
    try:
        program = Program(_core.capture(run, examples, dims), structures[0])
    finally:
        if not nested:
            del CAPTURES[thread]
    program._guards = traced.guards
    program._trains |= TrainingSteps.count != steps
    weights = {x.data_ptr() for x in program.weights if traced.rebound and x.numel()}
    for name, old in traced.rebound:
        if old.data_ptr() in weights:
            raise RuntimeError(
                f"the function reads {name} and then gives that name another tensor, which a "
                "program cannot repeat: change the tensor in place, as with copy_"
            )
    return program


def load(path: Path) -> Program:
    """Reads a saved program, whose weights need no gradients. It never loads code."""
    handle = _core.load_program(os.fsencode(path))
    try:
        return Program(handle)
    except (TypeError, ValueError, LookupError, RecursionError) as error:
        raise ArgumentError(
            f"{os.fsdecode(path)}: the structure of its outputs is corrupt"
        ) from error


def load_plugin(path: Path) -> SimpleNamespace:
    """Loads a shared library of ops, which runs its code, and gives them as attributes."""
    return SimpleNamespace(
        **{name: _core.Op(name) for name in _core.load_plugin(os.fsencode(path))}
    )
