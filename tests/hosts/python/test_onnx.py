"""Exporting to ONNX: whole models in onnxruntime, the arguments, the files and the refusals."""

import importlib.util
import io
import math
import os
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

import ebbgrad as eb
from ebbgrad import nn
from ebbgrad.nn import functional as F
from ebbgrad.onnx import Dim, OnnxExporterError, TrainingMode, _saving, export

BATCH = [{0: "batch"}]


def start(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    if isinstance(model, onnx.ModelProto):
        onnx.checker.check_model(model, full_check=True)
        model = model.SerializeToString()
    return onnxruntime.InferenceSession(model, options)


def assert_matches(session, function, *inputs):
    feed = {entry.name: x.numpy() for entry, x in zip(session.get_inputs(), inputs, strict=True)}
    with eb.no_grad():
        expected = function(*(x.clone() for x in inputs))
    expected = expected if isinstance(expected, (tuple, list)) else [expected]
    for got, want in zip(session.run(None, feed), expected, strict=True):
        np.testing.assert_allclose(got, want.numpy(), rtol=0, atol=1e-4, strict=True)


def fashion_network():
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(),
        nn.Linear(32 * 7 * 7, 128), nn.ReLU(), nn.Dropout(0.25), nn.Linear(128, 10),
    )  # fmt: skip


def test_a_saved_fashion_mnist_program_converts_with_its_names(tmp_path):
    model = fashion_network().eval()
    images = eb.randint(0, 256, (5, 1, 28, 28)).to(eb.uint8)
    eb.program.capture(lambda x: model(x / 255), images[:1], {0: [0]}).save(tmp_path / "program")
    command = [sys.executable, "-m", "ebbgrad.onnx", tmp_path / "program", tmp_path / "out.onnx"]
    subprocess.run([*command, "--input-names", "images"], check=True, timeout=120)
    converted = onnx.load(tmp_path / "out.onnx")
    assert set(model.state_dict()) <= {x.name for x in converted.graph.initializer}
    assert converted.graph.input[0].name == "images"
    assert_matches(start(converted), lambda x: model(x / 255), images)
    failed = subprocess.run([*command[:3], command[4], "x"], capture_output=True, text=True)
    assert failed.returncode == 1 and "Traceback" not in failed.stderr and failed.stderr


@pytest.mark.parametrize("name", ["resnet", "gpt", "lstm", "unet"])
def test_a_workload_matches_at_other_sizes(name, root, monkeypatch, tmp_path):
    monkeypatch.setenv("LIB", "ebbgrad")
    spec = importlib.util.spec_from_file_location("workloads", root / "bench/models.py")
    workloads = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(workloads)
    model = workloads.WORKLOADS[name]()[0]

    def draw(batch, size):
        if name in ("gpt", "lstm"):
            return eb.randint(0, 128, (batch, size))
        return eb.randn(batch, 3, size, size)

    model(draw(4, 16))  # which moves the running statistics
    dims = {0: "batch", 1: "time"} if name in ("gpt", "lstm") else {0: "batch", 2: "h", 3: "w"}
    exported = export(model, draw(2, 16), dynamic_shapes=[dims])
    assert model.training
    assert set(dict(model.named_parameters())) <= {x.name for x in exported.graph.initializer}
    session = start(exported)
    for batch, size in ((1, 32), (3, 24)):
        assert_matches(session, model.eval(), draw(batch, size))
    eb.program.capture(model, draw(2, 16), {0: list(dims)}).save(tmp_path / "program")
    assert_matches(start(export(eb.program.load(tmp_path / "program"))), model, draw(5, 8))


@pytest.mark.parametrize("through_a_file", [False, True])
@pytest.mark.filterwarnings("ignore:.*while_loop")
def test_loops_and_branches_carry_over(through_a_file, tmp_path):
    cell = nn.Linear(4, 4)

    def function(x, count):
        def step(i, h, rows):
            new = cell(h).tanh_()
            new[:, 0] += x[0, i % 4]
            new = eb.cond(new.sum() > 0, lambda: new * 0.5, lambda: new + x)
            return i + 1, new, eb.cat([rows, new[:1]])

        return eb.while_loop(lambda i, h, rows: i < count, step, (0, x, x[:1]))[1:]

    program = eb.program.capture(function, (eb.randn(2, 4), eb.tensor(2)), {0: [0]})
    if through_a_file:
        program.save(tmp_path / "program")
        program = eb.program.load(tmp_path / "program")
    session = start(export(program))
    for batch, count in ((1, 0), (3, 1), (7, 9)):
        assert_matches(session, program, eb.randn(batch, 4), eb.tensor(count))


