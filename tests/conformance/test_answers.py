"""Holds ebbgrad to the answers that PyTorch gave to a few draws of each case."""

import collections
import json

import pytest
from harness import CASES, digest, stages, tolerance
from run import ANSWERS

import ebbgrad

RECORDED = collections.defaultdict(list)
for line in ANSWERS.read_text().splitlines():
    name, *answer = json.loads(line)
    RECORDED[name].append(answer)


def test_every_op_has_a_case():
    assert {name for name, _, _ in ebbgrad._core.list_ops()} - set(CASES) == set()


@pytest.mark.parametrize("name", CASES)
def test_case_gives_the_recorded_answers(name):
    assert RECORDED[name], "record them with ./dev conformance --record"
    for seed, expected in RECORDED[name]:
        assert expected["values"]
        for stage, arrays in stages(ebbgrad, name, seed):
            rows = expected.get(stage.removeprefix("recorded "))
            if rows is None:
                break
            actual = digest(arrays)
            assert [row[0] for row in actual] == [row[0] for row in rows], (seed, stage)
            for (_, _, got), (_, size, want) in zip(actual, rows, strict=True):
                assert abs(got - want) <= tolerance(stage, arrays) * (size + 1), (seed, stage)
