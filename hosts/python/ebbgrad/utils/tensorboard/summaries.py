"""TensorBoard's Summary messages, from tensors, arrays and numbers."""

from __future__ import annotations

import functools
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import api_pb2, metadata, plugin_data_pb2

from ... import _types
from ..._tensor import Tensor

_GRID_COLUMNS = 8


def as_array(value: Any) -> Any:
    """A NumPy array of the value. NumPy has no bfloat16, so that becomes float32."""
    if isinstance(value, Tensor):
        data = value.detach()
        return (data.float() if data.dtype is _types.bfloat16 else data).numpy()
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"expected a tensor, an array or a number, not {type(value).__name__}")
    return array


def _one_value(tag: str, plugin: str | None = None, **fields: Any) -> Any:
    if plugin is not None:
        fields["metadata"] = {"plugin_data": {"plugin_name": plugin}}
    return Summary(value=[{"tag": tag, **fields}])


def scalar(tag: str, value: Any, new_style: bool = False, double_precision: bool = False) -> Any:
    """One number: a float32, unless it is a new-style summary in double precision."""
    array = as_array(value)
    if array.size != 1:
        raise ValueError(f"the scalar {tag!r} has {array.size} elements")
    number = float(array.item())
    if not new_style:
        return _one_value(tag, simple_value=number)
    if double_precision:
        return _one_value(tag, "scalars", tensor={"dtype": "DT_DOUBLE", "double_val": [number]})
    return _one_value(tag, "scalars", tensor={"dtype": "DT_FLOAT", "float_val": [number]})


def text(tag: str, string: str) -> Any:
    """Markdown."""
    shape = {"dim": [{"size": 1}]}
    content = {"dtype": "DT_STRING", "string_val": [string.encode()], "tensor_shape": shape}
    return _one_value(f"{tag}/text_summary", "text", tensor=content)


@functools.cache
def _exponential_edges() -> list[float]:
    """TensorFlow's: 10% apart, from 1e-12 to 1e20 on each side of zero."""
    edges = [1e-12]
    while edges[-1] * 1.1 < 1e20:
        edges.append(edges[-1] * 1.1)
    return [*(-edge for edge in reversed(edges)), 0.0, *edges]


def raw_histogram(tag: str, **fields: Any) -> Any:
    """A histogram from the fields of a HistogramProto."""
    return _one_value(tag, histo={key: as_array(x).tolist() for key, x in fields.items()})


def histogram(tag: str, values: Any, bins: Any, max_bins: int | None) -> Any:
    """The counts of the values in bins, without the empty bins at either end."""
    flat = as_array(values).astype(np.float64).ravel()
    is_default = isinstance(bins, str) and bins == "tensorflow"
    counts, edges = np.histogram(flat, _exponential_edges() if is_default else bins)
    if max_bins is not None and len(counts) > max_bins:
        firsts = np.arange(0, len(counts), len(counts) // max_bins)
        counts, edges = np.add.reduceat(counts, firsts), np.append(edges[firsts], edges[-1])
    filled = np.flatnonzero(counts)
    if not filled.size:
        raise ValueError(f"the histogram {tag!r} has no value in any of its bins")
    first, stop = filled[0], filled[-1] + 1
    # A bucket has only an upper limit, so an empty one in front gives the lowest edge.
    return raw_histogram(
        tag,
        min=flat.min(),
        max=flat.max(),
        num=flat.size,
        sum=flat.sum(),
        sum_squares=flat @ flat,
        bucket_limit=edges[first : stop + 1],
        bucket=[0, *counts[first:stop]],
    )


def _as_grid(array: Any, axes: str) -> Any:
    """One picture as height, width and channels, with a batch's images in rows."""
    is_valid = len(set(axes)) == len(axes) == array.ndim and set("HW") <= set(axes) <= set("NHWC")
    if not is_valid:
        raise ValueError(f"the dataformats {axes!r} do not describe the shape {array.shape}")
    for axis in "NC":
        if axis not in axes:
            array, axes = array[None], axis + axes
    images = array.transpose([axes.index(axis) for axis in "NHWC"])
    count, height, width, channels = images.shape
    if channels not in (1, 3, 4) or not images.size:
        raise ValueError(f"an image has pixels of 1, 3 or 4 channels, unlike shape {array.shape}")
    columns = min(count, _GRID_COLUMNS)
    cells = np.pad(images, [(0, -count % columns), (0, 0), (0, 0), (0, 0)])
    rows = cells.reshape(-1, columns, height, width, channels).swapaxes(1, 2)
    grid = rows.reshape(-1, columns * width, channels)
    return grid.repeat(3, axis=2) if channels == 1 else grid


def image(tag: str, pixels: Any, dataformats: str) -> Any:
    """A PNG of uint8 pixels, or of any others from 0 to 1."""
    from PIL import Image

    grid = _as_grid(as_array(pixels), dataformats.upper())
    if grid.dtype != np.uint8:
        grid = np.clip(grid.astype(np.float32) * 255, 0, 255).astype(np.uint8)
    png = io.BytesIO()
    Image.fromarray(grid).save(png, format="PNG")
    sizes = dict(zip(("height", "width", "colorspace"), grid.shape, strict=True))
    return _one_value(tag, image={**sizes, "encoded_image_string": png.getvalue()})


def figure_pixels(figure: Any, close: bool) -> Any:
    """A matplotlib figure, drawn as height, width and RGB."""
    from matplotlib import pyplot
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = np.array(canvas.buffer_rgba())[..., :3]
    if close:
        pyplot.close(figure)
    return pixels


def hparams(
    values: Mapping[str, Any], metrics: Sequence[str], domains: Mapping[str, Sequence[Any]]
) -> list[Any]:
    """The three summaries of a run in the HParams dashboard: its columns, its values, its end."""
    for name, domain in domains.items():
        if name not in values or not all(isinstance(x, type(values[name])) for x in domain):
            raise TypeError(f"the domain of {name!r} must have the type of that hyperparameter")
    experiment = api_pb2.Experiment(metric_infos=[{"name": {"tag": tag}} for tag in metrics])
    start = plugin_data_pb2.SessionStartInfo()
    for name, value in values.items():
        if value is None:
            continue
        column = experiment.hparam_infos.add(name=name)
        if isinstance(value, str):
            column.type, start.hparams[name].string_value = api_pb2.DATA_TYPE_STRING, value
        elif as_array(value).size == 1:  # a bool too, as PyTorch logs it
            column.type = api_pb2.DATA_TYPE_FLOAT64
            start.hparams[name].number_value = float(as_array(value).item())
        else:
            raise ValueError(f"the hyperparameter {name!r} must be one number or a string")
        if name in domains:
            is_text = isinstance(value, str)
            column.domain_discrete.extend(x if is_text else float(x) for x in domains[name])
    parts = {
        metadata.EXPERIMENT_TAG: {"experiment": experiment},
        metadata.SESSION_START_INFO_TAG: {"session_start_info": start},
        metadata.SESSION_END_INFO_TAG: {"session_end_info": {"status": api_pb2.STATUS_SUCCESS}},
    }
    return [
        _one_value(
            tag, metadata=metadata.create_summary_metadata(plugin_data_pb2.HParamsPluginData(**x))
        )
        for tag, x in parts.items()
    ]
