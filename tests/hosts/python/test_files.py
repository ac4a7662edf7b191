"""Files are exchanged with the formats' own libraries."""

import errno
import gzip
import json
import os
import struct

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import ebbgrad as eb
from ebbgrad import io, nn

WIDENED = {"u2": "i4", "u4": "i8", "u8": "i8"}
KINDS = ["f2", "f4", "f8", "i4", "i8", "u1", "b1", "i1", "i2", *WIDENED]


def sample(kind, shape=(2, 3, 4)):
    return (
        (np.random.default_rng(0).normal(size=shape) * 40).astype("i8").astype(kind)
        if kind[0] != "u"
        else np.arange(np.prod(shape)).reshape(shape).astype(kind)
    )


def assert_holds(tensor, array):
    assert (tensor.shape, tensor.numpy().dtype) == (
        array.shape,
        WIDENED.get(array.dtype.str[1:], array.dtype.str[1:]),
    )
    np.testing.assert_array_equal(tensor.numpy(), array)


def write_raw(path, header, data, padding=0):
    text = (header if isinstance(header, bytes) else json.dumps(header).encode()) + b" " * padding
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def entry(dtype, shape, *offsets):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tensörs.bin"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_numpys_files_load_in_any_order_of_bytes_and_elements(path, kind, version):
    for shape in ((2, 3, 4), (), (0,), (3, 0), (130, 170)):
        for byte_order, order in ("<C", "<F", ">C", ">F"):
            array = np.array(
                sample(kind, shape or (1,)).reshape(shape), byte_order + kind, order=order
            )
            with path.open("wb") as file:
                np.lib.format.write_array(file, array, version)
            assert_holds(io.load_npy(path), array)


def test_a_gzipped_npy_file_loads(path):
    with gzip.open(path, "wb") as file:
        np.save(file, sample("f4"))
    assert_holds(io.load_npy(os.fsencode(path)), sample("f4"))


@pytest.mark.parametrize("kind", KINDS[:9])
def test_our_files_load_in_numpy_and_safetensors(path, kind):
    x = eb.tensor(sample(kind))
    views = {
        "plain": x,
        "größe": x.permute(2, 0, 1)[::2],
        "none": x[:0],
        "one": x[1, 1, 1],
        "wide": x[0, :1].expand(3, 4),
    }
    for view in views.values():
        io.save_npy(view, path)
        assert_holds(view, np.load(path))
    io.save_safetensors(views, path, {"clé": "值\n"})
    with safetensors.safe_open(path, "numpy") as file:
        assert file.metadata() == {"clé": "值\n"} and set(file.keys()) == set(views)
        for name, view in views.items():
            assert_holds(view, file.get_tensor(name))


def test_the_safetensors_packages_files_load(path):
    arrays = {f"层.{kind}": sample(kind) for kind in KINDS} | {
        "": np.ones(0),
        "\U0001f600": np.array(2.5),
    }
    safetensors.numpy.save_file(arrays, path, {"format": "np", "é": ""})
    tensors = io.load_safetensors(path)
    assert tensors.keys() == arrays.keys()
    for name, array in arrays.items():
        assert_holds(tensors[name], array)
    with io.TensorFile(path) as file:
        assert file.metadata == {"format": "np", "é": ""}


@pytest.mark.parametrize("padding", range(4))
def test_bfloat16_and_unaligned_data_load(path, padding):
    header = {
        "f": entry("F64", [], 5, 13),
        "b": entry("BF16", [2], 1, 5),
        "u": entry("U8", [1], 0, 1),
        "e": entry("F32", [0], 1, 1),
    }
    write_raw(path, header, b"\7" + b"\xc0\x3f\x20\xc1" + struct.pack("<d", 0.1), padding)
    tensors = io.load_safetensors(path)
    assert {name: x.tolist() for name, x in tensors.items()} == {
        "f": 0.1,
        "b": [1.5, -10],
        "u": [7],
        "e": [],
    }
    io.save_safetensors(tensors, path)
    stored = dict(safetensors.deserialize(path.read_bytes()))["b"]
    assert (stored["dtype"], bytes(stored["data"])) == ("BF16", b"\xc0\x3f\x20\xc1")
    io.save_npy(tensors["b"], path)
    assert np.load(path).tolist() == [1.5, -10]


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        (b"{not json", "header is corrupt"),
        (b"[" * 100000, "nest 100000 deep"),
        ({"x": entry("F32", [3], 0, 8)}, "has 8 bytes"),
        ({"x": entry("F32", [-2], 0, 8)}, "no valid dtype, shape"),
        ({"x": entry("F32", [2**62, 4], 0, 0), "y": entry("F32", [2], 0, 8)}, "corrupt"),
        ({"x": entry("F32", [2**40], 0, 2**42)}, "cut"),
        ({"x": entry("F32", [2], 0, 8), "y": entry("F32", [2], 0, 8)}, "begins at 0"),
        ({"x": entry("F32", [1], 0, 4)}, "too long"),
        ({"x": entry("C64", [1], 0, 8)}, "C64"),
        ({"__metadata__": {"n": 1}}, "metadata"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_header_is_named_with_its_fault(path, header, cause):
    write_raw(path, header, bytes(8))
    with pytest.raises((ValueError, RuntimeError), match=f"{path.name}.*{cause}"):
        io.load_safetensors(path)


def test_a_file_of_another_kind_is_named(path):
    with pytest.raises(FileNotFoundError, match=path.name):
        io.load_npy(path)
    with pytest.raises(OSError, match="not a regular file"):
        io.load_safetensors(path.parent)
    for write, load, cause in [
        (
            lambda file: np.save(file, np.ones(2)),
            io.load_safetensors,
            "not a safetensors file.*npy",
        ),
        (lambda file: np.savez(file, np.ones(2)), io.load_npy, "zip"),
        (lambda file: np.save(file, np.ones(2, complex)), io.load_npy, "c16"),
        (lambda file: np.save(file, np.array([None])), io.load_npy, "O"),
        (lambda file: file.write(b"version https://git-lfs"), io.load_safetensors, "LFS"),
    ]:
        with path.open("wb") as file:
            write(file)
        with pytest.raises((ValueError, RuntimeError), match=f"{path.name}.*{cause}"):
            load(path)


def test_weights_load_with_no_second_copy_and_can_replace_their_file(path):
    model, other = nn.Linear(500, 500), nn.Linear(500, 500)
    io.save_weights(model, path)
    eb.memory.reset_peak()
    io.load_weights(other, path)
    assert eb.memory.stats()["peak_bytes"] - eb.memory.stats()["live_bytes"] < 4096
    io.save_safetensors(io.load_safetensors(path), path)
    assert eb.equal(io.load_safetensors(path)["weight"], model.weight) and eb.equal(
        other.weight, model.weight
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"bias": eb.Size([3])}, r"\[3\] there"),
        ({}, "missing.*bias"),
        ({"bias": (2,), "gain": (2,)}, "unexpected.*gain"),
    ],
)
def test_weights_that_do_not_fit_change_nothing(path, change, cause):
    model = nn.Linear(2, 2)
    before = model.weight.tolist()
    io.save_safetensors(
        {name: eb.ones(shape) for name, shape in {"weight": (2, 2), **change}.items()}, path
    )
    with pytest.raises(RuntimeError, match=f"{path.name}.*{cause}"):
        io.load_weights(model, path)
    assert model.weight.tolist() == before


