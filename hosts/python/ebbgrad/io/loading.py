"""Loading a weight file or training checkpoint into Python's objects, as a transaction."""

from __future__ import annotations

import contextlib
import json
import os
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NoReturn, Self

from .. import _core
from .._atomic import run_uninterrupted
from .._dicts import as_metadata, pack, unpack
from .._tensor import Tensor
from ..nn.module import Module
from ..nn.quantized import quantized_weights
from ..nn.state import (
    EXTRA_STATE,
    UNSHARED,
    IncompatibleKeys,
    loads_itself,
    overrides,
    saved_members,
)
from .values import VALUES, decode, to_bytes

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]

MODEL, SETTINGS, STATE, DATA, EXTRA = _core.list_sections()
VERSIONS = "versions"  # of the modules that load their own state, by their paths


def pack_model(model: Module, state: Mapping[str, Tensor]) -> tuple[object, object]:
    """The state dict, and its parameters: an override of state_dict may copy or rename them."""
    parameters = dict(model.named_parameters(remove_duplicate=False))
    known = set(map(id, parameters.values()))
    renamed = {name: x for name, x in state.items() if id(x) in known}
    return pack(state), pack({**renamed, **parameters})


def _by_path(model: Module) -> dict[str, Module]:
    """Each module under the prefix of its keys."""
    modules = model.named_modules(remove_duplicate=False)
    return {f"{path}." if path else "": module for path, module in modules}


def _live_state(model: Module) -> dict[str, Any]:
    """The state dict with the tensors themselves, even if an override gives copies."""
    state = {k: x for k, x in model.state_dict(keep_vars=True).items() if not _is_extra(k)}
    own = {
        prefix + name: x
        for prefix, module in _by_path(model).items()
        for name, x in saved_members(module).items()
    }
    members = set(map(id, own.values()))
    strangers = [name for name, x in state.items() if id(x) not in members]
    again = model.state_dict(keep_vars=True) if strangers else {}
    for name in strangers:
        if name in own:
            state[name] = own[name]
        elif again[name] is not state[name]:
            raise RuntimeError(
                f"{type(model).__name__}.state_dict makes {name!r} anew on each call, "
                "so nothing can be loaded into it"
            )
    return state


def _is_extra(key: str) -> bool:
    return key.rpartition(".")[2] == EXTRA_STATE


def _report_no_extra_state(key: str) -> str:
    """Files from version 0.1 have none, and must still open."""
    warnings.warn(f"the file has no {key}, so the module keeps its own", stacklevel=2)
    return key


class Loading:
    """A load in progress, which the library checks and plans. Nothing changes before the commit."""

    def __init__(self, path: Path, whole_run: bool, lazy: bool = False) -> None:
        self.handle, is_checkpoint = _core.create_loading(os.fsencode(path), whole_run, lazy)
        self.model_section = MODEL if is_checkpoint else ""
        self.keys = IncompatibleKeys([], [])
        self.values: dict[str, Any] = {}  # a checkpoint's JSON
        # What runs a model's own code, and so may fail, comes first. What cannot fail comes last.
        self.own_code: list[Callable[[], object]] = []
        self.changes: list[Callable[[], object]] = []
        if is_checkpoint and (text := _core.read_if_present(self.handle, VALUES)) is not None:
            with self.doubting(f"its {VALUES!r} is corrupt, or nests too deep"):
                self.values = {**json.loads(to_bytes(text))}

    def reject(self, cause: str) -> NoReturn:
        _core.reject_file(self.handle, "".join(c if c.isprintable() else "?" for c in cause))

    @contextlib.contextmanager
    def doubting(self, subject: str, *others: type[Exception]) -> Iterator[None]:
        """Turns what a damaged value raises into an error that names the file."""
        kinds: tuple[type[Exception], ...] = (LookupError, RecursionError, TypeError, ValueError)
        kinds += others
        try:
            yield
        except kinds as error:
            self.reject(f"{subject}: {error}")

    def read_tensor(self, name: str) -> Tensor:
        if (x := _core.read_if_present(self.handle, name)) is None:
            raise LookupError(f"there is no tensor {name!r}")
        return x

    def read_value(self, name: str) -> Any:
        with self.doubting(f"its {name!r} is corrupt, or nests too deep"):
            return decode(self.values[name], self.read_tensor)

    def values_in(self, section: str) -> dict[str, Any]:
        names = (name for name in self.values if name.startswith(section))
        return {name.removeprefix(section): self.read_value(name) for name in names}

    def read_section(self, section: str) -> dict[str, Any]:
        return {**unpack(_core.read_section(self.handle, section)), **self.values_in(section)}

    def plan_model(self, model: Module, strict: bool = True, only_trainable: bool = False) -> None:
        has_values = any(name.startswith(self.model_section) for name in self.values)
        if (
            has_values
            or overrides(model, "load_state_dict")
            or any(map(loads_itself, model.modules()))
        ):
            self.plan_through_overrides(model, strict, only_trainable)
            return
        state = _live_state(model)
        # No file has a value that is no tensor.
        missing = [name for name, x in state.items() if not strict and not isinstance(x, Tensor)]
        state = {name: x for name, x in state.items() if name not in missing}
        report = _core.plan_model(self.handle, *pack_model(model, state), only_trainable, strict)
        kinds = as_metadata(_core.unpack_dict(report)[2])
        self.keys = IncompatibleKeys(
            [name for name, kind in kinds.items() if kind == "missing"] + missing,
            [name for name, kind in kinds.items() if kind == "unexpected"],
        )

    def plan_through_overrides(self, model: Module, strict: bool, only_trainable: bool) -> None:
        """An override takes a whole state dict, so this load does hold a second copy."""
        frozen = quantized_weights(model) | {
            name: x
            for name, x in model.named_parameters(remove_duplicate=False)
            if not x.requires_grad
        }
        read = self.read_section(self.model_section)
        for x in read.values():
            if isinstance(x, Tensor):
                vars(x)[UNSHARED] = True
        state = OrderedDict({**frozen, **read} if only_trainable else read)
        if VERSIONS in self.values:
            with self.doubting(f"its {VERSIONS!r} is corrupt", AttributeError):
                versions = self.read_value(VERSIONS).items()
            vars(state)["_metadata"] = {path: {"version": version} for path, version in versions}
        kept = {
            _report_no_extra_state(key): own
            for key, own in model.state_dict(keep_vars=True).items()
            if _is_extra(key) and key not in state
        }
        state.update(kept)

        def load() -> None:
            with self.doubting("its model", RuntimeError):
                self.keys = model.load_state_dict(state, strict=strict)
            if self.keys is not None:  # an override need not return them
                self.keys.missing_keys.extend(kept)

        self.own_code.append(load)

    def commit(self) -> None:
        for action in self.own_code:
            action()
        committed: list[bool] = []
        try:
            run_uninterrupted(
                [partial(_core.commit_loading, self.handle), partial(committed.append, True)]
            )
            while self.changes:
                self.changes[0]()
                del self.changes[0]
        except KeyboardInterrupt:  # the tensors may have changed, and then the rest must follow
            for change in self.changes if committed else ():
                change()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.handle = None  # which closes the file, even if a traceback holds this object
