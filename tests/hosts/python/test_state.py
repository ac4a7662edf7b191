"""Saving and loading what a subclass adds; tied weights; and changes that are whole or nothing."""

import itertools
import json
import os
import sys
import zipfile

import numpy as np
import pytest
import safetensors.numpy

import ebbgrad as eb
from ebbgrad import io, nn, optim
from ebbgrad.utils.data import DataLoader


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


class Counting(nn.Linear):
    count = None

    def get_extra_state(self):
        return self.count

    def set_extra_state(self, state):
        self.count = state


class Renaming(nn.Linear):
    def _load_from_state_dict(self, state, prefix, *rest):
        state[prefix + "weight"] = state.pop(prefix + "weight") * 2
        super()._load_from_state_dict(state, prefix, *rest)


@pytest.mark.parametrize("count", [{"steps": 3}, "tensor"])
def test_extra_state_passes_through_a_checkpoint(path, count):
    saved, loaded = (nn.Sequential(Counting(2, 2)) for _ in range(2))
    saved[0].count = eb.arange(3) if count == "tensor" else count
    io.save_checkpoint(path, saved)
    io.load_checkpoint(path, loaded)
    assert repr(loaded.state_dict()) == repr(saved.state_dict())
    io.save_weights(nn.Sequential(nn.Linear(2, 2)), path)
    with pytest.warns(UserWarning, match=r"no 0\._extra_state"):
        assert io.load_weights(loaded, path).missing_keys == ["0._extra_state"]


def test_an_optimizers_state_follows_its_parameters_into_another_order(path):
    def build(names):
        model = nn.ParameterDict([(name, eb.zeros(1)) for name in names])
        return model, optim.SGD(model.parameters(), momentum=0.9)

    (saved, first), (loaded, second) = build("za"), build("az")
    (saved["z"] * 2 + saved["a"] * 3).backward()
    first.step()
    io.save_checkpoint(path, saved, first)
    io.load_checkpoint(path, loaded, second)
    assert [second.state[loaded[name]]["momentum_buffer"].item() for name in "za"] == [2, 3]


def test_a_file_loads_through_an_override(path):
    saved, loaded = nn.Sequential(nn.Linear(2, 2)), nn.Sequential(Renaming(2, 2))
    io.save_weights(saved, path)
    assert io.load_weights(loaded, path) == ([], [])
    assert eb.equal(loaded[0].weight, saved[0].weight * 2)


def test_a_failed_load_undoes_what_overrides_did():
    model = nn.Sequential(nn.Linear(2, 2), Renaming(2, 2), Counting(2, 2), nn.Linear(2, 2))
    before = repr(model.state_dict())
    state = {k: 5 if x is None else x + 1 for k, x in model.state_dict().items()}
    with pytest.raises(RuntimeError, match=r"size mismatch for 3\.bias"):
        model.load_state_dict({**state, "3.bias": eb.ones(9)})
    assert repr(model.state_dict()) == before


def test_a_protocol_that_is_never_called_is_refused():
    with pytest.raises(NotImplementedError, match="Own defines __torch_dispatch__"):
        type("Own", (nn.Parameter,), {"__torch_dispatch__": classmethod(lambda *_: None)})


def test_an_override_of_call_impl_is_called():
    class Own(nn.Identity):
        def _call_impl(self, x):
            return super()._call_impl(x) + 1

    assert nn.Sequential(nn.ReLU(), Own())(eb.ones(1)).item() == 2


def test_an_optimizer_from_before_an_assigning_load_says_so():
    model = nn.Linear(1, 1)
    optimizer = optim.SGD(model.parameters())
    model.load_state_dict(nn.Linear(1, 1).state_dict(), assign=True)
    model(eb.ones(1)).backward()
    with pytest.raises(RuntimeError, match="make the optimizer after"):
        optimizer.step()


def test_what_an_optimizer_adds_passes_through_a_checkpoint(path):
    class Own(optim.SGD):
        count = 0

        def state_dict(self):
            return {**super().state_dict(), "count": self.count}

        def load_state_dict(self, state):
            self.count = state["count"]
            super().load_state_dict(state)

    saved, loaded = (Own([nn.Parameter(eb.ones(1))]) for _ in range(2))
    saved.count, saved.state["shared"] = 7, [1, 2]
    io.save_checkpoint(path, optimizer=saved)
    io.load_checkpoint(path, optimizer=loaded)
    assert (loaded.count, loaded.state["shared"]) == (7, [1, 2])


