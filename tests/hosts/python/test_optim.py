"""Optimizers and schedules. The literal results are PyTorch's."""

import collections
import copy
import importlib
import math
import os
import pickle
import subprocess

import pytest

import ebbgrad as eb
from ebbgrad import io, nn, optim
from ebbgrad.optim import lr_scheduler as schedules
from ebbgrad.optim.optimizer import register_optimizer_step_post_hook, required

# Settings, and the weight after eight steps with them.
KINDS = {
    "Adadelta": ({"rho": 0.5, "weight_decay": 0.1}, [0.984364, -1.984303, 0.484476, 0.234649]),
    "Adagrad": (
        {"lr": 0.1, "lr_decay": 0.2, "initial_accumulator_value": 3},
        [0.75364, -1.716672, 0.399777, 0.233226],
    ),
    "Adamax": ({"lr": 0.05}, [0.688829, -1.649861, 0.243825, 0.055971]),
    "Adam": (
        {"lr": 0.1, "betas": (0.5, 0.5), "amsgrad": True},
        [0.497915, -1.361942, 0.159846, 0.028727],
    ),
    "NAdam": (
        {"lr": 0.05, "weight_decay": 0.5, "decoupled_weight_decay": True},
        [0.59743, -1.392966, 0.224775, 0.068689],
    ),
    "RAdam": ({"lr": 0.02}, [0.679426, -0.299574, 0.451154, 0.241917]),
    "RMSprop": ({"momentum": 0.5, "centered": True}, [0.473868, -1.344262, 0.130607, 0.000967]),
    "SGD": (
        {"lr": 0.002, "momentum": 0.5, "maximize": True},
        [1.126807, -3.673151, 0.514427, 0.251764],
    ),
    "Adafactor": ({"weight_decay": 0.5}, [0.93266, -1.892976, 0.309494, 0.235478]),
    "Muon": ({"lr": 0.02}, [0.969874, -1.85876, 0.354161, 0.22812]),
    "ASGD": ({"t0": 2}, [0.773426, -1.010317, 0.463781, 0.245126]),
    "Rprop": ({"lr": 0.1}, [-0.291591, -0.350091, 0.0064, 0.0012]),
    "LBFGS": ({"max_iter": 1, "lr": 0.1}, [0.831862, -1.517114, 0.46573, 0.245012]),
}
FUSED = list(KINDS)[:8]


class Run:
    def __init__(self, kind, dtype=eb.float32, **settings):
        self.weight = nn.Parameter(eb.tensor([[1, -2], [0.5, 0.25]], dtype=dtype))
        self.model = nn.ParameterList([self.weight])
        self.optimizer = getattr(optim, kind)([self.weight], **{**KINDS[kind][0], **settings})

    def loss(self):
        self.optimizer.zero_grad()
        (loss := (self.weight**4).sum()).backward()
        return loss

    def train(self, steps):
        for _ in range(steps):
            self.optimizer.step(self.loss)
        return self.weight.flatten().tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_steps_are_pytorchs(kind):
    assert Run(kind).train(8) == pytest.approx(KINDS[kind][1], abs=1e-5)


