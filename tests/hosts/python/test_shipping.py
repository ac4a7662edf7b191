"""Programs that another process runs: the ebb tool, Lua, or a new Python."""

import argparse
import gzip
import runpy
import struct
import subprocess

import numpy as np
import pytest

import ebbgrad as torch
from ebbgrad import io, nn, optim
from ebbgrad.nn import functional as F
from ebbgrad.program import capture, load, load_plugin

METADATA = {"ebbgrad.program": "1", "ebbgrad.checksum": ""}


@pytest.fixture
def assert_runs_alike(root, tmp_path):
    """Both the tool and Lua must give `expected`, to the bit."""

    def check(path, x, expected):
        given, answer = tmp_path / "x.npy", tmp_path / "y.npy"
        io.save_npy(x, given)
        script = f"""package.cpath = "{root}/build/hosts/lua/?.so"
            local ebb = require "ebbgrad"
            ebb.save_npy(ebb.program.load("{path}")(ebb.load_npy("{given}")), "{answer}")"""
        for command in (
            [root / "build/ebb", "run", path, given, "-o", answer],
            ["lua5.4", "-e", script],
        ):
            subprocess.run(command, check=True)
            assert np.load(answer).shape == expected.shape
            assert np.load(answer).tobytes() == expected.detach().numpy().tobytes()
            answer.unlink()

    return check


def test_the_fashion_network_ships(root, tmp_path, assert_runs_alike):
    images = np.random.default_rng(0).integers(0, 256, (40, 28, 28), dtype=np.uint8)
    for part in ("train", "t10k"):
        for name, data in (("images-idx3", images), ("labels-idx1", images[:, 0, 0] % 10)):
            header = struct.pack(f">I{data.ndim}I", 0x800 + data.ndim, *data.shape)
            (tmp_path / f"{part}-{name}-ubyte.gz").write_bytes(
                gzip.compress(header + data.tobytes())
            )
    train = runpy.run_path(root / "examples/python/fashion_mnist.py")["train"]
    model = train(argparse.Namespace(data=tmp_path, epochs=2, export=tmp_path / "net"))
    for count in (3, 40):
        x = torch.tensor(images[:count, None])
        assert_runs_alike(tmp_path / "net", x, model(x / 255))


def character_gpt(weights, ids):
    """examples/gpt, from its checkpoint."""

    def layer(function, name, x, *args):
        return function(
            x, *args, weights[f"model.body.{name}weight"], weights[f"model.body.{name}bias"]
        )

    x = (
        F.embedding(ids, weights["model.tokens.weight"])
        + weights["model.positions"][: ids.shape[1]]
    )
    for block in range(3):
        h = layer(
            F.linear,
            f"{block}.attention.1.in_proj_",
            layer(F.layer_norm, f"{block}.attention.0.", x, [128]),
        )
        parts = [part.unflatten(-1, (4, 32)).transpose(1, 2) for part in h.chunk(3, -1)]
        h = F.scaled_dot_product_attention(*parts, is_causal=True).transpose(1, 2).flatten(2)
        x = x + layer(F.linear, f"{block}.attention.1.out_proj.", h)
        h = layer(F.linear, f"{block}.mlp.1.", layer(F.layer_norm, f"{block}.mlp.0.", x, [128]))
        x = x + layer(F.linear, f"{block}.mlp.3.", F.gelu(h))
    return layer(F.linear, "4.", layer(F.layer_norm, "3.", x, [128]))


def test_the_character_gpt_ships_from_c(root, tmp_path, assert_runs_alike):
    (tmp_path / "text").write_text("".join(f"{number} " for number in range(300)))
    command = [root / "build/examples/char-gpt", "text", "--steps=3", "--sample=0", "--export=gpt"]
    subprocess.run(command, check=True, cwd=tmp_path)
    weights, program = io.load_safetensors(tmp_path / "gpt.safetensors"), load(tmp_path / "gpt")
    for shape in ((3, 7), (2, 64)):
        ids = torch.randint(11, shape)
        assert torch.equal(program(ids), character_gpt(weights, ids))
        assert_runs_alike(tmp_path / "gpt", ids, character_gpt(weights, ids))