def tied():
    model = nn.Sequential(nn.Embedding(3, 2), nn.Linear(2, 3, bias=False))
    model[1].weight = model[0].weight
    return model


def test_two_different_copies_do_not_load_into_one_tied_tensor(path):
    model, state = tied(), {"0.weight": eb.ones(3, 2), "1.weight": eb.zeros(3, 2)}
    before = model[0].weight.tolist()
    io.save_safetensors(state, path)
    for load in (lambda: model.load_state_dict(state), lambda: io.load_weights(model, path)):
        with pytest.raises(RuntimeError, match=r"0\.weight.*1\.weight.*tied"):
            load()
    assert model[0].weight.tolist() == before
    io.save_safetensors(dict.fromkeys(state, eb.ones(3, 2)), path)
    io.load_weights(model, path)
    assert model[1].weight.tolist() == [[1, 1]] * 3


@pytest.mark.parametrize("assign", [False, True])
def test_a_tied_tensor_is_saved_once_and_stays_tied(path, assign):
    saved, loaded = tied(), tied()
    io.save_weights(saved, path)
    with io.TensorFile(path) as file:
        assert (file.names, file.metadata["1.weight"]) == (["0.weight"], "0.weight")
    loaded.load_state_dict(
        saved.state_dict() if assign else io.load_safetensors(path), True, assign
    )
    assert loaded[1].weight is loaded[0].weight and eb.equal(loaded[1].weight, saved[0].weight)


def test_batch_norm_loads_with_no_count(path):
    norm = nn.BatchNorm1d(2)
    io.save_safetensors({k: x + 2 for k, x in norm.state_dict().items() if x.dim()}, path)
    io.load_weights(norm, path)
    assert norm.running_mean.tolist() == [2, 2]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_save_keeps_the_owner(path):
    path.touch(0o640)
    os.chown(path, 1234, 5678)
    io.save_npy(eb.ones(1), path)
    assert (path.stat().st_uid, path.stat().st_gid, path.stat().st_mode & 0o777) == (
        1234,
        5678,
        0o640,
    )


def test_a_sharded_file_loads_by_its_index(tmp_path):
    saved, loaded, index = (
        nn.Linear(2, 2),
        nn.Linear(2, 2),
        tmp_path / "model.safetensors.index.json",
    )
    for name, x in saved.state_dict().items():
        safetensors.numpy.save_file({name: x.numpy()}, tmp_path / name, {"format": "pt"})
    index.write_text(
        json.dumps({"metadata": {}, "weight_map": {"weight": "weight", "bias": "bias"}})
    )
    io.load_weights(loaded, index)
    assert repr(loaded.state_dict()) == repr(saved.state_dict())
    for shard, cause in (("../bias", "no file in the index's folder"), ("weight", "no tensor")):
        index.write_text(json.dumps({"weight_map": {"bias": shard}}))
        with pytest.raises(RuntimeError, match=cause):
            io.load_safetensors(index)


def test_metadata_may_have_a_nul(path):
    safetensors.numpy.save_file({"x": np.ones(1)}, path, {"note": "a\0b"})
    with io.TensorFile(path) as file:
        io.save_safetensors({}, path, file.metadata)
    with safetensors.safe_open(path, "numpy") as file:
        assert file.metadata() == {"note": "a\0b"}


def test_an_npy_file_may_go_on(path):
    io.save_npy(eb.arange(3), path)
    path.write_bytes(path.read_bytes() + b"\n\0 more")
    assert io.load_npy(path).tolist() == np.load(path).tolist() == [0, 1, 2]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("zip64_from", [100, zipfile.ZIP64_LIMIT])
def test_an_npz_archive_loads(tmp_path, save, zip64_from, monkeypatch):
    """With a low limit, the archive has the zip64 fields of one above 4 GiB."""
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", zip64_from)
    path = tmp_path / "a.npz"
    arrays = {"é.x": np.arange(6.0).reshape(2, 3).T, "large": np.zeros(1 << 19), "none": np.ones(0)}
    arrays["noise"] = np.random.default_rng(0).random(50_000)
    save(path, **arrays)
    loaded = io.load_npz(path)
    assert list(loaded) == list(arrays)
    assert all(np.array_equal(loaded[name].numpy(), x) for name, x in arrays.items())
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    for damaged in (data, data[:-30]):
        path.write_bytes(damaged)
        with pytest.raises(RuntimeError, match=r"a\.npz.*(corrupt|cut)"):
            io.load_npz(path)


