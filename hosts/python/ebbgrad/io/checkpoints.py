"""Training checkpoints, in the format that docs/files.md gives."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from .. import _core, _types
from .._creation import get_rng_state, set_rng_state, tensor, zeros, zeros_like
from .._tensor import Tensor
from ..nn.module import Module
from ..optim.lr_scheduler import LRScheduler
from ..optim.optimizers import Optimizer
from ..utils.data import DataLoader
from .files import CHECKPOINT_KEY, Path, TensorFile, chosen_tensors, plan_weights, save_safetensors

VERSION = "1"
CHECKSUM_KEY = "ebbgrad.checksum"
VALUES = "values"  # JSON for what is no tensor. As a tensor, it is under the checksum too.


def _is_numeric(value: Any) -> bool:
    items = value if isinstance(value, (tuple, list)) else [value]
    return all(isinstance(item, (int, float, Tensor)) for item in items)


def _optimizer_parts(optimizer: Optimizer) -> dict[str, Any]:
    state = optimizer.state_dict()
    parts: dict[str, Any] = {"optimizer.steps": tensor(optimizer._step_count)}
    for number, group in enumerate(state["param_groups"]):
        parts[f"optimizer.groups.{number}.size"] = tensor(len(group.pop("params")))
        for key, value in group.items():
            numbers = value.tolist() if isinstance(value, Tensor) else value
            parts[f"optimizer.groups.{number}.{key}"] = (
                tensor(numbers, dtype=_types.float64) if _is_numeric(value) else value
            )
    for number, values in state["state"].items():
        for key, value in values.items():
            is_count = key == "step" and isinstance(value, Tensor)
            parts[f"optimizer.state.{number}.{key}"] = value.long() if is_count else value
    return parts


def save_checkpoint(
    path: Path,
    model: Module | None = None,
    optimizer: Optimizer | None = None,
    *,
    scheduler: LRScheduler | None = None,
    loader: DataLoader | None = None,
    extra: Mapping[str, Any] | None = None,
) -> None:
    """Saves these and the random state. `extra` has Tensors, or values that JSON can hold."""
    parts: dict[str, Any] = {"random": get_rng_state()}
    if model is not None:
        parts.update(chosen_tensors(model, "model.", False))
    if optimizer is not None:
        parts.update(_optimizer_parts(optimizer))
    if scheduler is not None:
        parts[f"scheduler.{type(scheduler).__name__}"] = scheduler.state_dict()
    if loader is not None:
        parts.update({f"data.{key}": value for key, value in loader.state_dict().items()})
    parts.update({f"extra.{key}": value for key, value in (extra or {}).items()})
    values = {
        name: parts.pop(name)
        for name, value in list(parts.items())
        if not isinstance(value, Tensor)
    }
    if values:
        parts[VALUES] = _core.from_bytes(json.dumps(values).encode(), _types.uint8)
    save_safetensors(parts, path, {CHECKPOINT_KEY: VERSION, CHECKSUM_KEY: ""})


class _Loading:
    """Nothing changes until the targets are filled, and then the `changes` cannot fail."""

    def __init__(self, file: TensorFile) -> None:
        self.file = file
        version = file.metadata.get(CHECKPOINT_KEY)
        if version is None:
            raise self.fault(f"it is not a checkpoint: its metadata has no {CHECKPOINT_KEY}")
        if version != VERSION:
            raise self.fault(
                f"it is a checkpoint of version {version!r}, and this ebbgrad reads {VERSION}"
            )
        self.values: dict[str, Any] = (
            json.loads(bytes(file.read(VALUES)._memory())) if VALUES in file.names else {}
        )
        self.names = [*file.names, *self.values]
        self.targets = {"random": get_rng_state()}
        self.changes: list[Callable[[], None]] = [lambda: set_rng_state(self.targets["random"])]

    def commit(self) -> None:
        for change in self.changes:
            change()

    def fault(self, cause: str) -> ValueError:
        return ValueError(f"{self.file.path}: {cause}")

    def read(self, name: str) -> Any:
        return self.values[name] if name in self.values else self.file.read(name)

    def read_under(self, prefix: str) -> dict[str, Any]:
        return {
            name.removeprefix(prefix): self.read(name)
            for name in self.names
            if name.startswith(prefix)
        }

    def plan_group(self, optimizer: Optimizer, number: int) -> dict[str, Any]:
        group, saved = (
            dict(optimizer.param_groups[number]),
            self.read_under(f"optimizer.groups.{number}."),
        )
        if (size := int(saved.pop("size", 0))) != len(group["params"]):
            raise self.fault(
                f"its optimizer has {size} parameters in group {number}, "
                f"and this one {len(group['params'])}"
            )
        for key, value in optimizer.defaults.items():
            if key not in saved and not isinstance(value, bool):
                raise self.fault(f"its optimizer is of another kind: it has no {key}")
        for key, value in saved.items():
            if isinstance(value, Tensor):
                value = tuple(value.tolist()) if value.dim() else value.item()
                if (
                    isinstance(group.get(key), int)
                    and isinstance(value, float)
                    and value.is_integer()
                ):
                    value = type(group[key])(value)
            group[key] = value
        try:
            optimizer._check_group(group)
        except (TypeError, ValueError) as error:
            raise self.fault(str(error)) from None
        return group

    def plan_state(self, optimizer: Optimizer) -> dict[Tensor, dict[str, Any]]:
        parameters = {str(number): x for number, x in enumerate(optimizer._parameters())}
        state: dict[Tensor, dict[str, Any]] = defaultdict(dict)
        for name in self.names:
            if not name.startswith("optimizer.state."):
                continue
            number, _, key = name.removeprefix("optimizer.state.").partition(".")
            if number not in parameters:
                raise self.fault(f"its {name!r} is for no parameter")
            parameter = parameters[number]
            value = optimizer.state.get(parameter, {}).get(key)
            if name in self.values:
                value = self.values[name]
            elif key == "step":
                value = self.targets[name] = zeros(())
            elif isinstance(value, Tensor) or key in ("exp_avg", "exp_avg_sq", "momentum_buffer"):
                value = self.targets[name] = (
                    value if isinstance(value, Tensor) else zeros_like(parameter)
                )
            else:
                value = self.file.read(name)
            state[parameter][key] = value
        return state

    def plan_optimizer(self, optimizer: Optimizer) -> None:
        if "optimizer.steps" not in self.names:
            raise self.fault("it holds no optimizer")
        count, steps = len(optimizer.param_groups), int(self.read("optimizer.steps"))
        if f"optimizer.groups.{count}.size" in self.names:
            raise self.fault(f"its optimizer has more groups than this one's {count}")
        groups = [self.plan_group(optimizer, number) for number in range(count)]
        state = self.plan_state(optimizer)
        self.changes.append(
            lambda: vars(optimizer).update(param_groups=groups, state=state, _step_count=steps)
        )

    def plan_scheduler(self, scheduler: LRScheduler) -> None:
        state = self.values.get(f"scheduler.{type(scheduler).__name__}")
        if not isinstance(state, dict) or not scheduler._fits(state):
            raise self.fault(f"it holds no such {type(scheduler).__name__}")
        self.changes.append(lambda: scheduler.load_state_dict(state))

    def plan_loader(self, loader: DataLoader) -> None:
        state = self.read_under("data.")
        if objection := loader._objection_to(state):
            raise self.fault(objection)
        self.changes.append(lambda: loader.load_state_dict(state))


def load_checkpoint(
    path: Path,
    model: Module | None = None,
    optimizer: Optimizer | None = None,
    *,
    scheduler: LRScheduler | None = None,
    loader: DataLoader | None = None,
) -> dict[str, Any]:
    """Loads the parts that are given, and the random state. Returns what was saved as `extra`."""
    with TensorFile(path) as file:
        loading = _Loading(file)
        if model is not None:
            own = chosen_tensors(model, "model.", False)
            loading.targets.update(plan_weights(file, own, "model.", True)[0])
        if optimizer is not None:
            loading.plan_optimizer(optimizer)
        if scheduler is not None:
            loading.plan_scheduler(scheduler)
        if loader is not None:
            loading.plan_loader(loader)
        extra = loading.read_under("extra.")
        try:
            file.fill(loading.targets)
        except KeyboardInterrupt:
            # Python delivers it as the call returns, when the tensors have already changed.
            loading.commit()
            raise
    loading.commit()
    return extra
