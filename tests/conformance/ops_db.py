"""Compares ebbgrad with PyTorch on the sample inputs of PyTorch's own database of ops, op_db:
results, dtypes, shapes, gradients, and the in-place form of each op that has one in both."""

import argparse
import collections
import functools
import sys
import types
import warnings

import bridge
import torch
from torch.testing._internal.common_methods_invocations import op_db

import ebbgrad

DTYPES = ("float32", "float64", "int64", "bool", "bfloat16")
LEAST_NAMES = 350
DRAWS = 24  # of each sample of a random op

UNINITIALISED = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
UNINITIALISED |= {"resize_", "resize_as_"}
REFUSALS = (RuntimeError, TypeError, ValueError, IndexError, bridge.Unsupported)


def is_wrapper(function):
    """op_db calls some ops through functions of its own, which order arguments or set a seed."""
    return isinstance(function, types.FunctionType) and "testing" in function.__module__


def is_random(op):
    return is_wrapper(op.op) and "wrapper_set_seed" in op.op.__code__.co_names


def rebound(wrapper, library):
    """That function, as it would be if it had imported this library and set no seed."""
    names = {
        "torch": library,
        "wrapper_set_seed": lambda call, *args, **named: call(*args, **named),
    }
    return types.FunctionType(
        wrapper.__code__,
        {**wrapper.__globals__, **names},
        argdefs=wrapper.__defaults__,
        closure=wrapper.__closure__,
    )


def functions_of(op):
    """PyTorch's function and ours, or None if we lack the name."""
    try:
        ours = functools.reduce(getattr, op.name.split("."), ebbgrad)
    except AttributeError:
        ours = getattr(ebbgrad.Tensor, op.name, None)
        if ours is None and is_random(op):  # such as "uniform", for Tensor.uniform_
            ours = getattr(ebbgrad.Tensor, op.name + "_", None)
    if ours is None:
        return None
    if is_wrapper(op.op):
        return rebound(op.op, torch), rebound(op.op, ebbgrad)
    return op.op, ours


def svd_invariants(u, s, vh):
    """The product, and that the vectors are orthonormal. Their signs are arbitrary."""
    k = s.size(-1)
    return (
        s,
        u[..., :k] * s[..., None, :] @ vh[..., :k, :],
        (u.mT @ u).detach(),
        (vh @ vh.mT).detach(),
    )


def qr_invariants(q, r):
    products = (q @ r, (q.mT @ q).detach()) if q.dim() > 1 else (q,)
    return *products, r.detach().abs()


def selection_invariants(result, x, k, dim=-1, *rest, **named):
    """Of equal elements, topk may take any, and unless sorted in any order."""
    values, indices = result
    return values.sort(dim)[0], x.detach().gather(dim, indices).sort(dim)[0]


def ranking_invariants(result, x, k, dim=-1, keepdim=False):
    values, indices = result
    places = indices if keepdim or not x.dim() else indices.unsqueeze(dim)
    return values, x.detach().gather(dim, places), indices.shape


def order_invariants(indices, x, dim=-1, descending=False, stable=False):
    """Only a stable sort says in which order equal elements come."""
    return indices if stable else (x.detach().gather(dim, indices), indices.sort(dim)[0])


# For each op whose answer is not unique, what is: a function of its result and its arguments.
INVARIANTS = {
    "linalg.svd": lambda result, *args, **named: svd_invariants(*result),
    "svd": lambda result, *args, **named: svd_invariants(*result[:2], result[2].mT),
    "linalg.qr": lambda result, *args, **named: qr_invariants(*result),
    "qr": lambda result, *args, **named: qr_invariants(*result),
    "linalg.eigh": lambda result, *args, **named: svd_invariants(
        result[1], result[0], result[1].mT
    ),
    "svd_lowrank": lambda result, *args, **named: svd_invariants(*result[:2], result[2].mT),
    "topk": selection_invariants,
    "kthvalue": ranking_invariants,
    "argsort": order_invariants,
    "sort": lambda result, *args, **named: (result[0], order_invariants(result[1], *args, **named)),
}
# Which of two equal elements gets the gradient is open too, and in 16 bits many are equal.
SELECTING = {"topk", "kthvalue", "sort", "msort"}

# These ops read only a part of a matrix, or take it to be symmetric, and their gradients have a
# meaning only among such matrices. Each function makes the arguments so, as part of the graph.
DOMAINS = {
    "cholesky_solve": lambda x, factor, upper=False: (x, factor.triu() if upper else factor.tril()),
    "cholesky_inverse": lambda factor, upper=False: (factor.triu() if upper else factor.tril(),),
    "linalg.pinv.hermitian": lambda x, hermitian: (x + x.mT,),
}


