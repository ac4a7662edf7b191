"""Training checkpoints of Python's objects. The library knows the format: this gives it named
tensors, and keeps whatever is no tensor in a JSON text of its own."""

from __future__ import annotations

import json
import os
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from .. import _core, _types
from .._creation import tensor
from .._dicts import pack, unpack
from .._tensor import Tensor
from ..nn.module import Module
from ..nn.state import overrides
from ..optim.lr_scheduler import LRScheduler
from ..optim.optimizer import Group, Optimizer
from ..utils.data import DataLoader
from .files import check_order
from .loading import DATA, EXTRA, MODEL, SETTINGS, STATE, VERSIONS, Loading, Path
from .values import VALUES, encode, from_bytes, is_numpy, to_bytes

PATH = "optimizer.parameters.{}.path"
REST = "optimizer.rest"  # what a subclass's state_dict has besides the parameters' state


def _scheduler_name(scheduler: LRScheduler) -> str:
    return f"scheduler.{type(scheduler).__name__}"


def _without_counters(value: Any) -> Any:
    """A scheduler's state, with MultiStepLR's Counter of milestones as a list."""
    if isinstance(value, Counter):
        return list(value.elements())
    if type(value) is dict:
        return {key: _without_counters(x) for key, x in value.items()}
    return [_without_counters(x) for x in value] if type(value) is list else value


def _split(section: str, parts: Mapping[str, Any], values: dict[str, Any]) -> object:
    """Gives the tensors, packed, and adds the rest to `values`."""
    values.update({f"{section}{k}": x for k, x in parts.items() if not isinstance(x, Tensor)})
    return pack({str(key): x for key, x in parts.items() if isinstance(x, Tensor)})


def _split_settings(groups: list[Group], values: dict[str, Any]) -> object:
    """Numbers as float64, for every host; and the value itself unless those say all about it."""
    tensors = {}
    for number, group in enumerate(groups):
        for key, value in group.items():
            if key == "params":
                continue
            is_list = isinstance(value, (tuple, list))
            items = value if is_list else [value]
            if all(isinstance(x, (int, float, Tensor)) or is_numpy(x, "biuf") for x in items):
                numbers = [x.tolist() if hasattr(x, "tolist") else x for x in items]
                tensors[f"{number}.{key}"] = tensor(
                    numbers if is_list else numbers[0], dtype=_types.float64
                )
            if isinstance(value, list) or not all(type(x) in (bool, int, float) for x in items):
                values[f"{SETTINGS}{number}.{key}"] = value
    return pack(tensors)


def _split_optimizer(
    optimizer: Optimizer,
    parameters: list[Tensor],
    state_dict: Mapping[str, Any],
    values: dict[str, Any],
) -> Any:
    """The fields of an ebb_optimizer_state."""
    groups = state_dict["param_groups"]
    state = {f"{n}.{key}": x for n, own in state_dict["state"].items() for key, x in own.items()}
    return (
        optimizer._update_op(),
        optimizer._step_count,
        tuple(parameters),
        tuple(len(group["params"]) for group in groups),
        _split_settings(groups, values),
        _split(STATE, state, values),
    )


def _set_rest_aside(optimizer: Optimizer, values: dict[str, Any]) -> dict[str, Any]:
    """The part of the state_dict that every optimizer has. Any rest goes into `values`."""
    rest = dict(optimizer.state_dict())
    groups, state = rest.pop("param_groups"), rest.pop("state")
    shared = {key: x for key, x in state.items() if not isinstance(key, int)}
    has_own_load = (
        type(optimizer).load_state_dict is not Optimizer.load_state_dict
        or optimizer._optimizer_load_state_dict_pre_hooks
        or optimizer._optimizer_load_state_dict_post_hooks
    )
    if rest or shared or has_own_load:
        values[REST] = {**rest, "state": shared}
    return {"param_groups": groups, "state": {n: x for n, x in state.items() if n not in shared}}


