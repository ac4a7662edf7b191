"""Training checkpoints, in the format that docs/files.md gives."""

from __future__ import annotations

import contextlib
import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from .. import _types
from .._creation import get_rng_state, set_rng_state, tensor, zeros, zeros_like
from .._tensor import Tensor
from ..nn.module import Module
from ..optim.lr_scheduler import LRScheduler
from ..optim.optimizers import Optimizer
from ..utils.data import DataLoader
from .files import (
    CHECKPOINT_KEY,
    MODEL,
    VERSION,
    Path,
    TensorFile,
    called_as,
    is_checkpoint,
    mismatch,
    plan_weights,
    save_safetensors,
)
from .values import VALUES, decode, encode, from_bytes, is_numpy, to_bytes

CHECKSUM_KEY = "ebbgrad.checksum"


def _setting_parts(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Numbers as float64, for every host; and the value itself unless those say all about it."""
    is_list = isinstance(value, (tuple, list))
    items = value if is_list else [value]
    if all(isinstance(item, (int, float, Tensor)) or is_numpy(item, "biuf") for item in items):
        numbers = [item.tolist() if hasattr(item, "tolist") else item for item in items]
        yield name, tensor(numbers if is_list else numbers[0], dtype=_types.float64)
    if not isinstance(value, list) and all(type(item) in (bool, int, float) for item in items):
        return
    yield name, _Exact(value)


class _Exact(NamedTuple):
    """A value that goes into the JSON even if it is a Tensor."""

    value: Any


def _optimizer_parts(optimizer: Optimizer, model: Module | None) -> Iterator[tuple[str, Any]]:
    state = optimizer.state_dict()
    yield "optimizer.steps", tensor(optimizer._step_count)
    for number, group in enumerate(state["param_groups"]):
        yield f"optimizer.groups.{number}.size", tensor(len(group.pop("params")))
        for key, value in group.items():
            yield from _setting_parts(f"optimizer.groups.{number}.{key}", value)
    for number, values in state["state"].items():
        for key, value in values.items():
            is_count = key == "step" and isinstance(value, Tensor)
            yield f"optimizer.state.{number}.{key}", value.long() if is_count else value
    if model is not None:
        for number, path in enumerate(_paths(optimizer, model)):
            yield f"optimizer.parameters.{number}.path", from_bytes(path.encode())


def _paths(optimizer: Optimizer, model: Module) -> list[str]:
    """Empty for a parameter that is not the model's."""
    paths = {id(x): path for path, x in model.named_parameters()}
    return [paths.get(id(x), "") for x in optimizer._parameters()]


def _write(parts: list[tuple[str, Any]], path: Path) -> None:
    tensors = {name: value for name, value in parts if isinstance(value, Tensor)}
    values = {
        name: encode(
            value.value if isinstance(value, _Exact) else value,
            f"{os.fsdecode(path)}: {name}",
            tensors,
        )
        for name, value in parts
        if not isinstance(value, Tensor)
    }
    if values:
        tensors[VALUES] = from_bytes(json.dumps(values).encode())
    save_safetensors(tensors, path, {CHECKPOINT_KEY: VERSION, CHECKSUM_KEY: ""})


def save_checkpoint(
    path: Path,
    model: Module | None = None,
    optimizer: Optimizer | None = None,
    *,
    scheduler: LRScheduler | None = None,
    loader: DataLoader | None = None,
    extra: Mapping[str, Any] | None = None,
) -> None:
    """Saves these and the random state. `extra` maps names to Tensors, numbers, texts, None and
    NumPy arrays, and to lists, tuples and dicts of them."""
    with called_as("save_checkpoint", path, model):
        parts: list[tuple[str, Any]] = [("random", get_rng_state())]
        if model is not None:
            parts += ((MODEL + key, x) for key, x in model.state_dict(keep_vars=True).items())
        if optimizer is not None:
            parts += _optimizer_parts(optimizer, model)
        if scheduler is not None:
            parts.append((f"scheduler.{type(scheduler).__name__}", scheduler.state_dict()))
        if loader is not None:
            parts += ((f"data.{key}", value) for key, value in loader.state_dict().items())
        for key, value in (extra or {}).items():
            if type(key) is not str:
                raise TypeError(f"{os.fsdecode(path)}: extra's key {key!r} is not a str")
            parts.append((f"extra.{key}", value))
        _write(parts, path)


class _Loading:
    """Nothing changes until the targets are filled, and then the `changes` cannot fail."""

    def __init__(self, file: TensorFile) -> None:
        self.file = file
        if not is_checkpoint(file):
            raise self.fault(f"it is not a checkpoint: its metadata has no {CHECKPOINT_KEY}")
        self.values: dict[str, Any] = {}
        if VALUES in file.names:
            text = to_bytes(file.read(VALUES))
            with self.doubting(VALUES):
                self.values = {**json.loads(text)}
        self.names = [*file.names, *self.values]
        self.targets = {"random": get_rng_state()}
        self.changes: list[Callable[[], None]] = [lambda: set_rng_state(self.targets["random"])]

    def commit(self) -> None:
        for change in self.changes:
            change()

    def fault(self, cause: str) -> RuntimeError:
        return mismatch(self.file, cause)

    @contextlib.contextmanager
    def doubting(self, name: str) -> Iterator[None]:
        try:
            yield
        except (LookupError, RecursionError, TypeError, ValueError) as error:
            raise self.fault(f"its {name!r} is corrupt, or nests too deep: {error}") from None

    def read(self, name: str) -> Any:
        if name in self.values:
            with self.doubting(name):
                return decode(self.values[name], self.file.read)
        return self.file.read(name)

    def read_under(self, prefix: str) -> dict[str, Any]:
        return {
            name.removeprefix(prefix): self.read(name)
            for name in self.names
            if name.startswith(prefix)
        }

    def plan_group(self, optimizer: Optimizer, number: int) -> dict[str, Any]:
        prefix = f"optimizer.groups.{number}."
        group, saved = dict(optimizer.param_groups[number]), self.read_under(prefix)
        saved.pop("has_own_rate", None)  # only C's groups follow one another
        if (size := int(saved.pop("size", 0))) != len(group["params"]):
            raise self.fault(
                f"its optimizer has {size} parameters in group {number}, "
                f"and this one {len(group['params'])}"
            )
        for key, value in optimizer.defaults.items():
            if key not in saved and not isinstance(value, bool):
                raise self.fault(f"its optimizer is of another kind: it has no {key}")
        for key, value in saved.items():
            if prefix + key not in self.values:
                value = tuple(value.tolist()) if value.dim() else value.item()
                if (
                    isinstance(group.get(key), int)
                    and isinstance(value, float)
                    and value.is_integer()
                ):
                    value = type(group[key])(value)
            if key == "decoupled_weight_decay" and bool(value) != bool(group.get(key)):
                kinds = "AdamW, not Adam" if value else "Adam, not AdamW"
                raise self.fault(f"its optimizer is of another kind: {kinds}")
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
                value = self.read(name)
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

    def check_paths(self, optimizer: Optimizer, model: Module) -> None:
        """Any of a shared parameter's paths will do."""
        at = dict(model.named_parameters(remove_duplicate=False))
        paths, names = _paths(optimizer, model), set(self.names)
        for number, parameter in enumerate(optimizer._parameters()):
            name, own = f"optimizer.parameters.{number}.path", paths[number]
            saved = to_bytes(self.read(name)).decode(errors="replace") if name in names else own
            if saved != own and at.get(saved) is not parameter:
                raise self.fault(
                    f"its optimizer's parameter {number} is {saved!r}, and this one's {own!r}"
                )

    def plan_scheduler(self, scheduler: LRScheduler) -> None:
        name = f"scheduler.{type(scheduler).__name__}"
        state = self.read(name) if name in self.values else None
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
    with called_as("load_checkpoint", path, model), TensorFile(path) as file:
        loading = _Loading(file)
        if model is not None:
            loading.targets.update(plan_weights(file, model)[0])
        if optimizer is not None:
            loading.plan_optimizer(optimizer)
        if optimizer is not None and model is not None:
            loading.check_paths(optimizer, model)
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
