import collections
import math
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

import ebbgrad as torch
from ebbgrad import autograd, cond, nn, optim, while_loop
from ebbgrad.nn import functional as F
from ebbgrad.program import capture, load
from ebbgrad.utils.checkpoint import checkpoint

BATCH = {0: [0]}


def vector(*values, grad=False):
    return torch.tensor(values, dtype=torch.float32, requires_grad=grad)


@pytest.fixture
def ship(tmp_path):
    """Captures, saves and loads."""

    def ship(*args, **kwargs):
        capture(*args, **kwargs).save(tmp_path / "program")
        return load(tmp_path / "program")

    return ship


def test_an_output_that_was_written_takes_no_extra_op(ship):
    program = ship(lambda x: torch.relu_(2 * x), [vector(1, 1)])
    assert program.ops == ["mul", "relu_"]
    assert program(vector(-1, 2)).tolist() == [0, 4]


def test_pruning_keeps_the_last_writer_before_each_read(ship):
    def function(x):
        y = 2 * x
        z = y + 1
        y.add_(10)
        return y, z

    program = ship(function, vector(5))
    for output, ops, value in ((0, ["mul", "add_"], 12), (1, ["mul", "add"], 3)):
        for pruned in (
            program.prune(output),
            capture(lambda x, at=output: function(x)[at], vector(5)),
        ):
            assert (pruned.ops, pruned(vector(1)).item()) == (ops, value)


def test_a_write_through_a_view_is_seen(ship):
    def function(x):
        y = 2 * x
        y[0:1].add_(10)
        return y

    assert ship(function, vector(0, 0))(vector(1, 2)).tolist() == [12, 4]


def test_a_write_to_what_is_a_view_only_at_other_sizes_is_seen(ship):
    def function(x):
        y = (2 * x).t()
        y.reshape(-1).add_(1)
        return y

    program = ship(function, torch.ones(2, 3), dynamic=BATCH)
    assert program(torch.ones(1, 3)).tolist() == [[3]] * 3
    assert program(torch.ones(2, 3)).tolist() == [[2, 2]] * 3


def test_an_input_keeps_its_writes_and_needs_no_op(ship):
    example, x = vector(0), vector(1)
    assert ship(lambda x: x.add_(1), example)(x).item() == x.item() == 2
    assert example.item() == 0
    same = ship(lambda x, y: x, (example, example))
    assert (same.ops, same(vector(3), vector(4)).item()) == ([], 3)


def make_training(make_optimizer):
    torch.manual_seed(1)
    model = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 2))
    optimizer = make_optimizer(model.parameters())

    def step(x, labels):
        optimizer.zero_grad()
        logits = model(x)
        loss = F.cross_entropy(logits, labels)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        return logits, loss, list(model.parameters())

    return step


@pytest.mark.parametrize("make", [lambda p: optim.SGD(p, 0.1, momentum=0.9), optim.AdamW])
def test_a_training_step_goes_on_training_and_prunes_to_its_logits(ship, make):
    first, later = (
        (torch.randn(1, 3), torch.tensor([1])),
        (torch.randn(3, 3), torch.tensor([0, 1, 0])),
    )
    eager, other = make_training(make), make_training(make)
    for step in (eager, eager, other):
        step(*first)
    program = ship(other, first, dynamic={0: [0], 1: [0]})
    for _ in range(3):
        assert torch.equal(program(*later)[0], eager(*later)[0])
    logits = program.prune(0, inputs=[0])
    assert logits.ops == ["linear", "relu", "linear"]
    assert torch.equal(logits(later[0]), eager(*later)[0])


def test_a_program_has_its_functions_structure_and_shares_its_weights(ship):
    weight = vector(2, grad=True)

    def function(x):
        return {"pair": [x * weight, None], 3: (x.max(0), "text", 1.5), "size": x.shape[0]}

    for make in (capture, ship):
        result = make(function, vector(1), dynamic=BATCH)(vector(1, 4))
        assert result["pair"][0].tolist() == [2, 8] and result["pair"][1] is None
        assert result[3][0].indices.item() == 1 and result[3][1:] == ("text", 1.5)
        assert result["size"] == 2
    program = capture(lambda x: x * weight, vector(1))
    program(vector(5)).backward()
    assert weight.grad.item() == 5
    weight.data.fill_(3)
    assert program(vector(1)).item() == program.weights[0].item() == 3
    with pytest.raises(TypeError, match="deque"):
        capture(lambda x: collections.deque([x]), vector(1))


