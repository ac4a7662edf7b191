"""Loaders, LoRA and checkpoints. The conformance tests cover the layers and the schedules."""

import collections
import itertools
import os
import subprocess

import numpy as np
import pytest
import safetensors

import ebbgrad as eb
from ebbgrad import io, nn, optim
from ebbgrad.utils.data import DataLoader, Subset, TensorDataset


class Run:
    def __init__(self, seed, kind=optim.AdamW, width=3, batch_size=4):
        eb.manual_seed(seed)
        self.model = nn.Sequential(
            nn.Linear(2, width), nn.BatchNorm1d(width), nn.Dropout(0.25), nn.Linear(width, 1)
        )
        groups = [
            {"params": self.model[:3].parameters()},
            {"params": self.model[3].parameters(), "lr": 0.3},
        ]
        self.optimizer = kind(groups, lr=0.1, **({"momentum": 0.9} if kind is optim.SGD else {}))
        schedules = optim.lr_scheduler
        stages = [
            schedules.LinearLR(self.optimizer, total_iters=2),
            schedules.CosineAnnealingLR(self.optimizer, 20),
        ]
        self.scheduler = schedules.SequentialLR(self.optimizer, stages, [2])
        self.loader = DataLoader(
            TensorDataset(eb.linspace(-1, 1, 24).view(12, 2)), batch_size, shuffle=True
        )

    def train(self, steps):
        for (x,) in itertools.islice(
            itertools.chain.from_iterable(itertools.repeat(self.loader)), steps
        ):
            self.optimizer.zero_grad()
            (self.model(x) - 1).pow(2).mean().backward()
            self.optimizer.step()
            self.scheduler.step()
            yield {name: x.tolist() for name, x in self.model.state_dict().items()}


@pytest.mark.parametrize("kind", [optim.SGD, optim.AdamW])
@pytest.mark.parametrize("done", range(5))
def test_a_run_resumes_to_the_same_bits(tmp_path, kind, done):
    run = Run(1, kind)
    steps = run.train(9)
    list(itertools.islice(steps, done))
    io.save_checkpoint(tmp_path / "run", **vars(run), extra={"best": eb.ones(2), "notes": ["é", 1]})
    expected = list(steps)
    resumed = Run(2, kind)
    extra = io.load_checkpoint(tmp_path / "run", **vars(resumed))
    assert list(resumed.train(9 - done)) == expected
    assert (extra["best"].tolist(), extra["notes"]) == ([1, 1], ["é", 1])
    with safetensors.safe_open(tmp_path / "run", "numpy") as file:
        assert file.metadata()["ebbgrad.checkpoint"] == "1"


@pytest.mark.parametrize(
    ("settings", "damage", "cause"),
    [
        ({"width": 5}, bytes, "there, and"),
        ({"batch_size": 6}, bytes, "in batches of 6"),
        ({"kind": optim.SGD}, bytes, "another kind"),
        ({"kind": optim.Adam}, bytes, "another kind: AdamW, not Adam"),
        ({}, lambda data: data[:-1], "cut"),
        ({}, lambda data: data[:-1] + b"?", "corrupt"),
        ({}, lambda data: data.replace(b'checkpoint":"1', b'checkpoint":"9'), "version 9,"),
    ],
)
def test_a_checkpoint_that_does_not_fit_changes_nothing(tmp_path, settings, damage, cause):
    run, path = Run(1), tmp_path / "run"
    list(run.train(2))
    io.save_checkpoint(path, **vars(run))
    path.write_bytes(damage(path.read_bytes()))
    expected = list(Run(2, **settings).train(4))
    tried = Run(2, **settings)
    with pytest.raises(RuntimeError, match=f"{path}.*{cause}"):
        io.load_checkpoint(path, **vars(tried))
    assert list(tried.train(4)) == expected


def test_an_optimizer_of_other_parameters_is_refused(tmp_path):
    model, path = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)), tmp_path / "run"
    optimizers = [optim.Adam(layer.parameters()) for layer in (*model, nn.Linear(2, 2))]
    for saved, other in itertools.permutations(optimizers, 2):
        io.save_checkpoint(path, model, saved)
        io.load_checkpoint(path, model, saved)
        with pytest.raises(RuntimeError, match=f"{path}.*parameter 0 is"):
            io.load_checkpoint(path, model, other)


