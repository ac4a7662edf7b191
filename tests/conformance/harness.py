"""Runs one case with one seed on one library, and compares what two libraries gave.

A case is a function of a Draw. It makes its inputs from that, calls the library, and returns the
results. Both libraries get the same draws, which come from Python's own stable generator.
"""

import math
import random

import numpy as np

CASES = {}
SIZES = (1, 1, 2, 2, 3, 3, 4, 5, 7)
SPECIAL = (0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan, 30.0, -30.0, 1e-3, 200.0, -200.0)


def case(name, **settings):
    """Lists a case under its op's name. `settings` are its Draw's."""

    def register(function):
        CASES[name] = (function, settings)
        return function

    return register


class Draw(random.Random):
    """`kinks` allows values that tie, and `special` ones that are not finite or overflow. With
    special values, gradients are compared up to the order `special_order`."""

    def __init__(self, lib, seed, kinks=True, special=False, special_order=1):
        super().__init__(seed)
        self.lib, self.F = lib, lib.nn.functional
        self.single = self.flag()
        self.dtype = lib.float32 if self.single else lib.float64
        self.style = self.choice(["normal"] * 4 + ["ties"] * kinks + ["special"] * special)
        self.order = special_order if self.style == "special" else 2
        self.leaves = []

    def flag(self, chance=0.5):
        return self.random() < chance

    def size(self, empty=True):
        return 0 if empty and self.flag(0.04) else self.choice(SIZES)

    def shape(self, lowest=0, highest=4, empty=True):
        sizes = [self.size(empty) for _ in range(self.randint(lowest, highest))]
        if sizes and self.flag(0.15):  # long enough for whole vectors and a rest
            sizes[self.randrange(len(sizes))] = self.choice((17, 37, 70))
        return sizes

    def smaller(self, shape):
        """A shape that broadcasts to this one."""
        if self.flag():
            return list(shape)
        return [1 if self.flag(0.3) else size for size in shape[self.randint(0, len(shape)) :]]

    def dim(self, rank):
        return self.randrange(-max(rank, 1), max(rank, 1))

    def dims(self, rank):
        chosen = self.sample(range(max(rank, 1)), self.randint(1, max(rank, 1)))
        return [dim - max(rank, 1) if self.flag() else dim for dim in chosen]

    def _number(self):
        if self.style == "special" and self.flag(0.4):
            return self.choice(SPECIAL)
        return self.randint(-4, 4) / 2 if self.style == "ties" else self.normalvariate(0, 1)

    def _strided(self, shape, make):
        """Lays a tensor out in order, permuted, with gaps, or with a dimension that repeats."""
        rank, layout = len(shape), self.choice(("dense", "dense", "permuted", "spaced", "repeated"))
        if layout == "dense" or rank == 0:
            return make(shape)
        dim = self.randrange(rank)
        if layout == "permuted":
            order = self.sample(range(rank), rank)
            return make([shape[dim] for dim in order]).permute(
                [order.index(d) for d in range(rank)]
            )
        if layout == "spaced":
            room = [*shape[:dim], 2 * shape[dim] + 1, *shape[dim + 1 :]]
            return make(room)[(*[slice(None)] * dim, slice(1, None, 2))]
        if self.style != "ties":
            return make(shape)
        return make([*shape[:dim], 1, *shape[dim + 1 :]]).expand(shape)

    def _filled(self, shape, element, dtype):
        values = [element() for _ in range(math.prod(shape))]
        return self.lib.tensor(values, dtype=dtype).reshape(shape)

    def real(self, shape, change=None, grad=True, dtype=None):
        def make(sizes):
            element = (lambda: change(self._number())) if change else self._number
            leaf = self._filled(sizes, element, dtype or self.dtype)
            if grad and self.flag(0.85):
                self.leaves.append(leaf.requires_grad_())
            return leaf

        return self._strided(list(shape), make)

    def positive(self, shape, **keywords):
        return self.real(
            shape, lambda x: x if self.style == "special" else abs(x) + 0.5, **keywords
        )

    def integers(self, shape, low, high, dtype=None):
        dtype = dtype or self.lib.int64
        return self._strided(
            list(shape), lambda sizes: self._filled(sizes, lambda: self.randint(low, high), dtype)
        )

    def mask(self, shape):
        return self.integers(shape, 0, 1, self.lib.bool)

    def whole(self, shape, low=-5):
        name = self.choice(("int64", "int32", "uint8"))
        return self.integers(
            shape, max(low, 0) if name == "uint8" else low, 5, getattr(self.lib, name)
        )

    def any(self, shape, bools=False):
        """Mostly real, and else of any dtype."""
        if self.flag(0.75):
            return self.real(shape)
        return self.mask(shape) if bools and self.flag() else self.whole(shape)

    def maybe(self, make, *args, **keywords):
        return make(*args, **keywords) if self.flag(0.7) else None

    def call(self, name, x, *args, **keywords):
        """A method, or sometimes its in-place form on a copy."""
        if self.flag(0.25):
            return getattr(x.clone(), name + "_")(*args, **keywords)
        return getattr(x, name)(*args, **keywords)