def exports_of(function, examples, dynamic, folder):
    """Sessions of the captured program, and of that program once saved and loaded."""
    program = eb.program.capture(function, examples, dynamic)
    program.save(folder / "program")
    return [start(export(program)), start(export(eb.program.load(folder / "program")))]


def test_a_loop_keeps_the_sizes_that_it_does_not_change(tmp_path):
    def function(x):
        def step(i, column):
            return i + 1, column + column.squeeze(1).cumsum(-1).reshape(-1, 1)

        return eb.while_loop(lambda i, _: i < 2, step, (0, x.sum(1, keepdim=True)))[1]

    for session in exports_of(function, eb.randn(2, 3), {0: [0, 1]}, tmp_path):
        assert_matches(session, function, eb.randn(5, 4))


def test_a_generating_loop_with_few_positions_converts_from_its_file(tmp_path):
    words, positions, head = nn.Embedding(5, 4), nn.Embedding(8, 4), nn.Linear(4, 5)

    def step(tokens):
        hidden = words(tokens) + positions(eb.arange(tokens.size(1)))
        return (eb.cat([tokens, head(hidden.mean(1)).argmax(-1, keepdim=True)], 1),)

    def function(tokens):
        return eb.while_loop(lambda tokens: tokens.size(1) < 8, step, (tokens,))[0]

    for session in exports_of(function, eb.randint(0, 5, (2, 3)), {0: [0, 1]}, tmp_path):
        for shape in ((1, 1), (4, 6), (3, 8)):
            assert_matches(session, eb.program.load(tmp_path / "program"), eb.randint(0, 5, shape))


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_recurrent_layers_take_any_batch_even_an_empty_one(kind, tmp_path):
    model = kind(3, 2, 2, bidirectional=True, batch_first=True)

    def function(x, first):
        output, last = model(x, (first, first) if kind is nn.LSTM else first)
        return output, last[0] if kind is nn.LSTM else last

    examples = (eb.randn(2, 5, 3), eb.randn(4, 2, 2))
    for session in exports_of(function, examples, {0: [0, 1], 1: [1]}, tmp_path):
        for batch, steps in ((0, 3), (1, 1), (3, 7)):
            assert_matches(session, function, eb.randn(batch, steps, 3), eb.randn(4, batch, 2))


def test_a_whole_transformer_takes_any_batch_and_lengths():
    model = nn.Transformer(8, 2, 1, 1, 16, batch_first=True).eval()
    shapes = [{0: "batch", 1: "source"}, {0: "batch", 1: "target"}]
    session = start(export(model, (eb.randn(2, 3, 8), eb.randn(2, 4, 8)), dynamic_shapes=shapes))
    assert_matches(session, model, eb.randn(5, 7, 8), eb.randn(5, 1, 8))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_embedding_bags_take_any_sizes(mode):
    model = nn.EmbeddingBag(4, 3, mode=mode, padding_idx=0)
    session = start(export(model, eb.ones(2, 3).long(), dynamic_shapes=[{0: "bags", 1: "words"}]))
    assert_matches(session, model, eb.tensor([[0, 0], [1, 0], [3, 2]]))


def test_windows_follow_the_size_and_keep_infinities():
    def function(x):
        area = F.interpolate(x.clamp(min=-1), scale_factor=0.7, mode="area")
        return F.max_pool2d(x, 2, 1, 1), F.adaptive_max_pool2d(x, 3), F.unfold(x, 2, 1, 1, 2), area

    session = start(export(function, eb.randn(1, 2, 4, 4), dynamic_shapes=[list("bchw")]))
    x = eb.randn(2, 3, 7, 5)
    x[:, 0, :4] = -math.inf
    x[1, 1, 2, 2] = math.nan
    assert_matches(session, function, x)


def test_the_greatest_magnitude_of_nothing_is_0():
    def function(x):
        return eb.cdist(x, x, p=math.inf)

    session = start(export(function, eb.ones(2, 3), dynamic_shapes=[["rows", "width"]]))
    assert_matches(session, function, eb.ones(2, 0))


