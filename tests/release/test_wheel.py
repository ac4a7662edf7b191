"""The manylinux wheel: what it holds, and that it works where Python alone is installed."""

import json
import platform
import re
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import tiny

ROOT = Path(__file__).parents[2]

TRAIN = """
import ebbgrad as torch
from ebbgrad import nn
from ebbgrad.nn import functional as F

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(20, 64), nn.GELU(), nn.Linear(64, 3))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
x, y = torch.randn(128, 20), torch.randint(3, (128,))
for step in range(100):
    optimizer.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    optimizer.step()
assert loss.item() < 0.05
torch.save(model.state_dict(), "model.pt")
assert torch.equal(torch.load("model.pt")["0.weight"], model[0].weight)
"""

# At the portable level, OpenBLAS takes every GEMM.
BLAS_AND_LAPACK = """
import ebbgrad as torch

torch.manual_seed(0)
a = torch.randn(200, 200, dtype=torch.float64)
assert torch.allclose(a @ a, (a[:, :, None] * a).sum(1))
u, s, vh = torch.linalg.svd(a)
assert torch.allclose(u * s @ vh, a)
values, vectors = torch.linalg.eigh(a + a.T)
assert torch.allclose(vectors * values @ vectors.T, a + a.T)
assert torch.allclose(a @ torch.linalg.solve(a, u), u)
"""

# Every entry point of this OpenBLAS, and the internal ones by which it starts, end the process.
OTHER_BLAS = "#include <stdlib.h>\nvoid *gotoblas;\n" + "".join(
    f"void {name}(void) {{ abort(); }}\n"
    for name in (
        *("cblas_dgemm", "dgemm_", "dgetrf_", "openblas_get_config", "openblas_set_num_threads"),
        *("blas_memory_alloc", "gotoblas_init", "gotoblas_dynamic_init"),
    )
)


def write_model_and_data(folder):
    tiny.save_model(folder / "model")
    rows = ({"prompt": f"{count}:", "completion": " the tide" * count} for count in range(1, 8))
    (folder / "data.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def finetune(output, *options):
    return ("ebb", "finetune", "model", "data.jsonl", "-o", output, "--lr", 0.01, *options)


@pytest.fixture
def installed(venv, wheel):
    venv("pip", "install", "--no-index", wheel)
    return venv


def test_it_is_tagged_for_python_3_11_and_manylinux(wheel):
    tag = re.fullmatch(r"ebbgrad-[\d.]+-(cp311-abi3-(manylinux_2_\d+_\w+))\.whl", wheel.name)
    assert tag
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("/WHEEL"))
        assert re.findall(r"Tag: (.*)", archive.read(name).decode()) == [tag[1]]


def test_it_bundles_neither_mpi_nor_glibc_and_has_the_licence_of_what_it_does(wheel):
    with zipfile.ZipFile(wheel) as archive:
        sizes = {entry.filename: entry.file_size for entry in archive.infolist()}
    bundled = re.findall(r"^ebbgrad\.libs/(lib[a-z0-9]+)", "\n".join(sizes), re.MULTILINE)
    assert "libjansson" in bundled
    assert not {"libmpi", "libmvec", "libm", "libc", "libebbgrad"} & set(bundled)
    notices = [Path(name).name for name in sizes if "/licenses/" in name and sizes[name] > 500]
    for library in (*bundled, "libopenblas", "GPL-3"):
        assert any(notice.startswith(library) for notice in notices), library
    assert sizes["ebbgrad/_ebb"] < 100_000  # It has no copy of the library.


def test_the_minimal_root_has_no_compiler_and_none_of_our_libraries(minimal_root):
    system = minimal_root.folder.parent / "usr"
    for name in ("cc", "gcc*", "clang*", "lib*blas*", "libgfortran*", "libjansson*", "libmpi.*"):
        assert not [*system.glob(f"bin/{name}"), *system.glob(f"lib/*/{name}")]


def test_it_trains_there(minimal_root):
    minimal_root("python", "-c", TRAIN)