@pytest.mark.parametrize(("name", "tokens"), [("CharLSTM", 128), ("GPT", 4096)])
def test_a_workloads_model_ships(root, tmp_path, monkeypatch, assert_runs_alike, name, tokens):
    monkeypatch.setenv("LIB", "ebbgrad")
    model = runpy.run_path(root / "bench/models.py")[name]()
    optimizer, ids = optim.Adam(model.parameters()), torch.randint(tokens, (2, 9))
    F.cross_entropy(model(ids).flatten(0, 1), ids.flatten()).backward()
    optimizer.step()
    capture(model.eval(), ids[:1, :1], dynamic={0: [0, 1]}).save(tmp_path / "model")
    for shape in ((3, 5), (2, 40)):
        ids = torch.randint(tokens, shape)
        assert_runs_alike(tmp_path / "model", ids, model(ids))


def test_a_plugins_op_survives_saving_and_is_never_loaded_by_a_file(root, tmp_path, run_python):
    library, path = root / "build/examples/along_axis.so", tmp_path / "scale"
    along_axis = load_plugin(library).along_axis
    assert along_axis(torch.ones(2, 1), torch.tensor([1.0, 2.0]), "add").tolist() == [[2], [3]]
    examples = torch.ones(1, 1, 1), torch.ones(1)
    dynamic = {0: {0: (1, 8), 1: None, 2: None}, 1: [0]}
    capture(lambda x, v: along_axis(x, v, kind="mul", axis=1), examples, dynamic).save(path)
    printed = run_python(f"""
        import ebbgrad as torch
        def attempt(action, *args):
            try:
                action(*args)
            except (RuntimeError, IndexError) as error:
                print(error)
        attempt(torch.program.load, "{path}")
        torch.program.load_plugin("{library}")
        program = torch.program.load("{path}")
        print(program(torch.ones(2, 3, 2), torch.tensor([1.0, 2, 3])).tolist())
        v = torch.ones(2, requires_grad=True)
        program(torch.ones(8, 2, 5), v).sum().backward()
        print(v.grad.tolist())
        attempt(program, torch.ones(9, 2, 5), v)
        attempt(program, torch.ones(1, 3, 1), v)
    """).splitlines()
    assert "the op along_axis is unknown" in printed[0]
    assert printed[1:3] == [str([[[c + 1.0] * 2 for c in range(3)]] * 2), "[40.0, 40.0]"]
    assert "size 9, which is out of range" in printed[3]
    assert "it has 2 elements, and the axis 3" in printed[4]
    command = [root / "build/ebb", "inspect", path, "--plugin", library]
    assert b"along_axis(%0, %1, kind=mul, axis=1)" in subprocess.check_output(command)


def test_a_structure_that_does_not_fit_is_refused(tmp_path):
    capture(nn.ReLU(), torch.ones(1)).save(tmp_path / "program")
    tensors = io.load_safetensors(tmp_path / "program")
    text = bytes(tensors["graph"].tolist())
    for wrong in (b"[]", b"7", b"{", b'[\\"tuple\\", []]', b'[\\"set\\", [\\"tensor\\"], [1]]'):
        graph = torch.tensor(list(text.replace(b'\\"tensor\\"', wrong)), dtype=torch.uint8)
        io.save_safetensors({"graph": graph}, tmp_path / "wrong", METADATA)
        with pytest.raises(RuntimeError, match="structure of its outputs is corrupt"):
            load(tmp_path / "wrong")


def test_a_file_with_more_or_less_than_a_program_is_refused(tmp_path):
    capture(lambda x: (x[:1].add_(1), x)[1], torch.ones(2)).save(tmp_path / "program")
    tensors = io.load_safetensors(tmp_path / "program")
    text = bytes(tensors["graph"].tolist())

    def load_changed(text, metadata=METADATA, **more):
        graph = torch.tensor(list(text), dtype=torch.uint8)
        io.save_safetensors({**tensors, "graph": graph, **more}, tmp_path / "changed", metadata)
        return load(tmp_path / "changed")

    with pytest.raises(RuntimeError, match="no checksum"):
        load_changed(text, {"ebbgrad.program": "1"})
    with pytest.raises(RuntimeError, match="the key no_grd"):
        load_changed(text.replace(b'"kind"', b'"no_grd":true,"kind"'))
    with pytest.raises(RuntimeError, match="does not name"):
        load_changed(text, stray=torch.ones(1))
    assert b',"aliases":[0]' in text
    assert load_changed(text.replace(b',"aliases":[0]', b"")).prune().ops == ["slice", "add_"]
