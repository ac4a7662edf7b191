"""Captures draws of the conformance cases, and holds the gradients of each decomposed program to
those of the program that it came from. A composite op's body may take a shortcut where no gradient
is recorded, and a decomposition must not keep that shortcut."""

import os
import warnings

import run
from harness import Draw, _array, _flat, difference

import ebbgrad as eb

DRAWS = int(os.environ.get("DECOMPOSED_DRAWS", "4"))


class ArgumentDraw(Draw):
    """Lists the tensors that it makes, or gives those of `supply` in their place."""

    def __init__(self, name, seed, supply=None):
        super().__init__(eb, f"{name} {seed}", **run.CASES[name][1])
        self.single, self.dtype = False, eb.float64
        self.made, self.trained, self.supply = [], [], supply

    def real(self, shape, change=None, grad=True, dtype=None):
        if grad:
            self.trained.append(len(self.made))
        return super().real(shape, change, False, dtype)

    def _strided(self, shape, make):
        self.made.append(make(shape))
        return self.made[-1].clone() if self.supply is None else next(self.supply).clone()


def gradients_of(program, draw):
    inputs = [x.clone().requires_grad_(at in draw.trained) for at, x in enumerate(draw.made)]
    eb.manual_seed(0)
    for y in program(*inputs):
        if y.requires_grad:
            y.sin().sum().backward(retain_graph=True)
    return [_array(eb.zeros_like(x) if x.grad is None else x.grad) for x in inputs]


def compare(name, seed):
    """What differs, "" if nothing does, or None if there was nothing to compare."""
    function, draw = run.CASES[name][0], ArgumentDraw(name, seed)

    def tensors_of(*inputs):
        results = _flat(function(ArgumentDraw(name, seed, iter(inputs))))
        return [y for y in results if isinstance(y, eb.Tensor)]

    try:
        function(draw)
        dynamic = {at: list(range(x.dim())) for at, x in enumerate(draw.made) if seed % 2}
        program = eb.program.capture(tensors_of, draw.made, dynamic)
        expected = gradients_of(program, draw)
    except (RuntimeError, ValueError, IndexError, TypeError):
        return None  # the case is invalid, or cannot be captured
    return difference("gradients", expected, gradients_of(program.decompose(), draw)) or ""


def test_a_decomposed_program_has_the_same_gradients():
    warnings.simplefilter("ignore")
    names = [name for name in run.CASES if not name.startswith("protocol.")]
    faults = {(name, seed): compare(name, seed) for name in names for seed in range(DRAWS)}
    assert not {draw: fault for draw, fault in faults.items() if fault}
    assert sum(fault == "" for fault in faults.values()) > len(faults) / 2


def test_a_captured_gradient_of_decomposed_blocks_serves_other_sizes():
    def gradient_of(function):
        def gradient(x, y):
            y = y.detach().requires_grad_()
            rows = function(x, y)
            return eb.autograd.grad((rows * rows.detach().cumsum(0)).sum(), y)[0]

        return gradient

    examples = [eb.ones(2, 2), eb.ones(2, 2)]
    plain = eb.program.capture(eb.block_diag, examples, {0: [0, 1]}).decompose()
    program = eb.program.capture(gradient_of(plain), examples, {0: [0, 1]})
    assert program(eb.ones(3, 4), examples[1]).tolist() == [[1, 1], [2, 2]]
