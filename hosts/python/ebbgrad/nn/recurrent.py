"""RNN, LSTM and GRU, as stacks of layers and as cells."""

from __future__ import annotations

import itertools
from typing import Any

from .. import _types
from .._creation import zeros
from .._ops import OPS, several
from .._symbolic import surely_differ
from .._tensor import Tensor
from . import init
from .layer import Builtin
from .module import Parameter
from .utils.rnn import PackedSequence

_STEMS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
_GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}

State = tuple[Tensor, ...]  # the hidden state, and an LSTM's cell


class _Recurrent(Builtin):
    hidden_size: int

    def reset_parameters(self) -> None:
        """Draws every parameter uniformly within 1 / sqrt(hidden_size) of zero."""
        for parameter in self.parameters():
            init.uniform_(parameter, -(self.hidden_size**-0.5), self.hidden_size**-0.5)

    def _weights(self, suffix: str = "") -> list[Any]:
        return [getattr(self, stem + suffix, None) for stem in _STEMS]

    def extra_repr(self) -> str:
        return ", ".join(
            filter(None, [f"{self.input_size}, {self.hidden_size}", super().extra_repr()])
        )


def _pair(state: Any) -> tuple[Any, Any]:
    if state is not None and (isinstance(state, Tensor) or len(state) != 2):
        raise TypeError("an LSTM's state is a pair: (hidden, cell)")
    return (None, None) if state is None else (state[0], state[1])


def _check_nonlinearity(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}")
    return nonlinearity


