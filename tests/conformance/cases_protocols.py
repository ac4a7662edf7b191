"""What PyTorch calls on a subclass, and which objects stay the same: modules, optimizers,
schedulers, loaders and indexing. A scenario gives plain values, which are compared as text."""

import collections
import copy
import itertools
import warnings

import numpy as np
from harness import case


def scenario(function):
    @case(f"protocol.{function.__name__}")
    def _(draw):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            text = repr(function(draw.lib, draw))
        return draw.lib.tensor(list(text.encode()), dtype=draw.lib.int64)


def attempt(function, *arguments, **keywords):
    try:
        return function(*arguments, **keywords)
    except (RuntimeError, TypeError, ValueError, KeyError, IndexError):
        return "refused"


def plain(value):
    if hasattr(value, "tolist"):
        return np.round(np.array(value.tolist(), float), 4).tolist()
    if isinstance(value, dict):
        return {key: plain(x) for key, x in value.items()}
    return [plain(x) for x in value] if isinstance(value, (list, tuple)) else value


def ones(lib, *shape):
    return lib.nn.Parameter(lib.ones(*shape))


def holder(lib, **members):
    module = lib.nn.Module()
    for name, member in members.items():
        setattr(module, name, member)
    return module


@scenario
def extra_state(lib, draw):
    class Counter(lib.nn.Module):
        def __init__(self, count):
            super().__init__()
            self.count, self.w = count, ones(lib, 1)

        def get_extra_state(self):
            return {"count": self.count}

        def set_extra_state(self, state):
            self.count = state["count"]

    state = holder(lib, a=Counter(draw.randint(1, 9))).state_dict()
    other = holder(lib, a=Counter(0))
    lacking = other.load_state_dict({"a.w": state["a.w"]}, strict=False)
    other.load_state_dict(state)
    stranger = holder(lib, a=holder(lib, w=ones(lib, 1))).load_state_dict(state, strict=False)
    return plain(state), other.a.count, tuple(lacking), tuple(stranger)


@scenario
def overrides_of_a_child(lib, draw):
    calls = []

    class Child(lib.nn.Module):
        _version = 3

        def __init__(self):
            super().__init__()
            self.w = ones(lib, 2)
            self.register_buffer("b", lib.zeros(1))

        def register_buffer(self, name, tensor, persistent=True):
            calls.append(("register_buffer", name))
            super().register_buffer(name, tensor, persistent)

        def state_dict(self, *arguments, **keywords):
            calls.append(("state_dict", keywords["prefix"]))
            return super().state_dict(*arguments, **keywords)

        def _save_to_state_dict(self, destination, prefix, keep_vars):
            super()._save_to_state_dict(destination, prefix, keep_vars)
            destination[prefix + "old"] = destination.pop(prefix + "w") * 2

        def _load_from_state_dict(self, state, prefix, metadata, *rest):
            state[prefix + "w"] = state.pop(prefix + "old") + 1
            super()._load_from_state_dict(state, prefix, metadata, *rest)
            calls.append(("load", prefix, metadata.get("version"), plain(self.w)))

        def _apply(self, fn, *rest):
            calls.append(("apply", str(fn(lib.zeros(1)).dtype).split(".")[1]))
            return super()._apply(fn, *rest)

        def _get_name(self):
            return "Renamed"

        def __setstate__(self, state):
            calls.append("setstate")
            super().__setstate__(state)

    model = lib.nn.Sequential(lib.nn.Sequential(Child()))
    state = model.state_dict()
    model.load_state_dict(state)
    model[0][0].b = lib.ones(1)
    copy.deepcopy(model.double())
    return calls, plain(state), "Renamed" in repr(model)


@scenario
def a_name_changes_its_kind(lib, draw):
    module = lib.nn.Module()
    module.register_buffer("p", lib.ones(1), persistent=False)
    if draw.flag():
        del module.p
    module.p = ones(lib, 2)
    return list(module.state_dict())


@scenario
def order_of_a_parameter_dict(lib, draw):
    pairs = [(name, ones(lib, 1)) for name in draw.sample("abcz", 4)]
    kind = draw.choice((dict, collections.OrderedDict, list))
    return [name for name, _ in lib.nn.ParameterDict(kind(pairs)).named_parameters()]


@scenario
def conversions_leave_held_tensors(lib, draw):
    module, buffer = holder(lib, w=ones(lib, 1)), lib.ones(1)
    module.register_buffer("b", buffer)
    weight = module.w
    if draw.flag():
        module.double()
    else:
        module.load_state_dict({"w": lib.zeros(1), "b": lib.zeros(1)}, assign=True)
    held = plain([buffer, weight]), buffer.dtype == lib.float32, weight is module.w
    return held, plain(module.state_dict()), module.w.requires_grad


@scenario
def older_states_load(lib, draw):
    norm = lib.nn.BatchNorm1d(2)
    state = {k: x + 1 for k, x in norm.state_dict().items()}
    count = state.pop("num_batches_tracked")
    norm.load_state_dict({**state, "num_batches_tracked": count[None]} if draw.flag() else state)
    return plain(norm.state_dict())


@scenario
def a_deep_copy_shares_what_the_original_did(lib, draw):
    module, start = lib.nn.Module(), draw.randint(0, 2)
    module.register_buffer("base", lib.arange(12.0).view(3, 4))
    module.register_buffer("view", module.base.t()[start:, 1:])
    other = copy.deepcopy(module)
    other.view.mul_(-1)
    return plain([module.base, other.base]), other.view.stride()