def test_values_come_back_with_their_types(tmp_path):
    extra = {
        "plain": {1: 2.0, (3, "é"): [None, True, (float("inf"),)], "tuple": {}},
        "numpy": [np.float32(0.1), np.float64(2), np.eye(2, dtype=">i2"), np.array(1), np.ones(0)],
        "ema": nn.Linear(2, 2).state_dict(),
    }
    io.save_checkpoint(tmp_path / "run", extra=extra)
    assert repr(io.load_checkpoint(tmp_path / "run")) == repr(extra)


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ({"a": {"b": [{1}]}}, r"extra.a\['b'\]\[0\] is a set"),
        ({"a": collections.Counter()}, "extra.a is a Counter"),
        ({"a": np.array([None])}, "extra.a is a ndarray"),
        ({3: 4}, "key 3"),
    ],
)
def test_a_value_that_would_not_come_back_is_named(tmp_path, extra, cause):
    with pytest.raises(TypeError, match=f"{tmp_path}/run.*{cause}"):
        io.save_checkpoint(tmp_path / "run", extra=extra)
    assert not list(tmp_path.iterdir())


def test_settings_may_be_numpys_numbers(tmp_path):
    def build(rate, milestones):
        optimizer = optim.Adam(nn.Linear(1, 1).parameters(), lr=rate)
        return optimizer, optim.lr_scheduler.MultiStepLR(optimizer, milestones)

    (saved, scheduler), (loaded, resumed) = build(np.float32(0.1), np.array([1])), build(1, [5])
    io.save_checkpoint(tmp_path / "run", None, saved, scheduler=scheduler)
    io.load_checkpoint(tmp_path / "run", None, loaded, scheduler=resumed)
    assert repr(resumed.state_dict()) == repr(scheduler.state_dict())
    assert repr(loaded.state_dict()) == repr(saved.state_dict())
    assert io.load_safetensors(tmp_path / "run")["optimizer.groups.0.lr"].item() == np.float32(0.1)


def run_lua(root, folder, script):
    environment = {**os.environ, "LUA_CPATH_5_4": f"{root}/build/hosts/lua/?.so"}
    subprocess.run(["lua5.4", "-e", script], cwd=folder, env=environment, check=True)


def test_another_host_applies_a_schedule_once(root, tmp_path):
    model = nn.Linear(1, 1)
    optimizer = optim.SGD([{"params": model.weight}, {"params": model.bias, "lr": 8}], lr=1)
    scheduler = optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
    nn.init.zeros_(model.weight)
    for _ in range(2):
        optimizer.step()
        scheduler.step()
    io.save_checkpoint(tmp_path / "run", model, optimizer, scheduler=scheduler)
    script = """
        local ebb = require "ebbgrad"
        local model = ebb.nn.Linear(1, 1)
        local optimizer = ebb.optim.SGD({model.weight}, {lr = 3})
        optimizer:add_param_group({model.bias}, {})
        ebb.load_checkpoint("run", {model = model, optimizer = optimizer})
        optimizer:set_schedule {step_size = 1, gamma = 0.5}
        model.weight:sum():backward()
        optimizer:step()
        optimizer:set_lr(2)
        assert(model.weight:item() == -0.25 and optimizer:lr(2) == 8)
    """
    run_lua(root, tmp_path, script)


def test_a_checkpoint_passes_between_hosts(root, tmp_path):
    def step_in_lua(steps):
        script = f"""
            local ebb = require "ebbgrad"
            local run = {{model = ebb.nn.Sequential(ebb.nn.Linear(2, 3), ebb.nn.Dropout(0.5))}}
            run.optimizer = ebb.optim.AdamW(run.model:parameters())
            run.batches = ebb.batches({{ebb.arange(0., 20):view {{10, 2}}}}, 2, {{shuffle = true}})
            ebb.load_checkpoint("run", run)
            local left = {steps}
            for x in run.batches:epoch() do
                run.optimizer:zero_grad()
                run.model(x):sum():backward()
                run.optimizer:step()
                left = left - 1
                if left == 0 then break end
            end
            ebb.save_checkpoint("run", run)
        """
        run_lua(root, tmp_path, script)

    def step_here(steps):
        for (x,) in itertools.islice(loader, steps):
            optimizer.zero_grad()
            model(x).sum().backward()
            optimizer.step()
        return model[0].weight.tolist()

    model = nn.Sequential(nn.Linear(2, 3), nn.Dropout(0.5))
    optimizer = optim.AdamW(model.parameters(), lr=0.1)
    loader = DataLoader(TensorDataset(eb.arange(20.0).view(10, 2)), 2, shuffle=True)
    step_here(1)
    for name in ("run", "start"):
        io.save_checkpoint(tmp_path / name, model, optimizer, loader=loader)
    io.load_checkpoint(tmp_path / "start", model, optimizer, loader=loader)
    expected = step_here(3)
    step_in_lua(2)
    io.load_checkpoint(tmp_path / "run", model, optimizer, loader=loader)
    assert step_here(1) == expected


