"""Writes docs/reference/ from the headers and docstrings."""

import sys
from collections.abc import Iterator

import c_names
import c_reference
import markdown_text
import python_reference

FOLDER = c_names.ROOT / "docs/reference"
MARK = "<!-- ./dev record writes this page from the headers and docstrings. -->"

INDEX = """\
# Reference

Every public name in C and Python. [The op table](../ops.md) has each op's slots and flags, and
[Lua](../lua.md) has a page of its own.

## C

`<ebbgrad/ebbgrad.h>` includes the headers in `ebbgrad/`. [The C API](../c-api.md) has the rules
that they share: an op consumes the temporaries that it is given, the first error sticks to the
context, and an option that is 0 has its default.

| Header | Topic |
|---|---|
{c}

## Python

Names and arguments are PyTorch's, with [some differences](../python.md#differences-from-pytorch).
An op also takes `out=`. Its description is shared with C, where `input` and `other` are called `x`
and `y`. A class lists only the methods that it adds to its base class.

| Module | Topic |
|---|---|
{python}
"""


def present_pages() -> dict[str, str]:
    """The text of each page, by its path in the folder."""
    texts, rows = {}, {}
    for language, pages in ("c", c_reference.pages()), ("python", python_reference.pages()):
        lines = []
        for page in pages:
            introduction = markdown_text.from_prose(page.introduction)
            parts = MARK, f"# `{page.title}`", introduction, page.body, "[Index](../README.md)"
            texts[page.path] = "\n\n".join(filter(None, parts)) + "\n"
            topic = markdown_text.first_sentence(page.introduction)
            lines.append(f"| [`{page.title}`]({page.path}) | {topic} |")
        rows[language] = "\n".join(lines)
    return {**texts, "README.md": f"{MARK}\n\n{INDEX.format(**rows)}"}


def stale_paths(pages: dict[str, str]) -> list[str]:
    stored = {str(path.relative_to(FOLDER)): path.read_text() for path in FOLDER.rglob("*.md")}
    return sorted(path for path in {*pages, *stored} if pages.get(path) != stored.get(path))


def undocumented() -> Iterator[str]:
    yield from c_reference.undocumented()
    yield from python_reference.undocumented()


def main() -> None:
    pages = present_pages()
    for path in stale_paths(pages):
        if path in pages:
            (FOLDER / path).parent.mkdir(parents=True, exist_ok=True)
            (FOLDER / path).write_text(pages[path])
        else:
            (FOLDER / path).unlink()
    for name in undocumented():
        print(f"{name} has no comment or docstring", file=sys.stderr)


if __name__ == "__main__":
    main()