def results_of(op, function, arguments):
    args, named = arguments
    if op.full_name in DOMAINS:
        args = DOMAINS[op.full_name](*args, **named)
    result = function(*args, **named)
    if op.name in UNINITIALISED:
        return result.new_zeros(result.shape)
    return INVARIANTS[op.name](result, *args, **named) if op.name in INVARIANTS else result


def gradients_of(library, results, inputs, chosen):
    """Of a fixed random mix of the chosen results."""
    source, roots = torch.Generator().manual_seed(0), bridge.leaves(results)
    roots = [roots[number] for number in chosen if roots[number].requires_grad]
    mixes = [torch.randn(tuple(x.shape), generator=source).bfloat16() for x in roots]
    mixes = mixes if library is torch else bridge.to_ours(mixes)
    mixes = [mix.to(x.dtype) for mix, x in zip(mixes, roots, strict=True)]
    found = library.autograd.grad(roots, inputs, mixes, allow_unused=True) if roots else ()
    found = found or [None] * len(inputs)
    return [
        x.new_zeros(x.shape) if got is None else got for x, got in zip(inputs, found, strict=True)
    ]


def answer_of(library, op, function, arguments, chosen=None):
    """The results and gradients, and the numbers of the results that those are gradients of."""
    results = results_of(op, function, arguments)
    if chosen is None:
        flat = enumerate(bridge.leaves(results))
        chosen = [number for number, x in flat if getattr(x, "requires_grad", False)]
    inputs = [x for x in bridge.leaves(arguments) if getattr(x, "requires_grad", False)]
    try:
        gradients = gradients_of(library, results, inputs, chosen) if chosen and inputs else []
    except RuntimeError:
        if library is not torch:
            raise
        gradients, chosen = [], []
    return {"values": results, "gradients": gradients}, chosen


def widened(value):
    def widen(x):
        if isinstance(x, torch.Tensor) and x.is_floating_point():
            return x.detach().double().requires_grad_(x.requires_grad)
        return torch.float64 if isinstance(x, torch.dtype) and x.is_floating_point else x

    return bridge.mapped(widen, value)


def is_as_accurate(expected, actual, exact):
    """Whether we are about as near to PyTorch's answer in float64 as its own narrower one is."""
    for want, got, best in zip(*map(bridge.leaves, (expected, actual, exact)), strict=True):
        if bridge.difference(want, got) is None:
            continue
        got = bridge.to_torch(got)
        if (got.dtype, got.shape, got.shape) != (want.dtype, want.shape, best.shape):
            return False
        if bridge.difference(best.to(want.dtype), got) is not None:
            errors = [(x.double() - best).nan_to_num(0).abs().max() for x in (got, want)]
            is_finite_alike = got.isfinite().equal(want.isfinite())
            if not (want.is_floating_point() and is_finite_alike and errors[0] <= 4 * errors[1]):
                return False
    return True


def random_fault(theirs, ours):
    """Compares two lists of draws by a mix of their elements, and by one of the squares."""
    forms = [[(x.dtype, x.shape) for x in draws[0]] for draws in (theirs, ours)]
    if forms[0] != forms[1]:
        return f"it draws {forms[1]}, not {forms[0]}"
    rows = [
        torch.stack([torch.cat([x.detach().double().flatten() for x in draw]) for draw in draws])
        for draws in (theirs, ours)
    ]
    weights = torch.rand(rows[0].size(1), generator=torch.Generator().manual_seed(0)).double()
    for power in (1, 2):
        want, got = (x.nan_to_num(0, 0, 0) ** power @ weights for x in rows)
        error = ((want.var() + got.var()) / DRAWS).sqrt()
        if not abs(want.mean() - got.mean()) <= 6 * error + 1e-2 * abs(want.mean()):
            return f"moment {power} of the draws is {got.mean():.4g}, not {want.mean():.4g}"
    return None


def draws_of(op, function, arguments):
    def draw():
        results = results_of(op, function, bridge.mapped(detached_copy, arguments))
        return [x for x in bridge.leaves(bridge.to_torch(results)) if x is not None]

    return [draw() for _ in range(DRAWS)]


def detached_copy(x):
    return x.detach().clone() if isinstance(x, (torch.Tensor, ebbgrad.Tensor)) else x


def in_place_fault(op, arguments):
    name = op.name + "_"
    if op.inplace_variant is None or is_wrapper(op.op) or not hasattr(ebbgrad.Tensor, name):
        return None
    args, named = bridge.mapped(detached_copy, arguments)
    (target, *rest), our_named = bridge.to_ours((args, named))
    if not isinstance(target, ebbgrad.Tensor):
        return None
    try:
        before = op.op(*args, **named).clone()
        getattr(args[0], name)(*args[1:], **named)
    except REFUSALS:
        return None
    if getattr(target, name)(*rest, **our_named) is not target:
        return f"{name} does not return its target"
    if before.dtype == args[0].dtype and before.is_floating_point():
        # The op's accuracy has been judged, and the two forms must agree.
        args, named = bridge.to_ours(bridge.mapped(detached_copy, arguments))
        before = bridge.to_torch(functions_of(op)[1](*args, **named))
    else:
        before = args[0]
    text = bridge.difference(before, target)
    return text and f"in place: {text}"


