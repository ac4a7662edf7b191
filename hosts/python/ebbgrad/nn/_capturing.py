"""What a capture must know of assignments to modules, which its program will not repeat."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

from .. import _core
from .._symbolic import CAPTURES
from .._tensor import Tensor
from .parameter import Parameter

if TYPE_CHECKING:
    from .module import Module


def note_new_module(module: Module) -> None:
    CAPTURES[threading.get_ident()].new_modules[id(module)] = module


def note_assignment(module: Module, name: str, value: Any) -> None:
    """Call it before `value` becomes that attribute."""
    capture, old = CAPTURES[threading.get_ident()], getattr(module, name, None)
    path = f"{type(module).__name__}.{name}"
    if old is value:
        return
    if isinstance(old, Tensor):
        capture.rebound.append((path, old))
    elif id(module) in capture.new_modules or capture.is_export:
        return  # an export is of one call, whose assignments it undoes
    elif isinstance(value, Parameter) or (
        id(value) in capture.new_modules and any(True for _ in value.parameters())
    ):
        # A program would compute them anew in each run, and share none with the model.
        raise RuntimeError(
            f"the captured function makes the parameters {path}: call it once before the capture"
        )
    elif isinstance(value, (Tensor, bool)) and name != "training":
        _core.note_host_state(path)