def test_a_loader_gives_each_example_once_and_collates_structures():
    values = TensorDataset(eb.arange(7))
    loader = DataLoader(values, 3, shuffle=True)
    epochs = [eb.cat([x for (x,) in loader]).tolist() for _ in range(2)]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(7)) and epochs[0] != epochs[1]
    assert [x.tolist() for (x,) in DataLoader(Subset(values, [6, 0, 3]), 2, drop_last=True)] == [
        [6, 0]
    ]
    (batch,) = DataLoader([{"x": (1, 0.5), "name": "a"}, {"x": (2, 1.5), "name": "b"}], 2)
    assert ([x.tolist() for x in batch["x"]], batch["name"]) == ([[1, 2], [0.5, 1.5]], ["a", "b"])


def test_lora_trains_saves_and_merges_only_its_correction(tmp_path):
    def build():
        eb.manual_seed(3)
        model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)).requires_grad_(False)
        plain = model(x)
        assert nn.add_lora(model, "0", rank=2, alpha=4) == 1 and eb.equal(model(x), plain)
        return model

    x = eb.randn(5, 3)
    model, other = build(), build()
    model(x).sum().backward()
    optim.SGD(model.parameters(), lr=1).step()
    assert not eb.allclose(model(x), other(x))
    io.save_weights(model, tmp_path / "adapter", only_trainable=True)
    assert list(io.load_safetensors(tmp_path / "adapter")) == ["0.lora_A.weight", "0.lora_B.weight"]
    io.load_weights(other, tmp_path / "adapter", only_trainable=True)
    nn.merge_lora(other)
    assert type(other[0]) is nn.Linear and eb.allclose(other(x), model(x), atol=1e-5)
    with pytest.raises(ValueError, match="no trainable parameter"):
        io.save_weights(other, tmp_path / "adapter", only_trainable=True)
    assert len(io.load_safetensors(tmp_path / "adapter")) == 2


def test_merging_leaves_shared_layers_and_tied_weights_right():
    tokens, shared = nn.Embedding(3, 3), nn.Linear(3, 3)
    shared.weight = tokens.weight
    model = nn.Sequential(tokens, shared, shared, shared)
    assert nn.add_lora(model, ["1", "2"], rank=2) == 2
    for wrapper in model[1:3]:
        nn.init.normal_(wrapper.lora_B.weight)
    adapted = model(eb.arange(3))
    nn.merge_lora(model)
    assert eb.allclose(model(eb.arange(3)), adapted, rtol=1e-4, atol=1e-4)
    assert model[3].weight is tokens.weight and not model[1].weight.requires_grad


def test_lora_finds_layers_by_the_ends_of_their_paths():
    parts = {name: nn.ModuleDict({"c_proj": nn.Linear(2, 2)}) for name in ("attn", "self_attn")}
    block = nn.ModuleDict(parts)
    assert nn.add_lora(nn.ModuleList([block, block]), "attn.c_proj") == 1
    assert [type(part["c_proj"]) for part in parts.values()] == [nn.LoRA, nn.Linear]


def test_a_loader_refuses_an_order_that_repeats_an_example():
    loader = eb.utils.data.DataLoader([5, 6, 7], shuffle=True)
    with pytest.raises(ValueError, match="each of 3 examples once"):
        loader.load_state_dict({"position": eb.tensor([3, 1, 1]), "order": eb.tensor([0, 2, 2])})


