"""Runs the configurations in PyTorch's own database of optimizers, optim_db, in both libraries.

A sample is one configuration in one dtype. It is right if the parameters and the state dicts agree
after a run, and if a run that changes library half way, through a state dict, ends there too.
It needs a Python that has both torch and ebbgrad.
"""

import math
import sys
import warnings

import torch
from torch.testing._internal.common_optimizers import optim_db

import ebbgrad

LEAST_OPTIMIZERS = 12
STEPS = 12  # RAdam first trusts its variance at the sixth
TOLERANCES = {"float32": 2e-5, "float64": 1e-7}
# LBFGS subtracts nearly equal gradients. At a small rate, PyTorch's own float32 history is this far
# from its float64 one.
LBFGS_TOLERANCES = {**TOLERANCES, "float32": 1e-3}


def convert(value, lib):
    """A copy of nested values, whose tensors are those of `lib`."""
    if isinstance(value, (torch.Tensor, ebbgrad.Tensor)):
        dtype = getattr(lib, str(value.dtype).rpartition(".")[2])
        return lib.tensor(value.tolist(), dtype=dtype)
    if isinstance(value, dict):
        return {key: convert(x, lib) for key, x in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(convert(x, lib) for x in value)
    return value


def agree(actual, expected, tolerance):
    if isinstance(expected, torch.Tensor) and expected.dim():
        return (
            isinstance(actual, torch.Tensor)
            and (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
            and torch.allclose(actual, expected, rtol=tolerance, atol=tolerance)
        )
    if isinstance(expected, dict):
        return actual.keys() == expected.keys() and all(
            agree(actual[key], x, tolerance) for key, x in expected.items()
        )
    if isinstance(expected, (list, tuple)):
        return len(actual) == len(expected) and all(
            agree(a, b, tolerance) for a, b in zip(actual, expected, strict=True)
        )
    if isinstance(expected, (float, torch.Tensor)):
        return math.isclose(actual, expected, rel_tol=tolerance, abs_tol=tolerance)
    return actual == expected


def run(lib, name, settings, start, steps, state_dict=None):
    """The parameters and the state dict after some steps, as PyTorch's tensors."""
    parameters = [x.requires_grad_() for x in convert(start, lib)]
    optimizer = getattr(lib.optim, name)(parameters, **convert(settings, lib))
    if state_dict:
        optimizer.load_state_dict(convert(state_dict, lib))

    def closure():
        optimizer.zero_grad()
        loss = sum(((x - 0.3) ** 2 + x**4 / 4 + (2 * x).sin() / 4).sum() for x in parameters)
        loss = -loss if settings.get("maximize") else loss
        loss.backward()
        return loss

    for _ in range(steps):
        optimizer.step(closure)
    return convert(parameters, torch), convert(optimizer.state_dict(), torch)


def is_right(name, settings, dtype):
    torch.manual_seed(0)
    shapes = [(5, 3), (2, 6)] + ([] if name == "Muon" else [(4,), (), (2, 3, 2)])
    start = [torch.randn(shape, dtype=getattr(torch, dtype)) for shape in shapes]
    # With a float32 tensor as lr, PyTorch would work out a float64 step's factors in float32.
    settings = {k: x.to(start[0]) if torch.is_tensor(x) else x for k, x in settings.items()}
    tolerance, steps = TOLERANCES[dtype], STEPS
    if name == "LBFGS":  # Once it has converged, its history is made of rounding errors.
        settings, steps = {**settings, "max_iter": 3, "max_eval": 10}, 2
        tolerance = LBFGS_TOLERANCES[dtype]
    expected = run(torch, name, settings, start, steps)
    results = [run(ebbgrad, name, settings, start, steps)]
    for first, second in ((torch, ebbgrad), (ebbgrad, torch)):
        middle, state_dict = run(first, name, settings, start, steps // 2)
        results.append(run(second, name, settings, middle, steps // 2, state_dict))
    return all(agree(result, expected, tolerance) for result in results)


def main():
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    present = [x for x in optim_db if hasattr(ebbgrad.optim, x.optim_cls.__name__)]
    samples = refused = wrong = 0
    for entry in present:
        name = entry.optim_cls.__name__
        for given in entry.optim_inputs_func(device="cpu"):
            for dtype in TOLERANCES:
                samples += 1
                try:
                    if not is_right(name, given.kwargs, dtype):
                        wrong += 1
                        print(f"wrong: {name}({given.kwargs}) in {dtype}")
                except NotImplementedError as error:
                    refused += 1
                    print(f"refused: {name}({given.kwargs}): {error}")
    print(
        f"{len(present)} of {len(optim_db)} optimizers, {samples} samples, "
        f"{refused} refused, {wrong} wrong"
    )
    return wrong > 0 or len(present) < LEAST_OPTIMIZERS


if __name__ == "__main__":
    sys.exit(main())
