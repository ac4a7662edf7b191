import copy
import pickle

import pytest

import ebbgrad as torch
from ebbgrad import nn
from ebbgrad.nn.utils import parametrizations, parametrize


class Scale(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.tensor([2.0, 3.0]))
        self.count = nn.Buffer(torch.zeros(()))
        self.table = nn.Buffer(torch.ones(2), persistent=False)

    def forward(self, x, shift=0.0):
        return x * self.weight + shift


def test_a_buffer_is_registered_by_assignment_and_members_are_found_by_path():
    model = nn.Sequential(Scale())
    assert list(model.state_dict()) == ["0.weight", "0.count"]
    assert model[0]._non_persistent_buffers_set == {"table"}
    assert model.get_buffer("0.table") is model[0].table
    assert model.get_parameter("0.weight") is model[0].weight
    with pytest.raises(AttributeError, match="count"):
        model.get_parameter("0.count")
    with pytest.raises(AttributeError, match="inner"):
        model.set_submodule("0.inner", nn.ReLU(), strict=True)
    model.set_submodule("0.inner", nn.ReLU())
    assert isinstance(model.get_submodule("0.inner"), nn.ReLU)


def test_forward_hooks_take_keywords_and_keep_their_order():
    model, x = Scale(), torch.ones(2)
    model.register_forward_pre_hook(lambda m, a, k: (a, {**k, "shift": 1.0}), with_kwargs=True)
    model.register_forward_hook(lambda m, a, k, y: y + k["shift"], with_kwargs=True)
    with model.register_forward_hook(lambda m, a, y: y * 10, prepend=True):
        assert model(x).tolist() == [31, 41]
    assert model(x).tolist() == [4, 5]


def test_a_hook_may_ask_to_be_called_when_forward_raises():
    model, seen = Scale(), []
    model.register_forward_hook(lambda m, a, y: seen.append("plain"))
    model.register_forward_hook(lambda m, a, y: seen.append(y), always_call=True)
    with pytest.raises(RuntimeError):
        model(torch.ones(3))
    assert seen == [None]


def test_the_handle_in_a_deep_copy_removes_the_copys_hook():
    model = Scale()
    model.handle = model.register_forward_hook(lambda m, a, y: -y)
    twin = copy.deepcopy(model)
    twin.handle.remove()
    assert [m(torch.ones(2))[0].item() for m in (model, twin)] == [-2, 2]


def test_backward_hooks_see_and_replace_gradients():
    model, seen = Scale(), []
    model.register_full_backward_pre_hook(lambda m, out: (out[0] * 2,))

    def hook(module, inputs, outputs):
        seen.append(([g if g is None else g.tolist() for g in inputs], outputs[0].tolist()))
        return None if inputs[0] is None else (inputs[0] + 1, None)

    model.register_full_backward_hook(hook)
    x = torch.ones(2, requires_grad=True)
    model(x, 5.0).sum().backward()
    model(torch.ones(2)).sum().backward()
    assert seen == [([[4, 6], None], [2, 2]), ([None], [2, 2])]
    assert (x.grad.tolist(), model.weight.grad.tolist()) == ([5, 7], [4, 4])


def test_state_hooks_rename_keys_and_a_failed_load_changes_nothing(tmp_path):
    def to_old(module, state, prefix, metadata):
        state[prefix + "gamma"] = state.pop(prefix + "weight")

    def from_old(module, state, prefix, *rest):
        state[prefix + "weight"] = state.pop(prefix + "gamma")

    model, loaded = nn.Sequential(Scale()), []
    model[0].register_state_dict_post_hook(to_old)
    model[0].register_load_state_dict_pre_hook(from_old)
    model.register_load_state_dict_post_hook(lambda m, keys: loaded.append(m[0].weight.tolist()))
    state = {key: x + 1 for key, x in model.state_dict().items()}
    assert set(state) == {"0.gamma", "0.count"}
    torch.io.save_weights(model, tmp_path / "w.safetensors")
    with pytest.raises(RuntimeError, match="stray"):
        model.load_state_dict({**state, "stray": torch.ones(1)})
    assert model[0].weight.tolist() == [2, 3]
    model.load_state_dict(state)
    torch.io.load_weights(model, tmp_path / "w.safetensors")
    assert loaded[1:] == [[3, 4], [2, 3]]


