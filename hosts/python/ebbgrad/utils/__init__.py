"""Helpers for training."""

from . import checkpoint, data

__all__ = ["checkpoint", "data"]
