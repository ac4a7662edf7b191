"""A DataLoader's worker processes: order, randomness, resumption, and every way to end."""

import copy
import gc
import itertools
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import textwrap
import threading
import time

import numpy as np
import pytest

import ebbgrad as eb
from ebbgrad.utils import data
from ebbgrad.utils.data import DataLoader

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.fixture(autouse=True)
def no_worker_is_left():
    yield
    gc.collect()  # an exception's traceback may hold an iterator in a cycle
    assert not multiprocessing.active_children()


class Computed(data.Dataset):
    def __init__(self, function, length=8):
        self.function, self.length = function, length

    def __getitem__(self, index):
        return self.function(index)

    def __len__(self):
        return self.length


def forked(dataset, batch_size=1, num_workers=2, **options):
    options.update(num_workers=num_workers, multiprocessing_context="fork")
    return DataLoader(dataset, batch_size, **options)


def lists(batches):
    return [batch.tolist() for batch in batches]


def noise(index):
    return eb.tensor([index, eb.rand(()).item(), random.random(), np.random.rand()])


def run_script(tmp_path, code):
    """The workers share the script's output, so this returns only after they too have ended."""
    (tmp_path / "script.py").write_text(textwrap.dedent(code))
    command = [sys.executable, tmp_path / "script.py"]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=120, start_new_session=True
    )


def test_workers_change_neither_the_order_nor_the_random_state():
    def two_epochs(workers):
        eb.manual_seed(1)
        loader = DataLoader(range(11), 2, shuffle=True, num_workers=workers)
        return [(x.tolist(), eb.rand(()).item()) for _ in range(2) for x in loader]

    assert two_epochs(0) == two_epochs(1) == two_epochs(3)


def test_every_start_method_gives_the_same_batches(tmp_path):
    result = run_script(
        tmp_path,
        """
        import multiprocessing, random, ebbgrad as eb
        class Data:
            def __init__(self, shared): self.shared, self.rows = shared, eb.arange(300000.0)
            def __len__(self): return 4
            def __getitem__(self, i):
                return self.rows[i] + eb.rand(()) + random.random() + self.shared.value
        if __name__ == "__main__":
            for method in ("fork", "spawn", "forkserver"):
                eb.manual_seed(0)
                dataset = Data(multiprocessing.get_context(method).Value("i", 5))
                print([x.item() for x in eb.utils.data.DataLoader(
                    dataset, shuffle=True, num_workers=2, multiprocessing_context=method)])
        """,
    )
    lines = result.stdout.splitlines()
    assert (result.stderr, len(lines), len(set(lines))) == ("", 3, 1)


def test_randomness_follows_the_seed_the_epoch_and_the_batch_but_not_the_workers():
    def two_epochs(seed, **options):
        eb.manual_seed(seed)
        loader = forked(Computed(noise), 2, **options)
        return lists(loader) + lists(loader)

    expected = two_epochs(0)
    assert expected == two_epochs(0, num_workers=3) == two_epochs(0, persistent_workers=True)
    new_loader = lists(forked(Computed(noise), 2))
    draws = [x for batch in expected + new_loader + two_epochs(1) for row in batch for x in row[1:]]
    assert len(set(draws)) == len(draws) == 120


def test_a_seed_from_worker_init_fn_counts():
    loader = forked(Computed(noise), worker_init_fn=np.random.seed)
    first, second = eb.cat(list(loader)), eb.cat(list(loader))
    assert (first == second).all(0).tolist() == [True, False, False, True]
    assert len(set(first[:, 3].tolist())) == 8


class Shards(data.IterableDataset):
    def __iter__(self):
        worker = data.get_worker_info().id
        return (noise(10 * worker + index) for index in range((7, 1, 4)[worker]))


class LazySampler:
    def __init__(self):
        self.generator = eb.Generator().manual_seed(3)

    def __iter__(self):
        return (int(eb.randint(8, (), generator=self.generator)) for _ in range(8))


@pytest.mark.parametrize(
    "make",
    [
        lambda: forked(Computed(noise), shuffle=True),
        lambda: forked(Computed(noise)),
        lambda: forked(Computed(noise), persistent_workers=True, generator=eb.Generator()),
        lambda: forked(Computed(noise), sampler=data.WeightedRandomSampler([1] * 8, 8)),
        lambda: forked(Computed(noise), sampler=LazySampler()),
        lambda: forked(Shards()),
    ],
)
def test_a_checkpoint_resumes_to_the_same_bits(make, tmp_path):
    loader = make()
    list(loader)
    batches = iter(loader)
    list(itertools.islice(batches, 3))
    eb.io.save_checkpoint(tmp_path / "run", loader=loader)
    expected = lists(batches) + lists(loader)
    eb.manual_seed(99)
    other = make()
    eb.io.load_checkpoint(tmp_path / "run", loader=other)
    assert lists(other) + lists(other) == expected and len(expected) == 13


