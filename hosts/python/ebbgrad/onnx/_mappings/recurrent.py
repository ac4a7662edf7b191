"""LSTM, GRU and the Elman RNN. ONNX has the gates in other orders, and time first."""

from collections.abc import Sequence
from typing import Any

from .._builder import Builder, Value, require
from .elementwise import refuse_dropout
from .networks import linear
from .table import maps

# For each of ONNX's gates, its place among ours.
_GATES = {"LSTM": (0, 3, 1, 2), "GRU": (1, 0, 2), "RNN": (0,)}


def _layer(
    g: Builder,
    kind: str,
    x: Value,
    weights: Sequence[Any],
    states: Sequence[Value | None],
    may_be_empty: bool,
    **attributes: Any,
) -> list[Value]:
    """`weights` has four for each direction. It gives [steps, directions, batch, width] and the
    last states."""
    width, order = weights[1].shape[1], _GATES[kind]
    require(width, "its width must be fixed")
    rows = [gate * width + row for gate in order for row in range(width)]

    def stacked(first: int) -> Value:
        parts = (
            g.full([len(rows)], 0, x.dtype) if part is None else g.Gather(part, rows)
            for part in weights[first::4]
        )
        return g.Concat(*(part.unsqueeze(0) for part in parts), axis=0)

    if kind == "GRU":
        attributes["linear_before_reset"] = 1
    if may_be_empty:  # onnxruntime aborts on an empty batch, so that gets a row of zeros
        batch = g.scalar(x.size(1))
        pads = g.vector([0, 0, 0, 0, g.Max(1 - batch, 0), 0])
        x, states = g.Pad(x, pads), [None if h is None else g.Pad(h, pads) for h in states]
    operands = (x, stacked(0), stacked(1), g.Concat(stacked(2), stacked(3), axis=1), None, *states)
    results = g.multiple(kind, 1 + len(states), *operands, hidden_size=width, **attributes)
    return [result.cut(-2, 0, batch) for result in results] if may_be_empty else results


@maps("lstm gru", promote=True)
def _layers(
    g: Builder,
    x: Value,
    *rest: Any,
    dropout: float,
    training: bool,
    bidirectional: bool,
    batch_first: bool,
) -> list[Value]:
    count, directions = 2 if g.op == "lstm" else 1, 1 + bidirectional
    states, weights, is_batched = rest[:count], list(rest[count:]), x.rank == 3
    weights += [None] * (-len(weights) % 4)
    layers = len(weights) // (4 * directions)
    refuse_dropout(dropout, training and layers > 1)
    may_be_empty = is_batched and not x.shape[0 if batch_first else 1]
    if not is_batched:
        x, *states = (None if part is None else part.unsqueeze(1) for part in (x, *states))  # type: ignore[assignment]
    elif batch_first:
        x = x.swap(0, 1)
    lasts = []
    for layer in range(layers):
        start, end = layer * directions, (layer + 1) * directions
        firsts = [None if state is None else state.cut(0, start, end) for state in states]
        direction = "bidirectional" if bidirectional else "forward"
        own = weights[4 * start : 4 * end]
        x, *last = _layer(g, g.op.upper(), x, own, firsts, may_be_empty, direction=direction)
        x = g.Reshape(x.permute([0, 2, 1, 3]), [0, 0, directions * own[1].shape[1]])
        lasts.append(last)
    finals = [g.Concat(*parts, axis=0) for parts in zip(*lasts, strict=True)]
    if not is_batched:
        return [g.Squeeze(result, [1]) for result in (x, *finals)]
    return [x.permute([1, 0, 2]) if batch_first else x, *finals]


@maps("rnn_layer", promote=True)
def _rnn_layer(
    g: Builder, x: Value, hidden: Value, *weights: Any, relu: bool, reverse: bool
) -> Value:
    require(x.rank == 3, "it has no batch dimension")
    options = {
        "direction": "reverse" if reverse else "forward",
        "activations": ["Relu" if relu else "Tanh"],
    }
    results = _layer(g, "RNN", x, weights, [hidden.unsqueeze(0)], not x.shape[1], **options)
    return g.Squeeze(results[0], [1])


def _gates(
    g: Builder, count: int, x: Value, hidden: Value | None, weights: Sequence[Any]
) -> tuple[Value, list[Value], list[Value]]:
    width = weights[1].size(1)
    if hidden is None:
        hidden = g.full([*x.sizes()[:-1], width], 0, x.dtype).shaped([None] * x.rank)
    of_x, of_hidden = (
        g.multiple("Split", count, linear(g, source, *weights[at::2]), [width] * count, axis=-1)
        for at, source in enumerate((x, hidden))
    )
    return hidden, of_x, of_hidden


@maps("lstm_cell", promote=True)
def _lstm_cell(
    g: Builder, x: Value, hidden: Value | None, cell: Value | None, *weights: Any
) -> list[Value]:
    _, of_x, of_hidden = _gates(g, 4, x, hidden, weights)
    admit, forget, candidate, emit = (a + b for a, b in zip(of_x, of_hidden, strict=True))
    new = g.Sigmoid(admit) * g.Tanh(candidate)
    new = new if cell is None else new + g.Sigmoid(forget) * cell
    return [g.Sigmoid(emit) * g.Tanh(new), new]


@maps("gru_cell", promote=True)
def _gru_cell(g: Builder, x: Value, hidden: Value | None, *weights: Any) -> Value:
    hidden, of_x, of_hidden = _gates(g, 3, x, hidden, weights)
    reset, update = (g.Sigmoid(of_x[gate] + of_hidden[gate]) for gate in range(2))
    candidate = g.Tanh(of_x[2] + reset * of_hidden[2])
    return candidate + update * (hidden - candidate)
