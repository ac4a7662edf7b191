"""The alias by which `import torch` gives ebbgrad, so that other people's code runs unedited."""

from __future__ import annotations

import importlib
import multiprocessing
import multiprocessing.spawn
import os
import sys
from typing import Any

from .. import _types, distributed
from .finder import VERSION, AliasFinder, aliased
from .placeholders import add_placeholders

__all__ = ["install", "is_installed"]

_PACKAGE = sys.modules["ebbgrad"]


def is_installed() -> bool:
    """Whether `torch` is ebbgrad in this process."""
    return sys.modules.get("torch") is _PACKAGE


def install() -> None:
    """Makes `import torch` give ebbgrad, in this process and in those that multiprocessing starts
    from it. It raises ImportError if PyTorch has been imported."""
    if is_installed():
        return
    if sys.modules.get("torch") is not None:
        raise ImportError(
            "PyTorch is already imported, and the two cannot be mixed: call "
            "ebbgrad.compat.install() before anything imports torch, in a new process or kernel"
        )
    add_placeholders()
    vars(_PACKAGE)["__version__"] = VERSION
    _types.Alias.is_on = True
    sys.meta_path.insert(0, AliasFinder())
    # At once, since importing a path would make it an attribute, in place of any of that name.
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "ebbgrad":
            sys.modules[aliased(name)] = module
            vars(module).setdefault("__path__", [])  # so that the finder is asked what is below
    if "OMPI_COMM_WORLD_SIZE" not in os.environ and "PMI_SIZE" not in os.environ:
        # Where it is available, libraries import FSDP and DTensor.
        vars(distributed)["is_available"] = distributed.is_initialized
    importlib.invalidate_caches()
    _pass_to_workers()


class _Installs:
    def __reduce__(self) -> tuple[Any, ...]:
        return install, ()


def _pass_to_workers() -> None:
    """A forked worker has the alias. Any other first unpickles its preparation data, and then
    imports the main module, which a fork server must therefore not do earlier."""
    original = multiprocessing.spawn.get_preparation_data
    vars(multiprocessing.spawn)["get_preparation_data"] = lambda name: {
        **original(name),
        "ebbgrad": _Installs(),
    }
    multiprocessing.set_forkserver_preload([])
