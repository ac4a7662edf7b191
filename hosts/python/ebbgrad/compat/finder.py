"""How Python finds the package `torch`, its submodules and its version."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.metadata
import operator
import re
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from .. import _core


def _release(version: Any) -> tuple[int, ...]:
    text = ".".join(map(str, version)) if isinstance(version, tuple) else str(version)
    return (*map(int, re.findall(r"\d+", text.partition("+")[0])), 0, 0, 0)[:3]


def _comparison(compare: Callable[[Any, Any], bool]) -> Any:
    return lambda first, second: compare(_release(first), _release(second))


class TorchVersion(str):
    """Ordered by its numbers, since scripts write `torch.__version__ >= "2.9"`."""

    __slots__ = ()
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)


# The version of PyTorch whose behaviour ebbgrad follows.
VERSION = TorchVersion(f"2.14.0+ebbgrad.{_core.version}")


def aliased(name: str) -> str:
    return "torch" + name.removeprefix("ebbgrad")


class _Distribution(importlib.metadata.Distribution):
    """Libraries ask this, and not the package, whether PyTorch is installed."""

    def read_text(self, filename: str) -> str | None:
        metadata = f"Metadata-Version: 2.1\nName: torch\nVersion: {VERSION}\n"
        return {"METADATA": metadata, "top_level.txt": "torch\n"}.get(filename)

    def locate_file(self, path: Any) -> Any:
        return Path(__file__).parents[2] / path


class AliasFinder(importlib.metadata.DistributionFinder, importlib.abc.Loader):
    """It answers for every name under `torch`, so that no part of an installed PyTorch is found,
    and no file of ours runs a second time under another name."""

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        top, dot, rest = fullname.partition(".")
        if top != "torch":
            return None
        own = f"ebbgrad{dot}{rest}"
        try:
            return ModuleSpec(fullname, self, loader_state=importlib.import_module(own))
        except ModuleNotFoundError as error:
            if error.name != own:
                raise
        raise ModuleNotFoundError(f"No module named {fullname!r}: ebbgrad lacks it", name=fullname)

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = vars(module)["__spec__"].loader_state

    def find_distributions(self, context: Any = None) -> Iterator[importlib.metadata.Distribution]:
        if (getattr(context, "name", None) or "torch").lower() == "torch":
            yield _Distribution()
