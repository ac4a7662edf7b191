"""Writes what follows from the COMPOSITE_OP declarations in ops/: their list and their header.

With --check it changes nothing, and fails if either is out of date. With --calls it prints C code
that calls each of the functions, for tests/ops/test_composite_functions.c.
"""

import re
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NOTICE = "./dev record writes this file from the COMPOSITE_OP declarations in ops/."
DECLARATION = re.compile(
    r"^COMPOSITE_(?P<form>\w+)\(\s*(?P<name>\w+),[^\"]*(?P<doc>(?:\s*\"(?:[^\"\\]|\\.)*\")+),"
    r"(?P<parameters>.*?)\)\n\{",
    re.MULTILINE | re.DOTALL,
)
C_TYPES = {
    "TENSOR": "ebb_tensor",
    "OPTIONAL": "ebb_tensor",
    "TENSORS": "ebb_tensors",
    "REAL": "double",
    "FLAG": "bool",
    "INTEGER": "int64_t",
    "DIMS": "ebb_integers",
}
SUFFIXES = {"OP": [""], "OP_AND_IN_PLACE": ["", "_"], "DESCRIPTOR": []}


@dataclass(order=True)
class Op:
    name: str
    form: str
    doc: str
    parameters: list[tuple[str, str]]  # each C type and name
    optional: list[str]


def read_ops() -> Iterator[Op]:
    for path in (ROOT / "ops").rglob("*.c"):
        for found in DECLARATION.finditer(path.read_text()):
            parameters = re.findall(r"([A-Z]+)\((\w+)(?:,\s*(\w+))?", found["parameters"])
            yield Op(
                found["name"],
                found["form"],
                "".join(re.findall(r'"((?:[^"\\]|\\.)*)"', found["doc"])),
                [(C_TYPES.get(kind, enum), name) for kind, name, enum in parameters],
                [name for kind, name, _ in parameters if kind == "OPTIONAL"],
            )


def comment(text: str) -> str:
    return "/* " + "\n * ".join(textwrap.wrap(text, 94, break_on_hyphens=False)) + " */\n"


def prototype(name: str, parameters: list[tuple[str, str]]) -> str:
    start = f"EBB_API ebb_tensor ebb_{name}("
    listed = ", ".join(f"{c_type}~{parameter}" for c_type, parameter in parameters) + ");"
    lines = textwrap.wrap(listed, 100, initial_indent=start, subsequent_indent=" " * len(start))
    return "\n".join(lines).replace("~", " ") + "\n"


def guarded(guard: str, description: str, body: str) -> str:
    return (
        f"{comment(f'{description} {NOTICE}')}#ifndef {guard}\n#define {guard}\n\n"
        f"/* clang-format off */\n{body}/* clang-format on */\n\n#endif\n"
    )


def public_header(ops: list[Op]) -> str:
    ops = [op for op in ops if SUFFIXES[op.form]]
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
    description = (
        "Ops that are composites of others. Each consumes its tensors and returns a temporary; a"
        " form that ends in _ writes to its first tensor, and returns that."
    )
    return guarded("EBBGRAD_COMPOSITE_H", description, body)


def registry_list(ops: list[Op]) -> str:
    body = " \\\n".join(
        ["#define FOR_EACH_COMPOSITE_OP(OP)", *(f"    OP({op.name})" for op in ops)]
    )
    return guarded("OPS_COMPOSITE_LIST_H", "A part of the op registry.", body + "\n")


def calls(ops: list[Op]) -> str:
    """Each function takes its arguments from the lists that ebb_apply would get."""
    members = {"double": "real", "bool": "flag", "ebb_integers": "integers"}
    functions, rows = [], []
    for op in ops:
        tensors = [c_type for c_type, _ in op.parameters if c_type.startswith("ebb_tensor")]
        arguments = [
            "inputs" if c_type == "ebb_tensors" else f"inputs.items[{index}]"
            for index, c_type in enumerate(tensors)
        ] + [
            f"values[{index}].{members.get(c_type, 'integer')}"
            for index, (c_type, _) in enumerate(op.parameters[len(tensors) :])
        ]
        for suffix in SUFFIXES[op.form]:
            name = op.name + suffix
            functions.append(
                f"static ebb_tensor call_{name}(ebb_tensors inputs, const ebb_value *values)\n"
                f"{{\n    return ebb_{name}({', '.join(arguments)});\n}}\n"
            )
            rows.append(f'    {{"{op.name}", {int(bool(suffix))}, call_{name}}},\n')
    table = f"const struct composite_call composite_calls[] = {{\n{''.join(rows)}    {{0}}}};"
    return "\n".join(['#include "ops/composite_calls.h"\n', *functions, table])


def main() -> None:
    ops = sorted(read_ops())
    if "--calls" in sys.argv:
        print(calls(ops))
        return
    files = {
        ROOT / "include/ebbgrad/composite.h": public_header(ops),
        ROOT / "ops/composite_list.h": registry_list(ops),
    }
    for path, text in files.items():
        if path.exists() and path.read_text() == text:
            continue
        if "--check" in sys.argv:
            sys.exit(f"{path.relative_to(ROOT)} is out of date: run ./dev record")
        path.write_text(text)


if __name__ == "__main__":
    main()
