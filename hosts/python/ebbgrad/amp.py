"""Automatic mixed precision."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any, Self

from . import _core, _types

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]

# The ops that PyTorch's autocast runs in 16 bits on a CPU, and those that it runs in float32.
_NARROWED_NAMES = """addmm baddbmm conv1d conv2d conv3d conv_transpose1d conv_transpose2d
    conv_transpose3d einsum gru gru_cell linear lstm lstm_cell matmul
    multi_head_attention multi_head_attention_with_weights prelu rnn_layer
    scaled_dot_product_attention tensordot"""
_NARROWED = frozenset(_NARROWED_NAMES.split())
_WIDENED_NAMES = """adaptive_avg_pool3d avg_pool3d binary_cross_entropy
    binary_cross_entropy_with_logits cdist cholesky cholesky_solve
    cosine_embedding_loss cross_entropy ctc_loss eigh grid_sample
    hinge_embedding_loss huber_loss inverse kl_div l1_loss margin_ranking_loss
    max_pool3d mse_loss multi_margin_loss nll_loss pinv poisson_nll_loss prod qr
    quantile smooth_l1_loss soft_margin_loss solve svd trace triplet_margin_loss"""
_WIDENED = frozenset(_WIDENED_NAMES.split())


class _State(threading.local):
    enabled = False
    dtype = _types.bfloat16


_STATE = _State()


def _cast(value: Any, dtype: _types.dtype) -> Any:
    if isinstance(value, list):
        return [_cast(item, dtype) for item in value]
    if isinstance(value, tuple):
        return tuple(_cast(item, dtype) for item in value)
    is_tensor = isinstance(value, _core.TensorBase)
    is_eligible = is_tensor and value.dtype.is_floating_point and value.dtype is not _types.float64
    return value.to(dtype) if is_eligible else value


def cast_arguments(op: str, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    if not _STATE.enabled or (op not in _NARROWED and op not in _WIDENED):
        return args, kwargs
    dtype = _STATE.dtype if op in _NARROWED else _types.float32
    return _cast(args, dtype), {name: _cast(value, dtype) for name, value in kwargs.items()}


class autocast:
    """In a with block or as a decorator, runs this thread's products and convolutions in a 16-bit
    dtype, and its losses in float32. For any device but the CPU it does nothing."""

    def __init__(
        self,
        device_type: str,
        dtype: _types.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        self.device, self.fast_dtype = device_type, dtype or _STATE.dtype
        self._enabled = enabled and self.fast_dtype._is_narrow
        self._before: list[tuple[bool, _types.dtype]] = []

    def __enter__(self) -> Self:
        self._before.append((_STATE.enabled, _STATE.dtype))
        if self.device == "cpu":
            _switch(self._enabled, self.fast_dtype if self._enabled else _STATE.dtype)
        return self

    def __exit__(self, *exception: object) -> None:
        _switch(*self._before.pop())

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            with autocast(self.device, self.fast_dtype, self._enabled):
                return function(*args, **kwargs)

        return call


def _switch(enabled: bool, dtype: _types.dtype) -> None:
    if enabled != _STATE.enabled:
        _core.count_autocast(enabled)
    _STATE.enabled, _STATE.dtype = enabled, dtype


def as_now() -> autocast:
    """A block in which this thread's present setting holds again."""
    return autocast("cpu", _STATE.dtype, _STATE.enabled)


def is_autocast_available(device_type: str) -> bool:
    """Whether autocast does anything for this device."""
    return device_type == "cpu"


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether this thread is in such a block."""
    return device_type == "cpu" and _STATE.enabled


def get_autocast_dtype(device_type: str) -> _types.dtype:
    """The 16-bit dtype of that block."""
    return _STATE.dtype if device_type == "cpu" else _types.float16


def custom_fwd(
    fwd: Any = None, *, device_type: str, cast_inputs: _types.dtype | None = None
) -> Any:
    """For an autograd.Function's forward. With cast_inputs, autocast casts its arguments to that
    dtype, and leaves its ops alone."""
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any) -> Any:
        casts = cast_inputs is not None and is_autocast_enabled(device_type)
        ctx._autocast = autocast("cpu", enabled=False) if casts else as_now()
        with ctx._autocast:
            return fwd(ctx, *(_cast(args, cast_inputs) if cast_inputs and casts else args))

    return forward


def custom_bwd(bwd: Any = None, *, device_type: str) -> Any:
    """For its backward, which then runs with the autocast that its forward had."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *args: Any) -> Any:
        with ctx._autocast:
            return bwd(ctx, *args)

    return backward


class GradScaler:
    """Scales a loss so that float16 gradients do not vanish, and skips a step in which they
    overflow. For any device but the CPU it is disabled, and passes everything through."""

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        self._enabled = enabled and device == "cpu"
        self._state: dict[str, Any] = {
            "scale": init_scale,
            "growth_factor": growth_factor,
            "backoff_factor": backoff_factor,
            "growth_interval": growth_interval,
            "_growth_tracker": 0,
        }
        self._was_finite: dict[int, bool] = {}  # by each optimizer that this step has unscaled

    def is_enabled(self) -> bool:
        """Whether it scales at all."""
        return self._enabled

    def get_scale(self) -> float:
        """The present factor."""
        return float(self._state["scale"]) if self._enabled else 1.0

    def scale(self, outputs: Any) -> Any:
        """A loss, or a list of them, times the factor."""
        if isinstance(outputs, (tuple, list)):
            return type(outputs)(map(self.scale, outputs))
        return outputs * self.get_scale() if self._enabled else outputs

    def unscale_(self, optimizer: Any) -> None:
        """Divides the optimizer's gradients by the factor, once in a step."""
        if not self._enabled:
            return
        if id(optimizer) in self._was_finite:
            raise RuntimeError("this optimizer's gradients were unscaled since the last update()")
        parameters = (x for group in optimizer.param_groups for x in group["params"])
        gradients = [
            x.grad.detach().div_(self.get_scale()) for x in parameters if x.grad is not None
        ]
        self._was_finite[id(optimizer)] = all(x.isfinite().all() for x in gradients)

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """Unscales, and steps if every gradient is finite."""
        if id(optimizer) not in self._was_finite:
            self.unscale_(optimizer)
        return (
            optimizer.step(*args, **kwargs) if self._was_finite.get(id(optimizer), True) else None
        )

    def update(self, new_scale: float | None = None) -> None:
        """Ends a step: lowers the factor after an overflow, and raises it after many with none."""
        state, was_finite = self._state, all(self._was_finite.values())
        self._was_finite.clear()
        state["_growth_tracker"] = (
            (state["_growth_tracker"] + 1) % state["growth_interval"] * was_finite
        )
        if new_scale is not None:
            state["scale"] = float(new_scale)
        elif state["_growth_tracker"] == 0:
            state["scale"] *= state["growth_factor" if was_finite else "backoff_factor"]

    def state_dict(self) -> dict[str, Any]:
        """The factor and its settings; nothing if it is disabled."""
        return dict(self._state) if self._enabled else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Goes on from that."""
        self._state.update(state_dict)
