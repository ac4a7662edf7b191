"""Lazily loaded tensors: when they are read, and what happens to them and to their files."""

import copy
import json
import mmap
import os
import random

import pytest
from measuring import HEADERS, MEBIBYTE, evict_all, peak_of, room_for, stat

import ebbgrad
from ebbgrad import io, nn
from ebbgrad.nn import functional as F


@pytest.fixture
def path(tmp_path):
    io.save_safetensors({"w": make_weight(), "small": ebbgrad.arange(3)}, tmp_path / "weights")
    return tmp_path / "weights"


def make_weight():
    return ebbgrad.arange(512.0 * 512).view(512, 512)


def test_a_tensor_is_read_when_it_is_used_and_again_after_eviction(path):
    read, reread, live = stat("read_bytes"), stat("reread_bytes"), stat("live_bytes")
    w = io.load_safetensors(path, lazy=True)["w"]
    view = w.t()[3:]
    assert stat("read_bytes") == read and stat("live_bytes") < live + HEADERS
    assert (stat("file_backed_bytes"), stat("resident_file_bytes")) == (MEBIBYTE, 0)
    for _ in range(2):
        assert ebbgrad.equal(w, make_weight())
    assert (stat("read_bytes") - read, stat("resident_file_bytes")) == (MEBIBYTE, MEBIBYTE)
    evict_all()
    assert stat("live_bytes") < live + HEADERS
    assert ebbgrad.equal(view, make_weight().t()[3:])
    assert stat("reread_bytes") - reread == MEBIBYTE
    assert "read again" in ebbgrad.memory.report()


def test_shards_are_lazy_too(tmp_path):
    for name in "ab":
        io.save_safetensors({name: make_weight() + ord(name)}, tmp_path / name)
    (tmp_path / "index.json").write_text(json.dumps({"weight_map": {"a": "a", "b": "b"}}))
    peak, tensors = peak_of(lambda: io.load_safetensors(tmp_path / "index.json", lazy=True))
    assert peak < HEADERS
    assert ebbgrad.equal(tensors["b"], make_weight() + ord("b"))
    os.truncate(tmp_path / "a", 200)
    with pytest.raises(OSError, match="/a: it was cut"):
        tensors["a"].sum()


def cut(path):
    os.truncate(path, 5000)


def rewrite(path):
    with path.open("r+b") as file:
        file.seek(5000)
        file.write(b"other")