def test_a_weight_keeps_its_order_in_memory(ship, tmp_path):
    weight = torch.randn(2, 1, 3, 4).permute(3, 1, 0, 2)
    program = ship(lambda x: x * weight.permute(2, 1, 3, 0).view(-1), vector(1))
    assert program(vector(1)).tolist() == weight.permute(2, 1, 3, 0).flatten().tolist()
    program.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "program").read_bytes()


SIZED = [
    lambda x: x.mean(),
    lambda x: torch.tensor([x.shape, divmod(x.shape[0], 2)]) * torch.sym_min(x.shape[0], 3),
    lambda x: x.double() * cond(x.sum() > 0, lambda: 0.1, lambda: torch.sym_max(x.shape[0], 0.3)),
    lambda x: x.var(1, correction=0) / len(x[0]) + x.sum() / x.numel(),
    lambda x: x.view(x.shape[0] * 3).reshape(3, x.size(0)),
    lambda x: x[: x.shape[0] // 2] * x.shape[0] ** -0.5,
    lambda x: x[x.shape[0] - 1] + x[-1],
    lambda x: torch.arange(x.shape[0])[:, None] + torch.zeros(x.shape) + x.new_ones(x.shape),
    lambda x: torch.full((x.shape[0],), x.shape[0]) + torch.tensor(x.shape[0] / 2),
    lambda x: torch.ones(x.shape[0], x.shape[0]).tril() @ x + torch.eye(x.shape[0]).sum(),
    lambda x: x.t().contiguous().view(-1).repeat(x.shape[0]),
    lambda x: x.narrow(0, 1, x.shape[0] - 1).view_as(x[1:]),
    lambda x: x.chunk(3, 1)[2] / math.sqrt(x.split(2, 1)[0].shape[1]),
    lambda x: x.split([1, x.shape[0] - 1])[1],
    lambda x: x[x > 0] / x[x > 0].shape[0],
    lambda x: F.pad(x, (0, 0, 0, math.ceil(x.shape[0] / 2))),
    lambda x: torch.zeros_like(x).index_put_((torch.arange(x.shape[0]),), x),
    lambda x: torch.where(x > 0, x.shape[0] / 3, 0.5),
]


@pytest.mark.parametrize("function", SIZED)
def test_no_size_is_frozen_even_at_1(ship, function):
    program = ship(function, torch.ones(1, 3), dynamic=BATCH)
    for rows in (1, 2, 5):
        x = torch.randn(rows, 3)
        actual, expected = program(x), function(x)
        assert actual.dtype is expected.dtype and torch.equal(actual, expected)


def test_assigning_a_dynamic_row_count_of_1_keeps_it_dynamic():
    def function(x):
        y = torch.zeros_like(x)
        y[:] = x
        return y

    assert capture(function, vector(1), dynamic=BATCH)(vector(1, 2)).tolist() == [1, 2]


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x.sum().item(),
        lambda x: bool(x.sum() > 0),
        lambda x: x.tolist(),
        lambda x: x.numpy(),
        lambda x: int(x.shape[0]),
        lambda x: range(x.shape[0]),
        lambda x: 1 if x.shape[0] > 1 else 2,
        len,
        list,
    ],
)
def test_a_read_into_the_host_is_refused_and_points_to_cond(read):
    with pytest.raises(RuntimeError, match="with cond"):
        capture(lambda x: (read(x), x)[1], vector(1), dynamic=BATCH)


def test_a_range_decides_comparisons_and_bounds_the_inputs(ship):
    def function(x):
        assert 0 < x.shape[0] <= 4 and x.shape == x.softmax(0).shape
        return x + 1

    program = ship(function, vector(1), dynamic={0: {0: (1, 4)}})
    assert "1 <= size(%0, 0) <= 4" in str(program)
    with pytest.raises(RuntimeError, match="size 5, which is out of range"):
        program(torch.ones(5))


def gradients_of_sum(x, y):
    return autograd.grad((x + y).sum(), (x, y))


def test_a_backward_reduces_only_where_shapes_may_differ(ship):
    def ones(rows):
        return torch.ones(rows, 3, requires_grad=True)

    program = ship(gradients_of_sum, (ones(1), ones(1)), dynamic={0: [0], 1: [0]})
    assert program.ops.count("reduce_as") == 2
    dx, dy = program(ones(4), ones(4))
    dx.add_(1)
    assert dy.tolist() == [[1] * 3] * 4
    assert program(torch.ones(4, 3), torch.ones(1, 3))[1].tolist() == [[4, 4, 4]]
    assert "reduce_as" not in capture(gradients_of_sum, (ones(4), ones(4))).ops
    assert capture(gradients_of_sum, (ones(4), ones(1))).ops.count("reduce_as") == 1
    own = capture(lambda x: autograd.grad((x * x.sin()).sum(), x), ones(1), dynamic=BATCH)
    assert "reduce_as" not in own.ops


