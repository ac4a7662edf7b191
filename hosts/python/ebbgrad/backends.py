"""The settings of PyTorch's GPU libraries. A script may set and read them, and nothing follows."""

from contextlib import nullcontext
from types import SimpleNamespace

from ._paths import add_paths
from .cuda import is_available

fp32_precision = "none"

_ABSENT = {"is_available": is_available, "is_built": is_available}

add_paths(
    __name__,
    {
        "cpu": {"get_cpu_capability": lambda: "DEFAULT"},  # no kernels of PyTorch's are here
        "cuda": {**_ABSENT, "matmul": SimpleNamespace(allow_tf32=False, fp32_precision="none")},
        "cudnn": {
            **_ABSENT,
            "flags": lambda *args, **settings: nullcontext(),
            "enabled": True,
            "benchmark": False,
            "deterministic": False,
            "allow_tf32": True,
            "conv": SimpleNamespace(fp32_precision="none"),
        },
        "mkldnn": {**_ABSENT, "enabled": False},
        "mps": _ABSENT,
    },
)
