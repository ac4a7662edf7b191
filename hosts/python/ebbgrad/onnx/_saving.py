"""Gives a model its weights and writes it, with external data if protobuf cannot hold them."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
import onnx

from .._tensor import Tensor
from ..serialization._replacing import replacing
from ._errors import OnnxExporterError
from ._model import describe_tensor

LARGEST_MESSAGE = 2**31 - 1
# Smaller tensors stay in the model, where shape inference can read them.
_LEAST_EXTERNAL = 1024
# ONNX asks for offsets at page boundaries, so that a runtime can map the file.
_ALIGNMENT = 4096


def _bytes_of(x: Tensor) -> Any:
    if x.dtype.name == "bfloat16":  # which NumPy lacks
        array = (x.float().numpy().view(np.uint32) >> 16).astype(np.uint16)
    else:
        array = x.numpy()
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def _add_weights(
    model: onnx.ModelProto, tensors: Mapping[str, Tensor], data: IO[bytes] | None, location: str
) -> None:
    for name, x in tensors.items():
        model.graph.initializer.append(describe_tensor(name, x))
        entry, content = model.graph.initializer[-1], _bytes_of(x)
        if data is None or len(content) < _LEAST_EXTERNAL:
            entry.raw_data = bytes(content)
            continue
        data.write(bytes(-data.tell() % _ALIGNMENT))
        entry.data_location = onnx.TensorProto.EXTERNAL
        for key, value in {
            "location": location,
            "offset": data.tell(),
            "length": len(content),
        }.items():
            entry.external_data.add(key=key, value=str(value))
        data.write(content)


def save(
    model: onnx.ModelProto, tensors: Mapping[str, Tensor], f: Any, external_data: bool | None
) -> None:
    headers = sum(len(name.encode()) + 128 for name in tensors)
    size = model.ByteSize() + headers + sum(x.numel() * x.element_size() for x in tensors.values())
    is_path = isinstance(f, (str, os.PathLike))
    if size > LARGEST_MESSAGE and (external_data is False or not is_path):
        raise OnnxExporterError("a model over 2 GB needs a path, and external_data left on")
    if not is_path:
        if external_data and f is not None:
            raise OnnxExporterError("external_data needs a path, and not a stream")
        _add_weights(model, tensors, None, "")
        if f is not None:
            f.write(model.SerializeToString())
        return
    path = os.fsdecode(f)
    beside = f"{path}.data"
    with replacing(path) as stream, contextlib.ExitStack() as stack:
        is_external = external_data or size > LARGEST_MESSAGE
        data = stack.enter_context(replacing(beside)) if is_external else None
        _add_weights(model, tensors, data, os.path.basename(beside))
        stream.write(model.SerializeToString())
        stream.flush()  # so that a full disk is found before either file is replaced
