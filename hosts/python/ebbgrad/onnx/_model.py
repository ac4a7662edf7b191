"""From a program to an ONNX model: the passes, the graph's inputs and outputs, and its weights."""

from __future__ import annotations

import collections
import json
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx import helper

from .. import _core
from .._tensor import Tensor
from ..program import Program
from ._arguments import free_name
from ._builder import ELEMENT_TYPES, Builder, Value, type_info
from ._convert import Converter
from ._errors import OnnxExporterError, refusing
from ._mappings import MAPPINGS

OPSETS = range(14, 24)
# By an input's or an output's name, the names of its dimensions.
DimNames = Mapping[str, Mapping[int, str]]


def _describe(program: Program) -> dict[str, Any]:
    graph: dict[str, Any] = json.loads(_core.program_json(program._handle))
    return graph


def _origin(original: Program, op: str) -> str | None:
    """The composite op that brought in `op`, if the program did not apply that itself."""
    own = set(original.ops)
    for name in [] if op in own else sorted(own - set(MAPPINGS)):
        if op in original.decompose({*MAPPINGS, *own} - {name}).ops:
            return name
    return None


def _complete(given: Sequence[str], stem: str, count: int, taken: set[str]) -> list[str]:
    if len(given) > count:
        raise OnnxExporterError(f"there are {len(given)} {stem} names for {count} {stem}s")
    defaults = (stem if count == 1 else f"{stem}_{at}" for at in range(len(given), count))
    return [*given, *(free_name(name, taken) for name in defaults)]


def _declare(name: str, dtype: str, shape: Sequence[int | None], dims: DimNames) -> Any:
    named = {dim % max(len(shape), 1): text for dim, text in dims.get(name, {}).items()}
    sizes = [named.get(d, f"{name}_dim{d}") if n is None else n for d, n in enumerate(shape)]
    return type_info(name, dtype, sizes)


def build_model(
    program: Program,
    input_names: Sequence[str],
    output_names: Sequence[str],
    dims: DimNames,
    opset: int,
    export_params: bool,
    weights_as_inputs: bool,
) -> tuple[onnx.ModelProto, dict[str, Tensor]]:
    """The model, and the tensors that are still to become its initializers."""
    if opset not in OPSETS:
        raise OnnxExporterError(f"opset_version is {opset}, and must be from 14 to 23")
    original = program
    with refusing("the program"):
        program = program.decompose(MAPPINGS).functionalize()
    graph = _describe(program)
    results = [variable for variable in graph["results"] if variable is not None]
    if not results:
        raise OnnxExporterError("the model gives no tensor")
    labels = [x["label"] for x in graph["values"] if "label" in x]
    taken = {*input_names, *output_names, *labels}
    inputs = _complete(input_names, "input", len(graph["inputs"]), taken)
    outputs = _complete(output_names, "output", len(results), taken)
    given = [*inputs, *outputs, *labels]
    for name, count in collections.Counter(given).items():
        if count > 1 or not name:
            raise OnnxExporterError(f"the name {name!r} is empty, or is given to two tensors")
    if strangers := set(dims) - {*inputs, *outputs}:
        raise OnnxExporterError(
            f"dynamic_axes has {sorted(strangers)}: no input's or output's name"
        )

    g = Builder(opset, given)
    converter, declared, tensors = Converter(g, graph), [], {}
    for variable, name in enumerate(inputs):
        converter.values[variable] = Value(g, name, *converter.type_of(variable))
        declared.append(_declare(name, *converter.type_of(variable), dims))
    for variable, entry in enumerate(graph["values"], len(inputs)):
        g.op = entry["name"].partition(".")[0]
        name, is_weight = entry.get("label") or g.fresh_name(), g.op == "weight"
        converter.values[variable] = Value(g, name, *converter.type_of(variable))
        if export_params or not is_weight:
            tensors[name] = _core.program_value(program._handle, variable)
        if is_weight and (weights_as_inputs or not export_params):
            declared.append(_declare(name, *converter.type_of(variable), {}))
    try:
        converter.convert(graph)
    except OnnxExporterError as error:
        if origin := _origin(original, g.op):
            raise OnnxExporterError(f"{origin} applies {g.op}, and {error}") from None
        raise

    returned = []
    for name, variable in zip(outputs, results, strict=True):
        if variable in converter.doubtful or variable not in converter.values:
            raise OnnxExporterError(f"{name} is None in some runs, or serves only backward")
        g.nodes.append(helper.make_node("Identity", [converter.values[variable].name], [name]))
        returned.append(_declare(name, *converter.type_of(variable), dims))
    opsets = [helper.make_opsetid("", opset)]
    model = helper.make_model(
        helper.make_graph(g.nodes, "main", declared, returned, list(g.constants.values())),
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="ebbgrad",
        producer_version=_core.version,
    )
    return model, tensors


def describe_tensor(name: str, x: Tensor) -> onnx.TensorProto:
    """An initializer with no data yet."""
    return onnx.TensorProto(name=name, data_type=ELEMENT_TYPES[x.dtype.name], dims=list(x.shape))
