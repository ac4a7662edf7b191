"""A captured training step does what the eager one does, or is refused."""

import copy

import pytest

import ebbgrad as eb
from ebbgrad import nn, optim

KINDS = {
    "sgd": lambda parameters: optim.SGD(parameters, lr=0.1),
    "momentum": lambda parameters: optim.SGD(parameters, lr=0.1, momentum=0.9),
    "adam": lambda parameters: optim.Adam(parameters, lr=0.1),
}


def make_step(make_optimizer):
    eb.manual_seed(1)
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, 1))
    optimizer = make_optimizer(model.parameters())

    def step(x):
        optimizer.zero_grad()
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        return loss

    return step, model, optimizer


@pytest.mark.parametrize("kind", KINDS)
def test_a_step_that_returns_only_its_loss_trains(kind):
    x, runs = eb.randn(8, 3), []
    for captures in (False, True):
        step, model, _ = make_step(KINDS[kind])
        step(x)
        program = eb.program.capture(step, x) if captures else (step(x), step)[1]
        losses = [(program if number % 5 else step)(x).item() for number in range(20)]
        runs.append((losses, repr(model.state_dict())))
    assert runs[0] == runs[1] and runs[0][0][-1] < runs[0][0][0]


@pytest.mark.parametrize("kind", ["momentum", "adam"])
def test_a_first_step_is_refused(kind):
    with pytest.raises(RuntimeError, match="one step before the capture"):
        eb.program.capture(make_step(KINDS[kind])[0], eb.randn(8, 3))


def test_an_optimizer_that_counts_in_python_is_refused():
    class Counting(optim.Optimizer):
        @eb.no_grad()
        def step(self):
            for x in self.param_groups[0]["params"]:
                count = self.state[x]["count"] = self.state[x].get("count", 0) + 1
                x.sub_(x.grad / count)

    step, x = make_step(lambda parameters: Counting(parameters, {}))[0], eb.randn(8, 3)
    step(x)
    with pytest.raises(RuntimeError, match="counts in Python"):
        eb.program.capture(step, x)


def test_a_rate_or_a_state_that_a_program_would_miss_is_an_error():
    (step, _, optimizer), x = make_step(KINDS["adam"]), eb.randn(8, 3)
    step(x)
    for change in (
        lambda: optimizer.param_groups[0].update(lr=0.5),
        lambda: optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict())),
        lambda: optim.lr_scheduler.StepLR(optimizer, 2),
    ):
        program = eb.program.capture(step, x)
        change()
        with pytest.raises(RuntimeError, match="capture it again"):
            program(x)
    with pytest.raises(RuntimeError, match="has a scheduler"):
        eb.program.capture(step, x)


def test_a_backward_that_only_fills_grad_is_refused():
    w = eb.ones(3, requires_grad=True)
    with pytest.raises(RuntimeError, match=r"never sets a weight's \.grad"):
        eb.program.capture(lambda x: ((loss := (w * x).sum()).backward(), loss)[1], eb.ones(3))


def test_only_a_prune_removes_a_write():
    count = eb.zeros(1)
    program = eb.program.capture(lambda x: (count.add_(1), x * 2)[1], eb.ones(1))
    program(eb.ones(1))
    program.prune()(eb.ones(1))
    assert count.item() == 2


def test_weights_that_share_written_memory_are_refused():
    base = eb.zeros(4)
    view = base[:2]
    for function in (lambda x: (base.add_(x), view * 1)[1], lambda x: (view * 1, base.add_(x))[0]):
        with pytest.raises(RuntimeError, match="shares memory with another"):
            eb.program.capture(function, eb.ones(4))


def test_weights_that_came_to_share_written_memory_are_not_saved_apart(tmp_path):
    written, read = eb.zeros(4), eb.zeros(4)
    program = eb.program.capture(lambda x: (written.add_(x), read * 1)[1], eb.ones(4))
    read.data = written
    with pytest.raises(NotImplementedError, match="share memory"):
        program.save(tmp_path / "program")


def test_a_dynamic_stride_is_not_baked_in():
    with pytest.raises(RuntimeError, match="stride"):
        eb.program.capture(lambda x: x * x.stride(0), eb.ones(2, 3), {0: [1]})


def test_a_gradient_that_is_only_looked_at_is_refused():
    w = eb.ones(3, requires_grad=True)

    def step(x, result):
        w.grad = None
        (w * x).sum().backward()
        return result()

    for result in (lambda: w.grad.norm(), lambda: nn.utils.clip_grad_norm_([w], 1)):
        with pytest.raises(RuntimeError, match="never sets"):
            eb.program.capture(lambda x, result=result: step(x, result), eb.ones(3))
    program = eb.program.capture(lambda x: step(x, lambda: w.grad), eb.ones(3))
    assert program(eb.full((3,), 2.0)).tolist() == [2, 2, 2]


@pytest.mark.parametrize("in_backward", [False, True])
def test_settings_change_neither_in_a_capture_nor_after_it(in_backward):
    w = eb.ones(1, requires_grad=True)
    optimizer = optim.SGD([w], 1)
    optimizer.step_in_backward(in_backward)

    def step(x, factor=1):
        optimizer.zero_grad()
        optimizer.param_groups[0]["lr"] *= factor
        (w * x).sum().backward()
        return x if in_backward else optimizer.step() or x

    with pytest.raises(RuntimeError, match="changes its settings"):
        eb.program.capture(lambda x: step(x, 2), eb.ones(1))
    program = eb.program.capture(step, eb.ones(1))
    w.requires_grad_(False)
    with pytest.raises(RuntimeError, match="frozen"):
        program(eb.ones(1))
    optimizer.param_groups[0]["lr"] = 5
    with pytest.raises(RuntimeError, match="settings"):
        program(eb.ones(1))


def test_a_buffer_that_is_replaced_is_refused():
    class Average(nn.Module):
        def forward(self, x):
            self.mean = 0.9 * self.mean + 0.1 * x
            return self.mean

    model = Average()
    model.register_buffer("mean", eb.zeros(1))
    with pytest.raises(RuntimeError, match=r"Average\.mean"):
        eb.program.capture(model, eb.ones(1))
