"""Memory and work follow the job. Work is counted in bytes and in calls, and never timed."""

import threading
import tracemalloc

import numpy as np
import pytest

import ebbgrad as eb
from ebbgrad import memory, nn
from ebbgrad.nn import functional as F


def peak_of(function):
    memory.reset_peak()
    base = memory.stats()["live_bytes"]
    function()
    return memory.stats()["peak_bytes"] - base


def test_a_shared_matrix_gets_no_gradient_per_batch_entry():
    w, batch = eb.randn(256, 256, requires_grad=True), eb.randn(64, 256, 4)
    assert peak_of(lambda: (w @ batch).sum().backward()) < 2 << 20
    assert eb.allclose(w.grad, batch.sum((0, 2)).expand(256, 256), atol=1e-3)


def test_topk_takes_memory_for_k():
    x = eb.zeros(1 << 22, dtype=eb.uint8)
    x[12345] = 1
    assert peak_of(lambda: x.topk(1)) < 1 << 16
    assert x.topk(1)[1].item() == 12345


@pytest.mark.parametrize(
    "index",
    [
        lambda i: (slice(None), i),
        lambda i: (slice(1, None), slice(i, i + 1)),
        lambda i: (None, ..., i),
    ],
)
def test_backward_through_columns_makes_one_large_gradient(index):
    x = eb.ones(64, 1024, requires_grad=True)
    loss = sum(x[index(i)].sum() for i in range(4))
    assert peak_of(loss.backward) < 1.2 * 4 * x.numel()


def test_a_round_trip_through_numpy_piles_nothing_up():
    x = eb.arange(6.0)
    first, before = x.numpy(), memory.stats()["live_bytes"]
    for _ in range(2000):
        x = eb.from_numpy(x.numpy()[:])
    x[1] = 9
    assert memory.stats()["live_bytes"] - before < 2000 and first[1] == 9


def test_a_long_chain_of_owners_ends_with_no_recursion(run_python):
    code = """
        import numpy as np, ebbgrad as eb
        x = eb.ones(2)
        for _ in range(100_000):
            x = eb.from_dlpack(np.from_dlpack(x))
        del x
        print(eb.memory.stats()["live_bytes"])
    """
    assert run_python(code) == "0\n"


def test_dlpack_says_both_ways_whether_memory_is_read_only():
    array = np.ones(2)
    array.flags.writeable = False
    x = eb.from_dlpack(array)
    with pytest.raises(RuntimeError, match="read-only"):
        x.add_(1)
    assert not np.from_dlpack(x).flags.writeable and np.from_dlpack(eb.ones(1)).flags.writeable


def test_any_array_with_dlpack_makes_a_tensor():
    class Foreign:
        def __dlpack__(self):
            return np.arange(3).__dlpack__()

    assert eb.tensor([Foreign(), Foreign()]).tolist() == [eb.tensor(Foreign()).tolist()] * 2


@pytest.mark.parametrize("kind", [nn.ModuleList, nn.ParameterList])
def test_an_index_into_a_container_copies_no_list(kind):
    member = nn.ReLU() if kind is nn.ModuleList else nn.Parameter(eb.ones(1))
    members = kind([member] * 5000)
    tracemalloc.start()
    assert members[2500] is members[-1] is member
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5000


def test_budgets_that_overlap_in_two_threads_end():
    inside, left = threading.Event(), threading.Event()

    def other():
        with memory.budget("2M"):
            inside.set()
            left.wait(60)

    thread = threading.Thread(target=other)
    with memory.budget("1M"):
        thread.start()
        inside.wait(60)
    with pytest.raises(eb.OutOfMemoryError):
        eb.ones(1 << 20)
    left.set()
    thread.join()
    assert eb.ones(1 << 20).numel() == 1 << 20


def test_inference_fits_under_a_budget_of_its_own_peak():
    model = nn.Sequential(
        nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10)
    )

    @eb.no_grad()
    def run():
        eb.manual_seed(1)
        return eb.cat([model(eb.randn(128, 32)) for _ in range(300)]).sum().item()

    expected, budget = run(), memory.stats()["live_bytes"] + peak_of(run)
    for factor in (1, 1.1, 1.5):
        with memory.budget(int(budget * factor)):
            assert run() == expected


def test_a_held_result_keeps_its_bits_when_the_threads_change():
    a, b, threads = eb.randn(64, 20000), eb.randn(20000, 64), eb.get_num_threads()
    eb.set_num_threads(2)
    expected = (a @ b).tolist()
    with memory.budget("1G"), eb.no_grad():
        held = a @ b
        rebuilt = memory.stats()["rebuilt_bytes"]
        with memory.budget(memory.stats()["live_bytes"] + 2000):
            eb.ones(2500)
        eb.set_num_threads(1)
        actual = held.tolist()
    assert memory.stats()["rebuilt_bytes"] > rebuilt
    eb.set_num_threads(threads)
    assert actual == expected


def test_attention_with_no_dropout_draws_nothing():
    x, layer = eb.ones(2, 3, 4), nn.MultiheadAttention(4, 2, dropout=0.5).eval()
    before = eb.get_rng_state().tolist()
    F.scaled_dot_product_attention(x, x, x)
    for need_weights in (False, True):
        layer(x, x, x, need_weights=need_weights)
    assert eb.get_rng_state().tolist() == before