def test_a_stream_is_read_from_the_workers_in_turn():
    batches = [x[:, 0].tolist() for x in forked(Shards(), 2, num_workers=3)]
    assert batches == [[0, 1], [10], [20, 21], [2, 3], [22, 23], [4, 5], [6]]
    assert data.get_worker_info() is None


def test_a_worker_has_one_thread_and_no_budget():
    def look(index):
        info = data.get_worker_info()
        big = eb.ones(1024, 1024)
        return info.id, info.num_workers, eb.get_num_threads(), (big @ big[0]).sum().item()

    threads = eb.get_num_threads()
    square = eb.ones(256, 256)
    square @ square  # starts the thread pool, which a forked child does not inherit
    with eb.memory.budget(eb.memory.stats()["live_bytes"] + 2**20):
        seen = list(forked(Computed(look, 2), None))
    assert seen == [[0, 2, 1, 2**20], [1, 2, 1, 2**20]] and eb.get_num_threads() == threads


def test_workers_forked_under_a_budget_leave_the_parents_graph_whole():
    def gradient(has_workers):
        x = hidden = eb.linspace(0, 1, 2**16, requires_grad=True)
        with eb.memory.budget(eb.memory.stats()["live_bytes"] + 8 * 2**18):
            first = hidden = hidden.sin()
            for _ in range(20):
                hidden = hidden.sin()
            dataset = Computed(lambda index: first[index].item(), 2)
            seen = list(forked(dataset, None) if has_workers else DataLoader(dataset, None))
            hidden.sum().backward()
        return seen, x.grad.tolist()

    assert gradient(False) == gradient(True)


def test_prefetch_is_bounded():
    drawn = []
    sampler = (drawn.append(index) or index for index in itertools.count())
    for index in itertools.islice(forked(range(99), None, sampler=sampler, prefetch_factor=3), 20):
        assert len(drawn) == index + 6


def test_big_batches_and_index_lists_pass_each_other():
    rows = data.TensorDataset(eb.arange(4.0).view(1, 4))
    sampler = [[0] * 400_000] * 5
    assert [x.sum().item() for (x,) in forked(rows, batch_sampler=sampler)] == [2_400_000] * 5


def test_batches_arrive_as_they_were_made():
    reused, array = eb.zeros(2, 3), np.zeros(2)

    def make(index):
        array[:] = index
        return reused.fill_(index).t(), array, eb.ones(0, 2), eb.tensor(1.5).bfloat16()

    for index, batch in enumerate(list(forked(Computed(make), None, collate_fn=tuple))):
        batch[1][0] += 1
        assert (batch[0].tolist(), batch[1].tolist()) == ([[index] * 2] * 3, [index + 1, index])
        assert (batch[2].shape, batch[3].dtype, batch[3].item()) == ((0, 2), eb.bfloat16, 1.5)


class FussyError(ValueError):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def test_an_exception_arrives_in_its_turn_with_its_type_and_traceback():
    class LocalError(IndexError):
        pass

    errors = {1: KeyError("key"), 2: FussyError(1, 2), 3: LocalError("local")}

    def fail(index):
        if index in errors:
            raise errors[index]
        return threading.Lock() if index == 4 else index

    batches = iter(forked(Computed(fail, 6), None))
    assert next(batches) == 0
    for index, kind in enumerate((KeyError, FussyError, IndexError), 1):
        with pytest.raises(kind, match=rf"(?s)worker {index % 2}.*in fail") as caught:
            next(batches)
        assert str(caught.value) == str(errors[index])
    with pytest.raises(TypeError, match="pickle"):
        next(batches)
    assert list(batches) == [5]


