"""Making tensors."""

from __future__ import annotations

import array
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

from . import _core, _types
from ._ops import FACTORIES, OPS, sizes_from
from ._symbolic import SymbolicNumber, is_capturing
from ._types import bool_, float32, int64

if TYPE_CHECKING:
    from ._tensor import Tensor

    Dtype = _types.dtype | None
    Device = _types.device | str | None


def _finish(x: Tensor, dtype: Dtype, device: Device, requires_grad: bool) -> Tensor:
    stays = dtype is None and device is None
    return (x if stays else x.to(device, dtype)).requires_grad_(requires_grad)


def _run_on(device: Device, op: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
    if device is None:
        return op(*args, **kwargs)
    with _types.device(device):
        return op(*args, **kwargs)


def as_factory(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Adds PyTorch's common keywords to an op that has no inputs."""

    def create(
        *args: Any, device: Device = None, requires_grad: bool = False, **kwargs: Any
    ) -> Tensor:
        return _run_on(device, op, *args, **kwargs).requires_grad_(requires_grad)

    create.__name__ = op.__name__
    return create


def _kind_of(number: object) -> _types.dtype:
    if isinstance(number, SymbolicNumber):
        number = number.tensor
    if isinstance(number, _core.TensorBase):
        return (
            float32 if number.dtype.is_floating_point else bool_ if number.dtype is bool_ else int64
        )
    if isinstance(number, bool):
        return bool_
    return int64 if isinstance(number, numbers.Integral) else float32


def full(size: Sequence[int], fill_value: float, *, dtype: Dtype = None, **keywords: Any) -> Tensor:
    dtype = dtype or _kind_of(fill_value)
    if is_capturing() and isinstance(fill_value, (SymbolicNumber, _core.TensorBase)):
        filled = full(size, 0, dtype=dtype).fill_(tensor(fill_value, dtype=dtype).reshape(()))
        return _finish(filled, None, keywords.get("device"), keywords.get("requires_grad", False))
    if dtype is int64 and abs(fill_value) > 2**53:  # too long for the op's double
        return full(size, 0, dtype=dtype, **keywords).fill_(int(fill_value))
    return as_factory(FACTORIES["full"])(size, float(fill_value), dtype, **keywords)


def _size_of(sizes: tuple[Any, ...], size: Sequence[int] | None) -> Sequence[int]:
    if bool(sizes) == (size is not None):
        raise TypeError("give the sizes once: one by one, as a sequence, or as size=")
    return sizes_from(sizes) if size is None else size


def zeros(*sizes: Any, size: Sequence[int] | None = None, **keywords: Any) -> Tensor:
    return full(_size_of(sizes, size), 0.0, **keywords)


def ones(*sizes: Any, size: Sequence[int] | None = None, **keywords: Any) -> Tensor:
    return full(_size_of(sizes, size), 1.0, **keywords)


def rand(*sizes: Any, size: Sequence[int] | None = None, **keywords: Any) -> Tensor:
    return as_factory(FACTORIES["rand"])(_size_of(sizes, size), **keywords)


def randn(*sizes: Any, size: Sequence[int] | None = None, **keywords: Any) -> Tensor:
    return as_factory(FACTORIES["randn"])(_size_of(sizes, size), **keywords)


def empty(*sizes: Any, size: Sequence[int] | None = None, **keywords: Any) -> Tensor:
    """Zeros, which keep a script that reads them repeatable."""
    return zeros(*sizes, size=size, **keywords)


def _like(
    op: str,
    input: Tensor,
    *args: Any,
    dtype: Dtype = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    if device is not None and _types.device(device) != input.device:
        input = zeros((), dtype=dtype or input.dtype, device=device).expand(input.shape)
    elif dtype is not None and dtype is not input.dtype:
        input = zeros((), dtype=dtype, device=input.device).expand_as(input)
    return OPS[op](input, *args).requires_grad_(requires_grad)


def zeros_like(input: Tensor, **keywords: Any) -> Tensor:
    return _like("zeros_like", input, **keywords)


def empty_like(input: Tensor, **keywords: Any) -> Tensor:
    return zeros_like(input, **keywords)


def ones_like(input: Tensor, **keywords: Any) -> Tensor:
    return _like("ones_like", input, **keywords)


def full_like(input: Tensor, fill_value: float, **keywords: Any) -> Tensor:
    return _like("full_like", input, fill_value, **keywords)


def rand_like(input: Tensor, **keywords: Any) -> Tensor:
    return _like("rand_like", input, **keywords)


def randn_like(input: Tensor, **keywords: Any) -> Tensor:
    return _like("randn_like", input, **keywords)


def arange(
    start: float = 0,
    end: float | None = None,
    step: float = 1,
    *,
    dtype: Dtype = None,
    **keywords: Any,
) -> Tensor:
    bounds = (0, start, step) if end is None else (start, end, step)
    whole = all(_kind_of(number) is not float32 for number in bounds)
    return as_factory(FACTORIES["arange"])(
        *bounds, dtype or (int64 if whole else float32), **keywords
    )


def _check_room(highest: int, dtype: Dtype, lowest: int = 0) -> None:
    if dtype is not None and not dtype._holds(lowest, highest):
        raise RuntimeError(f"{dtype} cannot hold the numbers from {lowest} to {highest}")


def randint_like(input: Tensor, *bounds: int, dtype: Dtype = None, **keywords: Any) -> Tensor:
    keywords["device"] = keywords.get("device") or input.device
    return randint(*bounds, size=input.shape, dtype=dtype or input.dtype, **keywords)


def randint(
    *args: Any,
    dtype: Dtype = None,
    device: Device = None,
    requires_grad: bool = False,
    **named: Any,
) -> Tensor:
    """randint(low=0, high, size)"""
    if "size" in named:
        named["shape"] = named.pop("size")
    if len(args) + len(named) == 2 and "low" not in named:
        args = (0, *args)
    result = _run_on(device, FACTORIES["randint"], *args, **named)
    bounds = {**dict(zip(("low", "high"), args, strict=False)), **named}
    _check_room(bounds["high"] - 1, dtype, bounds["low"])
    return _finish(result, dtype, None, requires_grad)


def randperm(
    n: int, *, dtype: Dtype = None, device: Device = None, requires_grad: bool = False
) -> Tensor:
    _check_room(n - 1, dtype)
    return _finish(_run_on(device, FACTORIES["randperm"], n), dtype, None, requires_grad)


def _share_own(ndarray: Any) -> Tensor | None:
    """An array that numpy() made gives a view of that tensor, and so no chain of owners grows."""
    owner = ndarray
    while hasattr(owner, "__array_interface__"):
        owner = getattr(owner, "base", None)
    if not (isinstance(owner, memoryview) and isinstance(owner.obj, _core.Export)):
        return None
    view, source = memoryview(ndarray), owner.obj.source
    steps, width = view.strides or (), view.itemsize
    start = ndarray.__array_interface__["data"][0] - source.data_ptr()
    if (view.format, view.readonly) != (owner.format, owner.readonly) or view.nbytes == 0:
        return None
    if start % width or any(step < 0 or step % width for step in steps):
        return None
    strides = tuple(step // width for step in steps)
    return _core.alias(source, view.shape or (), strides, source._offset + start // width)


def _share(ndarray: Any) -> Tensor:
    # As a buffer, a date or a text of NumPy's would pass for its raw bytes.
    if ndarray.__array_interface__["typestr"][1] not in "biuf":
        raise TypeError(f"cannot make a tensor of {getattr(ndarray, 'dtype', type(ndarray))}")
    own = _share_own(ndarray)
    return _core.from_buffer(ndarray) if own is None else own


def _is_array(data: Any) -> bool:
    return hasattr(data, "__array_interface__") or hasattr(data, "__dlpack__")


def _share_or_convert(data: Any, dtype: Dtype, may_copy: bool) -> Tensor:
    """Of another library's array."""
    if not hasattr(data, "__array_interface__"):
        # PyTorch exports no tensor with a history, and exports one that is lazily negated wrongly.
        return from_dlpack(data.detach().resolve_neg() if hasattr(data, "resolve_neg") else data)
    try:
        return _share(data)
    except (TypeError, ValueError):
        if not may_copy or data.__array_interface__["typestr"][1] not in "biuf":
            raise
    # NumPy can mend the strides and byte order, and convert to a dtype that was asked for.
    if dtype is None:
        return _share(data.astype(data.dtype.newbyteorder("="), order="C"))
    return _share(data.astype("float32" if dtype._is_narrow else dtype.name, order="C"))


def from_numpy(ndarray: Any) -> Tensor:
    """A tensor that shares the array's memory. If that is read-only, in-place ops raise."""
    if not hasattr(ndarray, "__array_interface__"):
        raise TypeError(f"expected np.ndarray (got {type(ndarray).__name__})")
    return _share(ndarray)


def from_dlpack(ext_tensor: Any) -> Tensor:
    """A tensor that shares the memory of an object with __dlpack__, or of a capsule."""
    if isinstance(ext_tensor, _core.TensorBase):
        cast("Tensor", ext_tensor)._check_detached("DLPack")
        return OPS["detach"](ext_tensor)
    if not hasattr(ext_tensor, "__dlpack__"):
        return _core.from_dlpack(ext_tensor)
    try:
        capsule = ext_tensor.__dlpack__(max_version=(1, 0))
    except TypeError:  # the protocol's way to tell an exporter from before version 1
        capsule = ext_tensor.__dlpack__()
    return _core.from_dlpack(capsule)


def _flatten(data: Any, dtype: Dtype) -> tuple[list[int], list[Any], set[_types.dtype]]:
    """The shape and elements of nested sequences, and the dtypes that those call for."""
    shape: list[int] = []
    level, kinds = [data], set()
    while True:
        for place, item in enumerate(level):
            if _is_array(item):
                converted: Any = (
                    item
                    if isinstance(item, _core.TensorBase)
                    else _share_or_convert(item, dtype, True)
                )
                kinds.add(converted.dtype)
                # As in PyTorch, a tensor of one element in a list is a number.
                is_number = not hasattr(item, "__array_interface__") and converted.numel() == 1
                level[place] = converted.item() if is_number else converted.tolist()
            elif isinstance(item, numbers.Real):
                kinds.add(_kind_of(item))
            elif isinstance(item, (str, bytes)) or not isinstance(item, Sequence):
                raise TypeError(f"cannot make a tensor of {type(item).__name__}")
        lengths = {len(item) if isinstance(item, Sequence) else -1 for item in level}
        if lengths <= {-1}:
            return shape, level, kinds
        if len(lengths) > 1 or len(shape) > 64:
            raise ValueError(f"the sequences at dimension {len(shape)} are not all of one length")
        shape.append(lengths.pop())
        level = [inner for item in level for inner in item]


def _from_sequence(data: Any, dtype: Dtype) -> Tensor:
    shape, elements, kinds = _flatten(data, dtype)
    if dtype is None:
        dtype = max(kinds, key=lambda x: (x.is_floating_point, x._digits), default=float32)
    flat: array.array[Any]
    if dtype.is_floating_point or dtype is bool_:
        flat = array.array("d", map(float, elements))
    else:
        flat = array.array(dtype._format, map(int, elements))
    return _core.from_buffer(flat).to(dtype).reshape(shape)


def _has_symbols(data: Any) -> bool:
    nested = isinstance(data, (tuple, list))
    return any(map(_has_symbols, data)) if nested else isinstance(data, SymbolicNumber)


def as_tensor(data: Any, dtype: Dtype = None, device: Device = None) -> Tensor:
    """As `tensor`, but shares the memory and history of a tensor or an array where it can."""
    if isinstance(data, _core.TensorBase):
        shared: Any = data
    elif _is_array(data):
        shared = _share_or_convert(data, dtype, may_copy=dtype is not None)
    else:
        return tensor(data, dtype=dtype, device=device)
    converted: Tensor = shared.to(device or _meta_if_default(), dtype)
    return converted


def _meta_if_default() -> Device:
    """Data that has been given stays where it is, unless meta is the default device."""
    return _types.META if _core.set_meta(None) else None


def tensor(
    data: Any, *, dtype: Dtype = None, device: Device = None, requires_grad: bool = False
) -> Tensor:
    """A copy of a number, of nested sequences, of an array or of a tensor."""
    if isinstance(data, _core.TensorBase):
        source = OPS["detach"](data)
    elif isinstance(data, SymbolicNumber):
        source, dtype = data.tensor, dtype or _kind_of(data)
    elif isinstance(data, (tuple, list)) and is_capturing() and _has_symbols(data):
        source = OPS["stack"]([tensor(part, dtype=dtype) for part in data])
    elif _is_array(data):
        source = _share_or_convert(data, dtype, may_copy=True)
    else:
        source = _from_sequence(data, dtype)
    return _finish(OPS["clone"](source), dtype, device or _meta_if_default(), requires_grad)


def manual_seed(seed: int) -> None:
    _core.set_random_state(operator.index(seed), 0)


def get_rng_state() -> Tensor:
    """Two int64: the seed, and how many random ops have run."""
    settings = _core.get_settings()
    return _core.from_bytes(
        array.array("Q", [settings["seed"], settings["stream"]]).tobytes(), _types.int64
    )


def set_rng_state(new_state: Tensor) -> None:
    if new_state.shape != (2,) or new_state.dtype is not _types.int64:
        raise TypeError("the state must come from get_rng_state")
    _core.set_random_state(*new_state.tolist())
