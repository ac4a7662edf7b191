"""Loading a state dict into a module as a transaction, through PyTorch's overridable methods."""

from __future__ import annotations

import copy
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from .._atomic import run_uninterrupted
from .._creation import zeros_like
from .._ops import OPS
from .._tensor import Tensor
from ..autograd import no_grad
from .parameter import Parameter

if TYPE_CHECKING:
    from .module import Module

EXTRA_STATE = "_extra_state"
TRANSACTION = "ebbgrad.transaction"  # its key in local_metadata, which overrides pass on
UNSHARED = "_unshared"  # an attribute of a value from a file, which a member need not copy


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


def overrides(module: Module, *methods: str) -> bool:
    return any(
        getattr(getattr(module, name), "__module__", None) != f"{__package__}.module"
        for name in methods
    )


def loads_itself(module: Module) -> bool:
    """Whether code that is not ours takes part when this module loads."""
    has_hooks = module._load_state_dict_pre_hooks or module._load_state_dict_post_hooks
    return bool(has_hooks) or overrides(module, "_load_from_state_dict", "set_extra_state")


def saved_members(module: Module) -> dict[str, Tensor]:
    buffers = {
        k: x for k, x in module._buffers.items() if k not in module._non_persistent_buffers_set
    }
    return {k: x for k, x in {**module._parameters, **buffers}.items() if x is not None}


def _same_values(first: Tensor, second: Tensor) -> bool:
    if first.is_meta or second.is_meta:
        return first.is_meta and second.is_meta
    return first is second or bool(((first == second) | (first.isnan() & second.isnan())).all())


class Transaction:
    """Changes wait for the commit. But an override may look at what has been loaded so far, so
    in a model that has one they are made at once, and a rollback undoes them."""

    def __init__(self, assign: bool, strict: bool) -> None:
        self.assign, self.strict, self.at_once = assign, strict, False
        self.waiting: list[Callable[[], object]] = []
        self.undo: list[Callable[[], object]] = []
        self.loaded: dict[int, tuple[str, Tensor, Tensor]] = {}  # by member: key, value, member
        self.absent: dict[str, Tensor] = {}

    def fault(self, key: str, member: Tensor, value: Tensor) -> str | None:
        if value.shape != member.shape:
            return f"size mismatch for {key}: {list(value.shape)}, not {list(member.shape)}"
        if self.assign and member.requires_grad and not value.is_floating_point():
            return f"{key} needs a gradient, and so cannot become {value.dtype}"
        if not self.assign and value.is_meta and not member.is_meta:
            return f"{key} is on the meta device in the state dict, and so has no data"
        if not self.assign and not member._writable:
            return f"{key} is read-only, or has elements that share memory"
        first_key, first, _ = self.loaded.get(id(member), (key, value, member))
        if self.strict and not _same_values(first, value):
            return (
                f"{first_key} and {key} are one tied tensor in the model, and differ in the state "
                "dict: untie them, or leave one out"
            )
        return None

    def change(self, action: Callable[[], object], undo: Callable[[], object]) -> None:
        if self.at_once:
            self.undo.append(undo)
            action()
        else:
            self.waiting.append(action)

    def load(self, module: Module, name: str, key: str, member: Tensor, value: Tensor) -> None:
        earlier = self.loaded.get(id(member))
        self.loaded[id(member)] = (key, value, member)
        stays_in_file = value.is_file_backed and (member.is_file_backed or UNSHARED in vars(value))
        if not self.assign and (member.is_meta or stays_in_file) and not value.is_meta:
            data = value.to(member.dtype, copy=UNSHARED not in vars(value))
            self.change(partial(member._set_data, data), partial(member._set_data, member.data))
            return
        if not self.assign:
            old = member.clone() if self.at_once else member
            self.change(partial(OPS["copy_"], member, value), partial(OPS["copy_"], member, old))
            return
        registry: dict[str, Any] = module._buffers
        if name in module._parameters:
            registry = module._parameters
            if earlier and _same_values(earlier[1], value):  # what was tied stays so
                value = earlier[1]
            elif not isinstance(value, Parameter):
                value = Parameter(value, member.requires_grad)
            self.loaded[id(member)] = (key, value.requires_grad_(member.requires_grad), member)
            if value is not member:
                self.waiting.append(partial(vars(member).update, _replaced=True))
        self.change(
            partial(registry.update, {name: value}), partial(registry.update, {name: member})
        )

    def load_extra_state(self, module: Module, state: Any) -> None:
        if overrides(module, "get_extra_state"):
            old = copy.deepcopy(module.get_extra_state())
            self.undo.append(partial(module.set_extra_state, old))
        module.set_extra_state(state)

    def is_tied_to_loaded(self, key: str) -> bool:
        return not self.assign and id(self.absent.get(key)) in self.loaded

    def roll_back(self) -> None:
        for undo in reversed(self.undo):
            undo()


