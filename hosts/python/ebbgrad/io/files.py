"""Tensors and weights in safetensors, npy, npz and IDX files."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Self

from .. import _core
from .._dicts import as_metadata, pack, unpack
from .._tensor import Tensor
from ..nn.module import Module
from ..nn.state import IncompatibleKeys
from .loading import Loading, Path, pack_model


def load_idx(path: Path) -> Tensor:
    """Reads the format of MNIST, gzipped or not."""
    return _core.load_idx(os.fsencode(path))


def load_npy(path: Path) -> Tensor:
    """The array of a NumPy file, gzipped or not."""
    return _core.load_npy(os.fsencode(path))


def load_npz(path: Path) -> dict[str, Tensor]:
    """The arrays of numpy.savez or savez_compressed, by name."""
    return unpack(_core.load_npz(os.fsencode(path)))


def save_npy(tensor: Tensor, path: Path) -> None:
    """NumPy has no bfloat16, so that is saved as float32."""
    if not isinstance(tensor, Tensor):
        raise TypeError(
            f"save_npy takes a Tensor and then a path, not {type(tensor).__name__} first"
        )
    _core.save_npy(tensor, os.fsencode(path))


def save_safetensors(
    tensors: Mapping[str, Tensor], path: Path, metadata: Mapping[str, str] | None = None
) -> None:
    """Tensors may have any strides, and may share memory."""
    _core.save_safetensors(pack(tensors, metadata), os.fsencode(path))


class TensorFile:
    """An open safetensors, GGUF or PyTorch file: its `names` and `metadata`, and its tensors on
    demand. The path may be a sharded file's index. `lazy` is as for load_safetensors."""

    def __init__(self, path: Path, *, lazy: bool = False) -> None:
        self._file, self.names, pairs = _core.open_tensor_file(os.fsencode(path), lazy)
        self.path, self.metadata = os.fsdecode(path), as_metadata(pairs)

    def _opened(self) -> object:
        if self._file is None:
            raise ValueError(f"{self.path} was closed")
        return self._file

    def read(self, name: str) -> Tensor:
        """Reads the tensor of this name."""
        return _core.read_tensor(self._opened(), name)

    def block_type(self, name: str) -> str | None:
        """Such as "q8_0" for a quantized tensor, of which `read` gives the blocks' bytes."""
        return _core.block_type_in_file(self._opened(), name)

    def fill(self, targets: Mapping[str, Tensor]) -> None:
        """Reads into tensors that exist, in their own dtypes and strides: into all, or none."""
        _core.fill_tensors(self._opened(), pack(targets))

    def close(self) -> None:
        """Closes the file. Tensors that were read from it stay valid."""
        self._file = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def load_safetensors(path: Path, *, lazy: bool = False) -> dict[str, Tensor]:
    """With `lazy` it reads no data. Each tensor is then read when it is used, stays while there is
    room, and under a budget is evicted and read again. A write never reaches the file."""
    return unpack(_core.load_safetensors(os.fsencode(path), lazy))


def check_order(function: str, path: Path, model: Module | None) -> None:
    """Checks the two arguments that are easily swapped."""
    if not isinstance(path, (str, bytes, os.PathLike)) or not isinstance(model, Module | None):
        order = "(model, path)" if function.endswith("weights") else "(path, model)"
        raise TypeError(
            f"{function} takes {order}, and its path is a {type(path).__name__} "
            f"and its model a {type(model).__name__}"
        )


def save_weights(model: Module, path: Path, *, only_trainable: bool = False) -> None:
    """Saves the state_dict, or for an adapter all of it but the frozen and quantized weights."""
    check_order("save_weights", path, model)
    state = model.state_dict(keep_vars=True)
    if others := [name for name, x in state.items() if not isinstance(x, Tensor)]:
        raise TypeError(
            f"a weight file holds only tensors, and {others[0]!r} is none: use save_checkpoint"
        )
    packed = pack_model(model, state)
    _core.save_weights(*packed, os.fsencode(path), only_trainable)


def load_weights(
    model: Module,
    path: Path,
    strict: bool = True,
    *,
    only_trainable: bool = False,
    lazy: bool = False,
) -> IncompatibleKeys:
    """As load_state_dict, straight from the file, with no second copy. Of a training checkpoint it
    reads only the model. The file may be GGUF or one of torch.save, and the model on the meta
    device. `lazy` is as for load_safetensors."""
    check_order("load_weights", path, model)
    with Loading(path, whole_run=False, lazy=lazy) as loading:
        loading.plan_model(model, strict, only_trainable)
        loading.commit()
    return loading.keys
