"""Linear algebra."""

from ._ops import OPS

matmul = OPS["matmul"]

__all__ = ["matmul"]