def load_own(
    module: Module,
    state: Mapping[str, Any],
    prefix: str,
    metadata: Mapping[str, Any],
    keys: IncompatibleKeys,
    faults: list[str],
) -> None:
    """One module's own tensors and extra state, and not its children's."""
    transaction = metadata.get(TRANSACTION)
    if transaction is None:  # somebody called _load_from_state_dict directly
        transaction = Transaction(metadata.get("assign_to_params_buffers", False), False)
        transaction.at_once = True
    members = saved_members(module)
    for name, member in members.items():
        key = prefix + name
        value = state.get(key)
        if key not in state:
            if name not in module._optional_state:
                keys.missing_keys.append(key)
                transaction.absent[key] = member
            elif member.is_meta and not any(
                x.is_meta for x in state.values() if isinstance(x, Tensor)
            ):
                transaction.load(module, name, key, member, zeros_like(member, device="cpu"))
        elif not isinstance(value, Tensor):
            faults.append(f"{key} is a {type(value).__name__}, not a Tensor")
        else:
            value = value[0] if member.dim() == 0 and value.shape == (1,) else value
            if fault := transaction.fault(key, member, value):
                faults.append(fault)
            else:
                with no_grad():
                    transaction.load(module, name, key, member, value)
    known = set(members)
    if overrides(module, "set_extra_state"):
        known.add(EXTRA_STATE)
        if prefix + EXTRA_STATE in state:
            transaction.load_extra_state(module, state[prefix + EXTRA_STATE])
        else:
            keys.missing_keys.append(prefix + EXTRA_STATE)
    for key in state:
        name, dot, _ = key.removeprefix(prefix).partition(".")
        is_known = module._modules.get(name) is not None if dot else name in known
        if key.startswith(prefix) and not is_known:
            keys.unexpected_keys.append(key)


def load_tree(
    model: Module, state_dict: Mapping[str, Any], strict: bool, assign: bool
) -> IncompatibleKeys:
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"a state dict is a mapping, not a {type(state_dict).__name__}")
    transaction, keys = Transaction(assign, strict), IncompatibleKeys([], [])
    metadata = getattr(state_dict, "_metadata", {})
    faults: list[str] = []
    transaction.at_once = any(map(loads_itself, model.modules()))

    def visit(module: Module, state: dict[str, Any], prefix: str) -> None:
        own = {**metadata.get(prefix[:-1], {}), TRANSACTION: transaction}
        if assign:
            own["assign_to_params_buffers"] = True
        module._load_from_state_dict(state, prefix, own, True, *keys, faults)
        by_child: dict[str, dict[str, Any]] = defaultdict(dict)
        for key, value in state.items():
            name, dot, _ = key.removeprefix(prefix).partition(".")
            if dot and key.startswith(prefix):
                by_child[name][key] = value
        for name, child in module._modules.items():
            if child is not None:
                visit(child, by_child[name], f"{prefix}{name}.")
        for hook in module._load_state_dict_post_hooks.values():
            hook(module, keys)

    committed: list[bool] = []
    try:
        visit(model, OrderedDict(state_dict), "")
        if strict:  # as in a weight file, one path of a tied tensor is enough
            keys.missing_keys[:] = [
                key for key in keys.missing_keys if not transaction.is_tied_to_loaded(key)
            ]
            faults[:0] = [f"{kind}: {', '.join(x)}" for kind, x in keys._asdict().items() if x]
        if faults:
            raise RuntimeError(
                f"Error(s) in loading state_dict for {type(model).__name__}: " + "; ".join(faults)
            )
        with no_grad():
            run_uninterrupted([*transaction.waiting, partial(committed.append, True)])
    finally:
        if not committed:
            with no_grad():
                transaction.roll_back()
    return keys
