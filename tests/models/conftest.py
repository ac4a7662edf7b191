import json
import subprocess
from pathlib import Path

import pytest
import tiny

ROOT = Path(__file__).parents[2]


class Tool:
    path = ROOT / "build/ebb"

    def run(self, *arguments, **options):
        return subprocess.run(
            [self.path, *map(str, arguments)],
            capture_output=True,
            text=True,
            timeout=120,
            **options,
        )

    def __call__(self, *arguments):
        """The objects that it prints."""
        result = self.run(*arguments, "--json")
        assert result.returncode == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    def refuses(self, phrase, *arguments, status=1):
        result = self.run(*arguments)
        assert (result.returncode, result.stdout) == (status, "") and phrase in result.stderr


@pytest.fixture
def ebb():
    return Tool()


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return tiny.save_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def write_rows(tmp_path):
    def write(rows, name="data.jsonl"):
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return tmp_path / name

    return write


@pytest.fixture
def data(write_rows):
    """Seven rows, of different lengths."""
    return write_rows(
        {"prompt": f"{count}:", "completion": " the tide" * count} for count in range(1, 8)
    )