def _array(x):
    plain = x.detach().float() if x.element_size() == 2 else x.detach()
    return str(x.dtype).split(".")[1], np.array(plain.numpy())


def _flat(results):
    if isinstance(results, (tuple, list)):
        return [x for result in results for x in _flat(result)]
    return [results]


def _gradients(draw, roots, seed, create_graph):
    """Of a random mix of the roots. The weights need gradients too, if a graph is made."""
    lib, weights = draw.lib, random.Random(seed)
    mixes = [
        lib.tensor([weights.normalvariate(0, 1) for _ in range(x.numel())], dtype=x.dtype)
        .reshape(x.shape)
        .requires_grad_(create_graph)
        for x in roots
        if x.is_floating_point()
    ]
    roots = [x for x in roots if x.is_floating_point()]
    used = [(x, mix) for x, mix in zip(roots, mixes, strict=True) if x.requires_grad]
    gradients = [None] * len(draw.leaves)
    if used and draw.leaves:
        outputs, upstream = zip(*used, strict=True)
        gradients = lib.autograd.grad(
            outputs, draw.leaves, upstream, True, create_graph, allow_unused=True
        )
    pairs = zip(draw.leaves, gradients, strict=True)
    return [lib.zeros_like(leaf) if x is None else x for leaf, x in pairs], mixes


def stages(lib, name, seed):
    """Yields each stage's name and its list of (dtype, array). Raises what the library raises."""
    function, settings = CASES[name]
    draw = Draw(lib, f"{name} {seed}", **settings)
    results = _flat(function(draw))
    yield "values", [_array(x) for x in results]
    yield "history", [("bool", np.array([x.requires_grad for x in results], bool))]
    if draw.order >= 1:
        yield "gradients", [_array(x) for x in _gradients(draw, results, 1, False)[0]]
    if draw.order >= 2:
        gradients, mixes = _gradients(draw, results, 1, True)
        yield "recorded gradients", [_array(x) for x in gradients]
        draw.leaves += mixes
        yield "second gradients", [_array(x) for x in _gradients(draw, gradients, 2, False)[0]]


def reference(torch, name, seed):
    """PyTorch's stages, as far as it gets."""
    done = {}
    try:
        for stage, arrays in stages(torch, name, seed):
            done[stage] = arrays
    except (RuntimeError, IndexError, ValueError, TypeError, AssertionError):
        pass
    return done


def tolerance(stage, arrays):
    """As a share of the largest magnitude. The narrowest dtype in a stage sets it."""
    dtypes = {dtype for dtype, _ in arrays}
    if dtypes & {"float16", "bfloat16"}:
        return 2e-2
    if "float32" in dtypes:
        return {"values": 2e-5, "second gradients": 2e-3}.get(stage, 2e-4)
    return 1e-8 if stage == "second gradients" else 1e-10


def difference(stage, expected, actual, values=()):
    """What is wrong with a stage's arrays, or None. The gradient of a float64 scalar is summed in
    the dtype of the `values` that it was promoted to, so those count for the tolerance too."""
    if len(expected) != len(actual):
        return f"{len(actual)} results, not {len(expected)}"
    is_scalar = any(array.ndim == 0 for _, array in expected)
    limit = tolerance(stage, [*expected, *(values if is_scalar else ())])
    for number, ((dtype, want), (own_dtype, got)) in enumerate(zip(expected, actual, strict=True)):
        if (dtype, want.shape) != (own_dtype, got.shape):
            return f"result {number} is {own_dtype} {got.shape}, not {dtype} {want.shape}"
        if "float" not in dtype:
            wrong = want != got
        else:
            # Each element counts at its own size too, so that one huge value hides no others.
            typical = np.abs(want[np.abs(want) < 1e3]).max(initial=1)
            wrong = ~np.isclose(got, want, limit, limit * typical, equal_nan=True)
        if wrong.any():
            place = tuple(int(index) for index in np.argwhere(wrong)[0])
            return f"result {number} at {place} is {got[place]}, not {want[place]}"
    return None


def digest(arrays):
    """Per array: its dtype and shape, where it is not finite, its size and a random projection."""
    rows = []
    for dtype, array in arrays:
        values = array.astype(np.float64).ravel()
        weights = np.sin(np.arange(1, values.size + 1) * 2.399963)
        kinds = np.isnan(values) + 2 * np.isposinf(values) + 3 * np.isneginf(values)
        finite = np.where(kinds, 0, values)
        pattern = int(kinds @ np.arange(1, values.size + 1))
        rows.append(
            [f"{dtype}{list(array.shape)}/{pattern}", np.abs(finite).sum(), finite @ weights]
        )
    return [[label, float(f"{size:.3g}"), float(f"{mix:.12g}")] for label, size, mix in rows]