def fault_of(op, functions, arguments):
    """What is wrong with our answer to a sample, or None. It raises if we refuse the sample."""
    theirs, ours = functions
    given, untouched = bridge.to_ours(arguments), widened(arguments)
    if is_random(op) and op.name not in UNINITIALISED:
        draws = draws_of(op, theirs, arguments), draws_of(op, ours, given)
        if any(bridge.difference(some[0], draw, 1e-9) for some in draws for draw in some):
            return random_fault(*draws)
    expected, chosen = answer_of(torch, op, theirs, arguments)
    actual, _ = answer_of(ebbgrad, op, ours, given, chosen)
    if op.name.endswith("poisson_nll_loss"):
        # For a count of 0, PyTorch masks Stirling's term and lets the NaN of its gradient through.
        pairs = zip(expected["gradients"], bridge.to_torch(actual["gradients"]), strict=True)
        expected["gradients"] = [got.where(want.isnan(), want) for want, got in pairs]
    for stage in expected:
        if text := bridge.difference(expected[stage], actual[stage]):
            try:
                exact = answer_of(torch, op, theirs, untouched, chosen)[0][stage]
                if is_as_accurate(expected[stage], actual[stage], exact):
                    continue
            except (*REFUSALS, AttributeError):
                pass
            return f"{stage}: {text}"
    return in_place_fault(op, arguments)


def samples_of(op, functions, dtypes):
    """Those that PyTorch itself answers."""
    for dtype in dtypes:
        if dtype not in op.supported_dtypes("cpu"):
            continue
        has_gradients = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
        has_gradients &= not (op.name in SELECTING and dtype is torch.bfloat16)
        torch.manual_seed(0)
        for sample in op.sample_inputs("cpu", dtype, requires_grad=has_gradients):
            arguments = (sample.input, *sample.args), sample.kwargs
            try:
                args, named = bridge.mapped(detached_copy, arguments)
                functions[0](*args, **named)
            except REFUSALS:
                continue
            yield dtype, arguments


def described(arguments):
    def brief(x):
        return f"<{str(x.dtype)[6:]}{list(x.shape)}>" if isinstance(x, torch.Tensor) else x

    return str(bridge.mapped(brief, arguments)).replace("'", "")[:200]


def compare(op, functions, dtypes, shown):
    """Counts the samples by outcome, and prints the first few of those that `shown` names."""
    counts = collections.Counter()
    ebbgrad.manual_seed(0)
    for dtype, arguments in samples_of(op, functions, dtypes):
        try:
            text = fault_of(op, functions, arguments)
            outcome = "wrong" if text else "right"
        except Exception as error:
            is_clear = isinstance(error, REFUSALS) and not isinstance(error, RecursionError)
            outcome, text = "refused" if is_clear else "wrong", repr(error)[:200]
        counts[outcome] += 1
        if counts[outcome] <= shown.get(outcome, 0):
            print(f"{outcome}: {op.full_name} {dtype} {described(arguments)}: {text}", flush=True)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these ops")
    parser.add_argument("--dtypes", nargs="+", default=DTYPES, metavar="DTYPE")
    parser.add_argument("--refusals", action="store_true", help="show what was refused too")
    options = parser.parse_args()
    known = {op.name for op in op_db}
    if unknown := set(options.names) - known:
        parser.error(f"op_db has no {min(unknown)!r}")
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    dtypes = [getattr(torch, name) for name in options.dtypes]
    shown = {"wrong": 2, "refused": 2 * options.refusals}
    by_name = collections.defaultdict(collections.Counter)
    for op in op_db:
        if op.name in (options.names or known) and (functions := functions_of(op)):
            by_name[op.name] += compare(op, functions, dtypes, shown)
    if options.refusals:
        print(
            *(f"{name} {x['refused']}/{x.total()};" for name, x in by_name.items() if x["refused"])
        )
    total = sum(by_name.values(), collections.Counter())
    names = sum(2 * counts["right"] > counts.total() for counts in by_name.values())
    print(
        f"{names} of {len(set(options.names) or known)} names, {total.total()} samples, "
        f"{total['refused']} refused, {total['wrong']} wrong"
    )
    sys.exit(total["wrong"] > 0 or (not options.names and names < LEAST_NAMES))


if __name__ == "__main__":
    main()