def rewrite_and_put_the_time_back(path):
    status = path.stat()
    rewrite(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def rewrite_through_a_mapping(path):
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[5000:5005] = b"other"


def rewrite_and_rename(path):
    rewrite_and_put_the_time_back(path)
    path.rename(path.with_name("elsewhere"))


@pytest.mark.parametrize("was_read", [False, True])
@pytest.mark.parametrize(
    "harm",
    [cut, rewrite, rewrite_and_put_the_time_back, rewrite_through_a_mapping, rewrite_and_rename],
)
def test_a_file_that_changes_in_place_gives_an_error_with_its_name(path, harm, was_read):
    w = io.load_safetensors(path, lazy=True)["w"]
    if was_read:
        w.sum()
    harm(path)
    if was_read:
        assert ebbgrad.equal(w, make_weight())
        evict_all()
    for use in w.sum, w.tolist, w.numpy, w.clone().sum, lambda: w.add_(1):
        with pytest.raises(OSError, match=f"{path}: it was cut or changed"):
            use()
    with room_for(MEBIBYTE // 2), pytest.raises(OSError, match=str(path)):
        F.embedding(ebbgrad.tensor([2]), w)


def test_a_change_that_leaves_no_trace_in_the_status_is_found_by_the_checksum(path):
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[5000] = mapping[5000]  # a page that is already dirty is not stamped again
        w = io.load_safetensors(path, lazy=True)["w"]
        w.sum()
        evict_all()
        mapping[5000] ^= 1
        with pytest.raises(OSError, match="changed in place"):
            w.sum()


def test_a_backward_that_cannot_read_its_weight_fails(path):
    x = ebbgrad.ones(8, 512, requires_grad=True)
    loss = F.linear(x, io.load_safetensors(path, lazy=True)["w"]).sum()
    evict_all()
    cut(path)
    with pytest.raises(OSError, match=str(path)):
        loss.backward()
    assert x.grad is None


@pytest.mark.parametrize(
    "change",
    [
        lambda path, tensors: path.unlink(),
        lambda path, tensors: path.rename(path.with_name("elsewhere")),
        lambda path, tensors: path.rename(path.with_name("elsewhere")).rename(path),
        lambda path, tensors: path.chmod(0),
        lambda path, tensors: os.link(path, path.with_name("link")),
        lambda path, tensors: io.save_safetensors({"w": ebbgrad.zeros(3)}, path),
        lambda path, tensors: io.save_safetensors(tensors, path),
    ],
    ids=["deleted", "renamed", "and back", "chmod", "linked", "replaced", "saved over by itself"],
)
def test_a_file_that_keeps_its_bytes_goes_on_working(path, change):
    tensors = io.load_safetensors(path, lazy=True)
    change(path, tensors)
    for _ in range(2):
        evict_all()
        assert ebbgrad.equal(tensors["w"], make_weight())


def write_through_numpy(w):
    w.numpy()[0] += 1


@pytest.mark.parametrize("write", [lambda w: w[0].add_(1), write_through_numpy])
def test_a_write_stays_and_never_reaches_the_file(path, write):
    before, w = path.read_bytes(), io.load_safetensors(path, lazy=True)["w"]
    write(w)
    evict_all()
    assert not w.is_file_backed
    assert (w - make_weight()).sum().item() == 512
    assert path.read_bytes() == before


def test_the_descriptor_goes_with_the_last_tensor(path):
    before = len(os.listdir("/proc/self/fd"))
    tensors = io.load_safetensors(path, lazy=True)
    assert len(os.listdir("/proc/self/fd")) <= before + 2
    del tensors
    assert len(os.listdir("/proc/self/fd")) == before


def test_an_embedding_reads_only_its_rows(tmp_path):
    table, ids = ebbgrad.randn(20_000, 256).bfloat16(), ebbgrad.tensor([[19_999, 0], [777, 0]])
    io.save_safetensors({"w": table, "q": ebbgrad.quantize(table, "q8_0")}, tmp_path / "table")
    lazy, before = io.load_safetensors(tmp_path / "table", lazy=True), stat("read_bytes")
    assert ebbgrad.equal(F.embedding(ids, lazy["w"]), table[ids])
    expected = ebbgrad.dequantize(ebbgrad.quantize(table[ids], "q8_0"), "q8_0")
    assert ebbgrad.equal(ebbgrad.quantized_embedding(ids, lazy["q"], "q8_0"), expected)
    assert stat("read_bytes") - before < MEBIBYTE


def test_saving_needs_room_for_one_tensor_at_most(tmp_path):
    io.save_safetensors({str(n): make_weight() + n for n in range(8)}, tmp_path / "first")
    with room_for(2 * MEBIBYTE):
        io.save_safetensors(io.load_safetensors(tmp_path / "first", lazy=True), tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def multiply(x, weight, kind, how):
    if kind in ("q8_0", "q4_0"):
        y = ebbgrad.quantized_linear(x, weight, x[0, :1].expand(len(weight)).detach(), kind)
    elif how == "loss":
        y = F.linear_cross_entropy(x, weight, ebbgrad.arange(len(x)) * 7)
    else:
        y = F.linear(x, weight, x[0, :1].expand(len(weight))) if how == "linear" else x @ weight.t()
    return y.detach(), ebbgrad.autograd.grad(y, x, y.detach())[0]


@pytest.mark.parametrize("seed", range(40))
def test_a_weight_that_is_larger_than_the_budget_gives_the_same_bits(tmp_path, seed):
    draw = random.Random(seed)
    kind = ("bfloat16", "float16", "q8_0", "q4_0", "float32")[seed % 5]
    rows, how = draw.choice((1, 3, 9, 40)), draw.choice(("linear", "matmul", "loss"))
    is_large = kind == "float32" and rows > 4
    size = (70 if is_large else 9 * ebbgrad.get_num_threads()) * MEBIBYTE
    inputs = 32 * draw.randint(16, 100)
    weight = ebbgrad.randn(size // {"float32": 4}.get(kind, 2) // inputs + 1, inputs) / 30
    weight = ebbgrad.quantize(weight, kind) if kind[0] == "q" else weight.to(getattr(ebbgrad, kind))
    x = ebbgrad.randn(rows, inputs, dtype=draw.choice((ebbgrad.float32, ebbgrad.bfloat16)))
    expected = multiply(x.requires_grad_(), weight, kind, how)
    io.save_safetensors({"w": weight}, tmp_path / "w")
    weight, streamed = io.load_safetensors(tmp_path / "w", lazy=True)["w"], 0
    for room in size * 2 // 3, size * 4, size * 3 // 4:
        with room_for(room - stat("resident_file_bytes")):
            actual = multiply(x, weight, kind, how)
            streamed += stat("resident_file_bytes") == 0
        assert all(map(ebbgrad.equal, actual, expected))
    assert streamed or kind[0] == "q"


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.down = nn.RMSNorm(256), nn.Linear(256, 768), nn.Linear(768, 256)

    def forward(self, x):
        return x + self.down(F.silu(self.up(self.norm(x))))


def build_model():
    return nn.Sequential(nn.Embedding(2000, 256), *(Block() for _ in range(8)))


def tune(model, budget):
    ebbgrad.manual_seed(1)
    nn.add_lora(model.requires_grad_(False), ["up", "down"], rank=2)
    optimizer = ebbgrad.optim.AdamW([x for x in model.parameters() if x.requires_grad], 1e-2)
    ids, losses = ebbgrad.randint(2000, (40,)), []
    with room_for(budget):
        for _ in range(3):
            loss = model(ids).float().square().mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.item())
    return losses


@pytest.mark.parametrize("dtype", [ebbgrad.float32, ebbgrad.bfloat16], ids=str)
@pytest.mark.parametrize("mode", ["keep", "flags", "lean"])
def test_lora_on_weights_that_do_not_fit_gives_the_resident_losses(tmp_path, dtype, mode):
    io.save_weights(build_model().bfloat16(), tmp_path / "model")
    results = []
    for budget in 1000, 4, 5, 7:
        with ebbgrad.device("meta"):
            model = build_model().to(dtype)
        io.load_weights(model, tmp_path / "model", lazy=budget < 1000)
        before = stat("reread_bytes")
        with ebbgrad.memory.mode(mode):
            results.append(tune(model, budget * MEBIBYTE))
        assert stat("reread_bytes") > before or budget > 5
    assert results[1:] == results[:1] * 3
    assert results[0][-1] < results[0][0]


def test_lazy_weights_can_be_trained_copied_and_captured(tmp_path):
    resident, lazy, x = Block(), Block(), ebbgrad.randn(4, 256)
    io.save_weights(resident, tmp_path / "block")
    before = stat("live_bytes")
    io.load_weights(lazy, tmp_path / "block", lazy=True)
    assert stat("live_bytes") < before - MEBIBYTE
    for function in copy.deepcopy(lazy), ebbgrad.program.capture(lazy, x):
        evict_all()
        assert ebbgrad.equal(function(x), resident(x))
    for model in resident, lazy:
        model(x).sum().backward()
        evict_all()
        ebbgrad.optim.Adam(model.parameters()).step()
    evict_all()
    assert all(map(ebbgrad.equal, resident.parameters(), lazy.parameters()))


def test_a_lazy_load_is_a_write_that_backward_notices(tmp_path):
    model = nn.Linear(200, 200)
    io.save_weights(nn.Linear(200, 200), tmp_path / "other")
    loss = model(ebbgrad.ones(200, requires_grad=True)).sum()
    io.load_weights(model, tmp_path / "other", lazy=True)
    with pytest.raises(RuntimeError, match=r"in.place"):
        loss.backward()


def test_a_run_on_lazy_weights_resumes_under_its_budget(tmp_path):
    io.save_weights(build_model(), tmp_path / "model")
    model, ids = build_model().requires_grad_(False), ebbgrad.arange(9)
    io.load_weights(model, tmp_path / "model", lazy=True)
    nn.add_lora(model, "up")
    with room_for(3 * MEBIBYTE), ebbgrad.no_grad():
        expected = model(ids)
        io.save_checkpoint(tmp_path / "run", model)
        model[1].up.lora_B.weight.add_(1)
        io.load_checkpoint(tmp_path / "run", model)
        assert ebbgrad.equal(model(ids), expected)


class Overriding(nn.Sequential):
    def _load_from_state_dict(self, *arguments):
        super()._load_from_state_dict(*arguments)


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_copies_casts_and_overrides_read_nothing(tmp_path, device):
    saved = Overriding(nn.Linear(300, 300)).bfloat16()
    io.save_weights(saved, tmp_path / "model")
    model, before = Overriding(nn.Linear(300, 300, device=device)), stat("read_bytes")
    io.load_weights(model, tmp_path / "model", lazy=True)
    other = copy.deepcopy(model).half()
    assert stat("read_bytes") == before and other[0].weight.is_file_backed
    assert ebbgrad.equal(other[0].weight, saved[0].weight.half())
    assert ebbgrad.equal(other.float()[0].weight, saved[0].weight.half().float())
    other[0].weight.data.zero_()
    assert ebbgrad.equal(model[0].weight, saved[0].weight.float())
