"""Writes what follows from the declarations of ops in ops/: their list and their headers.

With --check it changes nothing, and fails if one is out of date. With --calls it prints C code
that calls each of the functions, for tests/ops/test_declared_functions.c.
"""

import itertools
import re
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NOTICE = "./dev record writes this file from the declarations in ops/."
DECLARATION = re.compile(
    r"^(?P<family>COMPOSITE|KERNEL)_(?P<form>OP\w*|DESCRIPTOR)\(\s*(?P<name>\w+),[^\"]*"
    r"(?P<doc>(?:\s*\"(?:[^\"\\]|\\.)*\")+),(?P<parameters>.*?)\)(?:\n\{|;$)",
    re.MULTILINE | re.DOTALL,
)
KINDS = {
    "ebb_tensor": "SLOT TENSOR OPTIONAL INDICES PROMOTED",
    "ebb_tensors": "TENSORS",
    "ebb_tensor *": "RESULT",
    "double": "REAL",
    "bool": "FLAG",
    "int64_t": "INTEGER INTEGER_OR CLASS SIZE DIM DIM_BEFORE",
    "ebb_integers": "DIMS ANY_DIMS INTEGERS SIZES TEXT",
}
C_TYPES = {kind: c_type for c_type, kinds in KINDS.items() for kind in kinds.split()}
PARAMETER = re.compile(rf"\b({'|'.join(C_TYPES)}|CHOICE)\((\w+)(?:,\s*([^,)]+))?")
SUFFIXES = {"OP": [""], "OP_AND_IN_PLACE": ["", "_"], "DESCRIPTOR": []}
HEADERS = {
    "COMPOSITE": ("composite", "Ops that are composites of others."),
    "KERNEL": ("kernel_ops", "Ops with kernels or backward formulas of their own."),
}


@dataclass(order=True)
class Op:
    name: str
    family: str
    form: str
    doc: str
    parameters: list[tuple[str, str]]  # each C type and name
    optional: list[str]


def read_ops() -> Iterator[Op]:
    for path in (ROOT / "ops").rglob("*.c"):
        for found in DECLARATION.finditer(path.read_text()):
            parameters = PARAMETER.findall(found["parameters"])
            yield Op(
                found["name"],
                found["family"],
                found["form"],
                "".join(re.findall(r'"((?:[^"\\]|\\.)*)"', found["doc"])),
                [(C_TYPES.get(kind, detail), name) for kind, name, detail in parameters],
                [
                    name
                    for kind, name, detail in parameters
                    if kind == "OPTIONAL" or "DISPENSABLE" in detail
                ],
            )


def comment(text: str) -> str:
    return "/* " + "\n * ".join(textwrap.wrap(text, 94, break_on_hyphens=False)) + " */\n"


def prototype(name: str, parameters: list[tuple[str, str]]) -> str:
    start = f"EBB_API ebb_tensor ebb_{name}("
    listed = ", ".join(f"{c_type}~{parameter}" for c_type, parameter in parameters) + ");"
    listed = listed.replace(" *~", "~*")
    lines = textwrap.wrap(listed, 100, initial_indent=start, subsequent_indent=" " * len(start))
    return "\n".join(lines).replace("~", " ") + "\n"


def guarded(guard: str, description: str, body: str) -> str:
    return (
        f"{comment(f'{description} {NOTICE}')}#ifndef {guard}\n#define {guard}\n\n"
        f"/* clang-format off */\n{body}/* clang-format on */\n\n#endif\n"
    )


def public_header(ops: list[Op], family: str) -> str:
    ops = [op for op in ops if SUFFIXES[op.form] and op.family == family]
    types = {c_type for op in ops for c_type, _ in op.parameters}
    body = "".join(
        f'#include "{path.name}"\n'
        for path in sorted((ROOT / "include/ebbgrad").glob("*.h"))
        if types & set(re.findall(r"\} (ebb_\w+);", path.read_text()))
    )
    for op in ops:
        optional = f" These may be EBB_NONE: {', '.join(op.optional)}." if op.optional else ""
        body += "\n" + comment(op.doc + optional)
        body += "".join(prototype(op.name + suffix, op.parameters) for suffix in SUFFIXES[op.form])
    name, subject = HEADERS[family]
    description = (
        f"{subject} Each consumes its tensors and returns a temporary; a form that ends in _ writes"
        " to its first tensor, and returns that. A pointer gets a further result, unless it is"
        " NULL. An empty list means PyTorch's default, and for dimensions all of them."
    )
    return guarded(f"EBBGRAD_{name.upper()}_H", description, body)


def registry_list(ops: list[Op]) -> str:
    body = " \\\n".join(["#define FOR_EACH_DECLARED_OP(OP)", *(f"    OP({op.name})" for op in ops)])
    return guarded("OPS_DECLARED_LIST_H", "A part of the op registry.", body + "\n")


def arguments_of(op: Op) -> Iterator[str]:
    """From the lists that ebb_apply would get."""
    members = {"double": "real", "bool": "flag", "ebb_integers": "integers"}
    inputs, values, results = itertools.count(), itertools.count(), itertools.count(1)
    for c_type, _ in op.parameters:
        if c_type == "ebb_tensors":
            yield "inputs"
        elif c_type == "ebb_tensor":
            yield f"inputs.items[{next(inputs)}]"
        elif c_type == "ebb_tensor *":
            yield f"&outputs[{next(results)}]"
        else:
            yield f"values[{next(values)}].{members.get(c_type, 'integer')}"


def calls(ops: list[Op]) -> str:
    functions, rows = [], []
    for op in ops:
        for suffix in SUFFIXES[op.form]:
            name = op.name + suffix
            functions.append(
                f"static void call_{name}(ebb_tensors inputs, const ebb_value *values, "
                f"ebb_tensor *outputs)\n"
                f"{{\n    outputs[0] = ebb_{name}({', '.join(arguments_of(op))});\n}}\n"
            )
            rows.append(f'    {{"{op.name}", {int(bool(suffix))}, call_{name}}},\n')
    table = f"const struct declared_call declared_calls[] = {{\n{''.join(rows)}    {{0}}}};"
    return "\n".join(['#include "ops/declared_calls.h"\n', *functions, table])


def main() -> None:
    ops = sorted(read_ops())
    if "--calls" in sys.argv:
        print(calls(ops))
        return
    files = {ROOT / "ops/declared_list.h": registry_list(ops)}
    for family, (name, _) in HEADERS.items():
        files[ROOT / f"include/ebbgrad/{name}.h"] = public_header(ops, family)
    for path, text in files.items():
        if path.exists() and path.read_text() == text:
            continue
        if "--check" in sys.argv:
            sys.exit(f"{path.relative_to(ROOT)} is out of date: run ./dev record")
        path.write_text(text)


if __name__ == "__main__":
    main()
