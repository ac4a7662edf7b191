"""save and load. tests/conformance/pytorch_files.py checks them against PyTorch itself."""

import contextlib
import gzip
import io
import os
import pickle
import pickletools
import random
import struct
import tracemalloc
import zipfile
from argparse import Namespace
from collections import OrderedDict

import numpy
import pytest

import ebbgrad as torch
from ebbgrad import nn, serialization

FORMATS = pytest.mark.parametrize("is_zip", [True, False], ids=["zip", "legacy"])
MIB = 1 << 20


class Tagged(torch.Tensor):
    pass


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file.pt"


def saved(value, is_zip=True, **options):
    file = io.BytesIO()
    torch.save(value, file, _use_new_zipfile_serialization=is_zip, **options)
    return file.getvalue()


def load(data, **options):
    return torch.load(io.BytesIO(data), **options)


def members_of(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def packed(members, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(f"model/{name}", data)
    return file.getvalue()


def edited(value, old, new):
    members = members_of(saved(value))
    assert members["data.pkl"].count(old) == 1
    return packed({**members, "data.pkl": members["data.pkl"].replace(old, new)})


@FORMATS
@pytest.mark.parametrize("protocol", [2, 5])
def test_everything_comes_back(is_zip, protocol):
    names = ("float64", "float16", "bfloat16", "int64", "int32", "int16", "int8", "uint8", "bool")
    tensors = [torch.arange(3).to(getattr(torch, name)) for name in names]
    tensors += [torch.zeros(0, 2), torch.tensor(1.5, requires_grad=True), torch.ones(300_001)]
    state = OrderedDict(weight=nn.Parameter(torch.ones(2)))
    state._metadata, state["weight"].note = {"": {"version": 2}}, "kept"
    plain = [torch.bool, torch.Size([2]), torch.device("cuda:1"), torch.strided, b"", b"\xff", {1}]
    meta = torch.empty(2, 3, device="meta").t()
    result = load(saved([tensors, state, plain, meta], is_zip, pickle_protocol=protocol))
    for actual, expected in zip(result[0], tensors, strict=True):
        assert torch.equal(actual, expected) and actual.dtype is expected.dtype
        assert actual.requires_grad == expected.requires_grad
    weight = result[1]["weight"]
    assert type(weight) is nn.Parameter and weight.requires_grad and weight.note == "kept"
    assert result[1]._metadata == state._metadata
    assert result[2] == plain and type(result[2][1]) is torch.Size
    assert result[3].is_meta and result[3].stride() == (1, 3)


@FORMATS
def test_views_share_their_storage(is_zip):
    base = torch.arange(6.0).reshape(2, 3)
    whole, same, column, wide = load(saved([base, base, base[:, 1], base[0].expand(2, 3)], is_zip))
    column.fill_(9)
    assert whole is same and whole.tolist() == [[0, 9, 2], [3, 9, 5]]
    assert wide.tolist() == [[0, 9, 2]] * 2
    assert load(saved(base.byte().untyped_storage(), is_zip)).tolist() == [0, 1, 2, 3, 4, 5]
    with pytest.raises(RuntimeError, match="one storage as both"):
        saved([base, base.view(torch.int32)], is_zip)


@pytest.mark.parametrize("zip64_from", [0, 1 << 30])
def test_records_are_stored_and_aligned(zip64_from, monkeypatch):
    monkeypatch.setattr(serialization._archive, "ZIP64_FROM", zip64_from)
    data = saved([torch.ones(count, dtype=torch.uint8) for count in range(1, 12)])
    for member in zipfile.ZipFile(io.BytesIO(data)).infolist():
        lengths = struct.unpack_from("<HH", data, member.header_offset + 26)
        assert (member.header_offset + 30 + sum(lengths)) % 64 == 0
        assert member.compress_type == zipfile.ZIP_STORED
    assert load(data)[-1].sum() == 11


def test_zip64_fields_are_read(path, monkeypatch):
    """As an archive above 4 GiB has them, for sizes, offsets and the directory."""
    monkeypatch.setattr(serialization._archive, "ZIP64_FROM", 0)
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    tensors = {"small": torch.arange(3.0), "large": torch.arange(99.0)}
    torch.save(tensors, path)
    assert b"PK\6\6" in path.read_bytes()
    with torch.io.TensorFile(path) as file:
        for name, x in torch.load(path).items():
            assert torch.equal(x, tensors[name]) and torch.equal(file.read(name), x)


def test_a_file_names_only_pytorchs_globals():
    model = nn.Sequential(nn.Conv2d(1, 1, 1), nn.LSTM(1, 1))
    data = saved([model, torch.float16, torch.device("cpu"), nn.functional.gelu, torch.Generator()])
    pickled = members_of(data)["data.pkl"]
    names = {name for code, name, _ in pickletools.genops(pickled) if code.name == "GLOBAL"}
    assert b"ebbgrad" not in pickled
    assert {"torch float16", "torch FloatStorage", "torch.nn.modules.conv Conv2d"} <= names
    loaded = load(data, weights_only=False)
    assert set(vars(loaded[0][1])) == set(vars(model[1])) and loaded[3] is nn.functional.gelu
    assert torch.equal(loaded[0][-1](torch.ones(2, 1))[0], model[1](torch.ones(2, 1))[0])


def test_a_generator_goes_on_where_it_was():
    generator = torch.Generator().manual_seed(3)
    torch.rand(2, generator=generator)
    loaded = load(saved(generator), weights_only=False)
    assert torch.equal(torch.rand(4, generator=loaded), torch.rand(4, generator=generator))


def test_map_location():
    data = edited(torch.ones(2), b"\3\0\0\0cpu", b"\6\0\0\0cuda:0")
    seen = []
    functions = [lambda storage, _: storage.cpu(), lambda _, location: seen.append(location)]
    for place in [None, "cpu", torch.device("cpu"), {"cuda:0": "cpu"}, *functions]:
        assert load(data, map_location=place).tolist() == [1, 1]
    assert seen == ["cuda:0"]
    assert load(data, map_location={"cuda:0": "meta"}).is_meta
    assert load(saved(torch.ones(2), is_zip=False), map_location="meta").is_meta
    with torch.device("meta"):
        assert load(data).is_cpu
    with pytest.raises(RuntimeError, match="CPU only"):
        load(data, map_location="cuda")


def test_legacy_objects_follow_each_other_in_a_file():
    file = io.BytesIO(saved(torch.ones(1), False) + saved(torch.zeros(2), False))
    assert [torch.load(file).tolist(), torch.load(file).tolist()] == [[1], [0, 0]]


def test_a_safetensors_file_loads_too(path):
    torch.io.save_safetensors({"a": torch.ones(2)}, path)
    assert torch.load(path)["a"].tolist() == [1, 1]
    assert torch.load(path, mmap=True)["a"].is_file_backed and torch.load(path, "meta")["a"].is_meta


def test_mmap_streams_under_a_budget_and_outlasts_a_save_over_the_file(path):
    torch.save([torch.full((MIB,), float(index)) for index in range(4)], path)
    before = torch.memory.stats()
    tensors = torch.load(path, mmap=True)
    assert torch.memory.stats()["read_bytes"] == before["read_bytes"]
    with torch.memory.budget(before["live_bytes"] + 6 * MIB):
        torch.save(tensors[::-1], path)
        assert all(x.is_file_backed for x in tensors)
        assert [x.mean().item() for x in tensors] == [0, 1, 2, 3]
    tensors[0].add_(7)
    assert [x[-1].item() for x in torch.load(path)] == [3, 2, 1, 0]
    with pytest.raises(ValueError, match="needs a path"):
        load(b"", mmap=True)


@FORMATS
def test_no_second_copy_is_made(path, is_zip):
    x = torch.ones(8 * MIB)
    torch.memory.reset_peak()
    before = torch.memory.stats()["live_bytes"]
    tracemalloc.start()
    try:
        torch.save(x, path, _use_new_zipfile_serialization=is_zip)
        assert torch.memory.stats()["peak_bytes"] - before < 3 * MIB
        torch.load(path)
        assert torch.memory.stats()["peak_bytes"] - before < 33 * MIB
        assert tracemalloc.get_traced_memory()[1] < 4 * MIB
    finally:
        tracemalloc.stop()


def test_a_save_is_atomic_and_keeps_links_and_permissions(path):
    link = path.with_name("link")
    link.symlink_to(path)
    torch.save(1, link)
    path.chmod(0o600)
    with pytest.raises(TypeError, match="cannot pickle"):
        torch.save([torch.ones(1), (x for x in ())], link)
    assert torch.load(path) == 1
    torch.save(2, link)
    assert torch.load(path) == 2 and link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert sorted(os.listdir(path.parent)) == ["file.pt", "link"]
    with pytest.raises(FileNotFoundError, match=r"missing/file\.pt"):
        torch.save(1, path.parent / "missing/file.pt")


@FORMATS
def test_no_code_runs_unless_asked(tmp_path, is_zip):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    data = saved(Maker(), is_zip)
    with pytest.raises(pickle.UnpicklingError, match=r"posix\.mkdir.*weights_only=False"):
        load(data)
    assert not (tmp_path / "made").exists()
    load(data, weights_only=False)
    assert (tmp_path / "made").exists()


def test_safe_globals():
    data = saved([Namespace(a=1), torch.ones(1).as_subclass(Tagged)])
    before = serialization.get_safe_globals()
    with serialization.safe_globals([Namespace, Tagged]):
        assert serialization.get_safe_globals() == [*before, Namespace, Tagged]
        options, tagged = load(data)
        assert options.a == 1 and type(tagged) is Tagged
    with pytest.raises(pickle.UnpicklingError, match=r"argparse\.Namespace"):
        load(data)
    serialization.add_safe_globals([(Namespace, "old.Options")])
    assert load(edited(Namespace(a=2), b"argparse\nNamespace", b"old\nOptions")).a == 2
    serialization.clear_safe_globals()
    assert serialization.get_safe_globals() == []
    serialization.add_safe_globals(before)


def test_numpys_random_state_needs_only_its_classes():
    state = numpy.random.RandomState(1).get_state()
    rebuild = state[1].__reduce__()[0]
    with serialization.safe_globals([rebuild, numpy.ndarray, numpy.dtype, type(state[1].dtype)]):
        assert (load(saved(state))[1] == state[1]).all()


@pytest.mark.parametrize(
    "pickled",
    [
        b"ctorch\nTensor\nN}U\3addNs\x86b",  # sets Tensor.add
        b"ctorch\nfloat32\n}U\4nameNsb",  # renames a dtype
        b"ccollections\nOrderedDict\n)R}U\5itemsNsb",  # hides a method
        b"c__builtin__\nbytearray\nJ\0\0\0\x10\x85R",  # 256 MiB of zeros
        b"ctorch\nTensor\nJ\0\0\0\x10\x85R",
        b"c_codecs\nencode\nU\1aU\3hex\x86R",
        b"(U\1aibuiltins\nset\n",
    ],
)
def test_allowed_globals_cannot_be_misused(pickled):
    with pytest.raises(pickle.UnpicklingError, match="weights_only=True forbids"):
        load(packed({"data.pkl": b"\x80\2" + pickled + b"."}))


def test_sizes_are_checked_before_anything_is_allocated():
    x, huge = torch.ones(77)[:55], b"\x8a\5\0\0\0\0\1"
    cases = {
        "should have 17179869184 bytes, and has 308": edited(x, b"KM", huge),
        "reaches element 4294967296 of a storage that has 77": edited(x, b"K7", huge),
        "are no counts": edited(x, b"K\1\x85", b"J\xff\xff\xff\xff\x85"),
        "larger than the file": saved(x, False).replace(b"KM", huge),
        "its pickle has no end": packed({"data.pkl": b"\x80\5\x96" + bytes(5) + b"\1\0\0"}),
    }
    torch.memory.reset_peak()
    for cause, data in cases.items():
        with pytest.raises(pickle.UnpicklingError, match=cause):
            load(data)
    stats = torch.memory.stats()
    assert stats["peak_bytes"] - stats["live_bytes"] < MIB


def test_a_bad_file_is_named_with_its_cause(path):
    good = saved(torch.full((4,), 7, dtype=torch.uint8))
    members = members_of(good)
    assert load(packed(members, zipfile.ZIP_DEFLATED)).tolist() == [7] * 4
    cases = {
        "empty": b"",
        "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n",
        "HTML": b"\n<!DOCTYPE html><title>404</title>",
        "gzip": gzip.compress(good),
        "plain pickle": pickle.dumps([1]),
        "cut or corrupt": good[:-30],
        "wrong checksum": good.replace(b"\7\7\7\7", b"\7\7\7\6"),
        "zip bomb": packed({**members, "data/0": bytes(32 * MIB)}, zipfile.ZIP_DEFLATED),
        "not one of torch.save": packed({"a.npy": b""}),
        "TorchScript": packed({**members, "constants.pkl": b""}),
        "little-endian": packed({**members, "byteorder": b"big"}),
        "neither 0 nor 1": edited(load(good), b"ByteStorage", b"BoolStorage"),
        "ComplexFloatStorage, which ebbgrad lacks": edited(load(good), b"Byte", b"ComplexFloat"),
    }
    for cause, data in cases.items():
        path.write_bytes(data)
        with pytest.raises(pickle.UnpicklingError, match=rf"file\.pt: .*{cause}"):
            torch.load(path)


@FORMATS
def test_damage_gives_only_that_error(is_zip):
    data = saved(OrderedDict(a=nn.Parameter(torch.ones(2, 3).t()), b=torch.Size([1])), is_zip)
    for length in range(len(data)):
        with pytest.raises(pickle.UnpicklingError):
            load(data[:length])
    draws = random.Random(0)
    for place in range(len(data)):
        with contextlib.suppress(pickle.UnpicklingError):
            load(data[:place] + draws.randbytes(1) + data[place + 1 :])


@FORMATS
@pytest.mark.parametrize("lazy", [False, True])
def test_load_weights_reads_it(path, is_zip, lazy):
    def build():
        model = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 5), nn.Linear(5, 2))
        model[1].weight = model[0].weight
        return model.bfloat16()

    model, tokens = build(), torch.arange(5)
    model[2].weight.data = model[2].weight.data.t().contiguous().t()
    torch.save(
        {"step": 1, "model": model.state_dict()}, path, _use_new_zipfile_serialization=is_zip
    )
    with torch.device("meta"):
        loaded = build()
    torch.io.load_weights(loaded, path, lazy=lazy)
    assert loaded[0].weight.is_file_backed == lazy and loaded[1].weight is loaded[0].weight
    assert loaded.state_dict().keys() == model.state_dict().keys()
    assert all(map(torch.equal, loaded.parameters(), model.parameters()))
    assert loaded(tokens).shape == (5, 2)
