"""The globals that a pickle names: PyTorch's name for each of ours, and which are safe to load."""

from __future__ import annotations

import _codecs
import collections
import importlib
import pickle
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from typing import Any

from .. import _core, _devices, _types
from .._functions.conversion import TYPE_NAMES
from .._tensor import Tensor
from ..nn.parameter import Parameter
from ..random import Generator
from ..storage import UntypedStorage
from . import _rebuild
from ._storages import STORAGE_TYPES

# Where an object has two names, it is saved under the first.
_SAFE_IN_TORCH: dict[str, Any] = {
    "torch.Tensor": Tensor,
    "torch.Size": _types.Size,
    "torch.device": _devices.device,
    "torch.nn.parameter.Parameter": Parameter,
    "torch.storage.UntypedStorage": UntypedStorage,
    "torch.serialization._get_layout": _rebuild.layout,
    "torch._tensor._rebuild_from_type_v2": _rebuild.from_type,
    "torch._utils._rebuild_tensor_v2": _rebuild.tensor_v2,
    "torch._utils._rebuild_tensor": _rebuild.tensor_v2,
    "torch._utils._rebuild_tensor_v3": _rebuild.tensor_v3,
    "torch._utils._rebuild_parameter": _rebuild.parameter,
    "torch._utils._rebuild_parameter_with_state": _rebuild.parameter_with_state,
    "torch._utils._rebuild_meta_tensor_no_storage": _rebuild.meta_tensor,
    "torch._utils._rebuild_device_tensor_from_cpu_tensor": _rebuild.device_tensor,
    **{f"torch.{name}": dtype for name, dtype in _types.DTYPES.items()},
    **{
        f"{module}.{name}Storage": STORAGE_TYPES[dtype]
        for module in ("torch", "torch.cuda")
        for dtype, name in TYPE_NAMES.items()
    },
}
_SAFE: dict[str, Any] = {
    **_SAFE_IN_TORCH,
    "collections.OrderedDict": collections.OrderedDict,
    "collections.Counter": collections.Counter,
    "builtins.set": set,
    "builtins.bytes": bytes,
    "builtins.bytearray": bytearray,
    "builtins.complex": complex,
    "_codecs.encode": _codecs.encode,  # protocol 2 has no other way to write bytes
}
_FIXED = {**_SAFE_IN_TORCH, "torch._C.Generator": Generator}
_NAME_BY_ID = {id(value): name for name, value in reversed(_FIXED.items())}

# PyTorch pickles its built-in functions and memory formats as members of these.
_NAMESPACES = {"torch._C._VariableFunctionsClass": "ebbgrad", "torch._utils.torch": "ebbgrad"}
_MODULES = {"torch._C._nn": "ebbgrad.nn.functional"}

_added: list[Any] = []


def is_in(package: str, module: object) -> bool:
    """Whether the name is the package's or that of one of its modules."""
    return isinstance(module, str) and module.partition(".")[0] == package


def _public_module(value: object, home: str, name: str) -> str:
    """Our files are not PyTorch's, so this finds a module that both have and that has the name."""
    package = home.rpartition(".")[0] if home.startswith("ebbgrad.nn.") else home
    if package == "ebbgrad.nn":  # PyTorch's safe_globals knows a layer by its path in nn.modules
        for path, module in list(sys.modules.items()):
            if path.startswith("ebbgrad.nn.modules.") and vars(module).get(name) is value:
                return path
    parts = home.split(".")
    if parts[1:3] == ["nn", "functional"]:
        return "ebbgrad.nn.functional"
    paths = (".".join(parts[:count]) for count in range(1, len(parts)))
    found = (path for path in paths if path in sys.modules)
    return next((path for path in found if vars(sys.modules[path]).get(name) is value), home)


def torch_name(value: Any) -> tuple[str, str] | None:
    """The module and the name under which one of our classes, functions or constants is saved."""
    if id(value) in _NAME_BY_ID:
        module, _, name = _NAME_BY_ID[id(value)].rpartition(".")
        return module, name
    if isinstance(value, _types.memory_format):
        return "torch", value.name
    if isinstance(value, _core.Op):
        is_public = vars(sys.modules["ebbgrad"]).get(value.__name__) is value
        return ("torch", value.__name__) if is_public else None
    if not isinstance(value, (type, type(torch_name))) or not is_in("ebbgrad", value.__module__):
        return None
    home = _public_module(value, value.__module__, value.__qualname__)
    name, found = value.__qualname__, None
    with suppress(KeyError, AttributeError):
        found = reduce(getattr, name.split("."), sys.modules[home])
    return ("torch" + home.removeprefix("ebbgrad"), name) if found is value else None


def lacking(name: str) -> pickle.UnpicklingError:
    """The error for a global of PyTorch's that has no counterpart."""
    return pickle.UnpicklingError(f"it needs {name}, which ebbgrad lacks")


def find_ours(module: str, name: str) -> Any:
    """What stands for a global of PyTorch's. The real torch is never imported."""
    full = f"{module}.{name}"
    if full in _FIXED:
        return _FIXED[full]
    if full in _NAMESPACES:
        return sys.modules[_NAMESPACES[full]]
    path = _MODULES.get(module, "ebbgrad" + module.removeprefix("torch"))
    while path:  # the name may be in a package of ours, where PyTorch has it in a file
        with suppress(ImportError, AttributeError):
            return reduce(getattr, name.split("."), importlib.import_module(path))
        path = path.rpartition(".")[0] if path.count(".") > 1 else ""
    raise lacking(full)


def _with_name(entry: Any) -> tuple[Any, str]:
    if isinstance(entry, tuple):
        return entry[0], entry[1]
    return entry, ".".join(torch_name(entry) or (entry.__module__, entry.__qualname__))


def allowed_globals() -> tuple[dict[str, Any], list[Any]]:
    """All that a restricted load may name, and the objects among those that the user added."""
    added = [_with_name(entry) for entry in _added]
    by_name = {name: value for value, name in added}
    return {**by_name, **_SAFE}, [value for value, _ in added]


def _checked(entries: Iterable[Any]) -> list[Any]:
    entries = list(entries)
    for entry in entries:
        if isinstance(entry, tuple):
            if len(entry) != 2 or not isinstance(entry[1], str):
                raise ValueError(f"a safe global with a name is (object, name), not {entry!r}")
        elif not hasattr(entry, "__qualname__") and not torch_name(entry):
            raise TypeError(f"{entry!r} is no class or function: give it as (object, name)")
    return entries


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Lets every `load` of the process use these classes and functions. An entry may be a pair of
    an object and the full name that files have for it."""
    _added.extend(_checked(safe_globals))


def get_safe_globals() -> list[Any]:
    """The entries that were added."""
    return [entry for index, entry in enumerate(_added) if entry not in _added[:index]]


def clear_safe_globals() -> None:
    """Takes back all that were added."""
    _added.clear()


class safe_globals:
    """add_safe_globals for the length of a with block."""

    def __init__(self, safe_globals: Iterable[Any]) -> None:
        self.safe_globals = _checked(safe_globals)

    def __enter__(self) -> None:
        add_safe_globals(self.safe_globals)

    def __exit__(self, *exception: object) -> None:
        for entry in self.safe_globals:
            with suppress(ValueError):  # the list was cleared in the block
                _added.remove(entry)