@pytest.mark.parametrize("dtype", [eb.float32, eb.bfloat16])
@pytest.mark.parametrize("done", [0, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_a_run_resumes_to_the_same_bits(tmp_path, kind, done, dtype):
    run, loaded, restored = Run(kind, dtype), Run(kind, dtype, lr=7), Run(kind, dtype, lr=7)
    run.train(done)
    restored.train(1)
    io.save_checkpoint(tmp_path / "run", run.model, run.optimizer)
    io.load_checkpoint(tmp_path / "run", restored.model, restored.optimizer)
    eb.save([run.model.state_dict(), run.optimizer.state_dict()], tmp_path / "run.pt")
    for part, state in zip(
        (loaded.model, loaded.optimizer), eb.load(tmp_path / "run.pt"), strict=True
    ):
        part.load_state_dict(state)
    copied = pickle.loads(pickle.dumps(run))
    assert run.train(4) == loaded.train(4) == restored.train(4) == copied.train(4)


@pytest.mark.parametrize("kind", [x for x in KINDS if x != "LBFGS"])
def test_stepping_in_backward_changes_nothing(kind):
    run = Run(kind)
    run.optimizer.step_in_backward()
    assert run.train(4) == Run(kind).train(4) and run.weight.grad is None


@pytest.mark.parametrize("kind", [x for x in KINDS if x != "LBFGS"])
def test_steps_too_small_for_16_bits_add_up(kind):
    moves = []
    for dtype in (eb.float32, eb.bfloat16):
        weight = nn.Parameter(eb.ones(1, 1, dtype=dtype))
        rate = {"Adadelta": 0.1, "Adagrad": 2e-3}.get(kind, 5e-4)
        extra = {"step_sizes": (0, rate)} if kind == "Rprop" else {}
        optimizer = getattr(optim, kind)([weight], lr=rate, **extra)
        weight.grad = eb.ones_like(weight)
        for _ in range(200):
            optimizer.step()
        moves.append(1 - weight.item())
    assert moves[0] > 0.01 and moves[1] == pytest.approx(moves[0], abs=2**-8)


def capture(run):
    def step(x):
        run.optimizer.zero_grad()
        (loss := (run.weight**4 * x).sum()).backward()
        run.optimizer.step()
        return loss

    return eb.program.capture(step, eb.ones(1))


@pytest.mark.parametrize("kind", [*FUSED, "Muon", "Rprop"])
def test_a_captured_step_goes_on_as_an_eager_one(kind):
    run = Run(kind)
    run.train(1)
    program = capture(run)
    for _ in range(3):
        program(eb.ones(1))
    assert run.train(3) == pytest.approx(KINDS[kind][1], abs=1e-5)


def test_a_step_that_a_program_cannot_repeat_is_refused():
    (run := Run("Adafactor")).train(1)
    with pytest.raises(RuntimeError, match="works out its rates in Python"):
        capture(run)
    (run := Run("NAdam")).train(1)
    run.optimizer.param_groups[0]["betas"] = (0.5, 0.9)
    with pytest.raises(RuntimeError, match="betas or momentum_decay changed"):
        capture(run)(eb.ones(1))


@pytest.mark.parametrize("done", [0, 2])
@pytest.mark.parametrize("kind", FUSED)
def test_a_checkpoint_passes_to_lua_and_back(root, tmp_path, kind, done):
    (run := Run(kind)).train(done)
    run.model = nn.Linear(2, 2, bias=False)
    run.model.weight = run.weight
    io.save_checkpoint(tmp_path / "run", run.model, run.optimizer)
    script = f"""
        local ebb = require "ebbgrad"
        local run = {{model = ebb.nn.Linear(2, 2, {{bias = false}})}}
        run.optimizer = ebb.optim.{"AMSGrad" if kind == "Adam" else kind}(run.model:parameters())
        ebb.load_checkpoint("run", run)
        for _ = 1, 3 do
            run.optimizer:zero_grad()
            ebb.sum(run.model.weight ^ 4):backward()
            run.optimizer:step()
        end
        ebb.save_checkpoint("run", run)
    """
    environment = {**os.environ, "LUA_CPATH_5_4": f"{root}/build/hosts/lua/?.so"}
    subprocess.run(["lua5.4", "-e", script], cwd=tmp_path, env=environment, check=True)
    io.load_checkpoint(tmp_path / "run", run.model, run.optimizer)
    assert run.train(5 - done) == pytest.approx(KINDS[kind][1], abs=1e-5)


@pytest.mark.parametrize("other", [optim.Adam, optim.Adamax, optim.RAdam])
def test_a_relatives_checkpoint_is_refused(tmp_path, other):
    run = Run("Adam")
    io.save_checkpoint(tmp_path / "run", optimizer=run.optimizer)
    with pytest.raises(RuntimeError, match="another kind: amsgrad_update, not"):
        io.load_checkpoint(tmp_path / "run", optimizer=other([run.weight]))


def test_a_subclass_may_keep_anything_under_a_common_name(tmp_path):
    weight = nn.Parameter(eb.ones(2))
    saved, loaded = (optim.Optimizer([weight], {}) for _ in range(2))
    saved.state[weight]["sum"] = eb.arange(3)
    io.save_checkpoint(tmp_path / "run", optimizer=saved)
    io.load_checkpoint(tmp_path / "run", optimizer=loaded)
    assert loaded.state[weight]["sum"].tolist() == [0, 1, 2]


def test_each_group_chooses_amsgrad_and_may_have_a_tensor_rate():
    a, b = Run("Adam"), Run("Adam", amsgrad=False)
    groups = [{"params": [("a", a.weight)], "amsgrad": True}, {"params": [("b", b.weight)]}]
    optimizer = optim.Adam(groups, eb.tensor(0.1), (0.5, 0.5), fused=True, foreach=False)
    for _ in range(8):
        a.loss(), b.loss()
        optimizer.step()
    assert a.train(0) == pytest.approx(KINDS["Adam"][1], abs=1e-5)
    assert b.train(0) == pytest.approx(Run("Adam", amsgrad=False).train(8), abs=1e-5)
    assert [x["param_names"] for x in optimizer.state_dict()["param_groups"]] == [["a"], ["b"]]


def test_a_pickle_that_lacks_settings_goes_on():
    run = Run("Adam")
    for group in (run.optimizer.defaults, *run.optimizer.param_groups):
        del group["maximize"], group["foreach"], group["capturable"]
    copied = pickle.loads(pickle.dumps(run))
    assert copied.optimizer.state_dict() == Run("Adam").optimizer.state_dict()
    assert copied.train(2) == Run("Adam").train(2)


@pytest.mark.parametrize(
    ("error", "cause", "make"),
    [
        (NotImplementedError, "differentiable", lambda x: optim.SGD(x, differentiable=True)),
        (ValueError, "one element", lambda x: optim.NAdam(x, eb.ones(2))),
        (ValueError, "rho", lambda x: optim.Adadelta(x, rho=2)),
        (ValueError, "d must be at least 1", lambda x: optim.Adafactor(x, d=0.5)),
        (ValueError, "only matrices", optim.Muon),
        (ValueError, "line_search_fn", lambda x: optim.LBFGS(x, line_search_fn="weak")),
        (ValueError, "lacks lr", lambda x: optim.Optimizer(x, {"lr": required})),
        (ValueError, "no momentum", lambda x: schedules.OneCycleLR(optim.Adagrad(x), 1, 5)),
        (ValueError, "total_steps", lambda x: schedules.OneCycleLR(optim.SGD(x), 1, epochs=5)),
    ],
)
def test_a_wrong_setting_is_named(error, cause, make):
    with pytest.raises(error, match=cause):
        make([nn.Parameter(eb.ones(2))])


def test_the_wolfe_search_follows_rosenbrocks_valley():
    x = nn.Parameter(eb.tensor([-1.2, 1], dtype=eb.float64))
    optimizer = optim.LBFGS([x], max_iter=100, line_search_fn="strong_wolfe")

    def loss():
        optimizer.zero_grad()
        (value := 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2).backward()
        return value

    assert optimizer.step(loss).item() == pytest.approx(24.2)
    assert x.tolist() == pytest.approx([1, 1], abs=1e-4) and optimizer.state[x]["func_evals"] < 60


def test_step_hooks_run_once_through_subclasses_and_wrappers():
    class Inner(optim.SGD):
        def step(self, closure=None):
            return super().step(closure)

    class Wrapper(optim.Optimizer):
        def __init__(self):
            pass

        def step(self):
            return inner.step()

    inner, calls = Inner([nn.Parameter(eb.ones(1))]), []
    inner.register_step_pre_hook(lambda _, args, kwargs: (args, {"closure": lambda: 5}))
    with (
        register_optimizer_step_post_hook(lambda *_: calls.append("every")),
        inner.register_step_post_hook(lambda *_: calls.append("own")),
    ):
        assert Wrapper().step() == 5
    assert inner.step() == 5 and calls == ["own", "every"] and copy.deepcopy(inner).step() is None


def test_state_dict_hooks_run_in_checkpoints_too(tmp_path):
    optimizer, calls = Run("SGD").optimizer, []
    optimizer.register_state_dict_pre_hook(lambda _: calls.append("second"))
    optimizer.register_state_dict_pre_hook(lambda _: calls.append("first"), prepend=True)
    optimizer.register_state_dict_post_hook(lambda _, state: {**state, "note": "kept"})
    optimizer.register_load_state_dict_pre_hook(lambda _, state: calls.append(state.pop("note")))
    optimizer.register_load_state_dict_post_hook(lambda _: calls.append("loaded"))
    io.save_checkpoint(tmp_path / "run", optimizer=optimizer)
    io.load_checkpoint(tmp_path / "run", optimizer=optimizer)
    assert calls == ["first", "second", "kept", "loaded"]


def test_pytorchs_module_paths_import():
    for name in KINDS:
        module = importlib.import_module(f"ebbgrad.optim.{name.lower()}")
        assert getattr(module, name) is getattr(optim, name)


HALF = math.sqrt(0.5)
SCHEDULES = {
    "MultiStepLR": ({"milestones": [1, 3, 3], "gamma": 0.5}, [1, 0.5, 0.5, 0.125, 0.125, 0.125]),
    "MultiplicativeLR": ({"lr_lambda": lambda n: 1 / n}, [1, 1, 1 / 2, 1 / 6, 1 / 24, 1 / 120]),
    "PolynomialLR": ({"total_iters": 4, "power": 2}, [1, 9 / 16, 1 / 4, 1 / 16, 0, 0]),
    "CosineAnnealingWarmRestarts": (
        {"T_0": 2, "T_mult": 2},
        [1, 0.5, 1, 0.5 + HALF / 2, 0.5, 0.5 - HALF / 2],
    ),
    "CyclicLR": (
        {"base_lr": 1, "max_lr": 3, "step_size_up": 1, "mode": "triangular2"},
        [1, 3, 1, 2, 1, 1.5],
    ),
    "OneCycleLR": (
        {"max_lr": 4, "total_steps": 6, "pct_start": 0.5, "div_factor": 2, "final_div_factor": 2},
        [2, 3, 4, 3.25, 1.75, 1],
    ),
    "ReduceLROnPlateau": (
        {"patience": 0, "cooldown": 1, "min_lr": 0.05},
        [1, 1, 0.1, 0.1, 0.05, 0.05],
    ),
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_schedule_gives_its_rates_though_it_is_resumed_at_each(tmp_path, name):
    (settings, expected), rates = SCHEDULES[name], []
    for epoch in range(len(expected)):
        optimizer = optim.Adam([nn.Parameter(eb.ones(1))], lr=1)
        scheduler = getattr(schedules, name)(optimizer, **settings)
        if epoch:
            io.load_checkpoint(tmp_path / "run", optimizer=optimizer, scheduler=scheduler)
            scheduler.load_state_dict(eb.load(tmp_path / "scheduler.pt"))
            scheduler.step(*[7.0] * (name == "ReduceLROnPlateau"))
        assert scheduler.get_last_lr() == [optimizer.param_groups[0]["lr"]]
        rates += scheduler.get_last_lr()
        io.save_checkpoint(tmp_path / "run", optimizer=optimizer, scheduler=scheduler)
        eb.save(scheduler.state_dict(), tmp_path / "scheduler.pt")
    assert rates == pytest.approx(expected)


def test_a_cycle_moves_the_momentum_against_the_rate():
    optimizer, betas = optim.Adam([nn.Parameter(eb.ones(1))]), []
    scheduler = schedules.OneCycleLR(optimizer, **SCHEDULES["OneCycleLR"][0])
    for _ in range(6):
        betas.append(optimizer.param_groups[0]["betas"][0])
        scheduler.step()
    assert betas == pytest.approx([0.95, 0.9, 0.85, 0.875, 0.925, 0.95])
    with pytest.raises(ValueError, match="past the cycle's end"):
        scheduler.step()


def test_a_schedule_may_jump_to_an_epoch():
    scheduler = schedules.MultiStepLR(optim.SGD([eb.ones(1)], lr=1), [1, 3, 3], 0.5)
    scheduler.step(4)
    assert scheduler.get_last_lr() == [0.125]
    assert scheduler.state_dict()["milestones"] == collections.Counter([1, 3, 3])
    scheduler = schedules.CosineAnnealingWarmRestarts(optim.SGD([eb.ones(1)], lr=1), 1, 3)
    scheduler.step(2.5)
    assert scheduler.get_last_lr() == pytest.approx([0.5])
