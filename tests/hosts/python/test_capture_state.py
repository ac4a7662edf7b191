"""Capturing a model that makes layers or state on its first call."""

import pytest

import ebbgrad as torch
from ebbgrad import nn
from ebbgrad.program import capture


class Lazy(nn.Module):
    """Its forward is `body`."""

    def __init__(self, body):
        super().__init__()
        self.body, self.state, self.is_ready, self.calls = body, None, False, 0
        self.register_buffer("total", None)
        self.register_buffer("shift", torch.zeros(2))

    def forward(self, x):
        self.calls += 1
        return self.body(self, x)


def a_layer(self, x):
    if not hasattr(self, "head"):
        self.head = nn.Sequential(nn.Linear(2, 2))
    return self.head(x)


def a_parameter(self, x):
    if not hasattr(self, "bias"):
        self.register_parameter("bias", nn.Parameter(torch.zeros(2)))
    return x + self.bias


def a_total(self, x):
    if self.total is None:
        self.total = torch.zeros_like(x)
    self.total.add_(x)
    return self.total * 1


def a_projection(self, x):
    if self.state is None:
        self.state = torch.randn(2, 2)
    return x @ self.state


def a_centre(self, x):
    if not self.is_ready:
        self.shift.copy_(x)
        self.is_ready = True
    return x - self.shift


@pytest.mark.parametrize(
    ("body", "name"),
    [
        (a_layer, "parameters Lazy.head"),
        (a_parameter, "parameters Lazy.bias"),
        (a_total, "sets Lazy.total"),
        (a_projection, "sets Lazy.state"),
        (a_centre, "sets Lazy.is_ready"),
    ],
)
def test_a_first_call_that_differs_is_refused_and_a_later_one_is_captured(body, name):
    with pytest.raises(RuntimeError, match=f"{name}.*all it once before the capture"):
        capture(Lazy(body), torch.zeros(2))
    results = []
    for is_captured in (False, True):
        torch.manual_seed(0)
        model = Lazy(body)
        model(torch.ones(2))
        function = capture(model, torch.zeros(2)) if is_captured else model
        results.append([function(torch.tensor([1.0, n])).tolist() for n in range(3)])
    assert results[0] == results[1]


def a_cache(self, x):
    if self.state is None:
        self.state = torch.arange(2) + 1
    return x * self.state


def a_last_result(self, x):
    self.state = x * torch.tensor([1, 2])
    return self.state


def a_layer_for_one_call(self, x):
    layer = nn.Linear(2, 2, bias=False)
    layer.weight = nn.Parameter(torch.tensor([[1.0, 0.0], [0.0, 2.0]]))
    self.eval()
    return layer(x)


@pytest.mark.parametrize(
    ("body", "calls"), [(a_cache, 3), (a_last_result, 3), (a_layer_for_one_call, 1)]
)
def test_state_that_changes_no_result_is_no_obstacle(body, calls):
    model = Lazy(body)
    program = capture(model, torch.zeros(2))
    assert model.calls == calls
    assert program(torch.tensor([3.0, 4.0])).tolist() == [3, 8]


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_exception_in_a_checking_call_ends_the_capture(error):
    def body(self, x):
        if self.is_ready:
            raise error
        self.is_ready = True
        return -x

    model = Lazy(body)
    with pytest.raises(error):
        capture(model, torch.zeros(2))
    assert model.calls == 2


@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.SGD])
def test_the_checking_calls_of_a_training_step_leave_no_trace(kind):
    def train(is_captured):
        torch.manual_seed(0)
        model = nn.Linear(2, 1)
        optimizer = kind(model.parameters(), lr=0.1)

        def step(x):
            model.has_stepped = True
            optimizer.zero_grad()
            model(x).square().sum().backward()
            optimizer.step()
            return x

        x = torch.ones(2)
        step(x)
        del model.has_stepped
        later = capture(step, x) if is_captured else (step(x), step)[1]
        later(x)
        step(x)
        return model.weight.tolist()

    assert train(True) == train(False)
