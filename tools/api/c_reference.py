"""Makes the C reference: a Markdown page for each installed header, from its comments.

A header is read as paragraphs, which blank lines separate. A comment that begins a paragraph
documents the declarations below it, up to the next comment.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import c_names
import markdown_text

COMMENT = r"/\*(?:(?!\*/).)*\*/"
# What only the compiler needs: the guard, includes, formatting switches, and the C++ spellings.
PLUMBING = (
    r"\A\s*#ifndef \w+_H\n#define \w+_H\n|#endif\s*\Z|^#(?:include|undef) [^\n]*\n"
    r"|^/\* clang-format o\w+ \*/\n"
)
CPP_BRANCH = r"^#ifdef __cplusplus\n(?:(?!^#endif).)*?(?:^#else\n(.*?))?^#endif\n"
INLINE = "static inline"
DECLARATORS = (
    r"^#define (\w+)",
    r"^(?:EBB_API|static inline|typedef) [^;{(]*?(\w+)\(",
    r"^(?:typedef )?(?:struct|enum|union) (\w+)",
)


@dataclass
class Entry:
    comment: str
    code: str

    def names(self) -> list[str]:
        pattern = re.compile("|".join(DECLARATORS), re.MULTILINE)
        found = ("".join(groups) for groups in pattern.findall(self.code))
        return list(dict.fromkeys(name for name in found if re.match("ebb|EBB|luaopen", name)))


def prose_of(comment: str) -> str:
    return re.sub(r"^(?:/| )\*(?!/) ?| ?\*/$", "", comment, flags=re.MULTILINE).strip()


def parse(header: str) -> tuple[str, list[Entry]]:
    """The header's opening comment, and its entries."""
    flags = re.MULTILINE | re.DOTALL
    opening = re.match(COMMENT, header, flags)
    body = header[opening.end() if opening else 0 :]
    body = re.sub(CPP_BRANCH, lambda branch: branch[1] or "", body, flags=flags)
    body = re.sub(PLUMBING, "", body, flags=flags)
    entries: list[Entry] = []
    # A blank line inside a struct is followed by an indented line.
    for paragraph in re.split(r"\n\n+(?=\S)|\n(?=/\*)", body.strip()):
        comment = re.match(COMMENT, paragraph, flags)
        code = paragraph[comment.end() if comment else 0 :].strip()
        # Definitions have a blank line between them even where they share a comment.
        if not comment and code.startswith(INLINE) and entries and INLINE in entries[-1].code:
            entries[-1].code += f"\n\n{code}"
        else:
            entries.append(Entry(prose_of(comment[0]) if comment else "", code))
    return prose_of(opening[0]) if opening else "", entries


def headers() -> list[Path]:
    paths = [path for pattern in c_names.HEADERS for path in sorted(c_names.ROOT.glob(pattern))]
    return [path for path in paths if path.name != "ebbgrad.h"]


def undocumented() -> Iterator[str]:
    """The functions with no comment. The fields of a type may explain it instead."""
    for path in headers():
        for entry in parse(path.read_text())[1]:
            if not entry.comment and re.search("^(EBB_API|static inline)", entry.code, re.M):
                yield from (f"{path.name}: {name}" for name in entry.names())


def render(entry: Entry) -> str:
    names = entry.names()
    heading = f"### {', '.join(f'`{name}`' for name in names)}" if names else ""
    # A declaration's later lines are aligned with its parenthesis, and so move left too.
    code = re.sub(
        r"^EBB_API ([^;]*;)",
        lambda declaration: declaration[1].replace("\n" + " " * 16, "\n" + " " * 8),
        entry.code,
        flags=re.MULTILINE,
    )
    parts = heading, code and f"```c\n{code}\n```", markdown_text.from_prose(entry.comment)
    return "\n\n".join(filter(None, parts))


def pages() -> Iterator[markdown_text.Page]:
    for path in headers():
        opening, entries = parse(path.read_text())
        name = f"ebbgrad/{path.name}" if path.parent.name == "ebbgrad" else path.name
        body = "\n\n".join(filter(None, map(render, entries)))
        yield markdown_text.Page(f"c/{path.stem}.md", name, opening, body)
