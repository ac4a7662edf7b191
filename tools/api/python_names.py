"""Lists the public names of the Python package, with a line for each parameter."""

import importlib
import inspect
from collections.abc import Iterator
from types import ModuleType
from typing import Any

MODULES = """autograd distributed distributions io linalg memory nn nn.functional nn.init
    nn.parallel nn.utils nn.utils.rnn optim optim.lr_scheduler program utils.checkpoint
    utils.data"""


def is_ours(value: Any) -> bool:
    return str(getattr(value, "__module__", "")).startswith("ebbgrad")


def public_names(module: ModuleType) -> list[str]:
    """A package offers what it imports, and a plain module what it defines."""

    def is_offered(value: Any) -> bool:
        if inspect.ismodule(value):
            return False
        if inspect.isfunction(value) or inspect.isclass(value):
            return is_ours(value) and (is_package or value.__module__ == module.__name__)
        return is_ours(type(value)) or module.__name__ == "ebbgrad"

    is_package = hasattr(module, "__path__")
    found = [name for name, value in vars(module).items() if name[0] != "_" and is_offered(value)]
    return list(getattr(module, "__all__", found))


def describe(path: str, value: Any) -> Iterator[str]:
    yield path
    if not (inspect.isfunction(value) or inspect.ismethod(value)):
        return
    parameters = inspect.signature(value).parameters.values()
    for place, own in enumerate(parameters):
        if own.kind in (own.VAR_POSITIONAL, own.VAR_KEYWORD):
            yield f"{path} {own.kind.description}"
        elif own.name != "self":
            where = "by name" if own.kind is own.KEYWORD_ONLY else place
            default = "" if own.default is own.empty else f"={own.default!r}"
            yield f"{path} {where}: {own.name}{default}"
    named = [own for own in parameters if own.kind not in (own.VAR_POSITIONAL, own.VAR_KEYWORD)]
    yield f"{path} requires {sum(own.default is own.empty for own in named)}"


def describe_class(path: str, kind: type, public: set[int]) -> Iterator[str]:
    """What it inherits from another public class is listed there."""
    bases = [base for base in kind.__mro__[1:] if id(base) in public or not is_ours(base)]
    yield from (f"{path} is a {base.__name__}" for base in bases if base is not object)
    for name in dir(kind):
        member = inspect.getattr_static(kind, name)
        is_inherited = any(inspect.getattr_static(base, name, None) is member for base in bases)
        is_special = name.endswith("__") and inspect.isroutine(member)
        if not is_inherited and (name[0] != "_" or is_special):
            yield from describe(f"{path}.{name}", getattr(kind, name, None))


def list_names() -> list[str]:
    names = ["ebbgrad", *(f"ebbgrad.{name}" for name in MODULES.split())]
    values = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in map(importlib.import_module, names)
        for name in public_names(module)
    }
    public = set(map(id, values.values()))
    lines: set[str] = set()
    for path, value in values.items():
        lines.update(describe(path, value))
        if inspect.isclass(value):
            lines.update(describe_class(path, value, public))
    # Python itself adds these, and differently from one version to the next.
    added = (".__replace__", ".__buffer__", ".__release_buffer__", ".__post_init__")
    return sorted(
        line.removeprefix("ebbgrad.") for line in lines if not line.split()[0].endswith(added)
    )


if __name__ == "__main__":
    print(*list_names(), sep="\n")
