"""What help() and editors see of an op."""

import inspect
import pydoc

import pytest

import ebbgrad as eb


def test_an_op_has_its_descriptors_signature_and_documentation():
    assert str(inspect.signature(eb.normalize)) == "(input, p=2, dim=1, eps=1e-12)"
    assert "p-norm" in pydoc.render_doc(eb.normalize)
    hardtanh = eb.nn.functional.hardtanh
    assert str(inspect.signature(hardtanh)) == "(input, min_val=-1, max_val=1, inplace=False)"
    assert hardtanh.__doc__.startswith("Clamps")
    for name, inputs, _ in eb._core.list_ops():
        assert len(inspect.signature(eb._core.Op(name)).parameters) >= inputs


def callables_of(owner):
    names = getattr(owner, "__all__", dir(owner))
    members = {name: getattr(owner, name) for name in names if not name.startswith("_")}
    return {name: x for name, x in members.items() if callable(x) and not inspect.isclass(x)}


@pytest.mark.parametrize("owner", [eb, eb.linalg, eb.special, eb.Tensor], ids=lambda x: x.__name__)
def test_every_public_function_has_a_signature_and_a_docstring(owner):
    functions = callables_of(owner)
    assert len(functions) > 15
    assert [name for name, x in functions.items() if not (x.__doc__ or "").strip()] == []
    assert [name for name, x in functions.items() if not has_signature(x)] == []


def has_signature(function):
    try:
        return bool(inspect.signature(function))
    except ValueError:
        return False
