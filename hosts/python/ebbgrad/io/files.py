"""Tensors and weights in safetensors, npy and IDX files."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import re
from collections.abc import Iterator, Mapping
from typing import Self

from .. import _core
from .._tensor import Tensor
from ..nn.module import IncompatibleKeys, Module

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]

CHECKPOINT_KEY = "ebbgrad.checkpoint"
VERSION = "1"
MODEL = "model."


@contextlib.contextmanager
def _encoded(path: Path) -> Iterator[bytes]:
    """Also turns the library's OSError into the kind that its cause calls for."""
    try:
        yield os.fsencode(path)
    except OSError as error:
        for number in errno.errorcode:
            if str(error).endswith(f": {os.strerror(number)}"):
                raise OSError(number, str(error)) from None
        raise


def load_idx(path: Path) -> Tensor:
    """Reads the format of MNIST, gzipped or not."""
    with _encoded(path) as name:
        return _core.load_idx(name)


def load_npy(path: Path) -> Tensor:
    with _encoded(path) as name:
        return _core.load_npy(name)


def save_npy(tensor: Tensor, path: Path) -> None:
    """NumPy has no bfloat16, so that is saved as float32."""
    if not isinstance(tensor, Tensor):
        raise TypeError(
            f"save_npy takes a Tensor and then a path, not {type(tensor).__name__} first"
        )
    with _encoded(path) as name:
        _core.save_npy(tensor, name)


def _split(tensors: Mapping[str, Tensor]) -> tuple[tuple[str, ...], tuple[Tensor, ...]]:
    if not isinstance(tensors, Mapping):
        raise TypeError(f"expected a dict of names to Tensors, not {type(tensors).__name__}")
    for name, tensor in tensors.items():
        if not isinstance(name, str) or not isinstance(tensor, Tensor):
            raise TypeError(
                f"{name!r} must be a str that names a Tensor, and names a {type(tensor).__name__}"
            )
    return tuple(tensors), tuple(tensors.values())


def save_safetensors(
    tensors: Mapping[str, Tensor], path: Path, metadata: Mapping[str, str] | None = None
) -> None:
    """Tensors may have any strides, and may share memory."""
    pairs = tuple(itertools.chain.from_iterable((metadata or {}).items()))
    if not all(isinstance(text, str) for text in pairs):
        raise TypeError("metadata must map str to str")
    names, values = _split(tensors)
    with _encoded(path) as name:
        _core.save_safetensors(names, values, pairs, name)


class TensorFile:
    """An open safetensors file: its `names` and `metadata`, and its tensors on demand."""

    def __init__(self, path: Path) -> None:
        with _encoded(path) as name:
            self._file, self.names, pairs = _core.open_tensor_file(name)
        self.path = os.fsdecode(path)
        self.metadata = dict(zip(pairs[::2], pairs[1::2], strict=True))

    def _opened(self) -> object:
        if self._file is None:
            raise ValueError(f"{self.path} was closed")
        return self._file

    def read(self, name: str) -> Tensor:
        return _core.read_tensor(self._opened(), name)

    def fill(self, targets: Mapping[str, Tensor]) -> None:
        """Reads into tensors that exist, in their own dtypes and strides: into all, or none."""
        _core.fill_tensors(self._opened(), *_split(targets))

    def close(self) -> None:
        self._file = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def load_safetensors(path: Path) -> dict[str, Tensor]:
    with TensorFile(path) as file:
        return {name: file.read(name) for name in file.names}


@contextlib.contextmanager
def called_as(function: str, path: Path, model: Module | None) -> Iterator[None]:
    """Checks the two arguments that are easily swapped, and puts `function` in the errors."""
    if not isinstance(path, (str, bytes, os.PathLike)) or not isinstance(model, Module | None):
        order = "(model, path)" if function.endswith("weights") else "(path, model)"
        raise TypeError(
            f"{function} takes {order}, and its path is a {type(path).__name__} "
            f"and its model a {type(model).__name__}"
        )
    try:
        yield
    except Exception as error:
        error.args = tuple(
            re.sub(r"^(load|save)_safetensors(?=:)", function, part)
            if isinstance(part, str)
            else part
            for part in error.args
        )
        if isinstance(error, OSError) and error.strerror:
            error.strerror = error.args[1]
        raise


def mismatch(file: TensorFile, cause: str) -> RuntimeError:
    """As the library's own messages are, it is safe to print."""
    return RuntimeError("".join(c if c.isprintable() else "?" for c in f"{file.path}: {cause}"))


def is_checkpoint(file: TensorFile) -> bool:
    """Raises for one of another version."""
    version = file.metadata.get(CHECKPOINT_KEY)
    if version not in (None, VERSION):
        raise mismatch(
            file, f"it is a checkpoint of version {version!r}, and this ebbgrad reads {VERSION}"
        )
    return version is not None


def _chosen(model: Module, state: Mapping[str, Tensor], only_trainable: bool) -> dict[str, Tensor]:
    parameters = dict(model.named_parameters(remove_duplicate=False))
    frozen = {id(x) for x in parameters.values() if only_trainable and not x.requires_grad}
    return {name: x for name, x in state.items() if id(parameters.get(name, x)) not in frozen}


def plan_weights(
    file: TensorFile, model: Module, strict: bool = True, only_trainable: bool = False
) -> tuple[dict[str, Tensor], IncompatibleKeys]:
    """The tensors to fill. Of a shared tensor's names, the file needs only one."""
    own = _chosen(model, model._live_state(), only_trainable)
    prefix = MODEL if is_checkpoint(file) else ""
    saved = [name.removeprefix(prefix) for name in file.names if name.startswith(prefix)]
    targets = {prefix + name: own[name] for name in saved if name in own}
    filled = set(map(id, targets.values()))
    keys = IncompatibleKeys(
        [name for name, x in own.items() if id(x) not in filled],
        [name for name in saved if name not in own],
    )
    faults = [f"{kind} {names[:10]}" for kind, names in keys._asdict().items() if names]
    if strict and faults:
        raise mismatch(file, f"it does not fit the model: {', '.join(faults)}")
    return targets, keys


def save_weights(model: Module, path: Path, *, only_trainable: bool = False) -> None:
    """Saves the state_dict, or for an adapter all of it but the frozen parameters."""
    with called_as("save_weights", path, model):
        if only_trainable and not any(x.requires_grad for x in model.parameters()):
            raise ValueError("save_weights: the model has no trainable parameter to save")
        state = _chosen(model, model.state_dict(keep_vars=True), only_trainable)
        save_safetensors(state, path, {"format": "pt"})


def load_weights(
    model: Module, path: Path, strict: bool = True, *, only_trainable: bool = False
) -> IncompatibleKeys:
    """As load_state_dict, straight from the file, with no second copy. Of a checkpoint it reads
    only the model."""
    with called_as("load_weights", path, model), TensorFile(path) as file:
        targets, keys = plan_weights(file, model, strict, only_trainable)
        file.fill(targets)
    return keys
