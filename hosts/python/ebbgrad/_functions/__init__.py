"""The functions and methods to which PyTorch gives more arguments, or other results, than the
registry's ops have. They compute nothing themselves. Some hide a builtin's name."""

from . import conversion, draws, elementwise, indexing, products, queries, reductions, shapes
from .listing import FUNCTIONS, METHODS, with_aliases

__all__ = [
    "FUNCTIONS",
    "METHODS",
    "conversion",
    "draws",
    "elementwise",
    "indexing",
    "products",
    "queries",
    "reductions",
    "shapes",
    "with_aliases",
]
