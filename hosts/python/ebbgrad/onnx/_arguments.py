"""PyTorch's ways to give a model's inputs and their dynamic sizes, as a capture's flat ones."""

from __future__ import annotations

import dataclasses
import inspect
import itertools
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from .._tensor import Tensor
from ._errors import OnnxExporterError


@dataclasses.dataclass(frozen=True)
class Dim:
    """A dynamic size for `dynamic_shapes`, with its name and range, as torch.export.Dim is."""

    name: str | None
    min: int | None = dataclasses.field(default=None, kw_only=True)
    max: int | None = dataclasses.field(default=None, kw_only=True)

    AUTO: ClassVar[Dim]
    DYNAMIC: ClassVar[Dim]
    STATIC: ClassVar[None] = None


Dim.AUTO = Dim.DYNAMIC = Dim(None)


@dataclasses.dataclass
class Input:
    name: str
    example: Tensor
    dims: dict[int, Dim]


def map_tensors(value: Any, change: Callable[[Tensor], Any]) -> Any:
    """Whatever else is in the nest stays as it is."""
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, Mapping):
        return {key: map_tensors(part, change) for key, part in value.items()}
    if isinstance(value, (tuple, list)):
        parts = [map_tensors(part, change) for part in value]
        return getattr(value, "_make", list if isinstance(value, list) else tuple)(parts)
    return value


def _read_dims(name: str, x: Tensor, spec: Any) -> dict[int, Dim]:
    if spec is not None and not isinstance(spec, (Mapping, tuple, list)):
        raise OnnxExporterError(f"the dynamic sizes of {name} must be a dict or a list")
    dims = {}
    for dim, size in spec.items() if isinstance(spec, Mapping) else enumerate(spec or ()):
        if not isinstance(dim, int) or not -x.dim() <= dim < x.dim():
            raise OnnxExporterError(f"{name} has no dimension {dim!r}")
        if isinstance(size, (str, Dim)):
            dims[dim % x.dim()] = Dim(size) if isinstance(size, str) else size
        elif size is not None and size != x.shape[dim]:
            raise OnnxExporterError(
                f"dimension {dim} of {name} is given as {size!r}: use a name, a Dim or None"
            )
    return dims


def _walk(name: str, value: Any, spec: Any) -> Iterator[Input]:
    if isinstance(value, Tensor):
        yield Input(name, value, _read_dims(name, value, spec))
    elif isinstance(value, (Mapping, tuple, list)):
        parts = dict(value) if isinstance(value, Mapping) else dict(enumerate(value))
        if isinstance(spec, (tuple, list)) and len(spec) == len(parts):
            spec = dict(zip(parts, spec, strict=True))
        if spec is not None and not (isinstance(spec, Mapping) and set(spec) <= set(parts)):
            raise OnnxExporterError(f"dynamic_shapes does not match {name or 'the arguments'}")
        for key, part in parts.items():
            yield from _walk(f"{name}_{key}" if name else str(key), part, (spec or {}).get(key))


def _parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # a built-in function
        parameters = []
    names = [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    return [*names[:count], *(f"input_{place}" for place in range(len(names), count))]


def split_keywords(
    function: Callable[..., Any], args: tuple[Any, ...]
) -> tuple[tuple[Any, ...], Mapping[str, Any]]:
    """As in PyTorch, a dict at the end holds the keyword arguments, if the function takes them."""
    if not args or not isinstance(args[-1], dict):
        return args, {}
    try:
        inspect.signature(function).bind(*args[:-1], **args[-1])
    except (TypeError, ValueError):
        return args, {}
    return args[:-1], args[-1]


def free_name(name: str, taken: Container[str | None]) -> str:
    """`name`, with a suffix if that is taken."""
    candidates = itertools.chain([name], (f"{name}_{copy}" for copy in itertools.count(2)))
    return next(x for x in candidates if x not in taken)


def list_inputs(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    names: Sequence[str],
    dynamic_shapes: Any,
    dynamic_axes: Mapping[str, Mapping[int, str]],
) -> list[Input]:
    """The tensors in `args` and then in `kwargs`, in the order that map_tensors visits them."""
    named = {**dict(zip(_parameter_names(function, len(args)), args, strict=True)), **kwargs}
    inputs = list(_walk("", named, dynamic_shapes))
    if len(names) > len(inputs):
        raise OnnxExporterError(f"there are {len(names)} input names for {len(inputs)} inputs")
    for entry, name in zip(inputs, names, strict=False):
        entry.name = name
    for entry in inputs:
        axes = _read_dims(entry.name, entry.example, dynamic_axes.get(entry.name))
        entry.dims = {**axes, **entry.dims}
    return inputs
