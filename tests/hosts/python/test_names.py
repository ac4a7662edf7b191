"""Names from users and files stay text, wherever they are shown."""

import json
import subprocess
import xml.etree.ElementTree as ElementTree

import pytest

import ebbgrad as eb

NAMES = ['x"];n9[URL="y', "<script>a</script>&amp;", 'a\\","ph":"\\N', "\x1b[2J\n\x9b\u202e"]


def assert_plain(text):
    assert all(line.isprintable() for line in text.split("\n"))


@pytest.mark.parametrize("name", NAMES)
def test_an_ops_name_in_dot_svg_json_and_the_report(name, tmp_path):
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * 2

    methods = {"forward": forward, "backward": lambda ctx, gradient: gradient * 2}
    function = type(name, (eb.autograd.Function,), {k: staticmethod(f) for k, f in methods.items()})
    with eb.memory.trace(tmp_path / "trace.json"):
        loss = function.apply(eb.ones((), requires_grad=True))
        dot, report = eb.memory.graph(loss), eb.memory.report()
        loss.backward()
    shown = "".join(c if c.isascii() and c.isprintable() and c not in '"\\&' else "?" for c in name)
    shown = shown.rstrip("?")

    assert_plain(dot + report)
    assert shown in report
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert any(event["ph"] == "X" and shown in event["name"] for event in events)
    svg = subprocess.run(["dot", "-Tsvg"], input=dot, capture_output=True, text=True, check=True)
    elements = list(ElementTree.fromstring(svg.stdout).iter())
    assert not {element.tag.partition("}")[2] for element in elements} & {"script", "a"}
    assert sum(element.get("class") == "node" for element in elements) == 2
    assert any((element.text or "").startswith(shown) for element in elements)


@pytest.mark.parametrize("name", NAMES)
def test_a_files_names_in_errors(name, tmp_path):
    model, path = eb.nn.Linear(1, 1), tmp_path / name.replace("/", "")
    eb.io.save_safetensors({**model.state_dict(), name: eb.ones(1)}, path)
    assert name in eb.io.load_safetensors(path)
    for load in (
        eb.io.load_weights,
        lambda _, path: eb.io.load_checkpoint(path),
        lambda _, path: eb.program.load(path),
        lambda _, path: eb.io.load_npy(path),
    ):
        with pytest.raises(RuntimeError) as caught:
            load(model, path)
        assert str(caught.value).isprintable()


def test_values_that_nest_without_end_are_refused(tmp_path):
    path = tmp_path / "run.safetensors"
    values = eb.tensor(list(b'{"extra.a":' + b"[" * 100_000), dtype=eb.uint8)
    eb.io.save_safetensors({"values": values}, path, {"ebbgrad.checkpoint": "1"})
    with pytest.raises(RuntimeError, match=r"run\.safetensors: .*nests too deep"):
        eb.io.load_checkpoint(path)
