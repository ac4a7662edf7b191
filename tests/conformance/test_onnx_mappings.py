"""Exports draws of the conformance cases, and holds onnxruntime's results to ebbgrad's.

A draw's tensors become the model's inputs. Every other draw has dynamic sizes. A draw may be
refused, but every mapping must be reached by one that is compared. ONNX_DRAWS sets their number.
"""

import collections
import os
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
import run
from cases_network import classes
from harness import Draw, _array, _flat, difference
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

import ebbgrad as eb
from ebbgrad.onnx import Dim, _convert
from ebbgrad.onnx._mappings import MAPPINGS

DRAWS = int(os.environ.get("ONNX_DRAWS", "6"))


def spread(name):
    """Its own case reads a result, which a capture refuses."""

    def function(draw):
        shape = draw.shape(1, 3, empty=False)
        options = {"correction": draw.choice((0, 1, 0.5)), "keepdim": draw.flag()}
        return getattr(draw.real(shape), name)(draw.dims(len(shape)), **options)

    return function, {}


def cross_entropy(draw):
    """Its own case reads the loss."""
    scores, target, options = classes(draw)
    if draw.flag(0.3):
        target, options["ignore_index"] = draw.positive(scores.shape), -100
    return draw.F.cross_entropy(scores, target, **options, label_smoothing=draw.choice((0, 0.2)))


CASES = {**run.CASES, "var": spread("var"), "std": spread("std")}
CASES["cross_entropy"] = (cross_entropy, {})
CASES["adaptive_max_pool without indices"] = (
    lambda draw: draw.F.adaptive_max_pool2d(draw.real([2, 5, 4]), draw.choice((1, 3, (2, 7)))),
    {"special": True},
)
CASES["idle dropout2d"] = (lambda draw: draw.F.dropout2d(draw.real([2, 3, 1, 2]), 0.5, False), {})
CASES["idle alpha_dropout"] = (lambda draw: draw.F.alpha_dropout(draw.real([2, 3]), 0.5), {})


class InputDraw(Draw):
    """Lists the tensors that it makes, or gives those of `supply` in their place."""

    def __init__(self, name, seed, supply=None):
        super().__init__(eb, f"{name} {seed}", **CASES[name][1])
        if CASES[name][1].get("special") and seed % 3 == 0:
            self.style = "special"
        self.single, self.dtype = seed % 6 != 5, eb.float32 if seed % 6 != 5 else eb.float64
        self.made, self.supply = [], supply

    def real(self, shape, change=None, grad=True, dtype=None):
        return super().real(shape, change, False, dtype)

    def _strided(self, shape, make):
        self.made.append(make(shape))
        return self.made[-1].clone() if self.supply is None else next(self.supply)


def run_model(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, {f"input_{at}": x.numpy() for at, x in enumerate(inputs)})


def compare(name, seed):
    """What differs, "" if nothing does, or None if there was nothing to compare."""
    function, draw = CASES[name][0], InputDraw(name, seed)
    try:
        expected = [_array(x) for x in _flat(function(draw))]
        is_dynamic = seed % 2 and name != "nn.losses"  # which returns a hash of a shape's text
        shapes = [[Dim.DYNAMIC if is_dynamic else None] * x.dim() for x in draw.made]
        model = eb.onnx.export(
            lambda *inputs: function(InputDraw(name, seed, iter(inputs))),
            draw.made,
            dynamic_shapes=shapes,
            opset_version=(18, 18, 14, 21, 23, 18)[seed % 6],
        )
    except (RuntimeError, ValueError, IndexError, TypeError) as error:
        frames = [entry.path for entry in pytest.ExceptionInfo.from_exception(error).traceback]
        if "onnx/_mappings" in str(frames[-2:]) and not isinstance(
            error, eb.onnx.OnnxExporterError
        ):
            raise
        return None  # the case is invalid, cannot be captured, or is refused
    onnx.checker.check_model(model)
    if any("16" in dtype and dtype != "int16" for dtype, _ in expected) or any(
        x.dtype is eb.bfloat16 for x in draw.made
    ):
        return None  # NumPy cannot carry these
    try:
        actual = run_model(model, draw.made)
    except NoKernel:
        assert not draw.single or any(x.dtype is not eb.float32 for x in draw.made)
        return None
    return difference("values", expected, [(x.dtype.name, np.asarray(x)) for x in actual]) or ""


def test_every_mapping_agrees_with_onnxruntime(monkeypatch):
    used, compared, faults = [], collections.Counter(), []
    apply = _convert.Converter._apply
    monkeypatch.setattr(
        _convert.Converter, "_apply", lambda self, step: (used.append(self.g.op), apply(self, step))
    )
    warnings.simplefilter("ignore")
    for name in CASES:
        if name.startswith("protocol."):  # these catch errors, a capture's too
            continue
        for seed in range(DRAWS):
            used.clear()
            try:
                fault = compare(name, seed)
            except Exception as error:
                fault = repr(error)[:330]
            if fault:
                faults.append(f"{name} {seed}: {fault}")
            elif fault is not None:
                compared.update(used)
    assert not faults, "\n".join(faults)
    assert set(MAPPINGS) - set(compared) == set()
