"""Reading and writing files. A save is atomic, and a load that fails changes nothing."""

from .checkpoints import load_checkpoint, save_checkpoint
from .files import (
    TensorFile,
    load_idx,
    load_npy,
    load_npz,
    load_safetensors,
    load_weights,
    save_npy,
    save_safetensors,
    save_weights,
)
from .gguf import GGUFContents, load_gguf, save_gguf

__all__ = [
    "GGUFContents",
    "TensorFile",
    "load_checkpoint",
    "load_gguf",
    "load_idx",
    "load_npy",
    "load_npz",
    "load_safetensors",
    "load_weights",
    "save_checkpoint",
    "save_gguf",
    "save_npy",
    "save_safetensors",
    "save_weights",
]
