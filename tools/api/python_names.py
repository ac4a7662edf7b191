"""Lists the public names of the Python package, as lines for record.py."""

import importlib
import inspect
from collections.abc import Iterator
from types import ModuleType
from typing import Any

MODULES = """amp autograd compat compiler cuda distributed distributions
    distributions.constraints distributions.transforms hub io jit linalg memory models onnx
    nn nn.attention nn.functional nn.init nn.parallel nn.utils nn.utils.parametrizations
    nn.utils.parametrize nn.utils.rnn optim optim.lr_scheduler overrides program random
    return_types serialization special storage testing utils.checkpoint utils.data
    utils.tensorboard"""
COMPARISONS = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")
# These differ from one version of Python to the next.
ADDED_BY_PYTHON = ("__replace__", "__buffer__", "__release_buffer__", "__post_init__")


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


def own_members(kind: type, public: set[int]) -> Iterator[str]:
    """A name that another public class has is listed there, even if this one overrides it."""
    bases = [base for base in kind.__mro__[1:] if id(base) in public or not is_ours(base)]
    for name in dir(kind):
        member = inspect.getattr_static(kind, name)
        is_special = name.endswith("__") and inspect.isroutine(member)
        if (name[0] == "_" and not is_special) or name in ADDED_BY_PYTHON:
            continue
        # object's comparisons are placeholders, so a class's own count as new.
        is_comparison = name in COMPARISONS and member is not getattr(object, name)
        if not any(name in dir(base) and not (base is object and is_comparison) for base in bases):
            yield name


def public_modules() -> list[ModuleType]:
    names = ["ebbgrad", *(f"ebbgrad.{name}" for name in MODULES.split())]
    return [importlib.import_module(name) for name in names]


def list_names() -> Iterator[str]:
    values = {
        (module.__name__, name): getattr(module, name)
        for module in public_modules()
        for name in public_names(module)
    }
    public = set(map(id, values.values()))
    for (module, name), value in values.items():
        yield f"python {module}: {name}"
        for member in own_members(value, public) if inspect.isclass(value) else ():
            yield f"python {module}.{name}: {member}"


if __name__ == "__main__":
    print(*list_names(), sep="\n")
