"""Making tensors."""

from __future__ import annotations

import array
import math
import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _core, _devices, _types
from ._ops import FACTORIES, OPS, public, sizes_from
from ._sharing import frombuffer, is_array, share_or_convert
from ._symbolic import SymbolicNumber, is_capturing
from ._types import as_dtype, bool_, float64, get_default_dtype, int64

if TYPE_CHECKING:
    from ._tensor import Tensor

    Dtype = _types.dtype | None
    Device = _devices.device | str | None


def _finish(x: Tensor, dtype: Dtype, device: Device, requires_grad: bool) -> Tensor:
    stays = dtype is None and device is None
    return (x if stays else x.to(device, dtype)).requires_grad_(requires_grad)


def _create(
    op: str,
    *args: Any,
    device: Device = None,
    requires_grad: bool = False,
    layout: Any = None,
    pin_memory: bool | None = None,
    memory_format: Any = None,
    **kwargs: Any,
) -> Tensor:
    """Calls an op that has no inputs, with PyTorch's common keywords."""
    if layout is not None and layout is not _types.strided:
        raise NotImplementedError(f"{op}() does not support the layout {layout}")
    if device is None:
        result = FACTORIES[op](*args, **kwargs)
    else:
        with _devices.usable(device):
            result = FACTORIES[op](*args, **kwargs)
    return result.requires_grad_(requires_grad) if requires_grad else result


def _kind_of(number: object) -> _types.dtype:
    if isinstance(number, SymbolicNumber):
        number = number.tensor
    if isinstance(number, _core.TensorBase):
        return (bool_, int64, get_default_dtype())[number.dtype._category]
    if isinstance(number, bool):
        return bool_
    return int64 if isinstance(number, numbers.Integral) else get_default_dtype()


@public
def full(size: Sequence[int], fill_value: float, *, dtype: Dtype = None, **keywords: Any) -> Tensor:
    """A tensor whose every element is this number."""
    dtype = as_dtype(dtype) or _kind_of(fill_value)
    if is_capturing() and isinstance(fill_value, (SymbolicNumber, _core.TensorBase)):
        filled = full(size, 0, dtype=dtype).fill_(tensor(fill_value, dtype=dtype).reshape(()))
        return _finish(filled, None, keywords.get("device"), keywords.get("requires_grad", False))
    if dtype is int64 and abs(fill_value) > 2**53:  # too long for the op's double
        return full(size, 0, dtype=dtype, **keywords).fill_(int(fill_value))
    return _create("full", size, float(fill_value), dtype, **keywords)


def _size_of(sizes: tuple[Any, ...], size: Sequence[int] | None) -> Sequence[int]:
    if bool(sizes) == (size is not None):
        raise TypeError("give the sizes once: one by one, as a sequence, or as size=")
    return sizes_from(sizes) if size is None else size


def filled(value: float, sizes: tuple[Any, ...], size: Any, keywords: dict[str, Any]) -> Tensor:
    is_plain = size is None and len(keywords) == ("dtype" in keywords)
    made = _core.plain_full(sizes, value, keywords.get("dtype")) if is_plain else None
    return full(_size_of(sizes, size), value, **keywords) if made is None else made


@public
def zeros(*sizes: Any, size: Sequence[int] | None = None, **keywords: Any) -> Tensor:
    """A tensor of zeros. Like each function that makes one, it takes dtype, device and
    requires_grad."""
    return filled(0.0, sizes, size, keywords)


@public
def ones(*sizes: Any, size: Sequence[int] | None = None, **keywords: Any) -> Tensor:
    """A tensor of ones."""
    return filled(1.0, sizes, size, keywords)


@public
def empty(*sizes: Any, size: Sequence[int] | None = None, **keywords: Any) -> Tensor:
    """Zeros, which keep a script that reads them repeatable."""
    return filled(0.0, sizes, size, keywords)


def empty_strided(size: Sequence[int], stride: Sequence[int], **keywords: Any) -> Tensor:
    """Zeros, with these strides."""
    wanted = keywords.pop("requires_grad", False)
    reach = sum((count - 1) * step for count, step in zip(size, stride, strict=True))
    room = empty(reach + 1 if math.prod(size) else 0, **keywords)
    return _core.alias(room, tuple(size), tuple(stride), 0).requires_grad_(wanted)


def scalar_tensor(s: float, *, dtype: Dtype = None, **keywords: Any) -> Tensor:
    """A number as a tensor of rank 0, which is floating by default."""
    return full((), s, dtype=dtype or get_default_dtype(), **keywords)


@public
def rand(
    *sizes: Any, size: Sequence[int] | None = None, dtype: Dtype = None, **keywords: Any
) -> Tensor:
    """Uniform draws from [0, 1). Like each function that draws, it takes a `generator`."""
    return _create("rand", _size_of(sizes, size), dtype or get_default_dtype(), **keywords)


