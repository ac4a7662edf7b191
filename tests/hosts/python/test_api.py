import subprocess
import sys


def test_python_keeps_its_names_and_arguments(root):
    command = [sys.executable, root / "tools/api/python_names.py"]
    now = set(subprocess.check_output(command, text=True).splitlines())
    recorded = set((root / "tests/api/python.txt").read_text().splitlines())
    assert sorted(recorded - now) == [], "these are broken"
    assert sorted(now - recorded) == [], "these are new: run ./dev record"
