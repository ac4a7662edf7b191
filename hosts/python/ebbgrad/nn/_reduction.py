"""A loss's reduction, from the older arguments that also name it."""

from __future__ import annotations

import warnings


def chosen(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """`reduction`, unless either of the others is given."""
    if size_average is None and reduce is None:
        return reduction
    averages, reduces = (flag is None or flag for flag in (size_average, reduce))
    reduction = ("mean" if averages else "sum") if reduces else "none"
    warnings.warn(f"size_average and reduce are deprecated: give {reduction=}", stacklevel=3)
    return reduction