@scenario
def an_optimizers_objects_stay(lib, draw):
    w = ones(lib, 2)
    group = {"params": [w]}
    optimizer = draw.choice((lib.optim.Adam, lib.optim.AdamW))([group], lr=0.1)
    state, seen = optimizer.state[w], []
    for rate in (0.1, 0.5, 0.25):
        group["lr"], w.grad = rate, lib.ones(2) * rate
        optimizer.step()
        seen.append(state["step"])
    saved = optimizer.state_dict()["state"][0]
    return plain([w, seen, state["exp_avg"]]), optimizer.param_groups[0] is group, saved is state


@scenario
def a_state_of_the_other_adam(lib, draw):
    kinds, w = draw.sample((lib.optim.Adam, lib.optim.AdamW), 2), ones(lib, 1)
    first, second = (kind([w], lr=0.1, weight_decay=0.5) for kind in kinds)
    second.load_state_dict(first.state_dict())
    w.grad = lib.ones(1)
    second.step()
    return plain(w), second.param_groups[0]["decoupled_weight_decay"]


@scenario
def an_optimizer_of_your_own(lib, draw):
    class Own(lib.optim.Optimizer):
        def __setstate__(self, state):
            super().__setstate__(state)
            self.was_restored = True

    named = [("w", ones(lib, 1))]
    first, second = Own(named, {}), Own(named, {})
    first.state["shared"] = {"count": 3}
    second.load_state_dict(first.state_dict())
    unordered = attempt(Own, [{"params": {ones(lib, 1)}}], {})
    return dict(second.state), second.was_restored, second.param_groups[0]["param_names"], unordered


@scenario
def a_schedule_by_a_callable_object(lib, draw):
    class Factor:
        def __init__(self, decay):
            self.decay = decay

        def __call__(self, epoch):
            return self.decay**epoch

    optimizers = [lib.optim.SGD([ones(lib, 1)], lr=1) for _ in range(2)]
    kind = lib.optim.lr_scheduler.LambdaLR
    first, second = kind(optimizers[0], Factor(0.5)), kind(optimizers[1], Factor(0.9))
    second.load_state_dict(first.state_dict())
    second.step()
    optimizers[0].add_param_group({"params": [ones(lib, 1)]})
    return second.get_last_lr(), attempt(first.step)


@scenario
def a_rate_that_is_a_tensor(lib, draw):
    rate = lib.tensor(1.0)
    optimizer = lib.optim.SGD([ones(lib, 1)], lr=rate)
    scheduler = lib.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: 0.5**epoch)
    for _ in range(3):
        scheduler.step()
    return plain(rate), optimizer.param_groups[0]["lr"] is rate


@scenario
def a_data_set_that_raises_once(lib, draw):
    bad = draw.randint(0, 9)

    class Data(list):
        def __getitem__(self, index):
            if index == bad:
                raise KeyError(index)
            return index

    batches = iter(lib.utils.data.DataLoader(Data(range(10)), 3))
    return [plain(attempt(next, batches, None)) for _ in range(5)]


@scenario
def a_sampler_is_iterated_whatever_its_length(lib, draw):
    class Sampler:
        def __iter__(self):
            return itertools.count() if length == 10**10 else iter(range(7))

    length = draw.choice((None, 2, 10**10))
    if length:
        Sampler.__len__ = lambda self: length
    loader = lib.utils.data.DataLoader(range(99), 2, sampler=Sampler(), drop_last=draw.flag())
    return plain(list(itertools.islice(loader, 6)))


@scenario
def a_data_set_that_fetches_batches(lib, draw):
    class Data(list):
        def __getitems__(self, indices):
            return [collections.OrderedDict(x=-index) for index in indices]

    data = Data(range(5))
    data = lib.utils.data.Subset(data, [4, 2, 1]) if draw.flag() else data
    return [(type(batch).__name__, plain(batch)) for batch in lib.utils.data.DataLoader(data, 2)]


@scenario
def a_list_as_an_index(lib, draw):
    x = lib.zeros(5, 5)
    lists = ([[0, 4], [2, 2]], [[1]], [slice(2), 1], [lib.tensor(1), lib.tensor(2)], [0, 3])
    index = draw.choice(lists)
    x[index] = 1
    return plain(x), list(x[index].shape)


@scenario
def arrays_of_other_kinds(lib, draw):
    dates = [np.datetime64("2020-01-01"), np.timedelta64(1, "D"), np.array(["a"])]
    wide = lib.as_tensor(np.array([1, 65535], np.uint16), dtype=lib.int64)
    sizes = lib.nn.LayerNorm(np.int64(3)).weight.shape
    return [attempt(lib.tensor, x) for x in dates], plain(wide), list(sizes)


@scenario
def edges_of_ops(lib, draw):
    F, whole = lib.nn.functional, lib.tensor([-5, 0, 5])
    clipped = F.hardtanh(whole)
    pooled = attempt(F.avg_pool2d, lib.ones(1, 2, 2), 2, divisor_override=0)
    return clipped.tolist(), lib.tensor([float("nan")]).int().tolist(), pooled


@scenario
def distributions_check_their_arguments(lib, draw):
    kinds = lib.distributions
    wrong = [
        attempt(kinds.Normal, lib.zeros(1), -lib.ones(1)),
        attempt(kinds.Categorical, lib.tensor([2.0, -1.0])),
        attempt(kinds.Categorical, logits=lib.tensor([0.0, float("nan")])),
        attempt(kinds.Categorical(lib.ones(2)).log_prob, lib.tensor(0.5)),
    ]
    return [x == "refused" if isinstance(x, str) else False for x in wrong]


@scenario
def writing_through_a_gradient(lib, draw):
    w = ones(lib, 2)
    (w * 3).sum().backward()
    w.grad.data = lib.ones(2) * 7
    w.grad.data.add_(1)
    return plain(w.grad)
