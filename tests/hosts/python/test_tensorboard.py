"""SummaryWriter, read back as TensorBoard reads it."""

import io

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

import ebbgrad as eb
from ebbgrad.utils.tensorboard import SummaryWriter


def read(folder):
    return EventAccumulator(str(folder)).Reload()


def points(folder, tag):
    return [(event.step, event.value) for event in read(folder).Scalars(tag)]


def test_scalars_and_text(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        writer.add_scalar("loss", eb.tensor([1.5], requires_grad=True).bfloat16(), 1)
        writer.flush()
        assert points(tmp_path, "loss") == [(1, 1.5)]
        writer.add_scalars("both/x", {"a": 1, "b": np.float32(2)}, eb.tensor(4))
        writer.add_text("note", "hé")
    assert points(tmp_path / "both_x_b", "both/x") == [(4, 2)]
    (note,) = read(tmp_path).Tensors("note/text_summary")
    assert note.tensor_proto.string_val == ["hé".encode()]


def test_purge_step_hides_what_a_crashed_run_logged(tmp_path):
    for purge_step, steps in ((None, range(4)), (2, [2])):
        with SummaryWriter(tmp_path, purge_step=purge_step) as writer:
            for step in steps:
                writer.add_scalar("run", bool(purge_step), step)
    assert points(tmp_path, "run") == [(0, 0), (1, 0), (2, 1)]


def test_a_histogram(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        writer.add_histogram("h", eb.tensor([1, 1, 3]), bins=[-2, -1, 0, 2, 4, 6])
    histogram = read(tmp_path).Histograms("h")[0].histogram_value
    assert (histogram.bucket_limit, histogram.bucket) == ([0, 2, 4], [0, 2, 1])
    assert (histogram.min, histogram.max, histogram.sum, histogram.sum_squares) == (1, 3, 5, 11)


def test_images_make_a_grid(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        writer.add_images("grid", eb.arange(9.0).view(9, 1, 1, 1) / 4)
    png = read(tmp_path).Images("grid")[0].encoded_image_string
    assert np.asarray(Image.open(io.BytesIO(png)))[..., 2].tolist() == [
        [0, 63, 127, 191, 255, 255, 255, 255],
        [255, 0, 0, 0, 0, 0, 0, 0],
    ]


def test_hyperparameters_are_a_run(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        writer.add_hparams({"lr": 0.1, "kind": "a"}, {"accuracy": 0.5}, run_name="first")
    content = read(tmp_path / "first").PluginTagToContent("hparams")
    start = metadata.parse_session_start_info_plugin_data(content[metadata.SESSION_START_INFO_TAG])
    assert (start.hparams["lr"].number_value, start.hparams["kind"].string_value) == (0.1, "a")
    assert points(tmp_path / "first", "accuracy") == [(0, 0.5)]


def test_what_cannot_be_logged_raises(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        with pytest.raises(NotImplementedError, match="add_graph"):
            writer.add_graph(None)
        with pytest.raises(ValueError, match="2 elements"):
            writer.add_scalar("x", eb.ones(2))
        with pytest.raises(ValueError, match="dataformats"):
            writer.add_image("x", eb.ones(2, 2))


def test_a_script_that_never_closes_loses_nothing(run_python, tmp_path):
    run_python(f"""
        from ebbgrad.utils.tensorboard import SummaryWriter
        writer = SummaryWriter({str(tmp_path)!r}, max_queue=1000)
        for step in range(200):
            writer.add_scalar("x", step, step)
    """)
    assert len(points(tmp_path, "x")) == 200


def test_the_package_is_optional(run_python):
    assert "pip install tensorboard" in run_python("""
        import sys
        sys.modules["tensorboard"] = None
        import ebbgrad
        try:
            import ebbgrad.utils.tensorboard
        except ImportError as error:
            print(error)
    """)
