import gc
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import ebbgrad


@pytest.fixture(autouse=True, scope="session")
def frozen_modules():
    """Keeps what was imported out of the two collections that each test makes."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def seeded_and_leak_free():
    gc.collect()
    before = ebbgrad.memory.stats()
    ebbgrad.manual_seed(0)
    yield
    gc.collect()
    after = ebbgrad.memory.stats()
    assert after["live_bytes"] <= before["live_bytes"]
    assert after["live_nodes"] <= before["live_nodes"]
    assert ebbgrad.is_grad_enabled()


@pytest.fixture
def root():
    return Path(__file__).parents[3]


@pytest.fixture
def run_python():
    """Runs code in a process of its own, and gives what it printed."""

    def run(code):
        command = [sys.executable, "-c", textwrap.dedent(code)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    return run
