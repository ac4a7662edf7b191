"""Lists the names that the installed C headers declare, as lines for record.py."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[2]
HEADERS = (
    "include/ebbgrad/*.h",
    "models/ebbgrad_models.h",
    "hosts/lua/ebbgrad_lua.h",
    "train/distributed/mpi/ebbgrad_mpi.h",
)


def preprocess() -> str:
    """The headers with no comments, and with their macros both defined and expanded."""
    source = "".join(f'#include "{path}"\n' for pattern in HEADERS for path in ROOT.glob(pattern))
    command = ["cc", "-std=c11", "-E", "-P", "-dD", f"-I{ROOT}/include", "-"]
    return subprocess.check_output(command, input=source, text=True)


def fields_of(body: str) -> Iterator[str]:
    """Leaves out the members of EBB_NO_BARE_NUMBER and EBB_TAKES_ZERO, which no program names."""
    body = re.sub(
        r"__extension__ struct.*?\[0\];|const struct ebb_name_the_fields \*zero;", "", body
    )
    for declaration in body.split(";"):
        if function_pointer := re.search(r"\(\*(\w+)\)", declaration):
            yield function_pointer[1]
        else:
            yield from re.findall(r"(\w+)\s*(?:,|$)", re.sub(r"\[.*?\]", "", declaration))


def list_names(text: str) -> Iterator[str]:
    for macro in re.findall(r"^#define ((?:EBB|ebb|ebbgrad)_\w+)", text, re.MULTILINE):
        yield f"c macros: {macro}"
    text = re.sub(r"^#.*", "", text, flags=re.MULTILINE)
    for enumerator in re.findall(r"\bEBB_\w+", text):
        yield f"c enumerators: {enumerator}"
    # A body may hold one level of anonymous structs and unions.
    for name, body in re.findall(r"(?:struct|union) (ebb_\w+)\s*\{((?:[^{}]|\{[^{}]*\})*)\}", text):
        yield f"struct {name}: {' '.join(fields_of(body))}"
    declarator = r"\b((?:ebb|luaopen)_\w+)\("
    function_types = re.findall(rf"typedef [^;{{(]*{declarator}", text)
    functions = set(re.findall(declarator, text)) - set(function_types)
    for name in set(re.findall(r"\b(?:ebb|luaopen)_\w+", text)):
        yield f"c {'functions' if name in functions else 'types'}: {name}"


if __name__ == "__main__":
    print(*list_names(preprocess()), sep="\n")
