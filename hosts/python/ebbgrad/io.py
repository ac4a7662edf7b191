"""Reading files."""

from ._core import load_idx

__all__ = ["load_idx"]
