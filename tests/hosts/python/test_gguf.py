"""GGUF files, against the gguf package's reader and writer."""

import struct

import gguf
import numpy as np
import pytest
from measuring import HEADERS, assert_near, stat
from test_quantized import KINDS, draw_blocks, oracle_type

import ebbgrad
from ebbgrad import io, nn

VALUES = {
    "uint8": 255,
    "int8": -128,
    "uint16": 65535,
    "int16": -2,
    "uint32": 2**32 - 1,
    "int32": -(2**31),
    "float32": 0.5,
    "bool": True,
    "string": "é\0x",
    "uint64": 2**64 - 1,
    "int64": -(2**63),
    "float64": 0.1,
}
PLAIN = ("float32", "float16", "float64", "int8", "int16", "int32", "int64")


def write_with_oracle(path, tensors, prepare=lambda writer: None, **settings):
    """A tensor may be a pair of blocks and their type."""
    writer = gguf.GGUFWriter(path, "llama", **settings)
    prepare(writer)
    for name, x in tensors.items():
        array, kind = x if isinstance(x, tuple) else (x, None)
        writer.add_tensor(name, np.asarray(array), raw_dtype=kind and oracle_type(kind))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def add_values(writer):
    writer.add_custom_alignment(128)
    for kind, value in VALUES.items():
        number = gguf.GGUFValueType[kind.upper()]
        writer.add_key_value(kind, value, number)
        writer.add_key_value(f"{kind}s", [value] * 3, gguf.GGUFValueType.ARRAY, number)


@pytest.fixture
def sample(tmp_path):
    tensors = {kind: np.arange(30).astype(kind).reshape(2, 3, 5) for kind in PLAIN}
    tensors |= {kind: (draw_blocks(kind, 3, 512)[0], kind) for kind in KINDS}
    tensors["bfloat16"] = gguf.quantize(np.float32([[1.5, -3]]), oracle_type("bf16")), "bf16"
    return write_with_oracle(tmp_path / "sample.gguf", tensors, add_values)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_file_of_the_gguf_package_loads(sample, lazy):
    tensors, metadata, block_types, value_types = io.load_gguf(sample, lazy=lazy)
    assert block_types == {kind: kind for kind in KINDS}
    assert all(x.is_file_backed == lazy for x in tensors.values())
    for kind in PLAIN:
        assert tensors[kind].dtype is getattr(ebbgrad, kind)
        assert tensors[kind].tolist() == np.arange(30).reshape(2, 3, 5).tolist()
    assert tensors["bfloat16"].tolist() == [[1.5, -3]]
    for kind in KINDS:
        assert ebbgrad.equal(tensors[kind], draw_blocks(kind, 3, 512)[0])
    for kind, value in VALUES.items():
        assert (metadata[kind], metadata[f"{kind}s"]) == (value, [value] * 3)
        assert value_types[kind] == value_types[f"{kind}s"] == kind


def test_saving_what_was_loaded_gives_the_same_bytes(sample):
    expected = sample.read_bytes()
    tensors, *rest = io.load_gguf(sample, lazy=True)
    io.save_gguf(tensors, sample, *rest)
    assert sample.read_bytes() == expected


def test_the_gguf_package_reads_our_file(tmp_path):
    x, path = ebbgrad.randn(64, 3), tmp_path / "ours.gguf"
    tensors = {"strided": x.t(), "blocks": ebbgrad.quantize(x.t(), "q4_0")}
    metadata = {"general.architecture": "llama", "n": 3, "ids": [-1, 2], "x": 0.5, "t": ["a", "é"]}
    io.save_gguf(tensors, path, metadata, {"blocks": "q4_0"})
    reader = gguf.GGUFReader(path)
    assert {key: reader.fields[key].contents() for key in metadata} == metadata
    assert [reader.fields[key].types[-1].name for key in ("n", "ids", "x")] == [
        "UINT32",
        "INT32",
        "FLOAT32",
    ]
    strided, blocks = reader.tensors
    assert np.array_equal(strided.data, x.t().numpy())
    assert (blocks.tensor_type.name, list(blocks.shape)) == ("Q4_0", [64, 3])
    assert np.array_equal(blocks.data, tensors["blocks"].numpy())


