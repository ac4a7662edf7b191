"""save and load, in PyTorch's own file format."""

from __future__ import annotations

import os
import pickle
from typing import IO, Any

from .. import _creation, _devices
from .._tensor import Tensor
from ..io.files import load_safetensors
from . import _archive, _legacy
from ._diagnosis import explain_start, is_safetensors
from ._names import add_safe_globals, clear_safe_globals, get_safe_globals, safe_globals
from ._replacing import replacing
from ._storages import Source
from ._unpickler import Options

__all__ = [
    "add_safe_globals",
    "clear_safe_globals",
    "get_safe_globals",
    "load",
    "safe_globals",
    "save",
]

DEFAULT_PROTOCOL = 2

FileLike = str | os.PathLike[str] | IO[bytes]


def save(
    obj: object,
    f: FileLike,
    pickle_module: Any = pickle,
    pickle_protocol: int = DEFAULT_PROTOCOL,
    _use_new_zipfile_serialization: bool = True,
    _disable_byteorder_record: bool = False,
) -> None:
    """Pickles an object into a file that PyTorch loads too. Views keep sharing their storage, which
    is saved whole. A path is replaced atomically."""

    def write(file: IO[bytes]) -> None:
        if _use_new_zipfile_serialization:
            _archive.write(obj, file, pickle_module, pickle_protocol, not _disable_byteorder_record)
        else:
            _legacy.write(obj, file, pickle_module, pickle_protocol)

    if isinstance(f, (str, os.PathLike)):
        with replacing(os.fsdecode(f)) as file:
            write(file)
    elif hasattr(f, "write"):
        write(f)
    else:
        raise TypeError(f"save takes an object and then a path or a file, not {type(f).__name__}")


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "y", "yes", "true")


def _is_restricted(weights_only: bool | None, pickle_module: Any) -> bool:
    if weights_only or _is_set("TORCH_FORCE_WEIGHTS_ONLY_LOAD"):
        if pickle_module is not None:
            raise RuntimeError("a pickle_module can run any code, which weights_only forbids")
        return True
    lifted = pickle_module is not None or _is_set("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD")
    return weights_only is None and not lifted


def _read_safetensors(source: Source) -> dict[str, Tensor]:
    device = source.device_for("cpu")
    tensors = load_safetensors(source.name, lazy=source.is_lazy or device is _devices.META)
    if device is _devices.META:
        return {name: _creation.empty_like(x, device=device) for name, x in tensors.items()}
    return tensors


def _read(source: Source, options: Options) -> Any:
    start = source.peek(512)
    if start.startswith(_archive.START):
        return _archive.read(source, options)
    if is_safetensors(start) and source.path:
        return _read_safetensors(source)
    if _legacy.begins(start):
        return _legacy.read(source, options)
    raise source.error(explain_start(start))


def load(
    f: FileLike,
    map_location: Any = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Reads what `save` or PyTorch wrote. It runs no code from the file, unless `weights_only` is
    False or there is a `pickle_module`. Tensors of any device come to the CPU, or to "meta" by
    `map_location`. With `mmap` they are file-backed: each is read when it is used."""
    restricted = _is_restricted(weights_only, pickle_module)
    options = Options(restricted, pickle_module, {"encoding": "utf-8", **pickle_load_args})
    if isinstance(f, (str, os.PathLike)):
        with open(f, "rb") as file:
            return _read(Source(file, os.fsdecode(f), map_location, bool(mmap)), options)
    if not hasattr(f, "read"):
        raise TypeError(f"load takes a path or a file, not {type(f).__name__}")
    if mmap:
        raise ValueError("mmap=True needs a path, not an open file")
    return _read(Source(f, None, map_location, False), options)
