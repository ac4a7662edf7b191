"""Converts the steps of a program that has no in-place writes into ONNX nodes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import onnx
from onnx import helper

from ._builder import Builder, Unsupported, Value, require, type_info
from ._errors import OnnxExporterError
from ._mappings import MAPPINGS

Step = dict[str, Any]
_NOT_FINITE = ("nan", "inf", "-inf")


class Converter:
    """`graph` is the program's description. The caller first puts the inputs, weights and constants
    in `values`."""

    def __init__(self, g: Builder, graph: dict[str, Any]) -> None:
        self.g, self._graph = g, graph
        self.values: dict[int, Value] = {}
        # A branch or a loop may leave these undefined. ONNX gets an empty tensor there, which only
        # a run that the program would refuse can read.
        self.doubtful: set[int | None] = {None}
        self._left_out: dict[int, str] = {}  # outputs that serve only backward, with their ops

    def type_of(self, variable: int) -> tuple[str, list[int | None]]:
        found = self._graph["types"][variable]
        require(found, "the dtype and rank of its result cannot be inferred")
        return found["dtype"], found["shape"]

    def read(self, variable: int) -> Value:
        if variable in self._left_out:
            raise Unsupported(f"it reads a result of {self._left_out[variable]} that ONNX lacks")
        require(variable in self.values, "it reads a value that is undefined")
        return self.values[variable]

    def _define(self, variable: int, value: Value) -> None:
        dtype, shape = self.type_of(variable)
        self.values[variable] = value.to(dtype).shaped(shape)

    def convert(self, block: Step) -> None:
        for step in block["steps"]:
            kind, outer = step["kind"], self.g.op
            name = self._graph["operators"][step["operator"]]["name"] if kind == "apply" else kind
            self.g.op = name
            try:
                getattr(self, f"_{kind}")(step)
            except Unsupported as reason:
                raise OnnxExporterError(f"{name} cannot be exported to ONNX: {reason}") from None
            self.g.op = outer

    def _attribute(self, name: str, value: Any) -> Any:
        if isinstance(value, list):
            return [self._attribute(name, item) for item in value]
        if isinstance(value, dict):
            require(name in MAPPINGS[self.g.op].symbolic, f"its {name} must be a fixed number")
            number = self.read(value["variable"])
            number = number.reshape([]) if number.rank else number
            return number.to("float64" if "float" in number.dtype else "int64")
        return float(value) if value in _NOT_FINITE else value

    def _apply(self, step: Step) -> None:
        require(self.g.op in MAPPINGS, "it has no mapping")
        self.g.dtype = self.type_of(step["outputs"][0])[0]
        inputs = [None if number is None else self.read(number) for number in step["inputs"]]
        attributes = {key: self._attribute(key, x) for key, x in step["attributes"].items()}
        results = MAPPINGS[self.g.op].function(self.g, *inputs, **attributes)
        results = [results] if isinstance(results, Value) else results
        for variable, result in zip(step["outputs"], results, strict=False):
            self._define(variable, result)
        self._left_out.update(dict.fromkeys(step["outputs"][len(results) :], self.g.op))

    def _opaque(self, step: Step) -> None:
        """An autograd.Function, whose forward is among the steps before."""
        for output, source in zip(step["outputs"], step["inputs"], strict=False):
            if source is not None:
                self._define(output, self.read(source))

    def _require_grad(self, step: Step) -> None:
        pass

    def _predicate(self, variable: int) -> Value:
        return self.read(variable).to("bool").reshape([])

    def _or_empty(self, variable: int | None, like: int) -> Value:
        dtype, shape = self.type_of(like)
        if variable is None or variable not in {*self.values, *self._left_out}:
            return self.g.full([0] * len(shape), 0, dtype).shaped(shape)
        return self.read(variable)

    def _subgraph(self, inputs: Sequence[Value], fill: Callable[[], list[Value]]) -> Any:
        """Its types have only ranks, since an iteration or the other branch may change any size."""

        def declared(x: Value) -> onnx.ValueInfoProto:
            return type_info(x.name, x.dtype, [None] * x.rank)

        g, outer = self.g, self.g.nodes
        nodes: list[onnx.NodeProto] = []
        g.nodes = nodes
        outputs = [g.Identity(x).shaped(x.shape) for x in fill()]
        g.nodes = outer
        taken, given = ([declared(x) for x in values] for values in (inputs, outputs))
        return helper.make_graph(nodes, g.fresh_name(), taken, given)

    def _live_places(self, step: Step, sources: Sequence[Sequence[int | None]]) -> list[int]:
        """The places of the outputs that some source defines. Pruning has emptied the others."""
        places = []
        for place, output in enumerate(step["outputs"]):
            given = [source[place] for source in sources]
            if any(variable is not None for variable in given) and self._graph["types"][output]:
                places.append(place)
            elif any(variable is not None for variable in given):
                self.type_of(output)
        return places

    def _define_outputs(
        self, step: Step, places: list[int], results: list[Value], *sources: Sequence[int | None]
    ) -> None:
        for place, result in zip(places, results, strict=True):
            output = step["outputs"][place]
            self.values[output] = Value(self.g, result.name, *self.type_of(output))
            if any(source[place] in self.doubtful for source in sources):
                self.doubtful.add(output)

    def _cond(self, step: Step) -> None:
        sources = [block["results"] for block in step["blocks"]]
        places = self._live_places(step, sources)

        def branch(block: Step) -> Any:
            def fill() -> list[Value]:
                self.convert(block)
                return [self._or_empty(block["results"][at], step["outputs"][at]) for at in places]

            return self._subgraph([], fill)

        if places:
            predicate = self._predicate(step["inputs"][0])
            first, second = map(branch, step["blocks"])
            results = self.g.multiple(
                "If", len(places), predicate, then_branch=first, else_branch=second
            )
            self._define_outputs(step, places, results, *sources)

    def _while_loop(self, step: Step) -> None:
        """Loop tests at the body's end, so the condition is converted twice."""
        g, (condition, body), outputs = self.g, step["blocks"], step["outputs"]
        places = self._live_places(step, [step["inputs"], body["results"]])

        def enter(block: Step, values: list[Value]) -> None:
            for place, value in zip(places, values, strict=True):
                parameter = block["parameters"][place]
                self.values[parameter] = value.shaped(self.type_of(outputs[place])[1])
                if step["inputs"][place] in self.doubtful:
                    self.doubtful.add(parameter)
            self.convert(block)

        def test(values: list[Value]) -> Value:
            enter(condition, values)
            return self._predicate(condition["results"][0])

        def fill() -> list[Value]:
            enter(body, carried)
            results = [self._or_empty(body["results"][at], outputs[at]) for at in places]
            return [test(results), *results]

        if places:
            firsts = [self._or_empty(step["inputs"][at], outputs[at]) for at in places]
            starts = test(firsts)
            carried = [Value(g, g.fresh_name(), *self.type_of(outputs[at])) for at in places]
            counters = [Value(g, g.fresh_name(), dtype, []) for dtype in ("int64", "bool")]
            graph = self._subgraph([*counters, *carried], fill)
            results = g.multiple("Loop", len(places), None, starts, *firsts, body=graph)
            self._define_outputs(step, places, results, step["inputs"], body["results"])