def test_errors_of_worker_init_fn_and_of_the_sampler_arrive():
    with pytest.raises(ZeroDivisionError):
        list(forked(range(4), worker_init_fn=lambda worker: 1 / worker))
    batches = iter(forked(range(4), None, sampler=(2 // x for x in (1, 2, 0))))
    assert [next(batches), next(batches)] == [2, 1]
    with pytest.raises(ZeroDivisionError):
        next(batches)


@pytest.mark.parametrize(
    ("fail", "timeout", "message"),
    [
        (lambda: os._exit(3), 0, "worker 1 .* exited with status 3"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), 0, "worker 1 .* signal 9"),
        (lambda: time.sleep(600), 0.3, "timed out after 0.3 seconds"),
    ],
)
def test_a_dead_or_stuck_worker_is_an_error(fail, timeout, message):
    with pytest.raises(RuntimeError, match=message):
        list(forked(Computed(lambda index: fail() if index == 3 else index), timeout=timeout))
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("dataset", [Computed(noise, 40), Shards()])
def test_no_batch_is_lost_with_a_worker(dataset):
    expected, seen = lists(forked(dataset, prefetch_factor=1)), []
    eb.manual_seed(0)
    batches = iter(forked(dataset, prefetch_factor=1))
    seen.append(next(batches))
    for worker in multiprocessing.active_children():
        worker.kill()
        worker.join()
    with pytest.raises(RuntimeError, match="signal 9"):
        seen.extend(batches)
    assert lists(seen) + lists(batches) == expected


def test_an_abandoned_iterator_ends_even_a_stuck_worker():
    batches = iter(forked(Computed(lambda index: time.sleep(600) if index else 0)))
    next(batches)
    assert len(multiprocessing.active_children()) == 2
    del batches
    assert not multiprocessing.active_children()


def test_persistent_workers_serve_each_epoch_from_its_start():
    loader = forked(Computed(lambda index: (index, os.getpid())), None, persistent_workers=True)
    first = list(loader)
    next(iter(loader))
    assert list(loader) == first
    for outer, (index, _) in enumerate(itertools.islice(loader, 2)):
        assert index == outer and [x for x, _ in loader] == list(range(8))
    assert len(multiprocessing.active_children()) == 2
    assert [x for x, _ in copy.deepcopy(loader)] == list(range(8))


def test_a_forked_child_leaves_its_parents_workers_alone():
    batches = iter(forked(range(20), None))
    assert next(batches) == 0
    if not (child := os.fork()):
        del batches
        os._exit(0)
    os.waitpid(child, 0)
    assert list(batches) == list(range(1, 20))


@pytest.mark.parametrize("workers", [0, 1])
def test_ctrl_c_in_a_sampler_does_not_end_the_epoch(workers):
    interrupts = [KeyboardInterrupt]

    class Sampler:
        def __iter__(self):
            for index in range(6):
                if index == 4 and interrupts:
                    raise interrupts.pop()
                yield index

    seen, batches = [], iter(DataLoader(range(6), None, sampler=Sampler(), num_workers=workers))
    with pytest.raises(KeyboardInterrupt):
        seen.extend(batches)
    assert seen + list(batches) == list(range(6))


def test_ctrl_c_ends_the_workers_and_skips_no_batch(tmp_path):
    result = run_script(
        tmp_path,
        """
        import multiprocessing, os, signal, time, ebbgrad as eb
        signal.signal(signal.SIGINT, signal.default_int_handler)
        waiting, is_stuck = multiprocessing.Event(), True
        class Data(list):
            def __getitem__(self, index):
                if index == 2 and is_stuck:
                    waiting.wait()
                    os.killpg(0, signal.SIGINT)
                    time.sleep(600)
                return index
        loader = eb.utils.data.DataLoader(
            Data(range(5)), None, num_workers=2, multiprocessing_context="fork")
        batches = iter(loader)
        next(batches), next(batches)
        signal.signal(signal.SIGALRM, lambda *_: waiting.set())
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        try:
            next(batches)
        except KeyboardInterrupt:
            is_stuck = False
            print(multiprocessing.active_children(), int(loader.state_dict()["position"][2]))
        print(list(batches))
        """,
    )
    assert (result.stdout, result.stderr) == ("[] 2\n[2, 3, 4]\n", "")


@pytest.mark.parametrize("method", ["fork", "forkserver"])
@pytest.mark.parametrize(("end", "status"), [("os.kill(os.getpid(), 9)", -9), ("pass", 0)])
def test_workers_end_with_their_parent(method, end, status, tmp_path):
    result = run_script(
        tmp_path,
        f"""
        import os, time, ebbgrad as eb
        class Data(list):
            def __getitem__(self, index):
                return time.sleep(600) if index > 1 else index
        if __name__ == "__main__":
            batches = iter(eb.utils.data.DataLoader(
                Data(range(9)), None, num_workers=2, multiprocessing_context="{method}"))
            print(next(batches), next(batches), flush=True)
            {end}
        """,
    )
    assert (result.returncode, result.stdout, result.stderr) == (status, "0 1\n", "")


def test_a_spawned_worker_that_dies_before_reading_a_big_data_set_is_an_error(tmp_path):
    result = run_script(
        tmp_path,
        """
        if __name__ != "__main__":
            raise SystemExit(7)
        import ebbgrad as eb
        list(eb.utils.data.DataLoader(bytes(10**7), num_workers=1, multiprocessing_context="spawn"))
        """,
    )
    assert "exited with status 7" in result.stderr
