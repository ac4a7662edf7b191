import copy
import gc
import pickle
import weakref
from collections import OrderedDict

import pytest

import ebbgrad as eb
from ebbgrad import nn


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(eb.ones(1))
        self.body = nn.Sequential(OrderedDict(first=nn.Linear(2, 2), drop=nn.Dropout(1.0)))
        self.heads = nn.ModuleList([nn.Linear(2, 2, bias=False)])
        self.heads[0].weight = self.body.first.weight
        self.register_buffer("count", eb.zeros((), dtype=eb.int64))
        self.register_buffer("cache", eb.zeros(1), persistent=False)

    def forward(self, x):
        return self.heads[0](self.body(x)) * self.scale


def test_names_and_state_dict_keys_are_pytorchs():
    model = Tied()
    assert [name for name, _ in model.named_parameters()] == [
        "scale",
        "body.first.weight",
        "body.first.bias",
    ]
    assert list(model.state_dict()) == [
        "scale",
        "count",
        "body.first.weight",
        "body.first.bias",
        "heads.0.weight",
    ]
    assert "(first): Linear(in_features=2, out_features=2, bias=True)" in repr(model)
    with pytest.raises(TypeError):
        model.scale = eb.ones(1)


def test_loading_copies_everything_or_nothing():
    source, model = Tied().eval(), Tied().eval()
    state, before = source.state_dict(), model.body.first.weight.tolist()
    with pytest.raises(RuntimeError, match=r"heads\.0\.weight.*\[3\]"):
        model.load_state_dict({**state, "heads.0.weight": eb.ones(3)})
    with pytest.raises(RuntimeError, match="unexpected_keys: extra"):
        model.load_state_dict({**state, "extra": eb.ones(3)})
    assert model.body.first.weight.tolist() == before
    del state["count"]
    assert model.load_state_dict(state, strict=False).missing_keys == ["count"]
    assert model(eb.ones(2)).tolist() == source(eb.ones(2)).tolist()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_keeps_ties_and_trains_alone(duplicate):
    model = Tied().eval()
    twin = duplicate(model)
    assert twin.heads[0].weight is twin.body.first.weight
    assert twin(eb.ones(2)).tolist() == model(eb.ones(2)).tolist()
    twin(eb.ones(2)).sum().backward()
    assert twin.scale.grad is not None and model.scale.grad is None


def test_modes_and_dtypes_reach_every_child():
    model = Tied()
    weight = model.body.first.weight
    assert model(eb.ones(2)).tolist() == [0, 0]
    assert model.eval().double()(eb.ones(2).double()).tolist() != [0, 0]
    assert weight.dtype is eb.float64 and weight.requires_grad and model.count.dtype is eb.int64


def test_initialisation_is_pytorchs():
    layer = nn.Conv2d(8, 2000, 5, groups=2)
    for parameter in layer.parameters():
        assert 0.099 < abs(parameter.detach().numpy()).max() <= 0.1000001
    assert nn.init.kaiming_normal_(layer.weight).detach().numpy().std() == pytest.approx(
        0.02**0.5, 0.01
    )
    assert nn.init.xavier_uniform_(eb.zeros(200, 400)).numpy().max() == pytest.approx(0.1, 0.01)


def peak_of(model, x):
    eb.memory.reset_peak()
    base = eb.memory.stats()["live_bytes"]
    with eb.no_grad():
        model(x)
    return (eb.memory.stats()["peak_bytes"] - base) // 2**20


def test_sequential_moves_its_intermediates_and_never_its_input():
    x = -eb.ones(2**18)
    inner = nn.Sequential(nn.Identity(), nn.ReLU(inplace=True), nn.Dropout())
    assert peak_of(nn.Sequential(nn.Identity(), nn.Tanh(), inner, nn.Tanh()), x) == 1
    assert peak_of(nn.Sequential(nn.Dropout().eval(), nn.ReLU()), x) == 1
    assert x.mean().item() == -1


def test_what_user_code_has_seen_is_never_moved():
    seen = []

    class Spy(nn.Tanh):
        def forward(self, x):
            seen.append(x)
            seen.append(super().forward(x))
            return seen[-1]

    patched, hooked, watched = nn.Tanh(), nn.Tanh(), nn.Tanh()
    patched.forward = lambda x: seen.append(x) or x
    hooked.register_forward_hook(lambda module, inputs, output: seen.extend([*inputs, output]))
    watched.register_forward_pre_hook(lambda module, inputs: seen.extend(inputs))
    layers = [nn.Tanh()]
    for layer in (Spy(), patched, hooked, watched):
        layers += [layer, nn.Dropout(1.0)]
    nn.Sequential(*layers)(eb.ones(1))
    assert [round(x.item(), 3) for x in seen] == [0.762, 0.642, 0, 0, 0, 0]


