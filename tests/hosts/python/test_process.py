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


def test_ctrl_c_stops_an_endless_program_and_a_handler_that_returns_does_not(run_python):
    output = run_python("""
        import os, signal, threading, ebbgrad as eb
        loop = lambda x: eb.while_loop(lambda y: y > 0, lambda y: (y * 1,), (x,))
        program, one, calls = eb.program.capture(loop, [eb.tensor(0.0)]), eb.tensor(1.0), []
        def handler(*_):
            calls.append((one + 1).item())
            if len(calls) == 1:
                signal.signal(signal.SIGINT, signal.default_int_handler)
                threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
        signal.signal(signal.SIGALRM, handler)
        before = eb.memory.stats()["live_bytes"]
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        try:
            program(one)
        except KeyboardInterrupt:
            print(calls, eb.memory.stats()["live_bytes"] - before, eb.is_grad_enabled())
    """)
    assert output.strip() == "[2.0] 0 True"


def test_ctrl_c_stops_a_long_backward(run_python):
    # Forward makes only views, and backward would fill and sum 64 MiB for each pair of them.
    output = run_python("""
        import os, signal, threading, ebbgrad as eb
        signal.signal(signal.SIGINT, signal.default_int_handler)
        weight = eb.ones((), requires_grad=True)
        before = eb.memory.stats()["live_bytes"]
        h = weight * 1
        for _ in range(50_000):
            h = h.expand(1 << 24)[0]
        try:
            threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
            h.backward()
        except KeyboardInterrupt:
            pass
        del h
        print(weight.grad, eb.memory.stats()["live_bytes"] - before)
    """)
    assert output.split() == ["None", "0"]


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
