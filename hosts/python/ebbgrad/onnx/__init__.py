"""Exports a model or a program to ONNX. It needs the `onnx` package, once it is called."""

from __future__ import annotations

import enum
import importlib.util
import os
from collections.abc import Callable, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any

from ..nn.module import Module
from ..program import Program
from ._arguments import Dim, free_name, list_inputs, split_keywords
from ._capturing import capture_model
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
        args, kwargs = (args, kwargs) if kwargs else split_keywords(function, args)
        inputs = list_inputs(function, args, kwargs, names, dynamic_shapes, dims)
        mode = None if training is TrainingMode.PRESERVE else training is TrainingMode.TRAINING
        program = capture_model(model, (args, kwargs), inputs, mode)
        taken = {*program.weight_names, *names, *(output_names or ())}
        for entry in inputs[len(names) :]:  # a parameter's name gives way to a weight's
            dims.pop(entry.name, None)
            entry.name = free_name(entry.name, taken)
            taken.add(entry.name)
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
