import copy
import json
import re

import pytest

import ebbgrad as torch
from ebbgrad import memory, nn, optim
from ebbgrad.nn import functional as F

MEBIBYTE = 1 << 20


def live():
    return memory.stats()["live_bytes"]


def deep_model():
    torch.manual_seed(1)
    blocks = [
        [nn.Linear(32, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(0.1)] for _ in range(12)
    ]
    return nn.Sequential(*[layer for block in blocks for layer in block])


def step(model, optimizer, x):
    optimizer.zero_grad()
    model(x).square().mean().backward()
    optimizer.step()


def assert_same_state(first, second):
    for (name, a), b in zip(first.state_dict().items(), second.state_dict().values(), strict=True):
        assert torch.equal(a, b), name


def test_a_budget_changes_no_weight_or_statistic():
    x = torch.randn(8192, 32)
    models, peaks = [], []
    for mode, room in (("flags", None), ("lean", None), ("lean", 7 * MEBIBYTE)):
        model = deep_model()
        optimizer = optim.Adam(model.parameters())
        base = live()
        memory.reset_peak()
        with memory.mode(mode), memory.budget(room and base + room):
            step(model, optimizer, x)
            step(model, optimizer, x)
        models.append(model)
        peaks.append(memory.stats()["peak_bytes"] - base)
        del optimizer
    assert peaks[2] <= 7 * MEBIBYTE < peaks[1] < 0.7 * peaks[0]
    assert_same_state(models[0], models[1])
    assert_same_state(models[0], models[2])


def test_a_budget_that_is_exceeded_raises_and_the_next_step_works():
    x, model = torch.randn(8192, 32), deep_model()
    optimizer = optim.SGD(model.parameters(), lr=0.1)
    before = [p.detach().clone() for p in model.parameters()]
    message = r"1048576 bytes were needed.* by parameters"
    with pytest.raises(MemoryError, match=message), memory.budget(live() + MEBIBYTE // 2):
        step(model, optimizer, x)
    assert all(map(torch.equal, before, model.parameters()))
    step(model, optimizer, x)
    assert not torch.equal(before[0], model[0].weight)


@pytest.mark.parametrize("size", [0, -1, "", "12X", 1.5, True])
def test_a_budget_must_be_a_size(size):
    with pytest.raises((ValueError, TypeError)), memory.budget(size):
        pass


def test_an_evicted_tensor_reaches_numpy_and_stays_there():
    x = torch.ones(512, 512)
    with memory.budget(live() + 5 * MEBIBYTE // 2):
        tensors = [x * number for number in range(6)]
        array = tensors[1].numpy()
        assert [tensor.sum().item() / x.numel() for tensor in tensors] == list(range(6))
        array += 1
        assert [tensor.max().item() for tensor in tensors] == [0, 2, 2, 3, 4, 5]


def small_graph():
    x = torch.randn(512, 512, requires_grad=True)
    frozen, trained = torch.randn(512, 512), torch.randn(512, 512, requires_grad=True)
    h = F.linear(F.linear(x, frozen).relu(), frozen)
    return F.linear(F.gelu(h), trained).sum()


def report_rows():
    table = memory.report().partition("by op:\n")[2].partition("\n\n")[0]
    header, *rows = (re.split(r"  +", line.strip()) for line in table.splitlines())
    return {row[-1]: dict(zip(header, row, strict=True)) for row in rows}


def test_the_report_says_what_became_of_each_slot():
    loss = small_graph()
    total, *holders = map(int, re.findall(r"\((\d+) bytes\)", memory.report()))
    assert total == sum(holders) == live()
    assert holders == sorted(holders, reverse=True)
    rows = report_rows()
    assert [row["packed"] for name, row in rows.items() if "relu" in name] == ["32.0 KiB"]
    assert rows["gelu.x"]["held"] == "1.0 MiB"
    assert rows["linear.x"]["nodes"] == "3"
    assert rows["linear.x"]["dropped"] == "1.0 MiB"
    assert rows["linear.x"]["released"] == "2.0 MiB"
    assert rows["linear.weight"]["held"] == "2.0 MiB"  # one of them serves two nodes
    assert "sum.x" not in rows and "rebuilt" not in rows["all"]
    loss.backward()
    assert "Saved for backward" not in memory.report()


def test_the_graph_has_each_slots_flags_and_bytes():
    text = memory.graph(small_graph())
    nodes = re.findall(r'^  (n\d+) \[label="(\w+)', text, re.MULTILINE)
    assert sorted(name for _, name in nodes) == [
        "gelu",
        "leaf",
        "leaf",
        "linear",
        "linear",
        "linear",
        "relu",
        "sum",
    ]
    edges = re.findall(r"(n\d+) -> (n\d+)", text)
    assert len(edges) == 7
    assert {end for edge in edges for end in edge} == {node for node, _ in nodes}
    assert "x: float32 [512, 512], released 1048576 bytes, no_need_buffer" in text
    assert "bias: absent, dispensable" in text


def test_a_trace_has_ops_rebuilds_and_the_peak(tmp_path):
    memory.reset_peak()
    with memory.trace(tmp_path / "trace.json"):
        small_graph().backward()
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    spans = {event["name"]: event["dur"] for event in events if event["ph"] == "X"}
    assert min(spans["linear"], spans["backward of relu"], spans["rebuild gelu"]) > 0
    track = [(event["ts"], event["args"]["bytes"]) for event in events if event["ph"] == "C"]
    assert track == sorted(track, key=lambda sample: sample[0])
    assert max(size for _, size in track) == memory.stats()["peak_bytes"]


def test_a_trace_that_cannot_be_saved_raises_and_ends(tmp_path):
    with pytest.raises(OSError, match="missing"), memory.trace(tmp_path / "missing" / "trace.json"):
        pass
    outer, inner = memory.trace(tmp_path / "outer.json"), memory.trace(tmp_path / "inner.json")
    with outer, pytest.raises(ValueError, match="open already"), inner:
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["outer.json"]


@pytest.mark.parametrize("make", [lambda p: optim.SGD(p, 0.1, momentum=0.9), optim.AdamW])
def test_stepping_in_backward_is_the_ordinary_step(make):
    x, models = torch.randn(16, 32), []
    for early in (False, True):
        models.append(deep_model())
        optimizer = make(models[-1].parameters())
        optimizer.step_in_backward(early)
        schedule = optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
        for _ in range(3):
            step(models[-1], optimizer, x)
            schedule.step()
        assert all((p.grad is None) == early for p in models[-1].parameters())
    assert_same_state(*models)


def test_stepping_in_backward_refuses_what_needs_all_gradients():
    x, model = torch.randn(4, 3), nn.Linear(3, 2)
    optimizer = optim.SGD(model.parameters(), 0.1)
    optimizer.step_in_backward()
    model(x).sum().backward()
    with pytest.raises(RuntimeError, match="backward"):
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    with pytest.raises(RuntimeError, match="cannot accumulate"):
        model(x).sum().backward()
    optimizer.zero_grad()
    twin = copy.deepcopy(model)
    del optimizer
    for each in (model, twin):
        each(x).sum().backward()
        assert each.bias.grad.tolist() == [4, 4]


def test_a_hook_that_would_come_after_the_step_is_refused():
    weight = torch.ones(1, requires_grad=True)
    weight.register_post_accumulate_grad_hook(lambda p: p.grad.clamp_(max=0.25) and None)
    optimizer = optim.SGD([weight], 1)
    optimizer.step_in_backward()
    with pytest.raises(RuntimeError, match="add the hook first"):
        weight.register_post_accumulate_grad_hook(print)
    (weight * 5).backward()
    assert weight.item() == 0.75


@pytest.mark.parametrize("weight", [None, 30.0])
def test_a_mean_of_16_bit_losses_does_not_overflow(weight):
    x, w, target = (
        torch.ones(20000, 1).half(),
        torch.zeros(100, 1).half(),
        torch.zeros(20000).long(),
    )
    weight = weight and torch.full((100,), weight).half()
    for loss in (
        F.linear_cross_entropy(x, w, target, weight=weight),
        F.cross_entropy(F.linear(x, w), target, weight),
        F.nll_loss(F.linear(x, w).log_softmax(1), target, weight),
    ):
        assert loss.dtype is torch.float16 and loss.item() == pytest.approx(4.605, abs=0.01)


def test_a_budget_evicts_the_small_tensors_of_a_loop():
    layer, h = nn.Linear(64, 64), torch.ones(48, 64)
    with memory.budget(live() + 4 * MEBIBYTE):
        for _ in range(500):
            h = layer(h).tanh()
        h.sum().backward()
    assert layer.bias.grad.abs().sum() > 0


READERS = [torch.norm, torch.nansum, torch.histc, lambda x: x.detach().cummax(0)[0]]


@pytest.mark.parametrize("read", READERS)
def test_an_op_that_reads_a_tensor_leaves_it_evictable(read):
    def gradient():
        x = leaf = torch.linspace(-1, 1, 65536).requires_grad_()
        for _ in range(24):
            x = x.tanh()
            read(x)
        x.sum().backward()
        return leaf.grad

    expected = gradient()
    with memory.budget(live() + 4 * MEBIBYTE):  # 6 MiB are saved
        assert torch.equal(gradient(), expected)


@pytest.mark.parametrize("read", READERS)
def test_an_op_that_reads_a_weight_leaves_it_in_its_file(read, tmp_path):
    torch.io.save_safetensors({"w": torch.randn(256, 256)}, tmp_path / "w.safetensors")
    weight = torch.io.load_safetensors(tmp_path / "w.safetensors", lazy=True)["w"]
    read(weight)
    assert weight.is_file_backed