def _paths(model: Module | None) -> list[object]:
    """The last argument of a call about an optimizer, which is left out if there is no model."""
    return [] if model is None else [pack(dict(model.named_parameters(remove_duplicate=False)))]


def _encode_values(values: Mapping[str, Any], path: Path, first: int) -> dict[str, Tensor]:
    """The JSON, after the tensors that it names, which are numbered from `first`."""
    tensors: dict[str, Tensor] = {}

    def set_aside(x: Tensor) -> str:
        name = f"{VALUES}.{first + len(tensors)}"
        tensors[name] = x
        return name

    where = os.fsdecode(path)
    encoded = {name: encode(x, f"{where}: {name}", set_aside) for name, x in values.items()}
    return {**tensors, VALUES: from_bytes(json.dumps(encoded).encode())} if values else {}


def save_checkpoint(
    path: Path,
    model: Module | None = None,
    optimizer: Optimizer | None = None,
    *,
    scheduler: LRScheduler | None = None,
    loader: DataLoader[Any] | None = None,
    extra: Mapping[str, Any] | None = None,
) -> None:
    """Saves these and the random state. `extra` maps names to Tensors, numbers, texts, None and
    NumPy arrays, and to lists, tuples and dicts of them."""
    check_order("save_checkpoint", path, model)
    for key in extra or {}:
        if type(key) is not str:
            raise TypeError(f"{os.fsdecode(path)}: extra's key {key!r} is not a str")
    saving = _core.create_saving()
    values: dict[str, Any] = {}
    if model is not None:
        _core.add_section(saving, MODEL, _split(MODEL, model.state_dict(keep_vars=True), values))
        modules = model.named_modules(remove_duplicate=False)
        if versions := {k: x._version for k, x in modules if overrides(x, "_load_from_state_dict")}:
            values[VERSIONS] = versions
    if optimizer is not None:
        usual = _set_rest_aside(optimizer, values)
        fields = _split_optimizer(optimizer, optimizer._parameters(), usual, values)
        _core.add_optimizer(saving, fields, *_paths(model))
    if scheduler is not None:
        values[_scheduler_name(scheduler)] = _without_counters(scheduler.state_dict())
    if loader is not None:
        _core.add_section(saving, DATA, _split(DATA, loader.state_dict(), values))
    count = _core.add_section(saving, EXTRA, _split(EXTRA, extra or {}, values))
    _core.add_section(saving, "", pack(_encode_values(values, path, count)))
    _core.write_saving(saving, os.fsencode(path))


