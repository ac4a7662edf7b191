"""The C workloads are those of bench/models.py."""

import pytest
import workloads

import ebbgrad


@pytest.mark.parametrize("name", workloads.NAMES)
def test_a_workload_trains_alike_in_c_and_in_python(name, tmp_path):
    workloads.prepare(name, tmp_path)
    in_python = workloads.steps_in_python(ebbgrad, name, tmp_path, 2)
    for expected, actual in zip(in_python, workloads.steps_in_c(name, tmp_path, 2), strict=True):
        assert max(workloads.distances(expected, actual)) < 1e-5
