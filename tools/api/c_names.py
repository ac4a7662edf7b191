"""Lists, from libabigail's XML, what source code relies on and abidiff lets change: the names of
fields and constants. Also each struct's size, which its rules for growth do not look at."""

import sys
from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

MAY_LENGTHEN = ("ebb_backward_call", "ebb_blas_info", "ebb_error", "ebb_plugin_host")


def spell(types: dict[str, Element], element: Element) -> str:
    """The type that an element refers to."""
    own = types[element.attrib["type-id"]]
    if name := own.get("name"):
        return name
    if own.tag == "function-type":
        return f"({', '.join(spell(types, part) for part in own if part.get('type-id'))})"
    lengths = "".join(f"[{part.get('length')}]" for part in own.iter("subrange"))
    return spell(types, own) + {"pointer-type-def": "*", "qualified-type-def": " const"}.get(
        own.tag, lengths
    )


def list_names(root: Element) -> Iterator[str]:
    types = {element.attrib["id"]: element for element in root.iter() if element.get("id")}
    for own in root.iter():
        name = own.get("name", "")
        if own.tag == "enumerator":
            yield f"constant {name} {own.get('value')}"
        elif not name.startswith(("ebb_", "luaopen_")):
            continue
        elif own.tag in ("function-decl", "typedef-decl"):
            yield f"{own.tag.removesuffix('-decl')} {name}"
        elif own.tag in ("class-decl", "union-decl") and own.get("size-in-bits"):
            if name not in MAY_LENGTHEN:
                yield f"size {name} {int(own.attrib['size-in-bits']) // 8}"
            for member in own.iter("data-member"):
                place, field = int(member.get("layout-offset-in-bits", 0)) // 8, member[0]
                if field.get("name") != "reserved":
                    yield f"field {name}.{field.get('name')} at {place}: {spell(types, field)}"


if __name__ == "__main__":
    print(*list_names(ElementTree.parse(sys.argv[1]).getroot()), sep="\n")
