"""Data sets, samplers, collation, and resuming a loader that has no workers."""

import collections
import copy
import importlib
import itertools
import types

import numpy as np
import pytest

import ebbgrad as eb
from ebbgrad.utils import data
from ebbgrad.utils.data import DataLoader


def lists(batches):
    return [batch.tolist() for batch in batches]


def seeded(seed):
    return eb.Generator().manual_seed(seed)


class Stream(data.IterableDataset[int]):
    def __init__(self, values):
        self.values = values

    def __iter__(self):
        return iter(self.values)

    def __len__(self):
        return len(self.values)


def test_data_sets_join():
    joined = data.ConcatDataset([[0, 1], [], [2]]) + [3, 4]  # noqa: RUF005
    assert [joined[index] for index in range(-5, 5)] == [0, 1, 2, 3, 4] * 2
    with pytest.raises(IndexError):
        joined[5]
    with pytest.raises(ValueError, match="before the first"):
        joined[-6]
    chained = Stream([0, 1]) + Stream([2])
    assert (list(chained), len(chained)) == ([0, 1, 2], 3)
    assert data.StackDataset([1, 2], "ab")[1] == (2, "b")
    (batch,) = DataLoader(data.StackDataset(x=[1, 2], y="ab"), 2)
    assert (batch["x"].tolist(), batch["y"]) == ([1, 2], ["a", "b"])


@pytest.mark.parametrize(
    ("lengths", "expected"), [([3, 8], [3, 8]), ([0.3, 0.3, 0.4], [4, 3, 4]), ([1.0], [11])]
)
def test_random_split_is_a_partition_that_its_generator_decides(lengths, expected):
    before = eb.get_rng_state()
    parts, again = (data.random_split(range(11), lengths, seeded(1)) for _ in range(2))
    assert [len(part) for part in parts] == expected
    assert [part.indices for part in parts] == [part.indices for part in again]
    order = [x for part in parts for x in part]
    assert sorted(order) == list(range(11)) != order
    assert eb.equal(eb.get_rng_state(), before)


def test_a_shuffle_is_the_seeds_randperm_however_it_is_asked_for():
    expected = eb.randperm(10).tolist()
    sampler = data.RandomSampler(range(10))
    for loader in (
        DataLoader(range(10), 10, shuffle=True),
        DataLoader(range(10), 10, sampler=sampler),
        DataLoader(range(10), batch_sampler=data.BatchSampler(sampler, 10, False)),
        DataLoader(range(10), 10, sampler=type("Own", (data.RandomSampler,), {})(range(10))),
    ):
        eb.manual_seed(0)
        assert lists(loader) == [expected]
    assert lists(DataLoader(range(10), 10, True, generator=seeded(0))) == [expected]
    assert list(data.DistributedSampler(range(10), 1, 0)) == expected


def test_random_samplers_draw_what_they_are_asked_to():
    many = list(data.RandomSampler(range(4), num_samples=10))
    assert sorted(many[:4]) == sorted(many[4:8]) == [0, 1, 2, 3] and len(many) == 10
    endless = data.RandomSampler(range(3), replacement=True, num_samples=10**12)
    assert set(itertools.islice(endless, 5000)) == {0, 1, 2}
    assert sorted(data.SubsetRandomSampler([7, 3, 5])) == [3, 5, 7]
    counts = collections.Counter(data.WeightedRandomSampler([1, 0, 3], 4000))
    assert counts[1] == 0 and 2850 < counts[2] < 3150
    assert sorted(data.WeightedRandomSampler([1, 0, 3], 2, replacement=False)) == [0, 2]


def test_a_loader_batches_as_it_is_told():
    assert lists(DataLoader(range(9), batch_sampler=[[3], (1, 2)])) == [[3], [1, 2]]
    assert list(DataLoader(range(3), None)) == [0, 1, 2]
    rows = data.TensorDataset(eb.arange(5))
    whole = DataLoader(rows, None, sampler=data.BatchSampler(range(5), 2, True))
    assert [x.tolist() for (x,) in whole] == [[0, 1], [2, 3]]
    for drop_last, expected in ((False, [[0, 1], [2]]), (True, [[0, 1]])):
        loader = DataLoader(Stream(range(3)), 2, drop_last=drop_last)
        assert (lists(loader), len(loader)) == (expected, len(expected))
    nested = data.Subset(data.Subset(rows, [4, 3, 1]), [2, 0])
    assert [x.tolist() for (x,) in DataLoader(nested, 2)] == [[1, 4]]