class RNNBase(_Recurrent):
    """A stack of recurrent layers, whose mode is "RNN_TANH", "RNN_RELU", "GRU" or "LSTM"."""

    _shown = ("num_layers", "batch_first", "dropout", "bidirectional")
    proj_size = 0

    def __init__(
        self,
        mode: str,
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
        super().__init__()
        if mode not in _GATES:
            raise ValueError(f"mode must be one of {list(_GATES)}, not {mode!r}")
        if hidden_size < 1:
            raise ValueError(f"hidden_size must be positive, not {hidden_size}")
        if num_layers < 1 or not 0 <= dropout <= 1:
            raise ValueError("num_layers must be positive, and dropout from 0 to 1")
        if proj_size and (mode != "LSTM" or not 0 < proj_size < hidden_size):
            raise ValueError("proj_size is for an LSTM, and must be from 1 to hidden_size - 1")
        self.mode, self.input_size, self.hidden_size = mode, input_size, hidden_size
        self.num_layers, self.bias, self.batch_first = num_layers, bias, batch_first
        self.dropout, self.bidirectional, self.proj_size = float(dropout), bidirectional, proj_size
        rows, width, directions = (
            _GATES[mode] * hidden_size,
            proj_size or hidden_size,
            self._directions,
        )
        for place, names in enumerate(self._all_weights):
            inputs = input_size if place < directions else directions * width
            shapes = [
                (rows, inputs),
                (rows, width),
                *[(rows,)] * 2 * bool(bias),
                (proj_size, hidden_size),
            ]
            for name, shape in zip(names, shapes, strict=False):
                self.register_parameter(name, Parameter(zeros(shape, device=device, dtype=dtype)))
        self.reset_parameters()

    @property
    def _directions(self) -> int:
        return 2 if self.bidirectional else 1

    def _suffixes(self) -> list[str]:
        ways = ("", "_reverse")[: self._directions]
        return [f"_l{layer}{way}" for layer in range(self.num_layers) for way in ways]

    @property
    def _all_weights(self) -> list[list[str]]:
        stems = _STEMS[: 4 if self.bias else 2] + ("weight_hr",) * bool(self.proj_size)
        return [[stem + suffix for stem in stems] for suffix in self._suffixes()]

    @property
    def _flat_weights_names(self) -> list[str]:
        return [name for names in self._all_weights for name in names]

    @property
    def all_weights(self) -> list[list[Parameter]]:
        """The parameters of each layer and direction."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    def flatten_parameters(self) -> None:
        """Does nothing: only a GPU needs the weights in one buffer."""

    def _run(self, input: Any, *given: Tensor | None) -> tuple[Any, ...]:
        """The output, followed by the last states."""
        if isinstance(input, PackedSequence):
            return self._run_packed(input, given)
        if self.mode in ("LSTM", "GRU") and not self.proj_size:
            weights = [x for suffix in self._suffixes() for x in self._weights(suffix)]
            flags = (self.training, bool(self.bidirectional), bool(self.batch_first))
            return several(self.mode.lower(), input, *given, weights, self.dropout, *flags)
        if input.dim() == 2:
            batch = [None if x is None else x.unsqueeze(1) for x in given]
            (output,), last = self._stack([input.unsqueeze(1)], batch)
            return tuple(x.squeeze(1) for x in (output, *last))
        if input.dim() != 3:
            raise ValueError(f"expected an input of 2 or 3 dimensions, and got {input.dim()}")
        (output,), last = self._stack([input.transpose(0, 1) if self.batch_first else input], given)
        return (output.transpose(0, 1) if self.batch_first else output, *last)

    def _run_packed(self, input: PackedSequence, given: Any) -> tuple[Any, ...]:
        data, batch_sizes, order, inverse = input
        shapes = [(len(list(run)), size) for size, run in itertools.groupby(batch_sizes.tolist())]
        parts = data.split([steps * size for steps, size in shapes])
        if order is not None:
            if any(x is not None and x.shape[1:2] != order.shape for x in given):
                raise RuntimeError(f"the first state must be for a batch of {len(order)}")
            given = [None if x is None else x.index_select(1, order) for x in given]
        runs, last = self._stack(
            [x.unflatten(0, shape) for x, shape in zip(parts, shapes, strict=True)], given
        )
        if inverse is not None:
            last = tuple(x.index_select(1, inverse) for x in last)
        data = OPS["cat"]([x.flatten(0, 1) for x in runs])
        return (PackedSequence(data, batch_sizes, order, inverse), *last)

    def _stack(self, runs: list[Tensor], given: Any) -> tuple[list[Tensor], State]:
        """All layers. A run, [steps, batch, width], is a stretch of time in which no sequence
        ends, so each run has a smaller batch than the one before it."""
        suffixes, first, last = self._suffixes(), [], []
        for state, width in zip(
            given, (self.proj_size or self.hidden_size, self.hidden_size), strict=False
        ):
            shape = (len(suffixes), runs[0].size(1), width)
            if state is not None and surely_differ(state.shape, shape):
                raise RuntimeError(
                    f"the first state is {list(state.shape)}, and must be {list(shape)}"
                )
            first.append(runs[0].new_zeros(shape) if state is None else state)
        for layer in range(self.num_layers):
            if layer:
                runs = [OPS["dropout"](x, self.dropout, self.training) for x in runs]
            outputs = []
            for place, sweep in enumerate(
                (self._forwards, self._backwards)[: self._directions], layer * self._directions
            ):
                output, state = sweep(runs, tuple(x[place] for x in first), suffixes[place])
                outputs.append(output)
                last.append(state)
            runs = [
                OPS["cat"](ways, 2) if self.bidirectional else ways[0]
                for ways in zip(*outputs, strict=True)
            ]
        return runs, tuple(OPS["stack"](states) for states in zip(*last, strict=True))

    def _advance(self, run: Tensor, state: State, suffix: str) -> tuple[Tensor, State]:
        """One run. The sequences that are not in it keep their state."""
        size = run.size(1)
        if not surely_differ([size], state[0].shape[:1]):  # only packed runs differ
            return self._scan(run, state, suffix)
        output, moved = self._scan(run, tuple(x[:size] for x in state), suffix)
        return output, tuple(
            OPS["cat"]([new, old[size:]]) for new, old in zip(moved, state, strict=True)
        )

    def _forwards(
        self, runs: list[Tensor], state: State, suffix: str
    ) -> tuple[list[Tensor], State]:
        outputs = []
        for run in runs:
            output, state = self._advance(run, state, suffix)
            outputs.append(output)
        return outputs, state

    def _backwards(
        self, runs: list[Tensor], state: State, suffix: str
    ) -> tuple[list[Tensor], State]:
        outputs, state = self._forwards([x.flip(0) for x in runs[::-1]], state, suffix)
        return [x.flip(0) for x in outputs[::-1]], state

    def _scan(self, run: Tensor, state: State, suffix: str) -> tuple[Tensor, State]:
        weights = self._weights(suffix)
        if self.proj_size:
            return _projected_lstm(run, state, weights, getattr(self, "weight_hr" + suffix))
        if self.mode.startswith("RNN"):
            output = OPS["rnn_layer"](run, *state, *weights, self.mode == "RNN_RELU")
            return output, (output[-1],)
        output, *last = several(self.mode.lower(), run, *(x.unsqueeze(0) for x in state), weights)
        return output, tuple(x.squeeze(0) for x in last)


def _projected_lstm(
    run: Tensor, state: State, weights: list[Any], projection: Tensor
) -> tuple[Tensor, State]:
    """Folding the projection into the hidden weight gives a plain LSTM, from the second step on.
    The first state is already projected, so the first step takes it as further input."""
    for_input, for_hidden, *biases = weights
    folded, cat = for_hidden @ projection, OPS["cat"]
    widened = (
        cat([run[0], state[0]], 1),
        state[1].new_zeros(state[1].shape),
        state[1],
        cat([for_input, for_hidden], 1),
    )
    output, cell = (x.unsqueeze(0) for x in several("lstm_cell", *widened, folded, *biases))
    if len(run) > 1:
        rest, _, cell = several("lstm", run[1:], output, cell, [for_input, folded, *biases])
        output = cat([output, rest])
    output = OPS["linear"](output, projection)
    return output, (output[-1], cell.squeeze(0))


class RNN(RNNBase):
    """Elman layers: each state is the tanh or relu of linear(input) + linear(the state before)."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Any = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        self.nonlinearity = _check_nonlinearity(nonlinearity)
        settings = (num_layers, bias, batch_first, dropout, bidirectional, 0, device, dtype)
        super().__init__(f"RNN_{nonlinearity.upper()}", input_size, hidden_size, *settings)

    def forward(self, input: Any, hx: Tensor | None = None) -> tuple[Any, ...]:
        """The last layer's states at all steps, and each layer's last state."""
        return self._run(input, hx)


class _Gated(RNNBase):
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
        settings = (num_layers, bias, batch_first, dropout, bidirectional, proj_size, device, dtype)
        super().__init__(self.mode, input_size, hidden_size, *settings)


class LSTM(_Gated):
    """Long short-term memory layers, for a tensor or a PackedSequence."""

    mode = "LSTM"

    def forward(
        self, input: Any, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Any, tuple[Tensor, Tensor]]:
        """The last layer's states at all steps, and each layer's last state and cell."""
        output, hidden, cell = self._run(input, *_pair(hx))
        return output, (hidden, cell)


class GRU(_Gated):
    """Layers of gated recurrent units, for a tensor or a PackedSequence."""

    mode = "GRU"

    def forward(self, input: Any, hx: Tensor | None = None) -> tuple[Any, ...]:
        """The last layer's states at all steps, and each layer's last state."""
        return self._run(input, hx)


class RNNCellBase(_Recurrent):
    """The parameters of one step, for `num_chunks` gates."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool,
        num_chunks: int,
        device: Any = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__()
        if hidden_size < 1:
            raise ValueError(f"hidden_size must be positive, not {hidden_size}")
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        for stem, columns in zip(_STEMS, ([input_size], [hidden_size], [], []), strict=True):
            values = zeros(num_chunks * hidden_size, *columns, device=device, dtype=dtype)
            self.register_parameter(stem, Parameter(values) if bias or columns else None)
        self.reset_parameters()


class RNNCell(RNNCellBase):
    """One step of an RNN."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        self.nonlinearity = _check_nonlinearity(nonlinearity)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        if input.dim() not in (1, 2):
            raise ValueError(f"expected an input of 1 or 2 dimensions, and got {input.dim()}")
        if input.dim() == 1:
            return RNNCell.forward(self, input[None], None if hx is None else hx[None])[0]
        hx = input.new_zeros((input.size(0), self.hidden_size)) if hx is None else hx
        return OPS["rnn_layer"](input[None], hx, *self._weights(), self.nonlinearity == "relu")[0]


class _GatedCell(RNNCellBase):
    _gates: int

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, self._gates, device, dtype)


class LSTMCell(_GatedCell):
    """One step of an LSTM."""

    _gates = 4

    def forward(self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, ...]:
        return several("lstm_cell", input, *_pair(hx), *self._weights())


class GRUCell(_GatedCell):
    """One step of a GRU."""

    _gates = 3

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return OPS["gru_cell"](input, hx, *self._weights())
