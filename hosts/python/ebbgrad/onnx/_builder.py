"""Builds ONNX nodes from Python expressions, and checks each against the opset's schema."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

ELEMENT_TYPES = {
    "float32": TensorProto.FLOAT,
    "float64": TensorProto.DOUBLE,
    "float16": TensorProto.FLOAT16,
    "bfloat16": TensorProto.BFLOAT16,
    "int64": TensorProto.INT64,
    "int32": TensorProto.INT32,
    "int16": TensorProto.INT16,
    "int8": TensorProto.INT8,
    "uint8": TensorProto.UINT8,
    "bool": TensorProto.BOOL,
}
_RESULT_DTYPES = {
    **dict.fromkeys(["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"], "bool"),
    **dict.fromkeys(["IsNaN", "IsInf"], "bool"),
    **dict.fromkeys(["Shape", "Size", "ArgMax", "ArgMin", "NonZero"], "int64"),
}
Shape = Sequence[int | None]


class Unsupported(Exception):
    """Says why a mapping cannot serve a call. The converter adds the op's name."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Unsupported(reason)


def is_real(dtype: str) -> bool:
    return "float" in dtype


def working_dtype(dtype: str) -> str:
    """What to compute in. ebbgrad widens 16-bit floats too, and runtimes lack narrow integers."""
    if dtype in ("float64", "int64"):
        return dtype
    return "float32" if is_real(dtype) else "int32"


def _operator(name: str, swapped: bool = False) -> Callable[[Value, Any], Value]:
    return lambda x, y: x.g.node(name, *((y, x) if swapped else (x, y)))


