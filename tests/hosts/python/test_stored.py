"""Checkpoints and programs that earlier versions wrote. The files in tests/stored never change."""

import pytest

import ebbgrad as eb
from ebbgrad import autograd, io, nn, optim
from ebbgrad.utils.data import DataLoader, TensorDataset


def build():
    model = nn.Sequential(nn.Linear(2, 3, bias=False), nn.BatchNorm1d(3), nn.Dropout(0.25))
    loader = DataLoader(TensorDataset(eb.arange(24.0).sin().view(12, 2)), 4, shuffle=True)
    return {"model": model, "optimizer": optim.AdamW(model.parameters()), "loader": loader}


def finish_epoch(model, optimizer, loader, scheduler=None):
    for (x,) in loader:
        optimizer.zero_grad()
        model(x).exp().sum().backward()
        optimizer.step()
        if scheduler:
            scheduler.step()
    return model[0].weight


@pytest.mark.parametrize("writer", ["c", "python"])
def test_a_version_1_checkpoint_goes_on_as_its_run_did(root, writer):
    run = build()
    if writer == "python":
        run["scheduler"] = optim.lr_scheduler.StepLR(run["optimizer"], 7)
    extra = io.load_checkpoint(root / f"tests/stored/checkpoint-1-{writer}.safetensors", **run)
    assert eb.allclose(finish_epoch(**run), extra["weight_after_epoch"], atol=1e-5)


class Floor(autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.floor()


def stored_function():
    """What program-1 was captured from. It has every kind of step, value and attribute."""
    weight = eb.arange(6.0).sin().view(2, 3).t().requires_grad_()

    def function(x):
        h = (x @ weight).tanh()
        (slope,) = autograd.grad(nn.functional.dropout(h, 0.5).sum(), weight, retain_graph=True)
        grown = eb.while_loop(
            lambda i, s: i < x.shape[0], lambda i, s: (i + 1, s + h[i]), (1, h[0])
        )[1]
        chosen, extra = eb.cond(x.sum() > 0, lambda: (grown * 2, h), lambda: (-grown, None))
        (through,) = autograd.grad(chosen.sum(), weight)
        padded = nn.functional.pad(x, (0, 1), value=-eb.inf).view(x.shape[0] * 4)
        padded[:1].mul_(3)
        smooth = nn.functional.gelu(Floor.apply(x), approximate="tanh").double()
        return {"gradients": (slope, through), "extra": extra, "rest": [padded, smooth, x.shape[0]]}

    return function


@pytest.mark.parametrize("sign", [1, -1])
def test_a_version_1_program_runs_as_its_function_does(root, sign):
    program = eb.program.load(root / "tests/stored/program-1.safetensors")
    x, results = eb.arange(12.0).view(4, 3) * sign / 7, []
    for run in (program, stored_function()):
        eb.manual_seed(3)
        result = run(x)
        assert (result["extra"] is None) == (sign < 0) and result["rest"].pop() == 4
        results.append([*result["gradients"], *result["rest"]])
    for actual, expected in zip(*results, strict=True):
        assert actual.dtype is expected.dtype and eb.allclose(actual, expected)


def named_model():
    """What program-2 was captured from."""
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3)).eval()
    for number, weight in enumerate(model.state_dict().values()):
        weight.copy_(eb.arange(weight.numel()).view(weight.shape).cos() + number)
    return model


def test_a_version_2_program_keeps_its_weights_and_their_names(root):
    program, model = eb.program.load(root / "tests/stored/program-2.safetensors"), named_model()
    x = eb.arange(10.0).view(5, 2)
    assert eb.allclose(program(x), model(x))
    assert set(program.weight_names) == set(model.state_dict()) - {"1.num_batches_tracked"}
