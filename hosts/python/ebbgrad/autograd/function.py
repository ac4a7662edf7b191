"""Ops whose forward and backward are written in Python."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar

from .. import _core
from .._creation import zeros
from .._identity import Identity, identities
from .._tensor import Tensor
from .grad_mode import is_grad_enabled, no_grad


def _tensor_or_none(value: Any) -> Tensor | None:
    return value if isinstance(value, Tensor) else None


class FunctionCtx:
    """What forward leaves for backward. Both may set attributes of their own on it."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._to_save: tuple[Tensor | None, ...] = ()
        self._written: tuple[Tensor, ...] = ()
        self._no_gradient: tuple[Tensor, ...] = ()
        self._materializes = True
        self._sources: list[tuple[int, bool]] = []  # the arguments of _core.unpack
        self._objects: list[Identity | None] = []
        self._outputs_named: dict[
            str, int
        ] = {}  # the attributes that were outputs, and their slots
        self._node: object = None

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        for tensor in tensors:
            if tensor is not None and not isinstance(tensor, Tensor):
                raise TypeError(f"save_for_backward takes Tensors, not {type(tensor).__name__}")
        self._to_save = tensors

    def mark_dirty(self, *tensors: Tensor) -> None:
        self._written = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        self._no_gradient = tensors

    def set_materialize_grads(self, value: bool) -> None:
        self._materializes = value

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        if self._node is None:
            raise RuntimeError("saved_tensors can be read only during backward")
        saved = [_core.unpack(self._node, *source) for source in self._sources]
        return tuple(
            identity.restore(x) if identity and x is not None else x
            for x, identity in zip(saved, self._objects, strict=True)
        )

    def __getattr__(self, name: str) -> Any:
        slot = vars(self).get("_outputs_named", {}).get(name)
        if slot is None or self._node is None:
            raise AttributeError(f"ctx has no attribute {name!r}, or has it only during backward")
        return _core.unpack(self._node, slot, False)


