"""The sdist, and what pip builds from source away from the checkout."""

import re
import tarfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
CHECK = """
import ebbgrad, sys
from pathlib import Path
assert Path(ebbgrad.__file__).is_relative_to(sys.prefix) and ebbgrad.distributed.is_available()
assert Path(ebbgrad.__file__).with_name("py.typed").exists()
"""


def test_the_sdist_has_the_sources_and_nothing_built():
    (sdist,) = (ROOT / "build/dist").glob("ebbgrad-*.tar.gz")
    with tarfile.open(sdist) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert names >= {"PKG-INFO", "pyproject.toml", "meson.build", "cli/main.c"}
    assert not [name for name in names if re.search(r"^build|\.(so|o|a|pyc)$", name)]


def test_pip_installs_the_package_and_the_tool_from_git(venv):
    venv("pip", "install", f"git+{(ROOT / 'build/wheel/source').as_uri()}")
    code = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[0]
    assert "peak_bytes" in venv("python", "-I", "-c", CHECK + code)
    assert "OpenBLAS" in venv("venv/bin/ebb", "info")
    venv("pip", "uninstall", "--yes", "ebbgrad")
    assert not list((venv.folder / "venv").rglob("*ebb*"))
