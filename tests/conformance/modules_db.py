"""Runs the samples of PyTorch's module_db in PyTorch and in ebbgrad, and compares the state dict's
layout, outputs, gradients and updated buffers. It needs a Python that has both libraries.

    python tests/conformance/modules_db.py [NAME ...]
"""

import itertools
import sys
import warnings

import torch
from bridge import difference, leaves, to_ours
from torch.testing._internal.common_modules import module_db

import ebbgrad

LEAST_MODULES = 90
TOLERANCES = {torch.float32: 2e-4, torch.float64: 1e-8}


def translated(value, memo):
    """An argument as ebbgrad takes it. A sample may hold layers, functions and packed sequences."""
    if isinstance(value, torch.nn.utils.rnn.PackedSequence):
        return ebbgrad.nn.utils.rnn.PackedSequence(*to_ours(tuple(value), memo))
    if isinstance(value, torch.nn.TransformerEncoderLayer):
        attention = value.self_attn
        return ebbgrad.nn.TransformerEncoderLayer(
            attention.embed_dim,
            attention.num_heads,
            value.linear1.out_features,
            value.dropout.p,
            translated(value.activation, memo),
            value.norm1.eps,
            attention.batch_first,
            value.norm_first,
            value.linear1.bias is not None,
        )
    if isinstance(value, torch.nn.Module):
        return getattr(ebbgrad.nn, type(value).__name__)()
    if callable(value):
        return getattr(ebbgrad.nn.functional, value.__name__)
    if isinstance(value, dict):
        return {name: translated(item, memo) for name, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(translated(item, memo) for item in value)
    return to_ours(value, memo)


def call(function, given, memo=None):
    """Calls with a sample's arguments, translated if there is a memo."""
    args, kwargs = given.args, given.kwargs
    if memo is not None:
        args, kwargs = translated((args, kwargs), memo)
    return function(*args, **kwargs)


def prepared(module, dtype, training):
    """The libraries draw different numbers, so dropout is turned off."""
    for part in module.modules():
        if type(part).__name__ == "Dropout":
            part.p = 0.0
        elif isinstance(getattr(part, "dropout", None), float):
            part.dropout = 0.0
    return module.to(dtype).train(training)


def gradients(library, outputs, seeds, sources):
    found = library.autograd.grad(outputs, sources, seeds, allow_unused=True)
    return [library.zeros_like(x) if g is None else g for x, g in zip(sources, found, strict=True)]


def check(kind, sample, dtype, training):
    """What is wrong with one sample, or None."""
    theirs = prepared(call(kind, sample.constructor_input), dtype, training)
    ours = call(getattr(ebbgrad.nn, kind.__name__), sample.constructor_input, {})
    ours = prepared(ours, to_ours(dtype), training)
    if list(ours.state_dict()) != list(theirs.state_dict()):
        return f"the state dict has {list(ours.state_dict())}, not {list(theirs.state_dict())}"
    ours.load_state_dict(to_ours(dict(theirs.state_dict())))
    memo = {}
    inputs = translated((sample.forward_input.args, sample.forward_input.kwargs), memo)
    expected = leaves(call(theirs, sample.forward_input))
    actual = leaves(ours(*inputs[0], **inputs[1]))
    if text := difference(expected, actual, TOLERANCES[dtype]):
        return f"output: {text}"
    if text := difference(dict(theirs.state_dict()), dict(ours.state_dict()), TOLERANCES[dtype]):
        return f"state: {text}"
    places = [place for place, x in enumerate(expected) if getattr(x, "requires_grad", False)]
    if not places:
        return None
    pairs = [*memo.values(), *zip(theirs.parameters(), ours.parameters(), strict=True)]
    their_sources, our_sources = zip(
        *(pair for pair in pairs if pair[0].requires_grad), strict=True
    )
    seeds = [torch.randn(expected[place].shape, dtype=expected[place].dtype) for place in places]
    want = gradients(torch, [expected[place] for place in places], seeds, their_sources)
    got = gradients(ebbgrad, [actual[place] for place in places], to_ours(seeds), our_sources)
    text = difference(want, got, TOLERANCES[dtype])
    return text and f"gradient: {text}"


def main(names):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    modules = samples = refused = wrong = 0
    for info in module_db:
        name = info.module_cls.__name__
        if not hasattr(ebbgrad.nn, name) or (names and name not in names):
            continue
        matched = 0
        for dtype, training in itertools.product(TOLERANCES, (True, False)):
            torch.manual_seed(0)
            made = info.module_inputs_func(
                info, "cpu", dtype, requires_grad=True, training=training
            )
            for number, sample in enumerate(made):
                if sample.forward_input is None:
                    continue
                samples += 1
                title = f"{name} {number} ({sample.desc}, {dtype}, {training=})"
                try:
                    text = check(info.module_cls, sample, dtype, training)
                except NotImplementedError as error:
                    refused += 1
                    print(f"refused {title}: {error}")
                    continue
                except Exception as error:  # any other error is no clear refusal
                    text = repr(error)
                if text:
                    wrong += 1
                    print(f"WRONG {title}: {text}")
                else:
                    matched += 1
        modules += matched > 0
    counts = f"{samples} samples, {refused} refused, {wrong} wrong"
    print(f"{modules} of {len(module_db)} modules, {counts}")
    return 1 if wrong or (not names and modules < LEAST_MODULES) else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
