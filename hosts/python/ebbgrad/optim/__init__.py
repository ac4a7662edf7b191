"""Optimizers and their schedules."""

from .._paths import add_paths
from . import lr_scheduler
from .adaptive import Adadelta, Adagrad, RMSprop
from .composed import ASGD, Adafactor, Muon, Rprop
from .optimizer import Optimizer
from .optimizers import SGD, Adam, Adamax, AdamW, NAdam, RAdam
from .quasi_newton import LBFGS

__all__ = [
    "ASGD",
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Muon",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "Rprop",
    "lr_scheduler",
]

# PyTorch has a module for each class, such as optim.adamw.
add_paths(
    __name__, {name.lower(): {name: globals()[name]} for name in __all__ if name[0].isupper()}
)
