"""Logs for TensorBoard. Importing this needs the tensorboard package."""

try:
    import tensorboard as _tensorboard  # noqa: F401
except ImportError as error:
    raise ImportError(
        "ebbgrad.utils.tensorboard needs the tensorboard package: pip install tensorboard"
    ) from error

from .writer import SummaryWriter

__all__ = ["SummaryWriter"]
