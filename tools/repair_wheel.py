"""Turns the wheel that meson-python built into the release's: bundled, licensed and retagged.

The arguments are that wheel, and the folder for the new one.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

# Open MPI must be the one whose mpirun starts the ranks, and is loaded only when a rank joins.
OPEN_MPI = "libmpi.so.40"
COMMON_LICENSES = Path("/usr/share/common-licenses")


def run(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def run_module(*command: str | Path) -> None:
    run(sys.executable, "-m", *command)


def oldest_python_tag() -> str:
    """meson-python tags a wheel with the Python that built it, even on the stable ABI."""
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    return "cp" + str(project["requires-python"]).removeprefix(">=").replace(".", "")


def owning_package(pattern: str) -> str:
    """The one Debian package that has a file of that pattern, with its architecture."""
    owners = {line.split(": ")[0] for line in run("dpkg-query", "--search", pattern).splitlines()}
    native = f":{run('dpkg', '--print-architecture').strip()}"
    owners = {owner for owner in owners if owner.endswith(native)}
    if len(owners) != 1:
        sys.exit(f"cannot tell whose licence covers {pattern}: its packages are {sorted(owners)}")
    return owners.pop()


def bundled_packages(tree: Path) -> set[str]:
    """Those of the shared libraries that auditwheel copied, and that of the static OpenBLAS."""
    openblas = Path(run("pkg-config", "--variable=libdir", "openblas").strip(), "libopenblas.a")
    # auditwheel puts a hash into each name.
    names = [re.sub(r"(-[0-9a-f]{8})+\.so", ".so", path.name) for path in tree.glob("*.libs/*")]
    patterns = [str(openblas.resolve()), *(f"*/{name}" for name in names)]
    return {owning_package(pattern) for pattern in patterns}


def add_licenses(tree: Path) -> None:
    (metadata,) = tree.glob("*.dist-info")
    folder = metadata / "licenses"
    folder.mkdir(exist_ok=True)
    index = ["This wheel bundles libraries from these packages, whose sources their system has.\n"]
    for package in sorted(bundled_packages(tree)):
        name = package.partition(":")[0]
        notice = Path("/usr/share/doc", name, "copyright").read_text()
        (folder / f"{name}.txt").write_text(notice)
        # Debian's notices cite the long licences, and do not include them.
        for cited in set(re.findall(rf"{COMMON_LICENSES}/([\w.-]*\w)", notice)):
            shutil.copy(COMMON_LICENSES / cited, folder)
        source = run("dpkg-query", "--show", "-f", "${source:Package} ${source:Version}", package)
        index.append(f"{name}.txt: built from {source}")
    (folder / "README").write_text("\n".join(index) + "\n")


def main(wheel: str, destination: str) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        run_module("auditwheel", "repair", "--only-plat", "--exclude", OPEN_MPI, "-w", work, wheel)
        run_module("wheel", "unpack", "--dest", work / "trees", *work.glob("*.whl"))
        (tree,) = (work / "trees").iterdir()
        add_licenses(tree)
        (description,) = tree.glob("*.dist-info/WHEEL")
        tag = f"Tag: {oldest_python_tag()}-abi3-"
        description.write_text(re.sub(r"Tag: \w+-\w+-", tag, description.read_text()))
        run_module("wheel", "pack", "--dest-dir", destination, tree)


if __name__ == "__main__":
    main(*sys.argv[1:])
