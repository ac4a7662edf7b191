"""Every name that exists only so that a library imports. None is a feature: each raises when it is
used for real, or does what it would in PyTorch with no compiler at work.

They are listed by hand. Libraries choose their paths by hasattr, so a catch-all would send them
down paths that do not exist."""

from __future__ import annotations

import multiprocessing
import sys
import typing
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any, NoReturn
from urllib.parse import urlparse

from .. import _devices, _types, hub, nn, overrides
from .._paths import add_paths
from .._tensor import Tensor
from ..compiler import is_compiling, reset, unchanged
from ..jit import is_tracing
from ..onnx import Dim

# Classes and functions, by their modules. One can be a base class, an annotation or the subject of
# isinstance, and cannot be called.
_LACKING = {
    "": "SymBool SymFloat SymInt vmap",
    "_C": "Graph Value",
    "_dynamo._trace_wrapped_higher_order_op": "TransformGetItemToIndex",
    "_dynamo.eval_frame": "OptimizedModule",
    "_higher_order_ops.associative_scan": "associative_scan",
    "_subclasses": "FakeTensor",
    "ao.quantization": "DeQuantStub QuantStub",
    "autograd.graph": "save_on_cpu saved_tensors_hooks",
    "cuda": "CUDAGraph Event Stream StreamContext graph",
    "distributed": "DeviceMesh ProcessGroup",
    "distributed.algorithms.join": "Join",
    "distributed.device_mesh": "DeviceMesh",
    "distributed.fsdp": "FullyShardedDataParallel",
    "distributed.tensor": "DTensor Partial Placement Replicate Shard",
    "fft": "fft ifft",
    "fx": "Graph GraphModule Node Proxy Tracer",
    "fx.graph_module": "_CodeOnlyModule _copy_attr",
    "fx.node": "Argument Node Target",
    "fx.proxy": "Proxy",
    "jit": "ScriptModule trace",
    "library": "Library",
    "nn": "SyncBatchNorm UninitializedParameter",
    "nn.attention.flex_attention": "AuxRequest BlockMask create_block_mask flex_attention",
    "nn.parameter": "UninitializedParameter",
    "nn.utils.fusion": "fuse_conv_bn_eval",
    "onnx": "symbolic_opset11",
    "profiler": "ProfilerActivity profile",
    "utils._pytree": "_dict_flatten_with_keys",
    "utils.data.datapipes.iter.combinatorics": "ShufflerIterDataPipe",
    "utils.model_zoo": "tqdm",
}

# Decorators that only tell a tracer or a compiler something.
_UNCHANGING = {
    "_dynamo": "allow_in_graph assume_constant_result disable",
    "fx": "wrap",
    "onnx.symbolic_helper": "parse_args",
}

# Dtypes: their bytes, kinds and bits of precision. No tensor can have one.
_DTYPES = {
    "complex32": (4, "c", 11),
    "complex64": (8, "c", 24),
    "complex128": (16, "c", 53),
    "float8_e4m3fn": (1, "f", 4),
    "float8_e4m3fnuz": (1, "f", 4),
    "float8_e5m2": (1, "f", 3),
    "float8_e5m2fnuz": (1, "f", 3),
    "float8_e8m0fnu": (1, "f", 1),
    "uint16": (2, "u", 16),
    "uint32": (4, "u", 32),
    "uint64": (8, "u", 64),
}


# Members of Tensor. These stay absent, and only their error is ours.
_ABSENT = """addbmm_ addr_ adjoint angle apply_ as_strided_ cauchy_ cdouble cfloat coalesce corrcoef
    cov dim_order frexp gcd geometric_ geqrf histogram i0 igamma igammac imag index_reduce_ indices
    int_repr is_coalesced is_conj is_inference is_neg is_pinned is_set_to is_shared istft lcm
    logaddexp2 logcumsumexp lu lu_solve map_ matrix_exp mode mvlgamma nanmedian nextafter put put_
    q_scale q_zero_point qscheme record_stream share_memory_ sparse_mask stft storage_type
    to_dense to_sparse to_sparse_coo to_sparse_csr triangular_solve values xpu"""


class _Absent:
    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> NoReturn:
        raise AttributeError(f"Tensor has no attribute {self._name!r}: ebbgrad lacks it")


def _refuse(path: str) -> NoReturn:
    raise NotImplementedError(f"{path} exists only so that libraries import: ebbgrad lacks it")