@pytest.mark.parametrize("zip64_from", [100, zipfile.ZIP64_LIMIT])
def test_no_damage_to_an_npz_archive_loses_or_renames_an_array(path, zip64_from, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", zip64_from)
    with path.open("wb") as file:
        np.savez(file, a=np.arange(2), b=np.arange(3))
    data = path.read_bytes()
    for at, bit in itertools.product(range(len(data)), (1, 2)):
        path.write_bytes(data[:at] + bytes([data[at] ^ bit]) + data[at + 1 :])
        try:
            loaded = io.load_npz(path)
        except RuntimeError:
            continue
        assert {name: x.tolist() for name, x in loaded.items()} == {"a": [0, 1], "b": [0, 1, 2]}
    path.write_bytes(data + data)
    with pytest.raises(RuntimeError, match="corrupt"):
        io.load_npz(path)


def test_a_folder_in_an_npz_archive_is_no_array(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(3))
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.mkdir("layer")
        archive.write(tmp_path / "a.npy", "layer/a.npy")
    assert list(io.load_npz(tmp_path / "a.npz")) == ["layer/a"]


def test_what_is_no_npz_archive_is_named(tmp_path):
    path, member = tmp_path / "a.npz", tmp_path / "a.npy"
    np.savez(path)
    assert io.load_npz(path) == {}
    np.save(member, np.arange(3))
    with pytest.raises(RuntimeError, match=r"not an npz archive \(it is an npy file"):
        io.load_npz(member)
    for name, method, cause in [
        ("a.npy", zipfile.ZIP_BZIP2, "a.npy is encrypted, or compressed otherwise"),
        ("a" * 1024, zipfile.ZIP_STORED, "above the limit of 1023 bytes"),
    ]:
        with zipfile.ZipFile(path, "w", method) as archive:
            archive.write(member, name)
        with pytest.raises(RuntimeError, match=cause):
            io.load_npz(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.write(member, "a.npy")
        archive.filelist *= 50
    with pytest.raises(RuntimeError, match="its members overlap"):
        io.load_npz(path)


def interrupted_at(count, function):
    """Raises KeyboardInterrupt before the function's bytecode of that number, as Ctrl-C could."""
    left = itertools.count(count, -1)

    def trace(frame, event, argument):
        frame.f_trace_opcodes = True
        if event == "opcode" and next(left) == 0:
            raise KeyboardInterrupt
        return trace

    sys.settrace(trace)
    try:
        function()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
        eb.set_grad_enabled(True)
    return False


@pytest.mark.parametrize("change", ["first step", "step", "load"])
def test_ctrl_c_anywhere_leaves_a_change_whole_or_not_made(change):
    def outcome(count):
        eb.manual_seed(0)
        model = nn.Linear(1, 1)
        optimizer, state = optim.Adam(model.parameters()), nn.Linear(1, 1).state_dict()
        model(eb.ones(1)).backward()
        if change == "step":
            optimizer.step()
        action = (lambda: model.load_state_dict(state)) if change == "load" else optimizer.step
        stopped = interrupted_at(count, action)
        return stopped, repr([model.state_dict(), optimizer.state_dict(), optimizer._step_count])

    outcomes = [x for _, x in itertools.takewhile(lambda x: x[0], map(outcome, itertools.count()))]
    assert len(outcomes) > 100 and set(outcomes) == {outcomes[0], outcome(-1)[1]}


def train_on(batch):
    eb.ones(1, requires_grad=True).backward()
    return batch.tolist()


def resumed(loader):
    other = DataLoader(range(10), 2)
    other.load_state_dict(loader.state_dict())
    if other.state_dict()["position"][2] < len(other):
        next(iter(other))
    return [x for batch in other for x in train_on(batch)]


def test_a_look_at_the_data_does_not_move_the_saved_position():
    loader = DataLoader(range(10), 2)
    next(held := iter(loader))
    for _ in range(2):
        for number, batch in enumerate(loader):
            list(loader)
            train_on(batch)
            list(loader)
            next(iter(loader))
            assert resumed(loader) == list(range(2 * number + 2, 10))
        next(iter(loader))
        list(itertools.islice(loader, 3))
        assert resumed(loader) == list(range(10))
    assert next(held).tolist() == [2, 3]


def test_a_training_loop_that_was_left_resumes_where_it_was():
    loader = DataLoader(range(10), 2)
    for batch in loader:
        if train_on(batch) == [2, 3]:
            break
    list(loader)
    assert resumed(loader) == list(range(4, 10))


def test_a_sampler_that_does_not_repeat_its_order_cannot_resume():
    first, same, other = (
        DataLoader(range(4), 2, sampler=x) for x in ([0, 1, 2, 3],) * 2 + ([3, 2, 1, 0],)
    )
    next(_held := iter(first))
    for loader in (same, other):
        loader.load_state_dict(first.state_dict())
    assert [batch.tolist() for batch in same] == [[2, 3]]
    with pytest.raises(RuntimeError, match="another order"):
        list(other)


def first_resumed(loader):
    other = DataLoader(range(10), 2)
    other.load_state_dict(loader.state_dict())
    return next(iter(other))[0].item()


def test_a_captured_step_and_grad_count_as_training():
    w = eb.ones(1, requires_grad=True)
    program = eb.program.capture(lambda x: eb.autograd.grad((w * x).sum(), w), eb.ones(1))
    for step in (lambda: program(eb.ones(1)), lambda: eb.autograd.grad(w.sum(), w)):
        loader = DataLoader(range(10), 2)
        for _ in itertools.islice(loader, 2):
            step()
        assert first_resumed(loader) == 4


def test_a_held_iterator_does_not_move_the_saved_position():
    loader = DataLoader(range(10), 2)
    train_on(next(smoke_test := iter(loader)))
    for number, batch in enumerate(loader):
        train_on(batch)
        assert number != 2 or first_resumed(loader) == 6
    next(look := iter(loader))
    assert first_resumed(loader) == 0
    del smoke_test, look


def test_an_evaluation_after_a_load_sees_all_the_data():
    loader, other = DataLoader(range(10), 2), DataLoader(range(10), 2)
    for batch in itertools.islice(loader, 2):
        train_on(batch)
    other.load_state_dict(loader.state_dict())
    with eb.no_grad():
        assert len(list(other)) == 5
    assert [x for batch in other for x in train_on(batch)] == list(range(4, 10))


class Versioned(nn.Linear):
    _version = 2

    def _load_from_state_dict(self, state, prefix, metadata, *rest):
        if metadata.get("version", 1) < 2:
            state[prefix + "weight"] = state[prefix + "weight"] * 10
        super()._load_from_state_dict(state, prefix, metadata, *rest)


class Caching(nn.Linear):
    def get_extra_state(self):
        return {"factor": 2}

    def set_extra_state(self, state):
        self.cache = state["factor"] * self.weight.item()


@pytest.mark.parametrize("name", ["run.safetensors", "run.json"])
def test_overrides_load_a_checkpoint_as_they_would_a_state_dict(tmp_path, name):
    saved, loaded = (nn.Sequential(Versioned(1, 1), Caching(1, 1)) for _ in range(2))
    eb.io.save_checkpoint(tmp_path / name, saved)
    eb.io.load_checkpoint(tmp_path / name, loaded)
    assert loaded[0].weight.item() == saved[0].weight.item()
    assert loaded[1].cache == 2 * saved[1].weight.item()
    with pytest.raises(ValueError, match="_extra_state"):
        eb.io.load_checkpoint(tmp_path / name, nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1)))


def test_a_sequential_is_indexed_by_place_whatever_the_names():
    layers = [nn.ReLU(), nn.Dropout(), nn.Tanh(), nn.GELU()]
    model = nn.Sequential(layers[0])
    model.add_module("drop", layers[1])
    assert model[1] is layers[1]
    model.add_module("1", layers[2])
    model.append(layers[3])
    assert [model[index] for index in range(4)] == layers
    delattr(model, "drop")
    assert model[1] is layers[2]


def test_a_parameter_that_a_script_added_to_a_group_cannot_come_again():
    a, b = (nn.Parameter(eb.ones(1)) for _ in range(2))
    optimizer = eb.optim.SGD([a], 1)
    optimizer.param_groups[0]["params"].append(b)
    with pytest.raises(ValueError, match="more than once"):
        optimizer.add_param_group({"params": [b]})


def test_layers_call_what_pytorchs_call():
    class Zeroed(nn.LayerNorm):
        def reset_parameters(self):
            nn.init.zeros_(self.weight)

    class Negated(nn.Conv1d):
        def _conv_forward(self, x, weight, bias):
            return -x

    assert Zeroed(2).weight.tolist() == [0, 0]
    assert Negated(1, 1, 1)(eb.ones(1, 1)).item() == -1