def train(p, optimizer, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        (p * p * p).sum().backward()
        optimizer.step()


# The numbers are PyTorch 2.10's.
@pytest.mark.parametrize(
    ("kind", "settings", "expected"),
    [
        ("SGD", {}, [0.866274015991699, -2.78110261966705]),
        (
            "SGD",
            dict(momentum=0.9, dampening=0.2, weight_decay=0.1),
            [0.686880179900458, -3.74049593746162],
        ),
        ("SGD", dict(momentum=0.9, nesterov=True), [0.595703007675421, -5.68627696430903]),
        (
            "Adam",
            dict(betas=(0.0, 0.9), eps=0.1, weight_decay=0.3),
            [0.952326700597501, -2.05002770148488],
        ),
        ("AdamW", dict(weight_decay=0.3), [0.935517499751688, -2.01989721353507]),
    ],
)
def test_optimizers_follow_pytorch_across_a_saved_state(kind, settings, expected):
    p = eb.tensor([1, -2], dtype=eb.float64, requires_grad=True)
    first, second = getattr(eb.optim, kind)([p], 0.01, **settings), getattr(eb.optim, kind)([p])
    train(p, first, 2)
    second.load_state_dict(pickle.loads(pickle.dumps(first.state_dict())))
    train(p, second, 3)
    assert p.tolist() == pytest.approx(expected, rel=1e-13)


def test_groups_have_their_own_settings_and_a_bad_step_changes_nothing():
    a, b = nn.Parameter(eb.ones(1)), nn.Parameter(eb.ones(1))
    optimizer = eb.optim.SGD([{"params": [a]}, {"params": b, "lr": 0.5}], lr=0.25, momentum=0.9)
    (a + b).backward()
    optimizer.param_groups[1]["lr"] = "fast"
    with pytest.raises(TypeError):
        optimizer.step()
    assert (a.item(), b.item(), len(optimizer.state)) == (1, 1, 0)
    optimizer.param_groups[1]["lr"] = 0.5
    optimizer.step()
    assert (a.item(), b.item()) == (0.75, 0.5)
    assert list(optimizer.state[a]) == ["momentum_buffer"]


def test_assigning_data_repoints_a_parameter():
    weight, source = nn.Parameter(eb.ones(2)), eb.zeros(3, dtype=eb.float64)
    old = weight.data
    weight.data = source
    source.add_(2)
    (weight * weight).sum().backward()
    assert (old.tolist(), weight.grad.tolist(), weight.dtype) == ([1, 1], [4, 4, 4], eb.float64)


def test_a_module_whose_own_method_is_a_hook_is_collected():
    class Watcher(nn.Linear):
        def watch(self, gradient):
            return gradient

    layer = Watcher(2, 2)
    layer.weight.register_hook(layer.watch)
    alive = weakref.ref(layer)
    del layer
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("need_weights", [False, True])
def test_attention_refuses_a_mask_that_it_would_misread(need_weights):
    layer, x = nn.MultiheadAttention(4, 2, batch_first=True), eb.randn(3, 5, 4)
    padding = eb.arange(5).expand(3, 5) >= 3
    for name, mask, phrase in (
        ("key_padding_mask", padding.long(), "must be bool or floating"),
        ("key_padding_mask", padding[0], r"must be \[3, 5\]"),
        ("attn_mask", padding[:1], r"must be \[5, 5\] or \[6, 5, 5\]"),
    ):
        with pytest.raises(RuntimeError, match=f"{name}(: it)? is .*{phrase}"):
            layer(x, x, x, need_weights=need_weights, **{name: mask})


def test_a_loss_warns_of_a_column_beside_a_row():
    with pytest.warns(UserWarning, match="both are broadcast"):
        nn.MSELoss()(eb.ones(3, 1), eb.ones(3))


def test_samples_follow_their_distribution():
    choices = eb.distributions.Categorical(logits=eb.tensor([[1.0, 3, 0], [0, 0, 1]]).log())
    draws = choices.sample((4000,)).float()
    assert draws.mean(0).tolist() == pytest.approx([0.75, 2], abs=0.03)
    assert choices.entropy().tolist() == pytest.approx([0.562335, 0])
    mean = eb.tensor(3.0, requires_grad=True)
    draws = eb.distributions.Normal(mean, 2).rsample((4000,))
    assert (draws.mean().item(), draws.std().item()) == pytest.approx((3, 2), abs=0.1)
    assert eb.autograd.grad(draws.mean(), mean)[0].item() == pytest.approx(1, abs=1e-4)


def test_a_hooked_lora_adapter_is_still_called():
    layer, x, seen = eb.nn.LoRA(eb.nn.Linear(3, 2), rank=1), eb.randn(4, 3), []
    eb.nn.init.ones_(layer.lora_B.weight)
    expected = layer(x)
    layer.lora_A.register_forward_hook(lambda module, inputs, output: seen.append(output.shape))
    assert eb.equal(layer(x), expected) and seen == [(4, 1)]
