"""How each op is written in ONNX. Importing a module here adds its mappings to the table."""

from . import elementwise, images, indexing, networks, recurrent, reductions, shapes  # noqa: F401
from .table import MAPPINGS as MAPPINGS
