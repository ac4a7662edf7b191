"""The public names are those of names.txt, and the manual's op table is the registry."""

import subprocess
import sys
from pathlib import Path

import c_names
import pytest
import record


def test_no_name_is_broken_and_each_is_recorded():
    recorded, present = record.RECORD.read_text(), record.present_names()
    assert list(record.breaks(record.parse(recorded), present)) == []
    assert record.render(present).splitlines() == recorded.splitlines(), "run ./dev record"


def test_the_manuals_op_table_is_the_registry():
    page = record.OP_PAGE.read_text()
    assert record.present_op_page().splitlines() == page.splitlines(), "run ./dev record"


SAMPLE = """
c functions: ebb_add ebb_step
  ebb_zero_grad
struct ebb_range: low high
op norm: x weight bias? | dim:int eps:real=1e-05 | output mean?
choices pad.mode: constant reflect
"""


def breaks_after(old, new):
    assert SAMPLE.count(old) == 1
    return list(record.breaks(record.parse(SAMPLE), record.parse(SAMPLE.replace(old, new))))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("ebb_step", "ebb_new ebb_step"),
        ("high", "high step"),
        ("weight", "weight?"),
        ("bias?", "bias? mask?"),
        ("1e-05", "1e-05 fast:flag=false"),
        ("reflect", "reflect wrap"),
    ],
)
def test_growth_is_no_break(old, new):
    assert breaks_after(old, new) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("ebb_zero_grad", "ebb_clear_grad"),
        ("low high", "high low"),
        ("low high", "low"),
        ("op norm", "op normalize"),
        ("x weight", "weight x"),
        (" bias?", ""),
        ("bias?", "bias"),
        ("bias?", "bias? mask"),
        ("dim:int", "axis:int"),
        ("dim:int", "dim:ints"),
        ("1e-05", "1e-06"),
        ("1e-05", "1e-05 groups:int"),
        ("mean?", "mean? rstd?"),
        ("constant", "wrap constant"),
    ],
)
def test_a_break_is_found(old, new):
    assert len(breaks_after(old, new)) == 1


def test_each_kind_of_c_declaration_is_read():
    header = """#define EBB_MOST 3
        typedef enum ebb_side { EBB_LEFT, EBB_RIGHT = 1 << 2 } ebb_side;
        typedef void ebb_callback(int first, ebb_side second);
        typedef struct ebb_box {
            long sizes[3], *strides;
            union { int whole; double real; };
            int (*visit)(int first, int second);
        } ebb_box;
        extern const ebb_box *ebb_open(ebb_callback *callback);"""
    assert record.parse("\n".join(c_names.list_names(header))) == {
        "c macros": ["EBB_MOST"],
        "c enumerators": ["EBB_LEFT", "EBB_RIGHT"],
        "c types": ["ebb_box", "ebb_callback", "ebb_side"],
        "c functions": ["ebb_open"],
        "struct ebb_box": ["sizes", "strides", "whole", "real", "visit"],
    }


def test_the_declared_ops_header_and_list_are_current():
    script = Path(__file__).parents[2] / "tools/api/declared_ops.py"
    subprocess.run([sys.executable, script, "--check"], check=True)


def test_the_python_stub_is_current():
    assert record.STUB.read_text() == record.present_stub(), "run ./dev record"
