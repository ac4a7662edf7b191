"""The limits of the process, against a folder that stands in for /proc and /sys; and OpenBLAS."""

import os
import subprocess

import pytest

MEBIBYTE = 1 << 20
V2 = {
    "proc/self/cgroup": "0::/outer/inner",
    "proc/self/mountinfo": "30 1 0:2 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw",
    "sys/fs/cgroup/outer/inner/cpu.max": "max 100000",
    "sys/fs/cgroup/outer/inner/memory.max": "max",
    "sys/fs/cgroup/outer/cpu.max": "50000 100000",
    "sys/fs/cgroup/outer/memory.max": 256 * MEBIBYTE,
    "sys/fs/cgroup/outer/memory.current": 164 * MEBIBYTE,
    "sys/fs/cgroup/outer/memory.stat": f"anon 1\ninactive_file {100 * MEBIBYTE}",
}
# As in a container, where a mount's root is the container's own group.
V1 = {
    "proc/self/cgroup": "4:memory:/box/job\n3:cpu,cpuacct:/box/job\n0::/",
    "proc/self/mountinfo": "30 1 0:2 /box /sys/fs/cgroup/my\\040cpu rw - cgroup x rw,cpu,cpuacct\n"
    "31 1 0:3 /box /sys/fs/cgroup/memory rw shared:1 - cgroup none rw,memory",
    "sys/fs/cgroup/my cpu/job/cpu.cfs_quota_us": -1,
    "sys/fs/cgroup/my cpu/cpu.cfs_quota_us": 100000,
    "sys/fs/cgroup/my cpu/cpu.cfs_period_us": 100000,
    "sys/fs/cgroup/memory/memory.limit_in_bytes": 9223372036854771712,
    "sys/fs/cgroup/memory/job/memory.limit_in_bytes": 256 * MEBIBYTE,
    "sys/fs/cgroup/memory/job/memory.usage_in_bytes": 64 * MEBIBYTE,
}


@pytest.fixture(params=[V1, V2], ids=["v1", "v2"])
def container(request, tmp_path, monkeypatch):
    for name, text in request.param.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setenv("EBB_SYSTEM_ROOT", str(tmp_path))
    for name in ("EBB_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)


def test_a_containers_limits_hold(container, run_python):
    output = run_python("""
        import ebbgrad as eb
        held = []
        try:
            while len(held) < 100:
                held.append(eb.ones(1 << 20))
        except eb.OutOfMemoryError as error:
            print(eb.get_num_threads(), 4 * len(held), error)
    """)
    threads, mebibytes, message = output.split(" ", 2)
    assert threads == "1" and 160 < int(mebibytes) < 256
    assert "cgroup" in message and str(256 * MEBIBYTE) in message and "budget" in message


def test_an_automatic_budget_fits_what_else_would_not(container, run_python):
    output = run_python("""
        import ebbgrad as eb
        def step():
            x = w = eb.ones(1 << 20, requires_grad=True)
            for _ in range(80):
                x = (x * w).cumsum(0).tanh()
            x.sum().backward()
        try:
            step()
            raise SystemExit("it fits with no budget")
        except eb.OutOfMemoryError:
            pass
        with eb.memory.budget("auto"):
            eb.memory.reset_peak()
            step()
        print(eb.memory.stats()["peak_bytes"] >> 20)
    """)
    assert 128 < int(output) < 192


def test_lua_has_the_same_automatic_budget(container, root):
    code = "m = require('ebbgrad').memory; m.budget('auto'); print(m.budget() >> 20)"
    environment = {**os.environ, "LUA_CPATH_5_4": f"{root}/build/hosts/lua/?.so"}
    assert 128 < int(subprocess.check_output(["lua5.4", "-e", code], env=environment)) < 192


@pytest.mark.parametrize(("value", "threads"), [("1", 1), ("3,2", 3)])
def test_omp_num_threads_is_honoured(run_python, monkeypatch, value, threads):
    monkeypatch.delenv("EBB_THREADS", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert int(run_python("import ebbgrad; print(ebbgrad.get_num_threads())")) == threads


def test_resident_memory_follows_a_budget(run_python):
    output = run_python("""
        import ebbgrad as eb
        resident = lambda: int(open("/proc/self/statm").read().split()[1]) >> 8
        before = resident()
        eb.ones(100 << 20)
        with eb.memory.budget("20M"):
            for _ in range(3):
                eb.ones(1 << 20, requires_grad=True).tanh().sum().backward()
            print(resident() - before)
    """)
    assert int(output) < 40


@pytest.mark.parametrize("spare", [100, 220, 300, 340, 1300])
@pytest.mark.parametrize("level", ["portable", None])
def test_a_large_product_ends_under_a_limit_of_address_space(run_python, monkeypatch, level, spare):
    if level:
        monkeypatch.setenv("EBB_CPU_LEVEL", level)
    if spare < 300:  # or else OpenBLAS's own threads, as they start, find no room
        monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    output = run_python(f"""
        import resource, ebbgrad as eb
        eb.set_num_threads(2)
        x, y = eb.ones(2100, 1030), eb.ones(1030, 1030)
        used = int(open("/proc/self/statm").read().split()[0]) << 12
        resource.setrlimit(resource.RLIMIT_AS, (used + ({spare} << 20),) * 2)
        print((x @ y).min().item())
    """)
    assert output == "1030.0\n"


def test_exit_waits_for_a_thread_inside_openblas(run_python, monkeypatch):
    monkeypatch.setenv("EBB_CPU_LEVEL", "portable")
    # Handlers that are older than ours run later. These do what OpenBLAS's destructor does, leave
    # the other thread time to crash, and end before the destructor unmaps the same addresses again.
    output = run_python("""
        import ctypes, os, threading, time, ebbgrad as eb
        libc, blas = ctypes.CDLL(None), ctypes.CDLL("libopenblas.so.0")
        getattr(libc, "__cxa_atexit")(libc._exit, None, None)
        getattr(libc, "__cxa_atexit")(libc.usleep, ctypes.c_void_p(200000), None)
        getattr(libc, "__cxa_atexit")(blas.blas_shutdown, None, None)
        x = eb.ones(1500, 1500)
        threading.Thread(target=lambda: [x @ x for _ in range(1000)], daemon=True).start()
        time.sleep(0.3)
        print("done", flush=True)
        libc.exit(0)
    """)
    assert output == "done\n"


def test_another_blas_that_was_loaded_first_is_not_called(run_python, tmp_path, monkeypatch):
    (tmp_path / "other.c").write_text("void cblas_sgemm(void) {}")
    subprocess.run(
        ["cc", "-shared", "-fPIC", "other.c", "-o", "other.so"], cwd=tmp_path, check=True
    )
    monkeypatch.setenv("EBB_CPU_LEVEL", "portable")
    output = run_python(f"""
        import ctypes
        ctypes.CDLL("{tmp_path}/other.so", ctypes.RTLD_GLOBAL)
        import ebbgrad as eb
        print((eb.ones(99, 99) @ eb.ones(99, 99)).min().item())
    """)
    assert output == "99.0\n"
