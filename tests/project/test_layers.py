"""The layers of the source tree, by its includes and by its objects' symbols."""

import subprocess
from pathlib import Path

import pytest
from layer_graph import Use, find_breaches, find_circle, find_uses, objects_in

ROOT = Path(__file__).parents[2]

KERNEL_BASICS = "runtime/dtype. runtime/half. runtime/layout. runtime/random. runtime/thread_pool."

# Lowest first; a file is in the layer with the longest matching prefix. A layer may use the public
# API of those before it, and the internals of those of them that its row names, again by prefix.
LAYERS = {
    "include/": "",
    "runtime/": "",
    "ops/kernels/": KERNEL_BASICS,
    "autograd/": "runtime/",
    "autograd/graph/": "runtime/ autograd/",
    "autograd/remat/": "runtime/ autograd/",
    "autograd/apply/": "runtime/ autograd/",
    "autograd/backward/": "runtime/ autograd/",
    "autograd/inspect/": "runtime/ autograd/",
    "autograd/benchmark/": "runtime/ autograd/",
    "ops/": "runtime/ autograd/ ops/",
    "program/": "runtime/ autograd/",
    "train/": "",
    "train/distributed/mpi/": "",
    "models/": "",
    "hosts/common/": "",
    "cli/": "hosts/common/transport.",
    "hosts/lua/": "hosts/common/",
    "hosts/python/": "hosts/common/",
    "examples/": "",
    "bench/": "",
    # It stands in for the thread pool.
    "bench/modelled_cores.": "runtime/layout. runtime/partition. runtime/thread_pool.",
}

# No objects in these folders use each other in a circle. Ops do, since formulas are made of ops.
WITHOUT_CIRCLES = ("runtime/", "autograd/", "program/", "train/", "models/")


@pytest.fixture(scope="module")
def uses():
    return find_uses(ROOT, objects_in(ROOT / "build", ROOT))


def test_each_layer_uses_only_what_it_may(uses):
    assert {use.kind for use in uses} == {"includes", "needs"}
    breaches = find_breaches(uses, LAYERS)
    assert not breaches, "\n".join(breaches)


@pytest.mark.parametrize("folder", WITHOUT_CIRCLES)
def test_no_objects_form_a_circle(uses, folder):
    circle = find_circle(uses, folder)
    assert not circle, "\n".join(circle)


def uses_among(folder, sources):
    """Compiles a small tree, in which ebb_shown is public."""
    sources = {"include/ebbgrad/shown.h": "int ebb_shown(void);", **sources}
    objects = []
    for name, text in sources.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        if name.endswith(".c"):
            objects.append((name, path.with_suffix(".o")))
            subprocess.run(["cc", "-c", path, "-o", objects[-1][1]], check=True)
    return find_uses(folder, objects)


def function(name, callee=None):
    if not callee:
        return f"int {name}(void) {{ return 1; }}"
    return f"int {callee}(void); int {name}(void) {{ return {callee}(); }}"


@pytest.mark.parametrize(
    ("user", "home", "symbol", "is_allowed"),
    [
        ("ops/a.c", "autograd/apply/b.c", "ebbi_hidden", True),
        ("train/a.c", "program/b.c", "ebb_shown", True),
        ("train/a.c", "program/b.c", "ebbi_hidden", False),
        ("train/a.c", "program/b.c", "ebb_in_no_header", False),
        ("program/a.c", "train/b.c", "ebb_shown", False),
        ("program/a.c", "ops/b.c", "ebbi_hidden", False),
        ("runtime/a.c", "autograd/b.c", "ebb_shown", False),
        ("ops/kernels/a.c", "ops/common/b.c", "ebb_shown", False),
        ("autograd/kernel_call.c", "autograd/graph/b.c", "ebbi_hidden", False),
        ("autograd/remat/a.c", "autograd/apply/b.c", "ebb_shown", False),
        ("hosts/lua/a.c", "runtime/b.c", "ebbi_hidden", False),
        ("unlisted/a.c", "runtime/b.c", "ebb_shown", False),
    ],
)
def test_a_call_is_judged_with_no_include(tmp_path, user, home, symbol, is_allowed):
    uses = uses_among(tmp_path, {user: function("caller", symbol), home: function(symbol)})
    assert [(use.user, use.home, use.name) for use in uses] == [(user, home, symbol)]
    assert bool(find_breaches(uses, LAYERS)) != is_allowed


@pytest.mark.parametrize(
    ("user", "include", "home", "is_allowed"),
    [
        ("cli/a.h", "<ebbgrad/shown.h>", "include/ebbgrad/shown.h", True),
        ("cli/a.h", '"runtime/b.h"', "runtime/b.h", False),
        ("cli/a.h", '"../runtime/b.h"', "runtime/b.h", False),
        ("autograd/graph/a.h", '"autograd/remat/b.h"', "autograd/remat/b.h", False),
        ("ops/kernels/a.h", '"runtime/tensor.h"', "runtime/tensor.h", False),
        ("bench/a.h", '"tests/b.h"', "tests/b.h", False),
    ],
)
def test_an_include_is_judged_with_no_call(tmp_path, user, include, home, is_allowed):
    uses = uses_among(tmp_path, {user: f"#include {include}", home: ""})
    assert uses == [Use(user, "includes", home, home, home.startswith("include/"))]
    assert bool(find_breaches(uses, LAYERS)) != is_allowed


def test_a_circle_of_three_is_found(tmp_path):
    chain = {"train/a.c": function("a", "b"), "train/b.c": function("b", "c")}
    assert find_circle(uses_among(tmp_path, chain | {"train/c.c": function("c")}), "train/") == []
    circle = find_circle(uses_among(tmp_path, chain | {"train/c.c": function("c", "a")}), "train/")
    assert len(circle) == 3
