"""Turns comments and docstrings into Markdown pages."""

import re
import textwrap
from dataclasses import dataclass


@dataclass
class Page:
    path: str
    title: str
    introduction: str  # as plain prose
    body: str  # as Markdown


def escape(text: str) -> str:
    """Keeps formulas such as `x * y` and `<|im_end|>` from being read as markup."""

    def escaped(match: re.Match[str]) -> str:
        return match[0] if match["code"] else f"\\{match[0]}"

    # An underscore inside a word, or at its end, opens no emphasis; nor does a star between spaces.
    markup = r"(?P<code>`[^`]+`)|[\\`<|~$]|\*(?! )|(?<! )\*|(?<![^\W_])_|(?<=\])\(|^[#>+-]"
    return re.sub(markup, escaped, text)


def from_prose(text: str) -> str:
    """Lines that are indented are an example or a table, and keep their layout."""
    parts = []
    for index, part in enumerate(re.split(r"((?:^  .*\n?)+)", text, flags=re.MULTILINE)):
        if index % 2:
            parts.append(f"```\n{textwrap.dedent(part).rstrip()}\n```")
        else:
            parts += [escape(" ".join(paragraph.split())) for paragraph in part.split("\n\n")]
    return "\n\n".join(filter(None, parts))


def first_sentence(text: str) -> str:
    return escape(re.split(r"(?<=\.) ", " ".join(text.split()))[0])