class Value:
    """A tensor of the graph. Only a program's own variables have a `shape`, and their casts."""

    def __init__(self, g: Builder, name: str, dtype: str, shape: Shape | None = None) -> None:
        self.g, self.name, self.dtype, self._shape = g, name, dtype, shape

    __add__, __radd__ = _operator("Add"), _operator("Add", True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", True)
    # For sizes, which are not negative: Div rounds integers toward 0.
    __floordiv__, __rfloordiv__ = _operator("Div"), _operator("Div", True)
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")
    __and__, __or__ = _operator("And"), _operator("Or")

    def __neg__(self) -> Value:
        return self.g.Neg(self)

    def __invert__(self) -> Value:
        return self.g.Not(self)

    def __bool__(self) -> bool:
        raise Unsupported("it needs a fixed number where one is dynamic")

    @property
    def shape(self) -> Shape:
        assert self._shape is not None
        return self._shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    def shaped(self, shape: Shape | None) -> Value:
        return Value(self.g, self.name, self.dtype, shape)

    def to(self, dtype: str) -> Value:
        if dtype == self.dtype:
            return self
        cast = self.g.Cast(self, to=ELEMENT_TYPES[dtype])
        return Value(self.g, cast.name, dtype, self._shape)

    def widened(self) -> Value:
        return self.to(working_dtype(self.dtype))

    def size(self, dim: int) -> Any:
        """An int, or for a dynamic size a Value of rank 0."""
        known = None if self._shape is None else self._shape[dim]
        return self.g.Gather(self.g.Shape(self), self.g.constant(dim)) if known is None else known

    def sizes(self) -> list[Any]:
        return [self.size(dim) for dim in range(self.rank)]

    def reshape(self, sizes: Any) -> Value:
        result = self.g.Reshape(self, sizes, allowzero=1)
        if isinstance(sizes, Value):
            return result
        return result.shaped([n if isinstance(n, int) and n >= 0 else None for n in sizes])

    def unsqueeze(self, *dims: int) -> Value:
        return self.g.Unsqueeze(self, dims) if dims else self

    def cut(self, dim: int, start: Any, end: Any, step: Any = 1) -> Value:
        return self.g.Slice(self, [start], [end], [dim], [step])

    def permute(self, order: Iterable[int]) -> Value:
        order = list(order)
        result = self if order == sorted(order) else self.g.Transpose(self, perm=order)
        return result.shaped(None if self._shape is None else [self._shape[dim] for dim in order])

    def swap(self, first: int, second: int) -> Value:
        order = list(range(max(self.rank, 1)))
        order[first], order[second] = order[second], order[first]
        return self.permute(order) if self.rank else self


class Builder:
    """`g.Add(x, 1)` adds a node. A number takes the dtype of the other operands, a list becomes an
    int64 vector, and None is an omitted input."""

    def __init__(self, opset: int, taken: Iterable[str]) -> None:
        self.opset = opset
        self.nodes: list[onnx.NodeProto] = []  # of the graph or subgraph that is open
        self.constants: dict[tuple[Any, ...], onnx.TensorProto] = {}
        self.op = "constant"  # the op being converted, after which values are named
        self.dtype = "float32"  # of that op's first output
        self._taken, self._numbers = set(taken), itertools.count()

    def fresh_name(self) -> str:
        names = (f"{self.op}_{number}" for number in self._numbers)
        return next(name for name in names if name not in self._taken)

    def constant(self, data: Any, dtype: str = "int64") -> Value:
        if dtype == "bfloat16":  # which NumPy lacks
            return self.constant(data, "float32").to(dtype)
        with np.errstate(over="ignore"):
            array = np.asarray(data).astype(dtype)
        key = (dtype, array.shape, array.tobytes())
        if key not in self.constants:
            self.constants[key] = numpy_helper.from_array(array, self.fresh_name())
        return Value(self, self.constants[key].name, dtype, array.shape)

    def scalar(self, number: Any, dtype: str = "int64") -> Value:
        return number.to(dtype) if isinstance(number, Value) else self.constant(number, dtype)

    def vector(self, numbers: Sequence[Any]) -> Value:
        if not any(isinstance(number, Value) for number in numbers):
            return self.constant(list(numbers))
        parts = (n.unsqueeze(0) if isinstance(n, Value) else [n] for n in numbers)
        return self.Concat(*parts, axis=0)

    def count(self, end: Any) -> Value:
        return self.Range(0, self.scalar(end), 1)

    def full(self, sizes: Any, number: Any, dtype: str) -> Value:
        return self.Expand(self.scalar(number, dtype), sizes)

    def where(self, condition: Value, x: Any, y: Any) -> Value:
        if isinstance(x, Value) and x.dtype != working_dtype(x.dtype):
            other = y.widened() if isinstance(y, Value) else y
            return self.Where(condition, x.widened(), other).to(x.dtype)
        return self.Where(condition, x, y)

    def reduce(self, name: str, x: Value, dims: Sequence[int], keepdim: bool = False) -> Value:
        """No `dims` means no reduction. Opset 18 made the axes an input."""
        if not dims:
            return x
        if self.opset >= 18 or name == "ReduceSum":
            return self.node(name, x, dims, keepdims=int(keepdim))
        return self.node(name, x, axes=list(dims), keepdims=int(keepdim))

    def _check(self, name: str, inputs: Sequence[Value | None], attributes: Iterable[str]) -> None:
        lacks = f"opset {self.opset} lacks what it needs of {name}: choose a later one"
        require(onnx.defs.has(name, self.opset), lacks)
        schema = _schema(name, self.opset)
        require(set(attributes) <= set(schema.attributes), lacks)
        for index, x in enumerate(inputs):
            allowed = schema.inputs[min(index, len(schema.inputs) - 1)].types
            if x is not None:
                kind = TensorProto.DataType.Name(ELEMENT_TYPES[x.dtype]).lower()
                require(f"tensor({kind})" in allowed, f"ONNX's {name} takes no {x.dtype}")

    def multiple(self, name: str, count: int, *operands: Any, **attributes: Any) -> list[Value]:
        """A node with `count` outputs."""
        typed = [x for x in operands[name == "Where" :] if isinstance(x, Value)]
        dtype = typed[0].dtype if typed else "int64"
        if operands and isinstance(operands[0], (list, tuple)):
            dtype = "int64"
        inputs = [
            x
            if x is None or isinstance(x, Value)
            else self.vector(x)
            if isinstance(x, (list, tuple, range))
            else self.constant(x, dtype)
            for x in operands
        ]
        self._check(name, inputs, attributes)
        outputs = [self.fresh_name() for _ in range(count)]
        names = ["" if x is None else x.name for x in inputs]
        self.nodes.append(helper.make_node(name, names, outputs, outputs[0], **attributes))
        return [Value(self, output, _RESULT_DTYPES.get(name, dtype)) for output in outputs]

    def node(self, name: str, *operands: Any, **attributes: Any) -> Value:
        return self.multiple(name, 1, *operands, **attributes)[0]

    def __getattr__(self, name: str) -> Callable[..., Value]:
        if not name[0].isupper():
            raise AttributeError(name)
        return functools.partial(self.node, name)


_schema = functools.cache(onnx.defs.get_schema)


def type_info(name: str, dtype: str, shape: Sequence[int | str | None]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, ELEMENT_TYPES[dtype], list(shape))
