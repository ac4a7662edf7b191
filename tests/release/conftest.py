"""What ./dev release has built, and the places where its tests install that."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "tests/models"))  # for tiny

# The mounts end with their namespace.
ENTER_ROOT = """
mount --rbind /proc "$0/proc"
mount --rbind /dev "$0/dev"
PATH=$PATH:/usr/sbin:/sbin exec chroot "$0" env -i -C /work PATH=/venv/bin:/usr/bin:/bin "$@"
"""


class Place:
    """Runs commands in a folder, through a launcher."""

    def __init__(self, folder, *launcher):
        self.folder, self.launcher = folder, launcher

    def run(self, *command):
        words = [str(word) for word in (*self.launcher, *command)]
        return subprocess.run(words, cwd=self.folder, capture_output=True, text=True)

    def __call__(self, *command):
        result = self.run(*command)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout


@pytest.fixture(scope="session")
def wheel():
    (path,) = (ROOT / "build/dist").glob("*.whl")
    return path


@pytest.fixture(scope="session")
def minimal_root(tmp_path_factory, wheel):
    """A system with Python alone, in which pip has installed the wheel."""
    folder = tmp_path_factory.mktemp("root")
    outside = Place(folder)
    outside("tar", "--extract", "--no-same-owner", "--file", ROOT / "build/minimal-root.tar")
    outside("install", "-D", "-t", "work", wheel)
    namespace = ("unshare", "--map-root-user", "--mount")
    inside = Place(folder / "work", *namespace, "sh", "-ec", ENTER_ROOT, folder)
    inside("python3", "-m", "venv", "/venv")
    inside("pip", "install", "--no-index", wheel.name)
    yield inside
    outside("rm", "-rf", "--one-file-system", folder)


@pytest.fixture
def venv(tmp_path):
    """An empty virtual environment on this system, first on the PATH."""
    Place(tmp_path)(sys.executable, "-m", "venv", "venv")
    return Place(tmp_path, "sh", "-c", 'PATH=$PWD/venv/bin:$PATH exec "$@"', "sh")
