"""Living in somebody else's process: threads, signals, fork, and resident memory."""

import threading
from concurrent.futures import ThreadPoolExecutor

import ebbgrad as eb


def test_threads_train_at_once_and_each_has_its_own_grad_mode():
    shared = eb.ones(64, 64, requires_grad=True)
    everyone_is_inside = threading.Barrier(4)

    def work(number):
        with eb.set_grad_enabled(number % 2 == 0):
            everyone_is_inside.wait(60)
            for _ in range(200):
                loss = (shared @ eb.ones(64, 1)).sum()
                assert loss.requires_grad == (number % 2 == 0)
                if loss.requires_grad:
                    loss.register_hook(lambda gradient: gradient * 2)
                    loss.backward()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert set(shared.grad.flatten().tolist()) == {800}


def test_a_hook_can_wait_for_another_thread_that_uses_tensors():
    x = eb.ones(1, requires_grad=True)
    with ThreadPoolExecutor(1) as pool, x.register_hook(lambda g: pool.submit(g.mul, 3).result(60)):
        x.backward()
    assert x.grad.item() == 3


def test_other_threads_run_during_a_long_kernel(run_python):
    # With so long a switch interval, the main thread can only run if the kernel lets it.
    output = run_python("""
        import sys, threading, ebbgrad as eb
        x, garbage, progress = eb.ones(1000, 1000), [eb.ones(1000) for _ in range(100)], []
        def work():
            for _ in range(20):
                progress.append(x @ x)
        sys.setswitchinterval(100)
        thread = threading.Thread(target=work)
        thread.start()
        garbage.clear()
        print(len(progress) < 20)
        thread.join()
        del x, progress
        print(eb.memory.stats()["live_bytes"])
    """)
    assert output.split() == ["True", "0"]


def test_ctrl_c_stops_a_training_loop_between_whole_steps(run_python):
    output = run_python("""
        import os, signal, threading, ebbgrad as eb
        signal.signal(signal.SIGINT, signal.default_int_handler)
        parameters = [eb.zeros(300, 300, requires_grad=True) for _ in range(8)]
        optimizer = eb.optim.SGD(parameters, lr=1)
        for attempt in range(20):
            try:
                threading.Timer(0.003 * attempt, os.kill, [os.getpid(), signal.SIGINT]).start()
                while True:
                    optimizer.zero_grad()
                    sum(p.sum() for p in parameters).backward()
                    optimizer.step()
            except KeyboardInterrupt:
                assert eb.is_grad_enabled()
                assert len({p.mean().item() for p in parameters}) == 1
        print(parameters[0].mean().item() < 0)
    """)
    assert output.strip() == "True"


def test_fork_works_even_while_another_thread_is_in_a_kernel(run_python):
    output = run_python("""
        import os, signal, threading, warnings, numpy, ebbgrad as eb
        warnings.simplefilter("ignore", DeprecationWarning)
        eb.set_num_threads(3)
        x, running = eb.ones(512, 512), True
        def multiplies():
            return (x @ x).mean().item() == 512
        def work():
            while running:
                assert multiplies()
        thread = threading.Thread(target=work)
        thread.start()
        for _ in range(5):
            assert multiplies() and (x.numpy() @ x.numpy())[0, 0] == 512
            child = os.fork()
            if child == 0:
                signal.alarm(60)
                os._exit(not multiplies())
            print(os.waitpid(child, 0)[1])
        running = False
    """)
    assert output.split() == ["0"] * 5


def test_resident_size_stays_near_the_peak_and_trim_returns_it(run_python):
    output = run_python("""
        import os, random, ebbgrad as eb
        def resident():
            with open("/proc/self/statm") as file:
                return int(file.read().split()[1]) * os.sysconf("SC_PAGESIZE")
        random.seed(1)
        start, most, scalars = resident(), 0, []
        for _ in range(500):
            buffer = eb.ones(random.randint(2**20 // 40, 2**22))
            scalars.append(buffer[0].clone())
            most = max(most, resident())
        del buffer
        eb.memory.trim()
        print(eb.memory.stats()["peak_bytes"], most - start, resident() - start)
    """)
    peak, most, left = (int(word) / 2**20 for word in output.split())
    assert peak <= 33 and peak / 2 < most < 1.5 * peak + 12 and left < 4


def test_the_package_needs_no_numpy_and_no_jemalloc(run_python):
    output = run_python("""
        import sys
        sys.modules["numpy"] = None
        import ebbgrad as eb
        print(eb.tensor([[1, 2]]).tolist(), "jemalloc" in open("/proc/self/maps").read())
    """)
    assert output.strip() == "[[1, 2]] False"
