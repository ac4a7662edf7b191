"""The base of all optimizers: PyTorch's param_groups, state and state dict."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from .. import _core
from .._tensor import Tensor
from .capturing import OPTIMIZERS, guarded
from .hooks import (
    Hooks,
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
    with_step_hooks,
)

__all__ = ["Optimizer", "register_optimizer_step_post_hook", "register_optimizer_step_pre_hook"]

Group = dict[str, Any]
StateDict = dict[str, Any]
ParamsT = Iterable[Tensor] | Iterable[Group] | Iterable[tuple[str, Tensor]]


class _Required:
    """The default of a setting that each parameter group must give."""

    def __repr__(self) -> str:
        return "<required parameter>"

    def __reduce__(self) -> str:
        return "required"


required = _Required()


class Optimizer(Hooks):
    """A subclass passes its settings' defaults to this __init__, and overrides step. `params` holds
    tensors, (name, tensor) pairs, or groups: dicts of "params" and of any settings of their own."""

    _step_count = 0

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if "_init_group" in vars(cls) and hasattr(cls, "_apply_steps"):
            raise TypeError(f"{cls.__name__}._init_group would never be called: override step")
        owner = next(base for base in cls.__mro__ if "step" in vars(base))
        if owner is cls or not issubclass(owner, Optimizer):
            cls.step = with_step_hooks(guarded(cls.step))  # type: ignore[method-assign]

    def __init__(self, params: ParamsT, defaults: Group) -> None:
        if isinstance(params, Tensor):
            raise TypeError("params must be an iterable of Tensors or dicts, not a Tensor")
        self.defaults = defaults
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[Group] = []
        given: list[Any] = list(params)
        if not given:
            raise ValueError("optimizer got an empty parameter list")
        # Nothing else edits the groups meanwhile, so a group per parameter needs no quadratic time.
        self._members: set[int] = set()
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)
        del self._members
        OPTIMIZERS.add(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        OPTIMIZERS.add(self)

    def __repr__(self) -> str:
        groups = (
            f"\nParameter Group {number}\n"
            + "".join(f"    {key}: {group[key]}\n" for key in sorted(group) if key != "params")
            for number, group in enumerate(self.param_groups)
        )
        return f"{type(self).__name__} ({''.join(groups)})"

    def _check_group(self, group: Group) -> None:
        """Raises for a setting that is out of range."""

    def _update_op(self) -> _core.Op | None:
        return None

    def _accelerator_graph_capture_health_check(self) -> None:
        """Subclasses written for PyTorch call this in step. No GPU graph is ever being captured."""

    _cuda_graph_capture_health_check = _accelerator_graph_capture_health_check

    def add_param_group(self, param_group: Group) -> None:
        """Adds a dict of "params" and settings. The defaults fill in those that it lacks."""
        if not isinstance(param_group, dict):
            raise TypeError(f"param_group must be a dict, not {type(param_group).__name__}")
        given = param_group["params"]
        if isinstance(given, (set, frozenset)):
            raise TypeError("the order of a set changes from run to run: give a list of parameters")
        parameters = [given] if isinstance(given, Tensor) else list(given)
        named = {}
        if any(isinstance(pair, tuple) for pair in parameters):
            if not all(isinstance(pair, tuple) for pair in parameters):
                raise ValueError("either all of a group's parameters have names, or none has")
            named["param_names"] = [name for name, _ in parameters]
            parameters = [parameter for _, parameter in parameters]
        for parameter in parameters:
            if not isinstance(parameter, Tensor):
                raise TypeError(f"can only optimize Tensors, not {type(parameter).__name__}")
            if not parameter.is_leaf:
                raise ValueError("can't optimize a non-leaf Tensor")
        new = set(map(id, parameters))
        members = self._members if "_members" in vars(self) else set(map(id, self._parameters()))
        if len(new) < len(parameters) or new & members:
            raise ValueError("a parameter appears more than once")
        group = {**self.defaults, **param_group, **named, "params": parameters}
        for name, value in group.items():
            if value is required:
                raise ValueError(f"a parameter group lacks {name}, which has no default")
        self._check_group(group)
        param_group.update(group)  # the caller's own dict is the group
        self.param_groups.append(param_group)
        members |= new

    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Releases the parameters' gradients, or else fills them with zeros."""
        for parameter in self._parameters():
            parameter._clear_grad(set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates the parameters. Returns the loss that `closure`, if given, computes first."""
        raise NotImplementedError

    def _pack(self) -> StateDict:
        number = {parameter: index for index, parameter in enumerate(self._parameters())}
        return {
            "state": {
                number[key] if isinstance(key, Tensor) else key: state
                for key, state in self.state.items()
                if not isinstance(key, Tensor) or state
            },
            "param_groups": [
                {**group, "params": [number[parameter] for parameter in group["params"]]}
                for group in self.param_groups
            ],
        }

    def state_dict(self) -> StateDict:
        """The "state" and the "param_groups", with a number in place of each parameter."""
        self._notify(self._optimizer_state_dict_pre_hooks)
        return self._filter(self._optimizer_state_dict_post_hooks, self._pack())

    def _fit_state(self, key: str, value: Tensor, parameter: Tensor) -> Tensor:
        return value.to(parameter.dtype) if parameter.dtype.is_floating_point else value

    def _fit_nested(self, key: str, value: Any, parameter: Tensor) -> Any:
        if isinstance(value, Tensor):
            return value if key == "step" else self._fit_state(key, value, parameter)
        if isinstance(value, dict):
            value.update({name: self._fit_nested(name, x, parameter) for name, x in value.items()})
        elif type(value) in (list, tuple):
            return type(value)(self._fit_nested(key, x, parameter) for x in value)
        return value

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Takes a copy of the settings and the state. Parameters are matched by their order."""
        hooks = self._optimizer_load_state_dict_pre_hooks
        saved = copy.deepcopy(self._filter(hooks, dict(state_dict)))
        if len(saved["param_groups"]) != len(self.param_groups):
            raise ValueError("the loaded state dict has a different number of parameter groups")
        pairs = list(zip(saved["param_groups"], self.param_groups, strict=True))
        if any(len(old["params"]) != len(own["params"]) for old, own in pairs):
            raise ValueError("a loaded parameter group does not match the size of the optimizer's")
        groups = [{**own, **old, "params": own["params"]} for old, own in pairs]
        for group in groups:
            self._check_group(group)
        numbers = [number for old, _ in pairs for number in old["params"]]
        parameter_of = dict(zip(numbers, self._parameters(), strict=True))
        state = {parameter_of.get(number, number): x for number, x in saved["state"].items()}
        for parameter in parameter_of.values():
            if parameter in state:
                state[parameter] = self._fit_nested("", state[parameter], parameter)
        self.__setstate__({"state": defaultdict(dict, state), "param_groups": groups})
        self._notify(self._optimizer_load_state_dict_post_hooks)