def test_a_pickle_with_the_attributes_of_version_0_1_runs():
    state = {k: x for k, x in vars(Scale()).items() if "hooks" not in k}
    state.update(_unsaved_buffers=state.pop("_non_persistent_buffers_set"), _forward_hooks={})
    model = Scale.__new__(Scale)
    model.__setstate__(pickle.loads(pickle.dumps(state)))
    model.register_forward_hook(lambda m, a, y: y + 1)
    assert (model(torch.ones(2)).tolist(), list(model.state_dict())) == (
        [3, 4],
        ["weight", "count"],
    )


def test_a_parameter_of_a_tensor_subclass_keeps_its_class():
    class Tagged(torch.Tensor):
        pass

    model = nn.Module()
    model.weight = nn.Parameter(torch.ones(2).as_subclass(Tagged))
    assert [type(x) for x in model.parameters()] == [Tagged]


class Symmetric(nn.Module):
    def forward(self, x):
        return x.triu() + x.triu(1).T


def test_a_parametrization_is_applied_on_each_read_and_can_be_removed():
    layer = nn.Linear(3, 3)
    weight = layer.weight
    parametrize.register_parametrization(layer, "weight", Symmetric())
    twin = copy.deepcopy(layer)
    layer(torch.ones(3)).sum().backward()
    assert weight.grad.tolist() == [[1, 2, 2], [0, 1, 2], [0, 0, 1]]
    with parametrize.cached():
        assert layer.weight is layer.weight
    parametrize.remove_parametrizations(layer, "weight")
    assert (type(layer), layer.weight is weight) == (nn.Linear, True)
    assert weight.equal(weight.T)
    assert twin.weight.equal(weight)


def test_both_weight_norms_keep_the_function_and_share_their_files():
    plain, x = nn.Conv1d(2, 3, 2), torch.randn(1, 2, 5)
    hooked = nn.utils.weight_norm(copy.deepcopy(plain))
    assert hooked.weight_g.flatten().allclose(plain.weight.flatten(1).norm(dim=1))
    parametrized = parametrizations.weight_norm(nn.Conv1d(2, 3, 2))
    parametrized.load_state_dict(hooked.state_dict())
    for layer in (hooked, parametrized):
        assert layer(x).allclose(plain(x), atol=1e-6)
    hooked(x).sum().backward()
    assert (hooked.weight_v.grad * hooked.weight_v).sum((1, 2)).abs().max() < 1e-5
    assert nn.utils.remove_weight_norm(hooked).weight.allclose(plain.weight)


@pytest.mark.parametrize("normalise", [nn.utils.spectral_norm, parametrizations.spectral_norm])
def test_spectral_norm_brings_the_largest_singular_value_to_one(normalise):
    layer, x = normalise(nn.Linear(4, 3), n_power_iterations=50), torch.randn(2, 4)
    (layer(x) + layer(x)).sum().backward()
    assert torch.linalg.svdvals(layer.weight)[0].item() == pytest.approx(1, abs=1e-4)


def test_a_checkpoint_recomputes_with_the_autocast_of_its_forward():
    layer, x = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1)), torch.randn(3, 4)
    gradients = []
    for call in (layer, lambda x: torch.utils.checkpoint.checkpoint_sequential(layer, 3, x)):
        with torch.autocast("cpu"):
            y = call(x)
        gradients.append(torch.autograd.grad(y.sum(), layer[0].weight)[0])
    assert y.dtype is torch.bfloat16
    assert gradients[0].equal(gradients[1])
