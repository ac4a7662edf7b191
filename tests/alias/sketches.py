"""Comparing the lines that architectures.py prints for PyTorch and for ebbgrad."""

import json

TOLERANCE = 1e-3


def read(text):
    return {row["name"]: row for row in map(json.loads, text.splitlines())}


def errors(expected, actual):
    """Relative to each tensor's norm. A gradient that is zero in exact arithmetic, such as that of
    a key's bias, is rounding noise, and so none counts as smaller than 1e-3 of the largest."""
    floor = 1e-3 * max(sketch[0] for sketch in expected.values())
    for name, sketch in expected.items():
        pairs = zip(sketch, actual[name], strict=True)
        yield max(abs(a - b) for a, b in pairs) / max(sketch[0], floor, 1e-30), name


def fault(expected, actual):
    """Why the two differ, or None."""
    if "error" in expected or "error" in actual:
        return f"PyTorch: {expected['error']}" if "error" in expected else actual["error"]
    for part in ("outputs", "gradients"):
        if odd := expected[part].keys() ^ actual[part].keys():
            return f"only one has the {part} {sorted(odd)}"
        for error, name in errors(expected[part], actual[part]):
            if not error <= TOLERANCE:
                return f"{name} differs by {error:.2g} of its norm"
    return None