class Function:
    """As PyTorch's, with two more class attributes, which name arguments of forward.

    One in `no_need_buffer` is saved without its data, even by save_for_backward: backward gets a
    tensor that has only a shape, a dtype and strides. One in `dispensable` may be left out or be
    None; forward then gets None, and whatever backward returns for it is dropped.
    """

    no_need_buffer: ClassVar[tuple[str, ...]] = ()
    dispensable: ClassVar[tuple[str, ...]] = ()
    forward: ClassVar[Callable[..., Any]]
    backward: ClassVar[Callable[..., Any]]
    setup_context: ClassVar[Callable[..., None] | None] = None

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if "vjp" in vars(cls):  # PyTorch's other name for it
            cls.backward = vars(cls)["vjp"]

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Runs forward, and records one grad node that calls backward."""
        arguments = _complete(cls, args, kwargs)
        inputs = tuple(map(_tensor_or_none, arguments))
        recording = is_grad_enabled()
        ctx = FunctionCtx(tuple(x is not None and recording and x.requires_grad for x in inputs))
        with no_grad():
            if cls.setup_context is None:
                returned = cls.forward(ctx, *arguments)
            else:
                returned = cls.forward(*arguments)
                cls.setup_context(ctx, arguments, returned)
        outputs = returned if isinstance(returned, tuple) else (returned,)
        results = _record(cls, ctx, inputs, outputs, len(args) + len(kwargs))
        return results if isinstance(returned, tuple) else results[0]


_signature_of = functools.lru_cache(inspect.signature)


def _signature(function: type[Function]) -> inspect.Signature:
    """That of forward, without ctx."""
    parameters = list(_signature_of(function.forward).parameters.values())
    signature = inspect.Signature(parameters[function.setup_context is None :])
    for name in (*function.no_need_buffer, *function.dispensable):
        if name not in signature.parameters:
            raise TypeError(f"{function.__name__}.forward has no argument {name!r}")
    return signature


def _places(function: type[Function], names: tuple[str, ...]) -> list[int]:
    return [list(_signature(function).parameters).index(name) for name in names]


def _complete(
    function: type[Function], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, ...]:
    if not (kwargs or function.dispensable or function.setup_context):
        return args
    bound = _signature(function).bind_partial(*args, **kwargs)
    for name in function.dispensable:
        bound.arguments.setdefault(name, None)
    bound.apply_defaults()
    return _signature(function).bind(**bound.arguments).args if bound.kwargs else bound.args


def _record(
    function: type[Function],
    ctx: FunctionCtx,
    inputs: tuple[Tensor | None, ...],
    outputs: tuple[Any, ...],
    given: int,
) -> tuple[Any, ...]:
    flagged = _places(function, function.no_need_buffer)
    without_data = {id(inputs[place]): place for place in flagged if place < len(inputs)}
    # One tensor may stand in a second place, and be read there.
    for place, tensor in enumerate(inputs):
        if place not in flagged or any(tensor is x for x in ctx._written):
            without_data.pop(id(tensor), None)
    saved = tuple(None if id(x) in without_data else x for x in ctx._to_save)
    ctx._sources = [
        (without_data[id(x)], True) if id(x) in without_data else (index, False)
        for index, x in enumerate(ctx._to_save)
    ]
    tensors = tuple(map(_tensor_or_none, outputs))
    results = {id(x) for x in tensors if x is not None}
    ctx._objects = identities(None if id(x) in results else x for x in saved)
    for name, value in list(vars(ctx).items()):
        if id(value) in results:  # as an attribute, it would hold its own graph for ever
            ctx._outputs_named[name] = len(saved)
            saved += (vars(ctx).pop(name),)
    layouts = [None if x is None else (x.shape, x.dtype) for x in tensors]
    backward = functools.partial(
        _run_backward, function, ctx, [x is not None for x in inputs], given, layouts
    )
    written, no_gradient = ctx._written, ctx._no_gradient
    # The node holds ctx, so a tensor that stayed on it would hold its own graph.
    ctx._to_save = ctx._written = ctx._no_gradient = ()
    replaced = _core.record(
        function.__name__, backward, inputs, tensors, saved, written, no_gradient
    )
    return tuple(old if new is None else new for old, new in zip(outputs, replaced, strict=True))


def _run_backward(
    function: type[Function],
    ctx: FunctionCtx,
    is_tensor: list[bool],
    given: int,
    layouts: list[Any],
    node: object,
    *gradients: Tensor | None,
) -> tuple[Tensor | None, ...]:
    if ctx._materializes:
        gradients = tuple(
            zeros(layout[0], dtype=layout[1]) if gradient is None and layout else gradient
            for gradient, layout in zip(gradients, layouts, strict=True)
        )
    outer, ctx._node = ctx._node, node
    try:
        returned = function.backward(ctx, *gradients)
    finally:
        ctx._node = outer
    results = list(returned) if isinstance(returned, (tuple, list)) else [returned]
    count, dispensable = len(is_tensor), _places(function, function.dispensable)
    if (
        len(results) < given
        or any(result is not None for result in results[count:])
        or any(is_tensor[len(results) :])
    ):
        raise RuntimeError(
            f"{function.__name__}.backward returned {len(results)} gradients for {count} arguments"
        )
    results = (results + [None] * count)[:count]
    for place, result in enumerate(results):
        if result is not None and not is_tensor[place] and place not in dispensable:
            raise RuntimeError(
                f"{function.__name__}.backward gave a gradient to argument {place}, not a Tensor"
            )
    return tuple(results)


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """For a backward that leaves autograd, through NumPy say: differentiating it again raises."""

    @functools.wraps(backward)
    def call(ctx: FunctionCtx, *gradients: Any) -> Any:
        if not is_grad_enabled():
            return backward(ctx, *gradients)
        return _Final.apply(
            functools.partial(backward, ctx, *gradients),
            zeros((), requires_grad=True),
            *gradients,
            *ctx.saved_tensors,
        )

    return call


class _Final(Function):
    @staticmethod
    def forward(ctx: FunctionCtx, compute: Callable[[], Any], *inputs: Any) -> Any:
        return compute()

    @staticmethod
    def backward(ctx: FunctionCtx, *gradients: Any) -> Any:
        raise RuntimeError("cannot differentiate twice a function that is once_differentiable")