def test_its_openblas_has_threads_and_serves_every_cpu(minimal_root):
    info = minimal_root("ebb", "info")
    assert "DYNAMIC_ARCH" in info and "threading pthreads" in info
    minimal_root("env", "EBB_CPU_LEVEL=portable", "python", "-c", BLAS_AND_LAPACK)
    if platform.machine() == "x86_64":
        oldest = ("env", "OPENBLAS_CORETYPE=Prescott", "EBB_CPU_LEVEL=portable")
        assert re.search("portable.*for Prescott", minimal_root(*oldest, "ebb", "info"), re.DOTALL)
        minimal_root(*oldest, "python", "-c", BLAS_AND_LAPACK)


def test_it_fine_tunes_there_within_a_small_budget(minimal_root):
    write_model_and_data(minimal_root.folder)
    evaluate = ("ebb", "evaluate", "model", "data.jsonl", "--json")
    before = json.loads(minimal_root(*evaluate))["loss"]
    minimal_root(*finetune("adapter", "--steps", 20, "--threads", 2, "--budget", "36M"))
    assert json.loads(minimal_root(*evaluate, "--adapter", "adapter"))["loss"] < before - 0.5


def test_without_mpi_a_rank_says_what_to_install(minimal_root):
    write_model_and_data(minimal_root.folder)
    join = ("python", "-c", "import ebbgrad; ebbgrad.distributed.init_process_group()")
    for command in (join, ("env", "PMIX_RANK=0", *finetune("ranks"))):
        result = minimal_root.run(*command)
        assert result.returncode == 1 and "Open MPI (openmpi-bin)" in result.stderr


def test_the_command_passes_on_arguments_and_the_exit_status(minimal_root):
    result = minimal_root.run("ebb", "né 'x'")
    assert result.returncode == 2 and "no command né 'x'" in result.stderr
    result = minimal_root.run("ebb", "inspect", "absent")
    assert result.returncode == 1 and "absent" in result.stderr


def test_a_closed_pipe_ends_the_tool_quietly(installed):
    code = """
import os, subprocess
reader, writer = os.pipe()
os.close(reader)
print(subprocess.run(["ebb", "info"], stdout=writer).returncode)
"""
    assert int(installed(sys.executable, "-c", code)) == -signal.SIGPIPE


def test_with_open_mpi_it_runs_on_two_ranks(installed):
    write_model_and_data(installed.folder)
    ranks = ("bash", "-c", 'source "$0"; run_ranks 2 "$@"', ROOT / "tools/mpi.sh")
    code = """
import ebbgrad as torch
torch.distributed.init_process_group()
torch.distributed.all_reduce(x := torch.ones(1))
assert x.item() == 2
"""
    installed(*ranks, "python", "-c", code)
    options = ("--steps", 3, "--batch", 4, "--json")
    alone, shared = (
        [float(loss) for loss in re.findall(r'"loss": ?([\d.]+)', installed(*command))]
        for command in (finetune("one", *options), (*ranks, *finetune("two", *options)))
    )
    assert len(alone) >= 3 and shared == pytest.approx(alone, abs=1e-4)


def test_another_blas_in_the_process_is_never_called(installed):
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-o", installed.folder / "other.so", "-"]
    subprocess.run(command, input=OTHER_BLAS, text=True, check=True)
    load = "import ctypes; ctypes.CDLL('./other.so', ctypes.RTLD_GLOBAL)"
    installed("env", "EBB_CPU_LEVEL=portable", "python", "-c", load + BLAS_AND_LAPACK)


@pytest.mark.parametrize("imports", ["numpy, ebbgrad", "ebbgrad, numpy"])
def test_it_works_beside_numpy(installed, imports):
    installed("pip", "install", "numpy")
    compare = "assert numpy.allclose(numpy.linalg.svd(a.numpy())[1], s.numpy())"
    installed(
        "env",
        "EBB_CPU_LEVEL=portable",
        "python",
        "-c",
        f"import {imports}{BLAS_AND_LAPACK}{compare}",
    )


def test_none_keeps_its_references_whichever_headers_built_it(minimal_root):
    code = """
import ebbgrad, sys
before = sys.getrefcount(None)
for _ in range(1000):
    ebbgrad.set_num_threads(1)
assert sys.getrefcount(None) > before - 500
"""
    minimal_root("python", "-c", code)