def test_every_mismatch_is_a_runtime_error_from_the_function_called(path):
    model = nn.Module()
    model.register_buffer("n", eb.zeros(1, dtype=eb.uint8))
    for value in (eb.tensor([300]), eb.tensor([0.5]), eb.tensor([1, 2])):
        io.save_safetensors({"n": value}, path)
        with pytest.raises(RuntimeError, match=f"^load_weights: .*{path.name}"):
            io.load_weights(model, path)
    with pytest.raises(FileNotFoundError, match="load_checkpoint: "):
        io.load_checkpoint(path.with_name("none"))


def test_a_system_error_has_its_number_whatever_the_path_says(path):
    with pytest.raises(FileNotFoundError) as caught:
        eb.program.load(path)
    assert caught.value.errno == errno.ENOENT
    with pytest.raises(NotADirectoryError):
        io.save_weights(nn.Linear(1, 1), f"{os.devnull}/: {os.strerror(errno.ENOENT)}")


def test_swapped_arguments_are_named(path):
    model = nn.Linear(1, 1)
    for function in (io.save_weights, io.load_weights):
        with pytest.raises(TypeError, match=r"takes \(model, path\)"):
            function(path, model)
    for function in (io.save_checkpoint, io.load_checkpoint):
        with pytest.raises(TypeError, match=r"takes \(path, model\)"):
            function(model, path)


def test_weights_come_out_of_a_checkpoint_alone(path):
    model, other = nn.Linear(2, 2), nn.Linear(2, 2)
    io.save_checkpoint(path, model, extra={"epoch": 1})
    state = eb.manual_seed(5).get_state()
    assert io.load_weights(other, path) == ([], []) and eb.equal(other.weight, model.weight)
    assert eb.equal(eb.get_rng_state(), state)


def test_a_state_dict_of_copies_does_not_hide_the_weights(path):
    class Copying(nn.Linear):
        suffix = ""

        def state_dict(self, **options):
            return {k + self.suffix: x.clone() for k, x in super().state_dict(**options).items()}

    saved, loaded, assigned = Copying(2, 2), Copying(2, 2), Copying(2, 2)
    saved.bias.requires_grad_(False)
    io.save_weights(saved, path, only_trainable=True)
    assert io.load_weights(loaded, path, strict=False) == (["bias"], [])
    assigned.load_state_dict(saved.state_dict())
    assert eb.equal(loaded.weight, saved.weight) and eb.equal(assigned.weight, saved.weight)
    loaded.suffix = "_copy"
    with pytest.raises(RuntimeError, match="'weight_copy' anew"):
        io.load_weights(loaded, path)


def test_a_save_keeps_links_and_modes(path):
    link = path.with_name("link")
    link.symlink_to(path.name)
    io.save_npy(eb.ones(1), link)
    path.chmod(0o600)
    io.save_npy(eb.ones(2), link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777, np.load(path).shape) == (
        True,
        0o600,
        (2,),
    )


def test_a_save_that_fails_leaves_the_old_file_alone(path, run_python):
    io.save_npy(eb.ones(2), path)
    assert "too large" in run_python(f"""
        import resource, ebbgrad as eb
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        try:
            eb.io.save_npy(eb.ones(10000), {str(path)!r})
        except OSError as error:
            print(error)
    """)
    assert list(path.parent.iterdir()) == [path] and np.load(path).tolist() == [1, 1]
