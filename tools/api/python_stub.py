"""Prints ebbgrad/_generated.pyi, from which editors and mypy learn the functions and methods that
the package takes from the op registry and from _functions when it is imported."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from typing import Any

import record

import ebbgrad
from ebbgrad import _core, _functions, _ops, _typed

HEAD = '''\
"""./dev record writes this file from the op registry and from _functions."""

import builtins
from collections.abc import Sequence
from typing import Any, TypeAlias

from . import _types, return_types
from ._core import TensorBase
from ._tensor import Tensor
from .random import Generator

_Dims: TypeAlias = int | Sequence[int] | None
_Operand: TypeAlias = Tensor | float
'''

ATTRIBUTE_TYPES = {
    "real": "_Operand",
    "flag": "bool",
    "int": "int",
    "ints": "_Dims",
    "dtype": "_types.dtype",
    "choice": "str",
    "text": "str",
}
# The names that only the modules of _functions know.
LOCAL_TYPES = {
    "Dtype": "_types.dtype | None",
    "Dims": "_Dims",
    "Source": "Generator | None",
    "ValuesAndIndices": "return_types.ValuesAndIndices",
}
DRAWS = re.compile(
    r"rand|dropout|normal|uniform|exponential|orthogonal|gumbel|nomial|variance|d_gam"
)
REGISTRY = record.parse(record.output_of(record.LIST_OPS, "record"))


def op_parts(op: _core.Op) -> tuple[list[str], str]:
    """An op's parameters and result, as text."""
    inputs, attributes, outputs = record.sections_of(REGISTRY[f"op {op.__name__.rstrip('_')}"])
    kinds = dict(re.split("[:=]", word)[:2] for word in attributes)
    slots, parts = iter(inputs), []
    for name, parameter in inspect.signature(op).parameters.items():
        if name in kinds:
            kind = ATTRIBUTE_TYPES[kinds[name]]
        else:
            kind = "Sequence[Tensor | None]" if "..." in next(slots) else "_Operand"
        if parameter.default is not parameter.empty:
            kind += f"{'' if kind == '_Dims' else ' | None'} = {parameter.default!r}"
        parts.append(f"{name}: {kind}")
    if len(inputs) == 1 and list(kinds.values()) == ["ints"]:  # which may come one by one
        parts.append("*more: int")
    if DRAWS.search(op.__name__):
        parts = with_keyword(parts, "generator: Generator | None = None")
    return parts, "tuple[Tensor, ...]" if outputs else "Tensor"


def function_parts(function: Any) -> tuple[list[str], str]:
    signature, parts = inspect.signature(function), list[str]()
    for name, parameter in signature.parameters.items():
        stars = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**"}.get(parameter.kind.name, "")
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        kind = parameter.annotation if isinstance(parameter.annotation, str) else "Any"
        part = f"{stars}{name}: {kind}{default}"
        is_keyword = parameter.kind is parameter.KEYWORD_ONLY
        parts = with_keyword(parts, part) if is_keyword else [*parts, part]
    result = signature.return_annotation
    return parts, result if isinstance(result, str) else "Any"


def with_keyword(parts: list[str], keyword: str) -> list[str]:
    if parts and parts[-1].startswith("**"):
        return [*with_keyword(parts[:-1], keyword), parts[-1]]
    return [*parts, *([] if any(part[0] == "*" for part in parts) else ["*"]), keyword]


def qualified(text: str, in_class: bool) -> str:
    """In the class, methods such as `float` hide the builtins."""
    text = re.sub(r"\w+", lambda word: LOCAL_TYPES.get(word[0], word[0]), text)
    hidden = r"(?<![.\w])(int|float|bool)\b(?!:)"
    return re.sub(hidden, r"builtins.\1", text) if in_class else text


def definition(name: str, callee: Any, is_method: bool) -> str:
    parts, result = op_parts(callee) if isinstance(callee, _core.Op) else function_parts(callee)
    if is_method:
        parts[0] = "self"
    elif isinstance(callee, (_core.Op, _core.Function)) and not name.endswith("_"):
        parts = with_keyword(parts, "out: Any = None")
    head = qualified(f"({', '.join(parts)}) -> {result}", is_method)
    doc = textwrap.fill(f'"""{" ".join(callee.__doc__.split())}"""', 92, break_on_hyphens=False)
    text = f"def {name}{head}:\n{textwrap.indent(doc, '    ')}\n"
    return textwrap.indent(text, "    " * is_method)


def definitions() -> Iterator[str]:
    yield HEAD
    yield "class TensorMethods(TensorBase):"
    for name, method in sorted(vars(ebbgrad.Tensor).items()):
        is_listed = isinstance(method, _core.Op) or method in _functions.METHODS.values()
        if is_listed and not name.startswith("__"):
            yield definition(name, method, True)
    yield '    def ndimension(self) -> builtins.int:\n        """The number of dimensions."""\n'
    functions = _functions.with_aliases({**_ops.OPS, **_functions.FUNCTIONS})
    for name, function in sorted(functions.items()):
        if vars(ebbgrad)[name] is function:
            yield definition(name, function, False)
    yield from (f"{name}: Any" for name in sorted(_typed.TENSOR_TYPES))


if __name__ == "__main__":
    print(*definitions(), sep="\n")
