"""What help() and editors see of an op."""

import inspect
import pydoc

import ebbgrad as eb


def test_an_op_has_its_descriptors_signature_and_documentation():
    assert str(inspect.signature(eb.normalize)) == "(input, p=2, dim=1, eps=1e-12)"
    assert "p-norm" in pydoc.render_doc(eb.normalize)
    hardtanh = eb.nn.functional.hardtanh
    assert str(inspect.signature(hardtanh)) == "(input, min_val=-1, max_val=1, inplace=False)"
    assert hardtanh.__doc__.startswith("Clamps")
    for name, inputs, _ in eb._core.list_ops():
        assert len(inspect.signature(eb._core.Op(name)).parameters) >= inputs