@pytest.mark.parametrize(
    "copy",
    [
        lambda x: x.clone(memory_format=eb.contiguous_format),
        lambda x: x.to(memory_format=eb.contiguous_format, copy=True),
    ],
)
@pytest.mark.parametrize("example", [eb.ones(2, 3), eb.ones(3, 2).t()])
def test_a_copy_is_one_whatever_strides_the_example_had(copy, example):
    def function(x):
        return copy(x).add_(1), x

    program, x = eb.program.capture(function, example), eb.zeros(2, 3)
    assert [result.sum().item() for result in program(x)] == [6, 0]
    assert_matches(start(export(program)), function, x)


def test_transformer_layers_take_any_batch_and_length():
    model = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    session = start(export(model, eb.randn(2, 3, 8), dynamic_shapes=[{0: "batch", 1: "time"}]))
    assert_matches(session, model, eb.randn(5, 7, 8))


def test_writes_reach_every_view_at_other_sizes():
    def function(x):
        x /= 2
        y = eb.zeros(x.shape[0], 6)
        left, flat = y[:, :3], y.reshape(-1)
        y[1:, ::2] = x[:-1]
        before = left.clone()
        y.t()[-1].add_(x.sum(1)).relu_()
        y[y < 0] = -1
        whole = x.to(eb.int32)
        whole[0] += eb.tensor([1, 2, 3])
        return before, left, flat, whole

    session = start(export(function, eb.randn(2, 3), dynamic_shapes=BATCH))
    assert_matches(session, function, eb.randn(5, 3) * 9)


def test_integers_stay_exact():
    def function(x, y):
        return x // y, x % y, x.fmod(y), eb.div(x, y, rounding_mode="trunc"), x.sum(), y**21

    x, y = eb.tensor([7, -7, 7, -7, 2**61 + 1]), eb.tensor([2, 2, -2, -2, 7])
    actual = start(export(function, (x, y))).run(None, {"x": x.numpy(), "y": y.numpy()})
    assert [got.tolist() for got in actual] == [want.tolist() for want in function(x, y)]


def test_a_product_of_integers_is_exact():
    session = start(export(lambda x: x.prod(1), eb.ones(1, 2).long(), dynamic_shapes=[["b", "n"]]))
    for rows, products in (([[3**20, 3**19], [-2, 5]], [3**39, -10]), ([[], []], [1, 1])):
        assert session.run(None, {"x": np.array(rows, np.int64)})[0].tolist() == products


@pytest.mark.parametrize("dtype", [eb.float16, eb.bfloat16])
def test_16_bit_weights_keep_their_dtype(dtype):
    model = nn.Linear(3, 2).to(dtype)

    def function(x):
        return model(x.to(dtype)).float()

    x = eb.randn(4, 3)
    exported = export(function, x)
    (weight,) = (entry for entry in exported.graph.initializer if entry.name == "weight")
    assert len(weight.raw_data) == 12
    got = start(exported).run(None, {"x": x.numpy()})[0]
    np.testing.assert_allclose(got, function(x).detach().numpy(), atol=2e-2)