SIGNUM = """
#include <ebbgrad/plugin.h>
#include <ebbgrad/update.h>

static ebb_status infer(ebb_call *call)
{
    call->outputs[0]->dtype = call->inputs[0]->dtype;
    call->outputs[0]->shape = call->inputs[0]->shape;
    return EBB_OK;
}

static ebb_status forward(ebb_call *call) /* for one float32 */
{
    float *parameter = call->inputs[0]->data, *trend = call->inputs[2]->data;
    *trend = call->attributes[1].real * *trend + *(float *)call->inputs[1]->data;
    double rate = call->attributes[0].real;
    *(float *)call->outputs[0]->data = *parameter - (*trend > 0 ? rate : -rate);
    return EBB_OK;
}

static const ebb_update update = {{{"lr", EBB_SETTING_RATE}, {"decay", .below = 1}},
                                  {[2] = {"trend"}}};
static const ebb_op signum = {
    "signum_update", .flags = EBB_OP_IN_PLACE | EBB_OP_NO_GRADIENT,
    .inputs = {{"parameter", EBB_REUSABLE | EBB_ANY_STRIDES}, {"gradient"}, {"trend", EBB_WRITTEN}},
    .attributes = {{"rate", EBB_ATTRIBUTE_REAL}, {"decay", EBB_ATTRIBUTE_REAL}},
    .infer = infer, .forward = forward, .update = &update};

const ebb_op *const *ebbgrad_plugin(const ebb_plugin_host *host)
{
    static const ebb_op *const ops[] = {&signum, 0};
    return ops;
}
"""


def test_an_update_op_needs_only_a_thin_class(root, tmp_path):
    class Signum(optim.optimizers._FusedOptimizer):
        _update = "signum_update"

        def __init__(self, params, lr=1, decay=0.5):
            super().__init__(params, {"lr": lr, "decay": decay})

    def step(optimizer, gradient):
        weight.grad = eb.tensor([gradient])
        optimizer.step()
        return weight.item()

    command = ["cc", "-shared", "-fPIC", f"-I{root}/include", "-xc", "-", "-o", tmp_path / "op.so"]
    subprocess.run(command, input=SIGNUM, text=True, check=True)
    eb.program.load_plugin(tmp_path / "op.so")
    weight = nn.Parameter(eb.zeros(1))
    first, resumed = Signum([weight]), Signum([weight], lr=9, decay=0)
    assert step(first, 8.0) == -1
    io.save_checkpoint(tmp_path / "run", optimizer=first)
    io.load_checkpoint(tmp_path / "run", optimizer=resumed)
    assert [step(resumed, -1.0) for _ in range(3)] == [-2, -3, -2]
    assert resumed.state[weight]["trend"].item() == -0.75
    with pytest.raises(ValueError, match="Signum: decay: 1 must be at least 0 and below 1"):
        Signum([weight], decay=1)


def test_an_optimizer_written_in_python_resumes_whole(tmp_path):
    class Own(optim.Optimizer):
        def __init__(self, params, mode):
            super().__init__(params, {"lr": 0.5, "mode": mode, "sizes": [1, 2], "on": True})

    weight = nn.Parameter(eb.ones(2))
    saved, loaded = Own([weight], "fast"), Own([weight], "slow")
    saved.state[weight] = {
        "step": eb.tensor(3.0),
        "row": eb.arange(5),
        "count": 4,
        "past": [weight],
    }
    io.save_checkpoint(tmp_path / "run", optimizer=saved)
    io.load_checkpoint(tmp_path / "run", optimizer=loaded)
    assert (
        loaded.state[weight].pop("past")[0].tolist() == saved.state[weight].pop("past")[0].tolist()
    )
    assert repr(loaded.state_dict()) == repr(saved.state_dict())
    with pytest.raises(RuntimeError, match="another kind: it has no momentum"):
        io.load_checkpoint(tmp_path / "run", optimizer=optim.SGD([weight]))


def test_a_state_that_does_not_fit_stops_the_whole_step():
    a, b = nn.Parameter(eb.ones(1)), nn.Parameter(eb.ones(1))
    optimizer = optim.SGD([a, b], lr=1, momentum=0.5)
    optimizer.state[b]["momentum_buffer"] = eb.zeros(2)
    (a + b).backward()
    with pytest.raises(RuntimeError, match="velocity"):
        optimizer.step()
    assert (a.item(), b.item()) == (1, 1)
