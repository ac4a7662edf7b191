"""Module's methods in C find and call what Python's own rules would."""

import copy
import inspect
import pickle
from collections import OrderedDict

import pytest

import ebbgrad as eb
from ebbgrad import nn


def test_members_are_found_in_each_registry_after_direct_changes():
    model = nn.BatchNorm1d(2)
    weight, mean, child = nn.Parameter(eb.ones(2)), eb.ones(2), nn.ReLU()
    model._parameters["weight"], model._buffers["running_mean"] = weight, mean
    model._modules["child"], model._parameters["bias"] = child, None
    assert model.weight is weight and model.running_mean is mean and model.child is child
    assert model.bias is None
    del model._modules["child"]
    with pytest.raises(AttributeError, match="no attribute 'child'"):
        _ = model.child


def test_the_instance_and_every_class_come_before_a_member():
    class Late:
        pass

    class Own(nn.Linear, Late):
        pass

    model = Own(1, 1)
    assert isinstance(model.weight, nn.Parameter)
    Late.weight = "a later base's"
    assert model.weight == "a later base's"
    vars(model)["weight"] = "the instance's"
    assert model.weight == "the instance's"
    Own.weight = property(lambda self: "a property")
    assert model.weight == "a property"


def test_an_override_of_getattr_sees_members_and_forward():
    class Own(nn.Module):
        def __getattr__(self, name):
            return (lambda x: x + 1) if name == "forward" else ("seen", super().__getattr__(name))

    model = Own()
    model._modules["child"] = child = nn.ReLU()
    assert model.child == ("seen", child)
    assert model(1) == 2


def test_a_later_base_keeps_its_getattribute():
    class Spy:
        def __getattribute__(self, name):
            return (lambda x: -x) if name == "forward" else super().__getattribute__(name)

    class Own(nn.Linear, Spy):
        pass

    model = Own(1, 1)
    assert model(3) == -3
    assert model.weight is model._parameters["weight"]


def test_a_registry_of_another_class_is_asked_in_its_own_way():
    class Doubling(OrderedDict):
        def __getitem__(self, name):
            return super().__getitem__(name) * 2

    model = nn.Module()
    vars(model)["_buffers"] = Doubling(count=eb.ones(1))
    assert model.count.item() == 2


def test_a_call_follows_what_the_instance_replaces():
    model = nn.Identity()
    model.forward = lambda x, more=0: x + more
    assert model(1, more=2) == 3
    handle = model.register_forward_hook(lambda module, inputs, output: output * 10)
    assert model(1, more=2) == 30
    handle.remove()
    model._call_impl = lambda x: "replaced"
    assert model(1) == "replaced"


def test_a_missing_forward_is_named():
    with pytest.raises(AttributeError, match='missing the required "forward"'):
        nn.Module()(1)


def test_modules_and_operators_can_still_be_inspected_and_copied():
    assert [*inspect.signature(nn.ReLU()).parameters] == ["args", "kwargs"]
    for duplicate in (copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))):
        assert duplicate(eb.Tensor.__rsub__)(eb.ones(1), 3).item() == 2
        assert duplicate(nn.Linear(2, 3))(eb.ones(2)).shape == (3,)


def test_a_copy_rebinds_a_call_that_the_model_kept():
    model = nn.Sequential(nn.Linear(1, 1, bias=False))
    model.run = model[0].__call__
    nn.init.ones_(model[0].weight)
    duplicate = copy.deepcopy(model)
    nn.init.constant_(duplicate[0].weight, 3)
    assert duplicate.run(eb.ones(1)).item() == 3
    assert model.run(eb.ones(1)).item() == 1
    assert model.run.__func__(duplicate[0], eb.ones(1)).item() == 3