class _RunLoading(Loading):
    """Adds the optimizer, the scheduler and the loader."""

    def plan_groups(self, optimizer: Optimizer, settings: dict[str, Tensor]) -> list[Group]:
        groups = {str(number): dict(group) for number, group in enumerate(optimizer.param_groups)}
        exact = self.values_in(SETTINGS)
        for name, value in {**settings, **exact}.items():
            number, _, key = name.partition(".")
            group = groups.get(number, {})
            if name not in exact:
                value = tuple(value.tolist()) if value.dim() else value.item()
                if (
                    isinstance(group.get(key), int)
                    and isinstance(value, float)
                    and value.is_integer()
                ):
                    value = type(group[key])(value)
                elif key in ("foreach", "fused"):  # flags whose default is None
                    value = bool(value)
            group[key] = value
        with self.doubting("its optimizer"):
            for group in groups.values():
                optimizer._check_group(group)
        return list(groups.values())

    def plan_state(
        self, optimizer: Optimizer, ordered: list[Tensor], tensors: dict[str, Tensor]
    ) -> dict[Tensor, dict[str, Any]]:
        parameters = {str(number): x for number, x in enumerate(ordered)}
        state: dict[Tensor, dict[str, Any]] = defaultdict(dict)
        exact = self.values_in(STATE)
        for name, value in {**tensors, **exact}.items():
            number, _, key = name.partition(".")
            if number not in parameters:
                self.reject(f"its {STATE + name!r} is for no parameter")
            old = optimizer.state.get(parameters[number], {}).get(key)
            if name not in exact and key == "step":
                value = value.float()
            elif name not in exact and isinstance(old, Tensor):
                value = old  # the commit fills it where it lies
            state[parameters[number]][key] = value
        return state

    def in_saved_order(self, optimizer: Optimizer, model: Module | None) -> list[Tensor]:
        """The parameters. A group that had the same ones in another order is matched by path."""
        by_path = dict(model.named_parameters(remove_duplicate=False)) if model is not None else {}
        ordered: list[Tensor] = []
        for group in optimizer.param_groups:
            numbers = range(len(ordered), len(ordered) + len(group["params"]))
            paths = (_core.read_if_present(self.handle, PATH.format(n)) for n in numbers)
            names = (to_bytes(x).decode(errors="replace") for x in paths if x is not None)
            saved = [by_path[name] for name in names if name in by_path]
            same = sorted(map(id, saved)) == sorted(map(id, group["params"]))
            ordered += saved if same else group["params"]
        return ordered

    def plan_optimizer(self, optimizer: Optimizer, model: Module | None) -> None:
        # Other hosts may lack a flag or a None, and what is in the JSON need be no tensor.
        exact = {
            n.removeprefix(SETTINGS).partition(".")[2]
            for n in self.values
            if n.startswith(SETTINGS)
        }
        required = tuple(
            key
            for key, value in optimizer.defaults.items()
            if not isinstance(value, bool | None) and key not in exact
        )
        ordered = self.in_saved_order(optimizer, model)
        # An override of state_dict could give copies, and the live tensors are the ones to fill.
        live = {
            "param_groups": optimizer.param_groups,
            "state": {n: optimizer.state.get(x, {}) for n, x in enumerate(ordered)},
        }
        fields = _split_optimizer(optimizer, ordered, live, {})
        steps = _core.plan_optimizer(self.handle, required, fields, *_paths(model))
        settings, tensors = map(unpack, fields[-2:])
        groups, state = (
            self.plan_groups(optimizer, settings),
            self.plan_state(optimizer, ordered, tensors),
        )
        rest = self.read_value(REST) if REST in self.values else None
        if rest is not None and not (isinstance(rest, dict) and type(rest.get("state")) is dict):
            self.reject(f"its {REST!r} is corrupt")

        def change() -> None:
            optimizer.__setstate__({"param_groups": groups, "state": state})
            optimizer._step_count = steps
            if rest is not None:
                usual = optimizer._pack()
                whole = {**usual, **rest, "state": {**usual["state"], **rest["state"]}}
                optimizer.load_state_dict(whole)

        self.changes.append(change)

    def plan_scheduler(self, scheduler: LRScheduler) -> None:
        name = _scheduler_name(scheduler)
        state = self.read_value(name) if name in self.values else None
        if not isinstance(state, dict) or not scheduler._fits(state):
            self.reject(f"it holds no such {type(scheduler).__name__}")
        self.changes.append(lambda: scheduler.load_state_dict(state))

    def plan_loader(self, loader: DataLoader[Any]) -> None:
        state = self.read_section(DATA)
        with self.doubting("its data"):
            loader._check_state(state)
        self.changes.append(lambda: loader.load_state_dict(state))


def load_checkpoint(
    path: Path,
    model: Module | None = None,
    optimizer: Optimizer | None = None,
    *,
    scheduler: LRScheduler | None = None,
    loader: DataLoader[Any] | None = None,
) -> dict[str, Any]:
    """Loads the parts that are given, and the random state. Returns what was saved as `extra`."""
    check_order("load_checkpoint", path, model)
    with _RunLoading(path, whole_run=True) as loading:
        if model is not None:
            loading.plan_model(model)
        if optimizer is not None:
            loading.plan_optimizer(optimizer, model)
        if scheduler is not None:
            loading.plan_scheduler(scheduler)
        if loader is not None:
            loading.plan_loader(loader)
        extra = loading.read_section(EXTRA)
        loading.commit()
    return extra
