"""In C, an option for which 0 is a value takes no bare number: that would read as the default."""

import subprocess
from pathlib import Path

import pytest

INCLUDE = Path(__file__).parents[2] / "include"


def compiles(initializer):
    text = f"#include <ebbgrad/ebbgrad.h>\nvoid f(int64_t row) {{ (void)({initializer}); }}"
    command = ["cc", "-std=c11", "-w", "-fsyntax-only", f"-I{INCLUDE}", "-x", "c", "-"]
    return subprocess.run(command, input=text, text=True, capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("kind", "field", "value", "wrapper"),
    [
        ("ebb_adam_options", "beta1", "0", "EBB_GIVEN_REAL"),
        ("ebb_embedding_options", "padding_idx", "row", "EBB_GIVEN"),
        ("ebb_group_options", "weight_decay", "0.1", "EBB_GIVEN_REAL"),
    ],
)
def test_a_bare_number_does_not_compile(kind, field, value, wrapper):
    assert compiles(f"({kind}){{0}}") and compiles(f"({kind}){{.{field} = {wrapper}({value})}}")
    assert not compiles(f"({kind}){{.{field} = {value}}}")
