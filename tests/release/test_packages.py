"""An sdist, and a wheel that is built from it, work away from the checkout."""

import re
import subprocess
import sys
import tarfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
CHECK = """
import ebbgrad, sys
from pathlib import Path
assert Path(ebbgrad.__file__).is_relative_to(sys.prefix) and ebbgrad.distributed.is_available()
assert Path(ebbgrad.__file__).with_name("py.typed").exists()
"""


def run(*command, folder):
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_an_sdist_builds_a_wheel_that_runs_with_nothing_else(tmp_path):
    # meson makes an sdist from a commit, so the files as they are now get one of their own.
    source = tmp_path / "source"
    files = [path for path in ROOT.iterdir() if not path.name.startswith((".", "build"))]
    source.mkdir()
    run("cp", "-r", *files, ROOT / ".gitignore", source, folder=tmp_path)
    identity = ("-c", "user.name=test", "-c", "user.email=test@localhost")
    for words in (("init",), ("add", "."), (*identity, "commit", "--no-gpg-sign", "-m", "test")):
        run("git", *words, folder=source)
    build = (sys.executable, "-m", "build", "--no-isolation", "--skip-dependency-check")
    run(*build, "--outdir", tmp_path, source, folder=tmp_path)

    (sdist,), (wheel,) = tmp_path.glob("ebbgrad-*.tar.gz"), tmp_path.glob("ebbgrad-*-abi3-*.whl")
    with tarfile.open(sdist) as archive:
        assert any(name.endswith("/PKG-INFO") for name in archive.getnames())
    run("rm", "-rf", source, folder=tmp_path)
    run(sys.executable, "-m", "venv", "--without-pip", "user", folder=tmp_path)
    python = tmp_path / "user/bin/python"
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-index",
        wheel,
        folder=tmp_path,
    )
    code = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[0]
    assert "peak_bytes" in run(python, "-I", "-c", CHECK + code, folder=tmp_path)
