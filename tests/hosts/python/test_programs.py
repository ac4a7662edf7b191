"""The workloads, the example and the manual."""

import gzip
import json
import re
import struct
import subprocess
import sys

import pytest


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize("workload", ["mlp", "cnn", "tiny"])
def test_the_benchmark_runs_a_workload_from_every_host(root, workload):
    command = [root / "build/bench/bench-memory", "--json", "--workload", workload, "--host"]
    rows = {host: json.loads(output_of(*command, host)) for host in ("c", "python", "lua")}
    assert [row["host"] for row in rows.values()] == list(rows)
    assert rows["lua"]["loss"] == rows["c"]["loss"]
    assert isinstance(rows["python"]["loss"], float)


def test_the_example_trains(root, tmp_path):
    for part in ("train", "t10k"):
        for name, sizes, count in (("images-idx3", (5, 28, 28), 5 * 784), ("labels-idx1", (5,), 5)):
            header = struct.pack(f">I{len(sizes)}I", 0x800 + len(sizes), *sizes)
            (tmp_path / f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(header + bytes(count)))
    script = root / "examples/python/fashion_mnist.py"
    assert "test accuracy 100.0%" in output_of(
        sys.executable, script, "--data", tmp_path, "--epochs", "5"
    )


def test_the_manuals_code_runs(root, run_python):
    blocks = re.findall(r"```python\n(.*?)```", (root / "docs/python.md").read_text(), re.DOTALL)
    assert "peak_bytes" in run_python("".join(blocks))
