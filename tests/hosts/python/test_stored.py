"""Checkpoints that earlier versions wrote. The files in tests/stored never change."""

import pytest

import ebbgrad as eb
from ebbgrad import io, nn, optim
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
