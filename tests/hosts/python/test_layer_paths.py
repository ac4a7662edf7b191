"""The report, the graph and the trace name layers by their paths."""

import copy
import gc
import json
import pickle
import re
import subprocess
import threading
import weakref
from collections import OrderedDict

import pytest

import ebbgrad as torch
from ebbgrad import memory, nn
from ebbgrad.utils.checkpoint import checkpoint


class Block(nn.Module):
    def __init__(self, act=None):
        super().__init__()
        self.fc, self.act = nn.Linear(64, 64), act or nn.GELU()

    def forward(self, x):
        return x + self.act(self.fc(x))


class Model(nn.Module):
    def __init__(self, depth, call=lambda block, x: block(x), act=None):
        super().__init__()
        self.blocks, self.call = nn.ModuleList(Block(act) for _ in range(depth)), call

    def forward(self, x):
        for block in self.blocks[:]:
            x = self.call(block, x)
        return x


def data():
    return torch.ones(256, 64)


def ops(result):
    """The labels of the graph's boxes, oldest first."""
    labels = re.findall(r'^  n\d+ \[label="(.*?)\\n', memory.graph(result), re.MULTILINE)
    return [label for label in labels if label != "leaf"]


def block_ops(*paths):
    return [op for x in paths for op in (f"linear in {x}.fc", f"gelu in {x}.act", f"add in {x}")]


def test_paths_outlive_their_modules_and_hold_none():
    model = Model(2)
    result, gone = model(data()).sum(), weakref.ref(model.blocks[0])
    del model
    assert gone() is None
    assert ops(result) == [*block_ops("blocks.0", "blocks.1"), "sum"]


def test_a_layer_that_is_called_by_itself_has_its_whole_path():
    model = Model(2)
    assert ops(model.blocks[1](data())) == block_ops("blocks.1")
    assert ops(model.forward(data())) == block_ops("blocks.0", "blocks.1")


def test_a_shared_layer_is_named_through_its_caller():
    model = Model(2, act=nn.GELU())
    for _ in range(2):
        assert ops(model(data())) == block_ops("blocks.0", "blocks.1")


def test_paths_follow_changes_to_the_model():
    model = Model(2)
    model(data())
    del model.blocks[0]
    assert ops(model(data())) == block_ops("blocks.0")
    model.blocks[0]._modules["fc"] = nn.Linear(64, 64)
    assert ops(model(data())) == block_ops("blocks.0")
    outer = nn.ModuleDict({"net": model})
    assert ops(outer["net"](data())) == block_ops("net.blocks.0")


def test_a_slice_keeps_its_layers_names():
    model = nn.ModuleDict({"body": nn.Sequential(Block(), Block())})
    assert ops(model["body"][1:](data())) == block_ops("body.1")


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_have_paths(clone):
    model = clone(nn.Sequential(Block(), Block()))
    assert ops(model[1](data())) == block_ops("1")


def test_a_layer_in_no_container_goes_by_its_class():
    x = data().requires_grad_()
    for _ in range(200):  # new modules take the addresses of old ones
        assert ops(nn.Tanh()(x)) + ops(nn.Sigmoid()(x)) == ["tanh in Tanh", "sigmoid in Sigmoid"]
    block = Block()
    model = nn.ModuleDict({"net": Model(1, lambda _, x: block(x))})
    assert ops(model["net"](x)) == block_ops("net.Block")


def test_an_exception_leaves_the_layer():
    with pytest.raises(RuntimeError, match="linear"):
        Model(1)(torch.ones(3))
    assert ops(data().requires_grad_().sum()) == ["sum"]


def test_each_thread_has_its_own_layer():
    seen = []

    def work():
        seen.extend(ops(Model(1)(data()).sum()))

    def wait_for_a_thread(*_):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()

    model = Model(2)
    model.blocks[1].fc.register_forward_pre_hook(wait_for_a_thread)
    assert ops(model(data())) == block_ops("blocks.0", "blocks.1")
    assert seen == [*block_ops("blocks.0"), "sum"]


def test_the_report_is_largest_first_and_folds_like_layers():
    gc.collect()
    model = Model(5)
    model.blocks[2].act = nn.Sequential(nn.Linear(64, 1024), nn.GELU(), nn.Linear(1024, 64))
    loss = model(data()).sum()
    lines = memory.report().partition("by layer:\n")[2].partition("\n\n")[0].splitlines()
    assert lines[1].split() == ["1.0", "MiB", "-", "1", "blocks.2.act.1:", "gelu.x"]
    assert re.search(r"256.0 KiB .* 4  blocks.0.act and 3 like it: gelu.x", "\n".join(lines))
    assert "add." not in memory.report()
    loss.backward()
    assert "blocks" not in memory.report()


def test_the_report_sums_tiny_rows():
    model = nn.Sequential(nn.Linear(64, 1024), nn.BatchNorm1d(1024))
    result = model(torch.ones(2048, 64))
    table = memory.report().partition("by op")[0]
    assert result.requires_grad and "1: channel_norm.x" in table and ".mean" not in table
    assert re.search(r"8.0 KiB +2  \(2 smaller ones\)", table)


