"""Running this folder's programs on PyTorch and on ebbgrad, and comparing what they print."""

import json
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
ALIAS = [sys.executable, "-m", "ebbgrad"]
ORACLE = [sys.executable, HERE / "oracle.py"]
TOLERANCE = 1e-3


def run(python, script, *arguments):
    quiet = {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    command = [*python, HERE / script, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | quiet)
    assert result.returncode == 0, result.stderr
    return result.stdout


def read(text):
    return {row["name"]: row for row in map(json.loads, text.splitlines())}


def errors(expected, actual):
    """Relative to each tensor's norm. A gradient that is zero in exact arithmetic, such as that of
    a key's bias, is rounding noise, and so none counts as smaller than 1e-3 of the largest."""
    floor = 1e-3 * max((sketch[0] for sketch in expected.values()), default=0)
    for name, sketch in expected.items():
        pairs = zip(sketch, actual[name], strict=True)
        yield max(abs(a - b) for a, b in pairs) / max(sketch[0], floor, 1e-30), name


def fault(expected, actual):
    """Why the two differ, or None."""
    if "error" in expected or "error" in actual:
        return f"PyTorch: {expected['error']}" if "error" in expected else actual["error"]
    if expected.get("choices") != actual.get("choices"):
        return f"it chose {actual['choices']}, not {expected['choices']}"
    for part in ("outputs", "gradients"):
        if odd := expected[part].keys() ^ actual[part].keys():
            return f"only one has the {part} {sorted(odd)}"
        for error, name in errors(expected[part], actual[part]):
            if not error <= TOLERANCE:
                return f"{part}: {name} differs by {error:.2g} of its norm"
    return None
