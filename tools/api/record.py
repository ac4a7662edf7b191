"""Regenerates the record of names, op table, stub and reference, unless a name is broken.

A record maps each owner, such as "op conv2d" or "lua ebbgrad.nn", to its words. The other programs
in this folder print lines of the form "OWNER: WORDS". They need build/ to be up to date.
"""

import os
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

Record = dict[str, list[str]]

TOOLS = Path(__file__).parent
ROOT = TOOLS.parents[1]
RECORD, OP_PAGE = ROOT / "tests/api/names.txt", ROOT / "docs/ops.md"
STUB = ROOT / "hosts/python/ebbgrad/_generated.pyi"
LIST_OPS = ROOT / "build/tests/list-ops"

# Initializers, arguments and saved programs count these owners' words by position.
ORDERED = ("struct ", "op ", "choices ")

HEAD = """\
# The public names, written by ./dev record. To break one on purpose, delete it here first, and
# give the upgrade step in CHANGELOG.md. Never break an op: saved programs depend on its whole line,
#   op NAME: INPUTS | ATTRIBUTE:TYPE=DEFAULT ... | OUTPUTS, if several
# in which ? marks a dispensable slot, and ... a variadic one.
"""


def output_of(*command: str | Path) -> str:
    environment = {**os.environ, "LUA_CPATH_5_4": f"{ROOT}/build/hosts/lua/?.so"}
    return subprocess.check_output(command, text=True, env=environment)


def parse(text: str) -> Record:
    """An indented line continues the one before it."""
    record: Record = {}
    for line in text.replace("\n  ", " ").splitlines():
        if line and not line.startswith("#"):
            owner, words = line.split(":", 1)
            record.setdefault(owner, []).extend(words.split())
    return {
        owner: words if owner.startswith(ORDERED) else sorted(set(words))
        for owner, words in record.items()
    }


def render(record: Record) -> str:
    lines = (f"{owner}: {' '.join(words)}".rstrip(" |") for owner, words in sorted(record.items()))
    wrap = textwrap.TextWrapper(
        160, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return HEAD + "".join(f"{wrap.fill(line)}\n" for line in lines)


def present_names() -> Record:
    return parse(
        output_of(sys.executable, TOOLS / "c_names.py")
        + output_of(LIST_OPS, "record")
        + output_of("lua5.4", TOOLS / "lua_names.lua")
        + output_of(sys.executable, TOOLS / "python_names.py")
    )


def present_op_page() -> str:
    """The page's own introduction, and then the registry's tables."""
    introduction, mark, rest = OP_PAGE.read_text().partition("\n<!-- generated")
    return f"{introduction}{mark}{rest.splitlines()[0]}\n{output_of(LIST_OPS)}"


def present_stub() -> str:
    return output_of(sys.executable, TOOLS / "python_stub.py")


def sections_of(words: list[str]) -> list[list[str]]:
    """An op's inputs, attributes and outputs."""
    return [section.split() for section in f"{' '.join(words)} | |".split("|")[:3]]


def op_still_loads(old: list[str], new: list[str]) -> bool:
    """An op may gain dispensable inputs and attributes with defaults, at the end of each list."""
    inputs, attributes, outputs = sections_of(old)
    new_inputs, new_attributes, new_outputs = sections_of(new)
    return (
        len(new_inputs) >= len(inputs)
        and all(now in (was, f"{was}?") for was, now in zip(inputs, new_inputs, strict=False))
        and all(word.endswith("?") for word in new_inputs[len(inputs) :])
        and new_attributes[: len(attributes)] == attributes
        and all("=" in word for word in new_attributes[len(attributes) :])
        and new_outputs == outputs
    )


def breaks(recorded: Record, present: Record) -> Iterator[str]:
    for owner, old in recorded.items():
        new = present.get(owner)
        if new is None:
            yield f"{owner} is gone"
        elif not owner.startswith(ORDERED):
            yield from (f"{owner}: {word} is gone" for word in old if word not in new)
        elif not (op_still_loads(old, new) if owner.startswith("op ") else new[: len(old)] == old):
            yield f"{owner} was '{' '.join(old)}', and is '{' '.join(new)}'"


def main() -> None:
    present = present_names()
    if broken := list(breaks(parse(RECORD.read_text()), present)):
        sys.exit("\n".join([*broken, f"Nothing was recorded. See the head of {RECORD}."]))
    RECORD.write_text(render(present))
    OP_PAGE.write_text(present_op_page())
    STUB.write_text(present_stub())
    subprocess.run([sys.executable, TOOLS / "reference.py"], check=True)


if __name__ == "__main__":
    main()
