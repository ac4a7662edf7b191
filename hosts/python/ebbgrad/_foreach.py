"""PyTorch's _foreach functions, on which other people's optimizers are written. Each applies an op
to the tensors of lists in turn. An argument that is no list serves them all."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from ._tensor import Tensor

_NAMES = """abs add addcdiv addcmul ceil clamp_max clamp_min copy cos div erf exp expm1 floor lerp
    log log1p max maximum minimum mul neg norm pow reciprocal round rsqrt sigmoid sign sin sqrt sub
    tanh trunc zero"""


def _for_each(name: str) -> Callable[..., Any]:
    def apply(*args: Any, **kwargs: Any) -> Any:
        if name.startswith("addc") and len(args) == 4 and isinstance(args[3], Tensor):
            args = (*args[:3], args[3].tolist())
        if "ord" in kwargs:
            kwargs["p"] = kwargs.pop("ord")
        if len({len(arg) for arg in args if isinstance(arg, Sequence)}) != 1:
            raise RuntimeError(f"_foreach_{name}() needs lists of one length")
        columns = (arg if isinstance(arg, Sequence) else itertools.repeat(arg) for arg in args)
        results = tuple(method(*row, **kwargs) for row in zip(*columns, strict=False))
        return args[0] if name.endswith("_") else results

    method = getattr(Tensor, name)
    apply.__name__ = f"_foreach_{name}"
    apply.__doc__ = f"{name}, for each tensor of a list."
    return apply


FOREACH = {
    f"_foreach_{name}": _for_each(name)
    for stem in _NAMES.split()
    for name in (stem, stem + "_")
    if hasattr(Tensor, name)
}
