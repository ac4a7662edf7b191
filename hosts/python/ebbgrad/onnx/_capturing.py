"""Captures a model for export. That runs the model, which must stay as it was."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .. import _core
from .._symbolic import CAPTURES, SymbolicNumber
from .._tensor import Tensor
from ..autograd.grad_mode import no_grad
from ..nn.module import Module
from ..program import Program, capture
from ..program.names import find_modules, find_names
from ..random import fork_rng
from ._arguments import Input, free_name, map_tensors
from ._errors import OnnxExporterError, refusing


@contextlib.contextmanager
def _restoring_attributes(model: Any) -> Iterator[None]:
    """Undoes assignments to the modules, as of a buffer or of a cache with a dynamic size."""
    owns = [vars(x) for root in find_modules(model) for x in root.modules()]
    registries = [own[name] for own in owns for name in ("_parameters", "_buffers", "_modules")]
    saved = [(table, dict(table)) for table in (*owns, *registries)]
    try:
        yield
    finally:
        for table, before in saved:
            if list(table) != list(before):
                table.clear()
            table.update(before)


def _leaves(value: Any) -> list[Tensor]:
    """The tensors and dynamic sizes among a model's results."""
    if isinstance(value, (Tensor, SymbolicNumber)):
        return [value if isinstance(value, Tensor) else value.tensor]
    if isinstance(value, (Mapping, tuple, list)):
        parts = value.values() if isinstance(value, Mapping) else value
        return [leaf for part in parts for leaf in _leaves(part)]
    if value is None or isinstance(value, (bool, int, float, str)):
        return []
    raise OnnxExporterError(f"a result is a {type(value).__name__}, which ONNX cannot return")


def capture_model(
    model: Callable[..., Any], arguments: Any, inputs: list[Input], training: bool | None
) -> Program:
    """`arguments` is (args, kwargs). A module gets the mode `training`, unless that is None."""

    def run(*tensors: Tensor) -> list[Tensor]:
        _core.protect_weights()
        CAPTURES[threading.get_ident()].is_export = True
        supply = iter(tensors)
        args, kwargs = map_tensors(arguments, lambda _: next(supply))
        with no_grad():
            return _leaves(model(*args, **kwargs))

    dynamic = {
        number: {dim: (size.min, size.max) for dim, size in entry.dims.items()}
        for number, entry in enumerate(inputs)
    }
    names: dict[str, Tensor] = {}
    for name, x in find_names(model):
        if names.get(name) is not x:
            names[free_name(name, names)] = x
    modes = [(x, x.training) for x in model.modules()] if isinstance(model, Module) else []
    try:
        if isinstance(model, Module) and training is not None:
            model.train(training)
        with _restoring_attributes(model), fork_rng(), refusing("the model"):
            return capture(run, [entry.example.detach() for entry in inputs], dynamic, names)
    finally:
        for module, mode in modes:
            module.training = mode
