"""PyTorch's module paths, such as nn.modules.conv, for names whose home here is another file."""

import sys
from collections.abc import Mapping
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType

from ._ops import missing_attribute


def new_module(name: str) -> ModuleType:
    """An empty package, which `import` finds, and which is an attribute of its parent."""
    parent, _, last = name.rpartition(".")
    module = ModuleType(name)
    module.__spec__ = ModuleSpec(name, None, is_package=True)
    vars(module).update(__path__=[], __getattr__=partial(missing_attribute, name))
    vars(sys.modules.get(parent) or new_module(parent)).setdefault(last, module)
    sys.modules[name] = module
    return module


def add_paths(package: str, table: Mapping[str, Mapping[str, object]]) -> None:
    """Makes the package's submodules from a table of their members. A key may have dots."""
    for path, members in table.items():
        name = f"{package}.{path}"
        vars(sys.modules.get(name) or new_module(name)).update(members)


def explain_missing_names() -> None:
    """Makes each public module of the package say that ebbgrad lacks a name that it has not."""
    for name, module in list(sys.modules.items()):
        if name.startswith("ebbgrad.") and "._" not in name:
            vars(module).setdefault("__getattr__", partial(missing_attribute, name))
