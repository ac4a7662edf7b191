"""Exports a model or a program to ONNX. It needs the `onnx` package, once it is called."""

from __future__ import annotations

import contextlib
import enum
import importlib.util
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any

from .._symbolic import SymbolicNumber
from .._tensor import Tensor
from ..autograd.grad_mode import no_grad
from ..nn.module import Module
from ..program import Program, capture
from ..program.names import find_names
from ._arguments import Dim, Input, list_inputs, map_tensors
from ._errors import OnnxExporterError

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = ["Dim", "OnnxExporterError", "TrainingMode", "export"]

# PyTorch's arguments that ask for what is not here, with the values that ask for nothing.
_UNSUPPORTED = {
    "artifacts_dir": ".",
    "autograd_inlining": True,
    "custom_opsets": None,
    "custom_translation_table": None,
    "dump_exported_program": False,
    "export_modules_as_functions": False,
    "fallback": False,
    "operator_export_type": None,
    "profile": False,
    "report": False,
    "verify": False,
}


class TrainingMode(enum.Enum):
    """The mode in which a module is exported. PRESERVE leaves each layer in its own."""

    EVAL = 0
    PRESERVE = 1
    TRAINING = 2


@contextlib.contextmanager
def _borrowed(model: Any, training: TrainingMode) -> Iterator[None]:
    """A capture runs the model, so its modes and its buffers are put back afterwards."""
    modes = [(x, x.training) for x in model.modules()] if isinstance(model, Module) else []
    buffers = [(x, x._version, x.detach().clone()) for x in model.buffers()] if modes else []
    try:
        if modes and training is not TrainingMode.PRESERVE:
            model.train(training is TrainingMode.TRAINING)
        yield
    finally:
        for module, mode in modes:
            module.training = mode
        for buffer, version, before in buffers:
            if buffer._version != version:
                buffer.detach().copy_(before)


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


def _capture(model: Callable[..., Any], arguments: Any, inputs: list[Input]) -> Program:
    def run(*tensors: Tensor) -> list[Tensor]:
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
        names.setdefault(name, x)
    return capture(run, [entry.example.detach() for entry in inputs], dynamic, names)


def export(
    model: Callable[..., Any],
    args: Any = (),
    f: str | os.PathLike[str] | IO[bytes] | None = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    export_params: bool = True,
    verbose: bool | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    opset_version: int | None = None,
    dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] | None = None,
    dynamic_shapes: Any = None,
    keep_initializers_as_inputs: bool | None = False,
    external_data: bool | None = None,
    training: TrainingMode = TrainingMode.EVAL,
    do_constant_folding: bool = True,
    optimize: bool = True,
    dynamo: bool = True,
    **others: Any,
) -> ModelProto:
    """Captures `model(*args, **kwargs)`, writes it to `f` unless that is None, and returns the ONNX
    model. The arguments are PyTorch's. `model` may be a Program, which needs no `args`.

    Raises OnnxExporterError, with the op's name, for whatever ONNX would compute differently.
    """
    for key, value in others.items():
        if key not in _UNSUPPORTED:
            raise TypeError(f"export() got an unexpected keyword argument {key!r}")
        if value and value != _UNSUPPORTED[key]:
            raise OnnxExporterError(f"{key}={value!r} is not supported")
    if isinstance(input_names, str) or isinstance(output_names, str):
        raise TypeError("input_names and output_names must be lists of names")
    if not isinstance(training, TrainingMode):
        raise TypeError(f"training must be a TrainingMode, not {training!r}")
    if not importlib.util.find_spec("onnx"):
        raise ModuleNotFoundError("exporting needs the onnx package: pip install onnx", name="onnx")
    import onnx

    from ._model import build_model
    from ._saving import save

    dims = {
        name: dict(axes) if isinstance(axes, Mapping) else {d: f"{name}_dim{d}" for d in axes}
        for name, axes in (dynamic_axes or {}).items()
    }
    args, names = tuple(args) if isinstance(args, (tuple, list)) else (args,), input_names or ()
    if isinstance(model, Program) and not args and not kwargs:
        if dynamic_shapes is not None:
            raise OnnxExporterError("a Program has its dynamic sizes already")
        program = model
    else:
        function = model.forward if isinstance(model, Module) else model
        inputs = list_inputs(function, args, kwargs or {}, names, dynamic_shapes, dims)
        with _borrowed(model, training):
            program = _capture(model, (args, kwargs or {}), inputs)
        names = [entry.name for entry in inputs]
        for entry in inputs:
            dims[entry.name] = {dim: size.name for dim, size in entry.dims.items() if size.name}
    result, tensors = build_model(
        program,
        names,
        output_names or (),
        dims,
        18 if opset_version is None else opset_version,
        export_params,
        bool(keep_initializers_as_inputs),
    )
    if verbose:
        print(onnx.printer.to_text(result.graph))
    save(result, tensors, f, external_data)
    return result
