import re
import subprocess
import sys
import textwrap

import pytest

import ebbgrad as eb
from ebbgrad.utils.data import DataLoader, DistributedSampler

START = """
import copy
import ebbgrad as eb
from ebbgrad import distributed as dist, nn
from ebbgrad.nn.parallel import DistributedDataParallel

dist.init_process_group()
rank = dist.get_rank()
"""


@pytest.fixture
def run_ranks(root, tmp_path):
    def run(code, start=START):
        (tmp_path / "rank.py").write_text(start + textwrap.dedent(code))
        launch = f'source "{root}/tools/mpi.sh"; run_ranks 2 "{sys.executable}" rank.py'
        result = subprocess.run(
            ["bash", "-c", launch], cwd=tmp_path, capture_output=True, text=True, timeout=120
        )
        return result.returncode, result.stdout + result.stderr

    return run


def test_two_models_accumulate_and_follow_one_rank(run_ranks):
    status, output = run_ranks("""
        x = eb.randn(8, 3)
        eb.manual_seed(rank)
        first, second = nn.Linear(3, 4), nn.Sequential(nn.Tanh(), nn.Linear(4, 1))
        second.unused = nn.Parameter(eb.ones(2))
        wrapped = [DistributedDataParallel(part, bucket_cap_mb=1e-5) for part in (first, second)]
        alone = nn.Sequential(copy.deepcopy(first), copy.deepcopy(second))
        (alone(x).square().sum() / 2).backward()

        with wrapped[0].no_sync(), wrapped[1].no_sync():
            wrapped[1](wrapped[0](x[rank:4:2])).square().sum().backward()
        wrapped[1](wrapped[0](x[4 + rank :: 2])).square().sum().backward()
        for own, expected in zip(nn.Sequential(first, second).parameters(), alone.parameters()):
            assert own.grad is expected.grad is None or eb.allclose(own.grad, expected.grad, 1e-4)
        assert second.unused.grad is None

        total = eb.tensor([1.0 + rank])
        dist.all_reduce(total, dist.ReduceOp.AVG)
        dist.broadcast(told := eb.tensor(10 * rank), 1)
        dist.barrier()
        dist.destroy_process_group()
        first(x).sum().backward()
        print(f"got {total.item()} and {told.item()}")
    """)
    assert (status, output.count("got 1.5 and 10")) == (0, 2), output


def test_the_forward_decides_and_other_backwards_are_left_alone(run_ranks):
    status, output = run_ranks("""
        eb.manual_seed(5)
        critic, maker = (DistributedDataParallel(nn.Linear(1, 1)) for _ in range(2))
        assert eb.initial_seed() == 5
        x = eb.tensor([2.0 * rank], requires_grad=True)

        def gradient(model):
            value = model.module.weight.grad.item()
            model.zero_grad()
            return value

        if rank == 0:
            x.sum().backward()
            eb.autograd.grad(critic(x), critic.module.weight)
        made, loss = maker(x), critic(x)
        with critic.no_sync():
            loss.backward()
            loss = critic(x)
        assert gradient(critic) == 1
        loss.backward()
        assert gradient(critic) == 2 * rank
        made.backward()
        assert gradient(maker) == 1

        (slope,) = eb.autograd.grad(critic(x), x, create_graph=True)
        (slope * 4 * rank).backward()  # which never passes the critic's output
        assert gradient(critic) == 2

        twin = copy.deepcopy(maker)
        with eb.no_grad():
            assert twin(x) == maker(x)
        try:
            twin(x)
        except RuntimeError as error:
            print(error)
    """)
    assert (status, output.count("cannot train")) == (0, 2), output


@pytest.mark.parametrize(
    ("mishap", "phrase"),
    [
        ("raise KeyError('no data')", "rank 1 failed: python: KeyError('no data')"),
        ("model.module.bias.register_hook(lambda _: 1 / 0)", "python: ZeroDivisionError"),
        ("model.module.extra = nn.Parameter(eb.ones(1))", "other parameters than it had"),
        ("raise SystemExit", "rank 1 failed: world_leave: rank 0 is in parallel_backward"),
    ],
)
def test_the_other_rank_learns_what_went_wrong(run_ranks, tmp_path, mishap, phrase):
    status, _ = run_ranks(f"""
        model = DistributedDataParallel(nn.Linear(2, 2))
        if rank == 1:
            {mishap}
        try:
            model(eb.ones(2)).sum().backward()
        except RuntimeError as error:
            with open(f"said{{rank}}", "w") as file:
                file.write(str(error))
            raise
    """)
    assert status != 0 and phrase in (tmp_path / "said0").read_text()


def test_the_manuals_script_trains_and_saves_once(run_ranks, root, tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", (root / "docs/distributed.md").read_text(), re.S)
    status, output = run_ranks(code, start="")
    assert (status, output.count("mean loss 0.0")) == (0, 1), output
    assert (tmp_path / "run.safetensors").exists()


def test_samplers_deal_out_one_order_and_a_loader_resumes_in_it():
    data = list(range(10))
    samplers = [DistributedSampler(data, 3, rank) for rank in range(3)]
    random = eb.get_rng_state().tolist()
    dealt = [place for turn in zip(*samplers, strict=True) for place in turn]
    assert sorted(dealt[:10]) == data != dealt[:10] and dealt[10:] == dealt[:2]
    assert eb.get_rng_state().tolist() == random
    samplers[0].set_epoch(1)
    assert list(samplers[0]) != dealt[::3]

    first, second = (DataLoader(data, 3, sampler=sampler) for sampler in samplers[1:])
    next(_open := iter(first))
    second.load_state_dict(first.state_dict())
    assert [batch.tolist() for batch in second] == [[dealt[11]]]


def test_with_no_launcher_there_is_a_world_of_one(run_python, monkeypatch):
    monkeypatch.setenv("OMPI_MCA_btl", "self")
    monkeypatch.setenv("OMPI_MCA_plm_rsh_agent", "")
    assert run_python(f"{START}print(dist.get_world_size()); dist.destroy_process_group()") == "1\n"


def test_a_call_before_the_start_says_so():
    assert eb.distributed.is_available() and not eb.distributed.is_initialized()
    with pytest.raises(RuntimeError, match="init_process_group"):
        eb.nn.parallel.DistributedDataParallel(eb.nn.Linear(1, 1))