def with_write(x):
    y = x * x
    y[:1] *= x[-1]
    return y


@pytest.mark.parametrize(
    "inner",
    [
        lambda x: F.dropout(x.sin(), 0.5) * x,
        with_write,
        lambda x: checkpoint(lambda h: h.sin().exp(), x),
        lambda x: x.double() * x,
    ],
)
def test_a_captured_gradient_is_right_under_no_grad_and_differentiable(ship, inner):
    def function(x):
        x = x if x.requires_grad else x.detach().requires_grad_()
        return autograd.grad(inner(x).sum(), x, create_graph=True)[0]

    program, x = (
        ship(function, vector(1, grad=True), dynamic=BATCH),
        torch.randn(6, requires_grad=True),
    )
    results = []
    for run in (function, program):
        torch.manual_seed(2)
        results.append((first := run(x), *autograd.grad(first.square().sum(), x)))
    assert all(map(torch.allclose, *results))
    torch.manual_seed(2)
    with torch.no_grad():
        plain = program(x.detach())
    assert torch.equal(plain, results[0][0]) and not plain.requires_grad


def test_a_custom_functions_gradient_is_an_error_and_never_lost(ship):
    class Rounded(autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.round()

        @staticmethod
        def backward(ctx, gradient):
            return gradient

    result = ship(lambda x: Rounded.apply(x) + x, vector(0))(vector(1.25, grad=True))
    assert result.item() == 2.25
    with pytest.raises(RuntimeError, match="backward was not captured"):
        result.backward()
    with pytest.raises(RuntimeError, match=r"autograd\.Function"):
        capture(lambda x: autograd.grad(Rounded.apply(x), x), vector(0, grad=True))


def choose(x, y):
    return cond(x.sum() > 0, lambda a, b: a * a, lambda a, b: 3 * b, (x, y))


def test_cond_merges_shapes_and_sends_the_gradient_one_way(ship):
    program = ship(choose, (torch.ones(2, 3), torch.ones(4, 3)))
    assert "float32 [?, 3] = cond(" in str(program)
    for run in (choose, program):
        x, y = torch.full((2, 3), -2.0, requires_grad=True), torch.ones(4, 3, requires_grad=True)
        run(x, y).sum().backward()
        assert x.grad is None and y.grad.tolist() == [[3] * 3] * 4
        assert run(-x, y).shape == (2, 3)


@pytest.mark.parametrize("other", [lambda x: x[0], lambda x: x.long()])
def test_branches_of_another_rank_or_dtype_name_the_output(other):
    with pytest.raises(RuntimeError, match=r"output 1 is float32 \[1\] in the true branch"):
        capture(lambda x: cond(x > 0, lambda: (x, x), lambda: (x, other(x))), vector(1))


def test_a_captured_gradient_follows_the_branch_of_each_run(ship):
    def function(x, y):
        return autograd.grad(choose(x, y).sum(), (x, y))

    program = ship(function, (vector(1, grad=True), vector(1, grad=True)))
    assert [g.item() for g in program(vector(2), vector(1))] == [4, 0]
    assert [g.item() for g in program(vector(-2), vector(1))] == [0, 3]


def test_a_value_that_one_branch_sets_is_undefined_until_then(ship):
    def function(x):
        _, extra = cond(x > 0, lambda: (x, x * x), lambda: (x, None))
        return extra, cond(x > -5, lambda: extra * 3, lambda: x)

    program = ship(function, vector(-9))
    x = vector(2, grad=True)
    program(x)[1].backward()
    assert x.grad.item() == 12
    assert program(vector(-9))[0] is None
    with pytest.raises(RuntimeError, match=r"mul: it reads .*undefined"):
        program(vector(-1))


def power(count, w):
    _, h, last = while_loop(
        lambda i, h, last: i < count,
        lambda i, h, last: (i + 1, h * w, h * w),
        (0, torch.ones(()), None),
    )
    return h, last


def test_a_loop_has_gradients_through_a_value_that_it_first_sets(ship):
    program = ship(power, (torch.tensor(0), torch.tensor(1.0)))
    for run in (power, program):
        for output in (0, 1):
            w = torch.tensor(2.0, requires_grad=True)
            h = run(torch.tensor(3), w)[output]
            h.backward()
            assert (h.item(), w.grad.item()) == (8, 12)
        assert run(torch.tensor(0), w)[1] is None
    assert program.prune(0).ops.count("mul") == 1
    slope = ship(lambda n, w: autograd.grad(power(n, w)[1], w)[0], (torch.tensor(0), w))
    assert slope(torch.tensor(3), torch.tensor(2.0)).item() == 12
    with pytest.raises(RuntimeError, match="undefined"):
        slope(torch.tensor(0), torch.tensor(2.0))


def test_a_loop_can_index_by_its_counter_up_to_a_dynamic_size(ship):
    def total(x):
        return while_loop(
            lambda i, s: i < x.shape[0], lambda i, s: (i + 1, s * 2 + x[i]), (0, 0.0)
        )[1]

    assert (
        ship(total, vector(1), dynamic=BATCH)(vector(1, 0, 1)).item()
        == total(vector(1, 0, 1)).item()
        == 5
    )


def test_a_loop_warns_once_about_a_known_shape_and_freezes_none():
    def grow(x):
        return while_loop(
            lambda h: h.shape[0] < 9, lambda h: (torch.cat([h, h]) / h.shape[0],), (x,)
        )[0]

    x = torch.ones(2, 3)
    with pytest.warns(UserWarning, match=r"\[2, 3\] to \[4, 3\]") as caught:
        program = capture(grow, x)
    assert len(caught) == 1
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert (
            program(x).tolist()
            == capture(grow, x, dynamic=BATCH)(x).tolist()
            == [[1 / 64] * 3] * 16
        )
        with pytest.raises(UserWarning):
            grow(x)


def test_a_branch_may_neither_write_outside_nor_leak():
    with pytest.raises(RuntimeError, match="write to a clone"):
        capture(lambda x: cond(x > 0, lambda: x[:].add_(1), lambda: x), vector(1))
    leaked = []
    with pytest.raises(RuntimeError, match="did not return"):
        capture(
            lambda x: (cond(x > 0, lambda: leaked.append(-x), lambda: None), leaked[0]), vector(1)
        )
    leaked.clear()


def test_a_program_can_be_captured_inside_another(ship):
    inner = capture(
        lambda x: power(torch.tensor(x.shape[0]), x[x.shape[0] - 1])[0], vector(1), dynamic=BATCH
    )
    outer = ship(lambda x: inner(x + 1) + 1, vector(1), dynamic=BATCH)
    assert outer(vector(0, 0, 1)).item() == 9


def test_another_thread_is_not_captured():
    seen = []

    def function(x):
        thread = threading.Thread(target=lambda: seen.append((vector(1, 2) * 2).tolist()))
        thread.start()
        thread.join()
        return -x

    assert capture(function, vector(1)).ops == ["neg"]
    assert seen == [[2, 4]]


def test_a_size_keeps_its_range_and_identity_through_layers():
    embed, layer = nn.Embedding(5, 4), nn.Linear(4, 4)

    def function(ids):
        h = embed(ids).transpose(0, 1)
        assert h.shape[0] <= 8 and layer(h).shape[:2] == ids.shape[::-1]
        return autograd.grad((layer(h) + h.softmax(-1)).sum(), h)

    ops = capture(function, torch.zeros(1, 1).long(), {0: {0: None, 1: (1, 8)}}).ops
    assert "reduce_as" not in ops


@pytest.mark.parametrize("rows", [1, 2])
def test_squeezing_what_may_or_may_not_be_1_is_refused(rows):
    x = torch.ones(rows, 1)
    for function in (torch.squeeze, lambda x: x.squeeze(0)):
        with pytest.raises(RuntimeError, match="dynamic dimension 0 is 1"):
            capture(function, x, BATCH)
    assert capture(lambda x: x.squeeze(-1), x, BATCH)(torch.ones(1, 1)).shape == (1,)


def test_a_weight_that_is_written_ends_as_the_function_leaves_it():
    weight, x = vector(0, grad=True), vector(1)
    optimizer = optim.SGD([weight], 1)

    def step(x):
        (weight * x).sum().backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
        return weight

    step(x)
    program = capture(step, x)
    assert [program(x).item() for _ in range(3)] == [-3, -4, -5]


def test_what_the_capture_cannot_follow_is_refused():
    weight = vector(1, grad=True)
    with ThreadPoolExecutor() as pool, pytest.raises(RuntimeError, match="another thread"):
        capture(lambda x: pool.submit(torch.neg, x).result() + 1, vector(1))
    with pytest.raises(RuntimeError, match="freeze"):
        capture(lambda x: x * weight.requires_grad_(False), vector(1))
    assert weight.requires_grad


@pytest.mark.parametrize("dynamic", [[0], {0: 0}, {0: {0: 5}}])
def test_a_wrong_dynamic_shows_the_right_forms(dynamic):
    with pytest.raises(TypeError, match="must be like"):
        capture(torch.neg, vector(1), dynamic)