@pytest.mark.parametrize(
    "options",
    [
        {"shuffle": True, "sampler": [0]},
        {"batch_sampler": [[0]], "batch_size": 2},
        {"batch_sampler": [[0]], "drop_last": True},
        {"batch_size": None, "drop_last": True},
        {"batch_size": 0},
        {"num_workers": -1},
        {"prefetch_factor": 2},
        {"persistent_workers": True},
        {"multiprocessing_context": "fork"},
        {"num_workers": 1, "multiprocessing_context": "thread"},
        {"dataset": Stream([0]), "shuffle": True},
    ],
)
def test_options_that_contradict_each_other_are_refused(options):
    with pytest.raises(ValueError, match=r"exclusive|positive|negative|cannot find context"):
        DataLoader(**{"dataset": [0], **options})


def test_a_loader_has_the_attributes_that_libraries_rebuild_it_from():
    loader = DataLoader[int](range(5), 2, pin_memory=True)
    assert type(loader.sampler) is data.SequentialSampler
    assert loader.batch_sampler.sampler is loader.sampler
    loader.batch_sampler.sampler = [4, 0, 1]
    assert lists(loader) == lists(copy.deepcopy(loader)) == [[4, 0], [1]]
    with pytest.raises(ValueError, match="batch_size cannot be changed"):
        loader.batch_size = 3
    for path, name in {
        "dataloader": "default_collate",
        "dataset": "Subset",
        "sampler": "BatchSampler",
        "distributed": "DistributedSampler",
        "_utils.collate": "default_convert",
    }.items():
        module = importlib.import_module(f"ebbgrad.utils.data.{path}")
        assert getattr(module, name) is getattr(data, name)


def test_collation_keeps_the_structure_of_an_example():
    Pair = collections.namedtuple("Pair", "x y")
    example = types.MappingProxyType(
        {"pair": Pair(np.ones(2, "int16"), True), "rest": (np.float32(1), 0.5, "a")}
    )
    batch = data.default_collate([example] * 3)
    assert type(batch) is types.MappingProxyType and type(batch["pair"]) is Pair
    assert [(x.dtype, x.shape) for x in (*batch["pair"], *batch["rest"][:2])] == [
        (eb.int16, (3, 2)),
        (eb.bool, (3,)),
        (eb.float32, (3,)),
        (eb.float64, (3,)),
    ]
    assert batch["rest"][2] == ("a", "a", "a")
    converted = data.default_convert(example)
    assert converted["pair"].x.dtype is eb.int16 and converted["rest"][1:] == [0.5, "a"]
    for bad in (None, np.array(["a"])):
        with pytest.raises(TypeError, match="cannot collate"):
            data.default_collate([bad])


RESUMABLE = {
    "generator": lambda: DataLoader(range(9), 2, True, generator=seeded(1)),
    "unbatched": lambda: DataLoader(eb.arange(5), None, True),
    "weighted": lambda: DataLoader(range(9), 2, sampler=data.WeightedRandomSampler([1] * 9, 9)),
    "replacement": lambda: DataLoader(range(9), 2, sampler=data.RandomSampler(range(9), True)),
    "subset": lambda: DataLoader(
        range(9), 2, sampler=data.SubsetRandomSampler(range(9), seeded(2))
    ),
    "batch_sampler": lambda: DataLoader(range(9), batch_sampler=[[1], [2, 3], [5], [8, 0], [4]]),
    "stream": lambda: DataLoader(Stream(range(9)), 2),
}


@pytest.mark.parametrize("kind", RESUMABLE)
def test_a_checkpoint_resumes_this_epoch_and_the_next(kind, tmp_path):
    def go_on(loader, batches):
        return [(x.tolist(), eb.rand(()).item()) for x in itertools.chain(batches, loader)]

    loader = RESUMABLE[kind]()
    list(loader)
    batches = iter(loader)
    go_on((), itertools.islice(batches, 2))
    eb.io.save_checkpoint(tmp_path / "run", loader=loader)
    expected = go_on(loader, batches)
    eb.manual_seed(99)
    other = RESUMABLE[kind]()
    eb.io.load_checkpoint(tmp_path / "run", loader=other)
    assert go_on(other, other) == expected and len(expected) == 8


def test_a_stream_that_does_not_repeat_itself_cannot_resume():
    loader, other = DataLoader(Stream([0, 1, 2])), DataLoader(Stream([1, 0, 2]))
    next(_held := iter(loader))
    other.load_state_dict(loader.state_dict())
    with pytest.raises(RuntimeError, match="other batches"):
        list(other)


def test_a_corrupt_state_is_refused():
    loader = DataLoader(range(4))
    with pytest.raises(ValueError, match=r"start\.process"):
        loader.load_state_dict({**loader.state_dict(), "start.process": eb.tensor([1])})