def _lacking(module: str, name: str) -> type:
    path = ".".join(filter(None, ("torch", module, name)))
    members = {"__new__": lambda *_, **__: _refuse(path), "__module__": "ebbgrad.compat"}
    return type(name, (), members)


class _CustomOp:
    """What torch.library's registrations give. They succeed, and the op cannot be called."""

    def __init__(self, name: str, *args: Any, **kwargs: Any) -> None:
        self._name = name

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        _refuse(f"the custom op {self._name}")

    register_fake = register_autograd = staticmethod(unchanged)


def _custom_op(name: str, fn: Any = None, /, **options: Any) -> Any:
    return _CustomOp(name) if fn else lambda function: _CustomOp(name)


def _load_library(path: str) -> NoReturn:
    raise OSError(f"{path} is compiled against PyTorch, and cannot be loaded into ebbgrad")


def _do_nothing(*args: Any, **kwargs: Any) -> None:
    pass


def _values() -> dict[str, dict[str, Any]]:
    dtypes = {
        name: _types.dtype(name, size, kind, digits, 8 * size - digits, "", False)
        for name, (size, kind, digits) in _DTYPES.items()
    }
    return {
        "": {**dtypes, "torch": sys.modules["ebbgrad"]},
        "_C": {
            "DisableTorchFunction": overrides.DisableTorchFunction,
            "DisableTorchFunctionSubclass": overrides.DisableTorchFunctionSubclass,
            "DispatchKey": SimpleNamespace(
                AutocastCPU=1, AutocastCUDA=2, AutocastMPS=3, AutocastXPU=4
            ),
            "DispatchKeySet": lambda key: frozenset({key}),
            "_disabled_torch_function_impl": staticmethod(overrides.disabled),
            "_get_accelerator": lambda: _devices.CPU,
            "_get_tracing_state": _do_nothing,
            "_log_api_usage_once": _do_nothing,
        },
        "_custom_ops": {},
        "_dynamo": {
            "is_compiling": is_compiling,
            "mark_static_address": _do_nothing,
            "reset": reset,
        },
        "_dynamo.config": {},
        "_dynamo.utils": {"is_compile_supported": lambda device_type: False},
        "export": {"Dim": Dim},
        "fx._pytree": {"register_pytree_flatten_spec": _do_nothing},
        "fx.graph_module": {"_USER_PRESERVED_ATTRIBUTES_KEY": "_user_preserved_attributes"},
        "hub": {"urlparse": urlparse},
        "jit.annotations": {"BroadcastingList2": typing.Sequence, "List": list},
        "library": {
            "custom_op": _custom_op,
            "register_autograd": unchanged,
            "register_fake": unchanged,
        },
        "multiprocessing": {
            name: getattr(multiprocessing, name) for name in multiprocessing.__all__
        },
        "nn.attention.flex_attention": {"_DEFAULT_SPARSE_BLOCK_SIZE": 128},
        "onnx": {"is_in_onnx_export": is_tracing, "register_custom_op_symbolic": _do_nothing},
        "ops": {"load_library": _load_library},
        "profiler": {"record_function": nullcontext},
        "types": {
            "Device": _devices.device | str | int | None,
            "Number": int | float | bool,
            "_device": _devices.device,
            "_dtype": _types.dtype,
            "_size": _types.Size | list[int] | tuple[int, ...],
        },
        "utils.model_zoo": {"load_url": hub.load_state_dict_from_url},
        "version": {"cuda": None, "hip": None, "xpu": None},
    }


def add_placeholders() -> None:
    tables: list[dict[str, dict[str, Any]]] = [
        {path: {x: _lacking(path, x) for x in names.split()} for path, names in _LACKING.items()},
        {path: dict.fromkeys(names.split(), unchanged) for path, names in _UNCHANGING.items()},
        _values(),
    ]
    for table in tables:
        vars(sys.modules["ebbgrad"]).update(table.pop("", {}))
        add_paths("ebbgrad", table)
    shared = {"SyncBatchNorm": vars(nn)["SyncBatchNorm"]}
    add_paths(nn.__name__, {"modules": shared, "modules.batchnorm": shared})
    # safetensors tries this if the untyped storage's address raises, as it does past a budget.
    setattr(Tensor, "storage", lambda x: SimpleNamespace(data_ptr=x.untyped_storage().data_ptr))  # noqa: B010
    for name in _ABSENT.split():
        if not hasattr(Tensor, name):
            setattr(Tensor, name, _Absent(name))