@public
def randn(
    *sizes: Any, size: Sequence[int] | None = None, dtype: Dtype = None, **keywords: Any
) -> Tensor:
    """Standard normal draws."""
    return _create("randn", _size_of(sizes, size), dtype or get_default_dtype(), **keywords)


@public
def eye(n: int, m: int | None = None, *, dtype: Dtype = None, **keywords: Any) -> Tensor:
    """A matrix with ones on its diagonal, and zeros elsewhere."""
    return _create("eye", n, m, dtype or get_default_dtype(), **keywords)


@public
def linspace(start: Any, end: Any, steps: int, *, dtype: Dtype = None, **keywords: Any) -> Tensor:
    """So many evenly spaced numbers, with both ends."""
    return _create("linspace", start, end, steps, dtype or get_default_dtype(), **keywords)


@public
def logspace(
    start: Any,
    end: Any,
    steps: int,
    base: float = 10.0,
    *,
    dtype: Dtype = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """The base to so many evenly spaced powers."""
    if dtype is not None and not dtype.is_floating_point:  # as in PyTorch, the ends are cut too
        start, end = int(start), int(end)
    powers = OPS["pow"](base, linspace(start, end, steps, dtype=float64, device=device))
    return _finish(powers, dtype or get_default_dtype(), None, requires_grad)


def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    dtype: Dtype = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """alpha - beta * cos over one turn, whose end a periodic window leaves out."""
    angles = linspace(0, math.tau, window_length + periodic, dtype=float64, device=device)
    window = angles[:window_length].cos() * -beta + alpha if window_length != 1 else angles[:1] + 1
    return _finish(window, dtype or get_default_dtype(), None, requires_grad)


def hann_window(window_length: int, periodic: bool = True, **keywords: Any) -> Tensor:
    """hamming_window with both coefficients at a half."""
    return hamming_window(window_length, periodic, 0.5, 0.5, **keywords)


def _like(
    op: str,
    input: Tensor,
    *args: Any,
    dtype: Dtype = None,
    device: Device = None,
    requires_grad: bool = False,
    layout: Any = None,
    pin_memory: bool | None = None,
    memory_format: Any = None,
    **kwargs: Any,
) -> Tensor:
    if device is not None and _devices.usable(device) is not input.device:
        input = zeros((), dtype=dtype or input.dtype, device=device).expand(input.shape)
    elif dtype is not None and dtype is not input.dtype:
        input = zeros((), dtype=dtype, device=input.device).expand_as(input)
    result = OPS[op](input, *args, **kwargs)
    if memory_format is not None and memory_format != _types.preserve_format:
        result = result.contiguous(memory_format)
    return result if requires_grad is False else result.requires_grad_(requires_grad)


@public
def zeros_like(input: Tensor, **keywords: Any) -> Tensor:
    return _like("zeros_like", input, **keywords) if keywords else OPS["zeros_like"](input)


@public
def empty_like(input: Tensor, **keywords: Any) -> Tensor:
    """As zeros_like."""
    return _like("zeros_like", input, **keywords) if keywords else OPS["zeros_like"](input)


@public
def ones_like(input: Tensor, **keywords: Any) -> Tensor:
    return _like("ones_like", input, **keywords) if keywords else OPS["ones_like"](input)


@public
def full_like(input: Tensor, fill_value: float, **keywords: Any) -> Tensor:
    if isinstance(fill_value, int) and abs(fill_value) > 2**53:  # too long for the op's double
        wanted = keywords.pop("requires_grad", False)
        return zeros_like(input, **keywords).fill_(fill_value).requires_grad_(wanted)
    return _like("full_like", input, fill_value, **keywords)


@public
def rand_like(input: Tensor, **keywords: Any) -> Tensor:
    return _like("rand_like", input, **keywords) if keywords else OPS["rand_like"](input)


@public
def randn_like(input: Tensor, **keywords: Any) -> Tensor:
    return _like("randn_like", input, **keywords) if keywords else OPS["randn_like"](input)


@public
def arange(
    start: float = 0,
    end: float | None = None,
    step: float = 1,
    *,
    dtype: Dtype = None,
    **keywords: Any,
) -> Tensor:
    """start, start + step and so on, short of `end`. One number is the end."""
    bounds = (0, start, step) if end is None else (start, end, step)
    whole = all(type(x) is int or not _kind_of(x).is_floating_point for x in bounds)
    return _create(
        "arange", *bounds, dtype or (int64 if whole else get_default_dtype()), **keywords
    )


def _check_room(highest: int, dtype: Dtype, lowest: int = 0) -> None:
    if dtype is not None and not dtype._holds(lowest, highest):
        raise RuntimeError(f"{dtype} cannot hold the numbers from {lowest} to {highest}")


@public
def randint_like(input: Tensor, *bounds: int, dtype: Dtype = None, **keywords: Any) -> Tensor:
    """randint, in the shape and dtype of the input."""
    keywords["device"] = keywords.get("device") or input.device
    return randint(*bounds, size=input.shape, dtype=dtype or input.dtype, **keywords)


@public
def randint(*args: Any, dtype: Dtype = None, requires_grad: bool = False, **named: Any) -> Tensor:
    """randint(low=0, high, size): uniform whole numbers from low, and short of high."""
    if len(args) + len(named.keys() & {"high", "size"}) == 2 and "low" not in named:
        args = (0, *args)
    result = _create("randint", *args, **named)
    bounds = {**dict(zip(("low", "high"), args, strict=False)), **named}
    _check_room(bounds["high"] - 1, as_dtype(dtype), bounds["low"])
    return _finish(result, dtype, None, requires_grad)


@public
def randperm(
    n: int, *, dtype: Dtype = None, requires_grad: bool = False, **keywords: Any
) -> Tensor:
    """The numbers below n, shuffled."""
    _check_room(n - 1, as_dtype(dtype))
    return _finish(_create("randperm", n, **keywords), dtype, None, requires_grad)


def _flatten(data: Any, dtype: Dtype) -> tuple[list[int], list[Any], set[_types.dtype]]:
    """The shape and elements of nested sequences, and the dtypes that those call for."""
    shape: list[int] = []
    level, kinds = [data], set[_types.dtype]()
    while True:
        types = set(map(type, level))
        if types <= {int, float, bool}:
            return shape, level, {_kind_of(kind()) for kind in types} | kinds
        for place, item in enumerate(() if types <= {list, tuple} else level):
            if is_array(item):
                converted: Any = (
                    item
                    if isinstance(item, _core.TensorBase)
                    else share_or_convert(item, dtype, True)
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
        dtype = max(
            kinds, key=lambda x: (x.is_floating_point, x._digits), default=get_default_dtype()
        )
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
    dtype = as_dtype(dtype)
    if isinstance(data, _core.TensorBase):
        shared: Any = data
    elif is_array(data):
        shared = share_or_convert(data, dtype, may_copy=dtype is not None)
    else:
        return tensor(data, dtype=dtype, device=device)
    converted: Tensor = shared.to(device or _meta_if_default(), dtype)
    return converted


def _meta_if_default() -> Device:
    """Data that has been given stays where it is, unless meta is the default device."""
    return _devices.META if _core.set_meta(None) else None


def tensor(
    data: Any,
    *,
    dtype: Dtype = None,
    device: Device = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A copy of a number, of nested sequences, of an array or of a tensor."""
    if not _core.set_meta(None) and (plain := _core.from_numbers(data, dtype)) is not None:
        is_done = device is None and not requires_grad
        return plain if is_done else _finish(plain, None, device, requires_grad)
    dtype = as_dtype(dtype)
    if isinstance(data, _core.TensorBase):
        source = OPS["detach"]._direct(data)
    elif isinstance(data, SymbolicNumber):
        source, dtype = data.tensor, dtype or _kind_of(data)
    elif isinstance(data, (tuple, list)) and is_capturing() and _has_symbols(data):
        source = OPS["stack"]([tensor(part, dtype=dtype) for part in data])
    elif is_array(data):
        source = share_or_convert(data, dtype, may_copy=True)
    else:
        source = _from_sequence(data, dtype)
    return _finish(OPS["clone"](source), dtype, device or _meta_if_default(), requires_grad)


def asarray(
    obj: Any,
    *,
    dtype: Dtype = None,
    device: Device = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """as_tensor, which also takes a storage or a buffer as the bytes of `dtype`. With `copy` it
    never shares memory, and with copy=False it raises where it cannot."""
    dtype, shared = as_dtype(dtype), None
    if hasattr(obj, "_elements"):
        shared = obj._elements(dtype or get_default_dtype())
    elif isinstance(obj, _core.TensorBase) or is_array(obj):
        shared = as_tensor(
            obj, device=getattr(obj, "device", None) if hasattr(obj, "_sizes") else "cpu"
        )
    elif isinstance(obj, (bytes, bytearray, memoryview, array.array)):
        shared = frombuffer(obj, dtype=dtype or get_default_dtype())
    result = (
        tensor(obj, dtype=dtype, device=device)
        if shared is None
        else shared.to(device, dtype, copy=bool(copy))
    )
    if copy is False and result is not shared:
        raise ValueError("asarray() cannot do that without a copy")
    return (
        result
        if requires_grad in (None, result.requires_grad)
        else result.detach().requires_grad_(bool(requires_grad))
    )


def from_sizes_or_data(given: tuple[Any, ...], dtype: _types.dtype, device: Device) -> Tensor:
    """The arguments of Tensor(), FloatTensor() and new(). A tensor of that dtype is not copied."""
    if not given or isinstance(given[0], (numbers.Integral, _types.Size)):
        return empty(*given or (0,), dtype=dtype, device=device)
    if len(given) > 1:
        raise TypeError("a tensor is made of data or of sizes, and not of both")
    if isinstance(given[0], _core.TensorBase):
        return as_tensor(given[0], dtype, device)
    return tensor(given[0], dtype=dtype, device=device)
