"""Helpers for training."""

from . import _pytree, checkpoint, data

__all__ = ["_pytree", "checkpoint", "data"]