def test_a_token_that_is_no_utf8_survives(tmp_path):
    path = write_with_oracle(
        tmp_path / "a", {}, lambda writer: writer.add_token_list([b"\xff\xc3"])
    )
    expected, (tensors, *rest) = path.read_bytes(), io.load_gguf(path)
    io.save_gguf(tensors, path, *rest)
    assert path.read_bytes() == expected


def test_every_cut_of_a_file_is_refused_by_name(tmp_path):
    path = write_with_oracle(tmp_path / "cut.gguf", {"a": np.ones(8, np.float32)})
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"cut\.gguf"):
            io.load_gguf(path, lazy=bool(length % 2))


def header(tensors, keys, version=3):
    return b"GGUF" + struct.pack("<IQQ", version, tensors, keys)


KEY = struct.pack("<Q", 1) + b"k"


@pytest.mark.parametrize(
    ("data", "phrase"),
    [
        (header(0, 0, 1), "version"),
        (b"GGUF" + struct.pack(">IQQ", 3, 0, 0), "big-endian"),
        (header(2**40, 0), "tensors"),
        (header(0, 2**40), "keys"),
        (header(0, 1) + KEY + struct.pack("<IIQ", 9, 9, 1), "array"),
        (header(0, 1) + KEY + struct.pack("<IIQ", 9, 8, 2**60), "cut"),
        (header(0, 2) + (KEY + struct.pack("<IB", 0, 1)) * 2, "twice"),
        (header(1, 0) + KEY + struct.pack("<IQIQ", 1, 256, 10, 0), "Q2_K"),
        (header(1, 0) + KEY + struct.pack("<IQIQ", 1, 33, 8, 0), "blocks"),
        (header(1, 0) + KEY + struct.pack("<IQQIQ", 2, 2**62, 2**62, 0, 0), "k"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_past_the_limits_is_refused_by_its_cause(tmp_path, data, phrase):
    (tmp_path / "file").write_bytes(data + bytes(256))
    with pytest.raises((ValueError, NotImplementedError), match=f"file: .*{phrase}"):
        io.load_gguf(tmp_path / "file")


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (({"x" * 64: np.ones(1)},), "63"),
        (({"x": np.ones((1,) * 5)},), "4"),
        (({"x": np.ones(3, bool)},), "bool"),
        (({"x": np.ones(34, np.uint8)},), "block"),
        (({"x": np.ones(35, np.uint8)}, {}, {"x": "q8_0"}), "whole blocks"),
        (({}, {"k": 300}, {}, {"k": "uint8"}), "uint8"),
        (({}, {"k": [1, "a"]}), "'k'"),
        (({}, {"general.alignment": 3}), "alignment"),
    ],
)
def test_what_gguf_cannot_hold_leaves_the_old_file(tmp_path, arguments, phrase):
    (tmp_path / "file").write_text("old")
    tensors = {name: ebbgrad.tensor(x) for name, x in arguments[0].items()}
    with pytest.raises((ValueError, TypeError, RuntimeError), match=phrase):
        io.save_gguf(tensors, tmp_path / "file", *arguments[1:])
    assert (tmp_path / "file").read_text() == "old"


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("keeps_blocks", [False, True])
def test_a_model_loads_from_a_file_of_mixed_types(tmp_path, lazy, keeps_blocks):
    drawn = {f"{place}.weight": draw_blocks(kind, 256, 256) for place, kind in enumerate(KINDS)}
    tensors = {name: (x[0], kind) for (name, x), kind in zip(drawn.items(), KINDS, strict=True)}
    path = write_with_oracle(tmp_path / "model", tensors | {"6.weight": np.eye(256, dtype="f2")})
    with ebbgrad.device("meta"):
        model = nn.Sequential(*(nn.Linear(256, 256, bias=False) for _ in range(7)))
    if keeps_blocks:
        assert nn.quantize(model, like=path) == 6
        assert tuple(layer.block_type for layer in model[:6]) == KINDS
    before = stat("live_bytes")
    io.load_weights(model, path, lazy=lazy)
    assert (stat("live_bytes") < before + HEADERS) == lazy
    x = expected = ebbgrad.randn(2, 256)
    for _, values in drawn.values():
        expected = expected.double() @ values.double().t()
    assert_near(model(x), expected, 1e-5)