def test_a_default_name_gives_way_to_one_that_is_taken():
    class Masked(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("mask", eb.tensor([1.0, 0.0]))

        def forward(self, output, mask):
            return output * mask * self.mask

    model, x = Masked(), eb.ones(3, 2)
    exported = export(model, (x, x), dynamic_axes={"output": [0], "mask": [0]})
    assert [entry.name for entry in exported.graph.input] == ["output", "mask_2"]
    assert [entry.name for entry in exported.graph.output] == ["output_2"]
    assert "mask" in {entry.name for entry in exported.graph.initializer}
    assert_matches(start(exported), model, eb.randn(5, 2), eb.randn(5, 2))
    with pytest.raises(OnnxExporterError, match="'mask' is empty, or is given to two"):
        export(model, (x, x), input_names=["x", "mask"])


def test_names_keywords_and_nests():
    def function(pair, scale, *, shift):
        return {"sum": pair[0] + pair[1] * scale + shift, "none": None, "rows": shift.shape[0]}

    x = eb.ones(2, 3)
    rows = {0: Dim("rows", max=9)}
    shapes = {"pair": [rows, rows], "shift": ["rows", None]}
    graph = export(function, ((x, x), 2), kwargs={"shift": x}, dynamic_shapes=shapes).graph
    assert [entry.name for entry in graph.input] == ["pair_0", "pair_1", "shift"]
    assert [entry.name for entry in graph.output] == ["output_0", "output_1"]
    assert {entry.type.tensor_type.shape.dim[0].dim_param for entry in graph.input} == {"rows"}

    names = {"input_names": ["a b"], "output_names": ["é"]}
    axes = {"a b": [0], "é": {0: "n"}}
    session = start(export(nn.ReLU(), (x,), dynamic_axes=axes, opset_version=14, **names))
    assert [(entry.name, entry.shape[1]) for entry in session.get_outputs()] == [("é", 3)]
    assert_matches(session, F.relu, eb.randn(7, 3))


def test_a_dict_at_the_end_holds_keywords_if_the_model_takes_them():
    x = eb.ones(2)
    for function, args, names in (
        (lambda a, other=None, b=None: a + b, (x, {"b": x}), ["a", "b"]),
        (lambda batch: batch["b"] + 1, ({"b": x},), ["batch_b"]),
        (lambda b: b["b"] + 1, ({"b": x}, {}), ["b_b"]),
    ):
        assert [entry.name for entry in export(function, args).graph.input] == names


def test_a_model_can_tell_that_it_is_being_exported():
    def function(x, mask):
        return x if not eb.jit.is_tracing() and mask.all() else x * mask

    session = start(export(function, (eb.ones(2), eb.ones(2))))
    assert not eb.jit.is_tracing()
    assert_matches(session, function, eb.ones(2), eb.tensor([0.0, 1.0]))


def test_two_models_keep_their_paths():
    first, second = (nn.Sequential(nn.Linear(2, 2, bias=False)) for _ in range(2))
    graph = export(lambda x: second(first(x)), eb.ones(2)).graph
    assert {"0.weight", "0.weight_2"} <= {entry.name for entry in graph.initializer}


def test_a_link_and_a_pipe_are_written_through(tmp_path):
    (tmp_path / "link").symlink_to("private")
    (tmp_path / "private").touch(0o600)
    expected = export(F.relu, eb.ones(2), tmp_path / "link").SerializeToString()
    assert (tmp_path / "private").read_bytes() == expected
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        export(F.relu, eb.ones(2), tmp_path / "pipe")
        assert reader.read() == expected


def test_weights_can_be_inputs():
    model, x = nn.Linear(3, 2), eb.randn(4, 3)
    session = start(export(model, x, export_params=False))
    assert [entry.name for entry in session.get_inputs()][1:] == ["weight", "bias"]
    assert_matches(session, F.linear, x, eb.randn(2, 3), eb.randn(2))
    graph = export(model, x, keep_initializers_as_inputs=True).graph
    assert len(graph.input) == 3 and {"weight", "bias"} <= {x.name for x in graph.initializer}


def test_a_model_too_large_for_protobuf_gets_external_data(tmp_path, monkeypatch):
    model, x, path = nn.Sequential(nn.Linear(30, 40), nn.Linear(40, 30)), eb.randn(2, 30), tmp_path
    export(model, x, stream := io.BytesIO())
    assert_matches(start(stream.getvalue()), model, x)
    monkeypatch.setattr(_saving, "LARGEST_MESSAGE", 5000)
    export(model, x, path / "m.onnx")
    assert (path / "m.onnx").stat().st_size < 5000
    assert_matches(start(path / "m.onnx"), model, x)
    for f, external in ((io.BytesIO(), None), (path / "other.onnx", False)):
        with pytest.raises(OnnxExporterError, match="over 2 GB"):
            export(model, x, f, external_data=external)
    assert sorted(file.name for file in path.iterdir()) == ["m.onnx", "m.onnx.data"]


def test_composite_ops_that_have_a_faster_helper_are_exported():
    def scaled(x):
        return x.renorm(2, 0, 1), x.index_fill(0, eb.tensor([0, 0]), 3.0)

    def blocks(x):
        return eb.block_diag(x, x[0])

    model = export(scaled, eb.ones(2, 3), dynamic_shapes=BATCH)
    assert_matches(start(model), scaled, eb.randn(5, 3))
    model = export(blocks, eb.ones(2, 3), dynamic_shapes=({0: "rows", 1: "columns"},))
    assert_matches(start(model), blocks, eb.randn(5, 4))


def test_training_mode_is_refused_and_leaves_the_model_as_it_was():
    for layer, name in ((nn.BatchNorm1d(3), "writes to the weight"), (nn.Dropout(), "dropout")):
        before = {key: x.clone() for key, x in layer.eval().state_dict().items()}
        with pytest.raises(OnnxExporterError, match=name):
            export(layer, eb.randn(4, 3), training=TrainingMode.TRAINING)
        assert not layer.training
        assert all(eb.equal(x, before[key]) for key, x in layer.state_dict().items())


class Stateful(nn.Module):
    def __init__(self, action):
        super().__init__()
        self.action, self.rows = action, None
        self.words, self.norm = nn.Embedding(4, 3, max_norm=0.1), nn.BatchNorm1d(3)
        self.register_buffer("count", eb.zeros(()))

    def forward(self, x):
        self.rows = x.size(0)
        self.action(self, x)
        return x + self.count


@pytest.mark.parametrize("is_wrapped", [False, True])
@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda m, x: eb.rand_like(x), None),
        (lambda m, x: m.words(x.long()), "writes to the weight words.weight"),
        (lambda m, x: m.words.weight.data[0].zero_(), "writes to the weight words.weight"),
        (lambda m, x: setattr(m, "count", m.count + 1), "Stateful.count"),
        (
            lambda m, x: F.instance_norm(x.T[None], m.norm.running_mean, m.norm.running_var),
            "instance_norm: .*writes to the weight norm.running_mean",
        ),
        (
            lambda m, x: F.batch_norm(x, m.norm.running_mean, m.norm.running_var, training=True),
            "batch_norm: .*writes to the weight norm.running_mean",
        ),
    ],
)
def test_the_model_and_the_random_state_stay_as_they_were(action, message, is_wrapped):
    model = Stateful(action)
    before, state = {key: x.clone() for key, x in model.state_dict().items()}, eb.get_rng_state()
    subject = (lambda x: model(x)) if is_wrapped else model
    if message:
        with pytest.raises(OnnxExporterError, match=message):
            export(subject, eb.ones(2, 3), dynamic_shapes=BATCH)
    else:
        export(subject, eb.ones(2, 3), dynamic_shapes=BATCH)
    assert all(eb.equal(x, before[key]) for key, x in model.state_dict().items())
    assert model.rows is None and model.training and model.norm.training
    assert eb.equal(eb.get_rng_state(), state)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (eb.lgamma, {}, "lgamma cannot be exported to ONNX: it has no mapping"),
        (eb.rand_like, {}, "rand_like"),
        (lambda x: x.cummax(0), {}, "^cummax applies"),
        (lambda x: eb.einsum("ij->i", x.long()), {}, "einsum .* integers"),
        (lambda x: x if x.sum() > 0 else -x, {}, "Branch with cond"),
        (lambda x: eb.cond(x.sum() > 0, lambda: (x, x), lambda: (x, None)), {}, "None in some"),
        (F.relu, {"opset_version": 9}, "opset_version"),
        (F.relu, {"verify": True}, "verify"),
        (F.relu, {"dynamic_axes": {"typo": [0]}}, "typo"),
        (F.relu, {"dynamic_shapes": [{2: "n"}]}, "no dimension 2"),
        (F.relu, {"dynamic_shapes": {"typo": None}}, "does not match"),
        (F.relu, {"input_names": ["a"], "output_names": ["a"]}, "two tensors"),
        (F.relu, {"output_names": ["a", "b"]}, "2 output names"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(function, options, message, tmp_path):
    with pytest.raises(OnnxExporterError, match=message):
        export(function, eb.ones(2, 3), tmp_path / "m.onnx", **options)
    assert not list(tmp_path.iterdir())


def test_a_file_with_wrong_labels_is_refused(tmp_path):
    eb.program.capture(nn.Linear(2, 2), eb.ones(2)).save(tmp_path / "program")
    assert eb.program.load(tmp_path / "program").weight_names == ["weight", "bias"]
    tensors = eb.io.load_safetensors(tmp_path / "program")
    for wrong in (b'"weight"', b'""', b"7"):
        text = bytes(tensors["graph"].tolist()).replace(b'"label":"bias"', b'"label":' + wrong)
        changed = {**tensors, "graph": eb.tensor(list(text), dtype=eb.uint8)}
        metadata = {"ebbgrad.program": "2", "ebbgrad.checksum": ""}
        eb.io.save_safetensors(changed, tmp_path / "changed", metadata)
        with pytest.raises(RuntimeError, match="label"):
            eb.program.load(tmp_path / "changed")


def test_the_alias_has_it_and_importing_needs_no_onnx(run_python):
    code = """
        import sys, ebbgrad.compat
        ebbgrad.compat.install()
        import torch.onnx
        assert torch.export.Dim is ebbgrad.onnx.Dim
        print(torch.onnx.export is ebbgrad.onnx.export, "onnx" in sys.modules)
    """
    assert run_python(code) == "True False\n"