def test_the_peak_names_its_layer_and_those_that_hold_the_most():
    memory.reset_peak()
    memory.watch_peak()
    model = nn.Sequential(nn.Linear(64, 1024), nn.GELU(), nn.Linear(1024, 8), nn.Linear(8, 8192))
    model(data())
    memory.watch_peak(False)
    del model
    text = memory.describe_peak()
    assert "at linear in layer 3:" in text
    assert text.partition("  layer\n")[2].startswith("   1.0 MiB  1\n")


def test_the_graph_folds_repeats_and_colours_what_is_held():
    model = Model(30)
    loss = model(data()).sum()
    assert ops(loss) == [*block_ops("blocks.0"), "the block of 3 ops, 29 more times", "sum"]
    text = memory.graph(loss)
    assert r"from blocks.1.fc\nto blocks.29\nheld " in text
    colours = dict(re.findall(r'\[label="(\w+).*fillcolor="(.*?)"', text))
    assert f'bgcolor="{colours["gelu"]}">held' in text and colours["add"] == "white"
    drawn = subprocess.run(["dot", "-Tplain"], input=text, capture_output=True, text=True)
    assert (drawn.returncode, drawn.stderr) == (0, "")
    assert (drawn.stdout.count("\nnode "), drawn.stdout.count("\nedge ")) == (7, 6)


def test_layers_fold_whose_names_end_in_numbers():
    def block():
        return nn.Sequential(OrderedDict(fc1=nn.Linear(64, 64), act=nn.GELU()))

    model = nn.Sequential(OrderedDict((f"block{number}", block()) for number in range(30)))
    loss = model(data()).sum()
    first = ["linear in block0.fc1", "gelu in block0.act"]
    assert ops(loss) == [*first, "the block of 2 ops, 29 more times", "sum"]
    assert re.search(r"1.9 MiB +- +30  block0.act and 29 like it: gelu.x", memory.report())


def test_a_lists_numbered_members_keep_a_row_each():
    def block():
        return nn.Sequential(OrderedDict(norm1=nn.LayerNorm(64), norm2=nn.LayerNorm(64)))

    with memory.mode("flags"):
        loss = nn.Sequential(*[block() for _ in range(5)])(data()).sum()
    assert "0.norm2 and 4 like it: layer_norm.x" in memory.report()
    del loss


def test_the_report_names_a_slot_that_no_op_declares():
    loss = checkpoint(lambda x: x.exp().sin(), data().requires_grad_() + 1, use_reentrant=False)
    assert "  checkpoint (a saved tensor)\n" in memory.report()
    del loss


def test_loops_fold_inside_loops_with_no_modules():
    x = torch.ones(2, requires_grad=True)
    for _ in range(50):
        for _ in range(100):
            x = x.sin()
        x = x.cos()
    folds = ["the block of 1 op, 99 more times", "the block of 101 ops, 49 more times"]
    assert ops(x) == ["sin", folds[0], "cos", folds[1]]
    subprocess.run(["dot"], input=memory.graph(x), capture_output=True, text=True, check=True)


def spans(path, step):
    with memory.trace(path):
        step()
    return [x for x in json.loads(path.read_text())["traceEvents"] if x["ph"] == "X"]


def layers_of(events, name):
    return [event["args"]["layer"] for event in events if event["name"] == name]


def test_the_trace_names_forward_backward_and_rebuilds(tmp_path):
    model = nn.Sequential(nn.Linear(64, 64), nn.Sequential(nn.GELU(), nn.Linear(64, 64)))
    events = spans(tmp_path / "trace.json", lambda: model(data()).sum().backward())
    assert layers_of(events, "linear") == ["0", "1.1"]
    assert layers_of(events, "backward of linear") == ["1.1", "0"]
    assert layers_of(events, "rebuild gelu") == ["1.0"]
    track = sorted((x for x in events if x["cat"] == "layer"), key=lambda x: (x["ts"], -x["dur"]))
    backward = [f"backward of {path}" for path in ("1", "1.1", "1.0", "0")]
    assert [event["name"] for event in track] == ["0", "1", "1.0", "1.1", *backward]


def test_a_checkpoints_second_run_has_the_same_paths(tmp_path):
    model = nn.ModuleDict({"net": Model(2, checkpoint)})
    events = spans(tmp_path / "trace.json", lambda: model["net"](data()).sum().backward())
    assert layers_of(events, "gelu") == [f"net.blocks.{number}.act" for number in (0, 1, 1, 0)]
    assert layers_of(events, "rebuild checkpoint") == ["net", "net"]


def test_a_path_stays_text(tmp_path):
    model = nn.Sequential()
    model.add_module('a"\\\0\n\ud800' + "b" * 500, nn.Linear(64, 64))
    events = spans(tmp_path / "trace.json", lambda: model(data()))
    assert layers_of(events, "linear")[0].startswith("a?????bb")
    assert ops(model(data()))[0].startswith("linear in a?????bb")
    assert "a?????bb" in (model(data()), memory.report())[1]
