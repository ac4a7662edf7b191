"""LSTM and GRU, as stacks of layers and as cells."""

from __future__ import annotations

from typing import Any

from .. import _types
from .._creation import zeros
from .._ops import OPS, several
from .._tensor import Tensor
from . import init
from .module import Module, Parameter

_STEMS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


class _Recurrent(Module):
    _gates: int

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool, inputs: dict[str, int], **keywords: Any
    ) -> None:
        """`inputs` has an input size for each suffix of the parameters' names."""
        super().__init__()
        if hidden_size < 1:
            raise ValueError(f"hidden_size must be positive, not {hidden_size}")
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        self._names = [stem + suffix for suffix in inputs for stem in _STEMS]
        rows = self._gates * hidden_size
        for suffix, size in inputs.items():
            for stem, shape in zip(
                _STEMS, ((rows, size), (rows, hidden_size), rows, rows), strict=True
            ):
                wanted = bias or stem.startswith("weight")
                self.register_parameter(
                    stem + suffix, Parameter(zeros(shape, **keywords)) if wanted else None
                )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for parameter in self.parameters():
            init.uniform_(parameter, -(self.hidden_size**-0.5), self.hidden_size**-0.5)

    def _weights(self) -> list[Tensor | None]:
        return [getattr(self, name) for name in self._names]

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"


def _pair(state: Any) -> tuple[Any, Any]:
    if state is not None and (isinstance(state, Tensor) or len(state) != 2):
        raise TypeError("an LSTM's state is a pair: (hidden, cell)")
    return (None, None) if state is None else (state[0], state[1])


class _Stack(_Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        _types.refuse(type(self).__name__, proj_size=proj_size != 0)
        if num_layers < 1 or not 0 <= dropout <= 1:
            raise ValueError("num_layers must be positive, and dropout from 0 to 1")
        directions = ("", "_reverse")[: 1 + bool(bidirectional)]
        inputs = {
            f"_l{layer}{direction}": len(directions) * hidden_size if layer else input_size
            for layer in range(num_layers)
            for direction in directions
        }
        super().__init__(input_size, hidden_size, bias, inputs, device=device, dtype=dtype)
        self.num_layers, self.batch_first, self.dropout, self.bidirectional = (
            num_layers,
            batch_first,
            dropout,
            bidirectional,
        )

    def flatten_parameters(self) -> None:
        """Only a GPU needs that."""

    def _run(self, op: str, *inputs: Tensor | None) -> tuple[Tensor, ...]:
        return several(
            op,
            *inputs,
            self._weights(),
            self.dropout,
            self.training,
            bool(self.bidirectional),
            bool(self.batch_first),
        )

    def extra_repr(self) -> str:
        settings = ("num_layers", "batch_first", "dropout", "bidirectional")
        return ", ".join(
            [super().extra_repr(), *(f"{name}={getattr(self, name)}" for name in settings)]
        )


class LSTM(_Stack):
    _gates = 4

    def forward(
        self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        output, hidden, cell = self._run("lstm", input, *_pair(hx))
        return output, (hidden, cell)


class GRU(_Stack):
    _gates = 3

    def forward(self, input: Tensor, hx: Tensor | None = None) -> tuple[Tensor, ...]:
        return self._run("gru", input, hx)


class _Cell(_Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__(
            input_size, hidden_size, bias, {"": input_size}, device=device, dtype=dtype
        )


class LSTMCell(_Cell):
    _gates = 4

    def forward(self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, ...]:
        return several("lstm_cell", input, *_pair(hx), *self._weights())


class GRUCell(_Cell):
    _gates = 3

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return OPS["gru_cell"](input, hx, *self._weights())
