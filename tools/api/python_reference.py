"""Makes the Python reference: a Markdown page for each public module, from its docstrings."""

import enum
import functools
import inspect
import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import markdown_text
import python_names

MODULES = python_names.public_modules()
VALUES = {
    (module.__name__, name): getattr(module, name)
    for module in MODULES
    for name in sorted(python_names.public_names(module))
}
PUBLIC = set(map(id, VALUES.values()))


class Shown(str):
    """Text that stands in a signature as it is."""

    def __repr__(self) -> str:
        return self


def shown_default(value: Any) -> Any:
    """An address would differ from run to run."""
    if value is inspect.Parameter.empty:
        return value
    if inspect.isroutine(value) or inspect.isclass(value):
        return Shown(value.__name__)
    if isinstance(value, enum.Enum):
        return Shown(f"{type(value).__name__}.{value.name}")
    return Shown("...") if re.search(r"^<| at 0x", repr(value)) else value


def signature_of(value: Any, is_method: bool) -> str:
    """With no annotations: their text differs between versions of Python."""
    try:
        parameters = list(inspect.signature(value).parameters.values())
    except (TypeError, ValueError):
        return "(...)"
    if is_method and parameters and parameters[0].kind is not inspect.Parameter.VAR_POSITIONAL:
        del parameters[0]
    plain = [
        one.replace(annotation=one.empty, default=shown_default(one.default)) for one in parameters
    ]
    return str(inspect.Signature(plain))


def is_function(value: Any) -> bool:
    is_routine = inspect.isroutine(value) or type(value).__module__ == "ebbgrad._core"
    return is_routine and callable(value)


def is_property(value: Any) -> bool:
    return hasattr(type(value), "__get__") and not callable(value)


def is_described(value: Any) -> bool:
    return inspect.isclass(value) or is_function(value)


def description_of(value: Any) -> str:
    """A constant has none: its docstring is its type's. Nor does a class inherit one."""
    if inspect.isclass(value):
        return inspect.cleandoc(value.__doc__ or "")
    has_own = is_function(value) or is_property(value)
    return (inspect.getdoc(value) or "") if has_own else ""


def members_of(kind: type) -> Iterator[tuple[str, Any]]:
    """The methods and properties that no public base class has."""
    for name in python_names.own_members(kind, PUBLIC):
        member = getattr(kind, name, None)
        if name[0] != "_" and (is_function(member) or is_property(member)):
            yield name, member


def home_of(value: Any) -> tuple[str, str]:
    """Where a class or function that has several names is described: nearest to its definition."""
    places = [place for place, other in VALUES.items() if other is value]
    defined = f"{getattr(value, '__module__', None) or 'ebbgrad'}."
    return min(
        places,
        key=lambda place: (
            not defined.startswith(f"{place[0]}."),
            place[1] != getattr(value, "__name__", ""),
            place[0].count("."),
        ),
    )


def has_own_page(value: Any) -> bool:
    return value is VALUES["ebbgrad", "Tensor"]


def address_of(value: Any) -> str:
    """Headings that differ only in case, as `Flatten` and `flatten` do, have numbered anchors."""
    module, name = home_of(value)
    if has_own_page(value):
        return f"{module}.{name}.md"
    twins = [other for other in described_in(module) if other.lower() == name.lower()]
    return f"{module}.md#{name.lower()}{f'-{twins.index(name)}' if twins[0] != name else ''}"


@functools.cache
def described_in(module: str) -> list[str]:
    """The names that have a heading on a module's page."""
    return [
        name
        for (owner, name), value in VALUES.items()
        if owner == module and is_described(value) and home_of(value) == (module, name)
    ]


def render_members(kind: type) -> Iterator[str]:
    for name, member in members_of(kind):
        takes_self = not isinstance(inspect.getattr_static(kind, name), (staticmethod, classmethod))
        call = signature_of(member, takes_self) if is_function(member) else ""
        text = markdown_text.escape(" ".join(description_of(member).split()))
        yield f"- `{name}{call}`: {text}"


def render_class(name: str, kind: type) -> Iterator[str]:
    is_plain = hasattr(kind, "__members__") or issubclass(kind, (BaseException, tuple))
    yield f"```python\nclass {name}{'' if is_plain else signature_of(kind, False)}\n```"
    yield markdown_text.from_prose(description_of(kind))
    if base := next((base for base in kind.__mro__[1:] if id(base) in PUBLIC), None):
        yield f"A subclass of [`{base.__name__}`]({address_of(base)})."
    if names := getattr(kind, "__members__", None) or getattr(kind, "_fields", None):
        yield f"It has {', '.join(f'`{name}`' for name in names)}."
    else:
        yield "\n".join(render_members(kind))


def render_module(module: str) -> Iterator[str]:
    own = {name: value for (owner, name), value in VALUES.items() if owner == module}
    constants = [f"`{name}`" for name, value in own.items() if not is_described(value)]
    aliases = [
        f"[`{name}`]({address_of(value)})"
        for name, value in own.items()
        if is_described(value) and name not in described_in(module)
    ]
    for name in described_in(module):
        value = own[name]
        yield f"### `{name}`"
        if has_own_page(value):
            yield f"It has [a page of its own]({address_of(value)})."
        elif inspect.isclass(value):
            yield from render_class(name, value)
        else:
            yield f"```python\n{name}{signature_of(value, False)}\n```"
            yield markdown_text.from_prose(description_of(value))
    for title, names in ("Constants and objects", constants), ("Described elsewhere", aliases):
        if names:
            yield f"## {title}\n\n" + ",\n".join(names)


def undocumented() -> Iterator[str]:
    yield from (module.__name__ for module in MODULES if not module.__doc__)
    for (module, name), value in VALUES.items():
        if is_described(value) and not description_of(value):
            yield f"{module}.{name}"
        if inspect.isclass(value) and not hasattr(value, "__members__"):
            missing = (member for member, of in members_of(value) if not description_of(of))
            yield from (f"{module}.{name}.{member}" for member in missing)


def page_of(title: str, owner: ModuleType | type, parts: Iterator[str]) -> markdown_text.Page:
    introduction = inspect.cleandoc(owner.__doc__ or "")
    body = "\n\n".join(filter(None, parts))
    return markdown_text.Page(f"python/{title}.md", title, introduction, body)


def pages() -> Iterator[markdown_text.Page]:
    for module in MODULES:
        yield page_of(module.__name__, module, render_module(module.__name__))
        if module.__name__ == "ebbgrad":
            tensor = module.Tensor
            yield page_of("ebbgrad.Tensor", tensor, iter(["\n".join(render_members(tensor))]))
