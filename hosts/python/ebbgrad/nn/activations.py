"""Activations and dropout."""

from __future__ import annotations

from .._tensor import Tensor
from . import functional
from .layer import Stateless, from_fields


@from_fields
class ReLU(Stateless):
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return functional.relu(input, self.inplace)


@from_fields
class ReLU6(Stateless):
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return functional.relu6(input, self.inplace)


@from_fields
class Hardtanh(Stateless):
    min_val: float = -1.0
    max_val: float = 1.0
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return functional.hardtanh(input, self.min_val, self.max_val, self.inplace)


@from_fields
class LeakyReLU(Stateless):
    negative_slope: float = 0.01
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return functional.leaky_relu(input, self.negative_slope, self.inplace)


@from_fields
class ELU(Stateless):
    alpha: float = 1.0
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return functional.elu(input, self.alpha, self.inplace)


@from_fields
class GELU(Stateless):
    approximate: str = "none"

    def forward(self, input: Tensor) -> Tensor:
        return functional.gelu(input, self.approximate)


@from_fields
class SiLU(Stateless):
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return functional.silu(input, self.inplace)


@from_fields
class Softplus(Stateless):
    beta: float = 1.0
    threshold: float = 20.0

    def forward(self, input: Tensor) -> Tensor:
        return functional.softplus(input, self.beta, self.threshold)


@from_fields
class Sigmoid(Stateless):
    def forward(self, input: Tensor) -> Tensor:
        return functional.sigmoid(input)


@from_fields
class Tanh(Stateless):
    def forward(self, input: Tensor) -> Tensor:
        return functional.tanh(input)


@from_fields
class Softmax(Stateless):
    dim: int | None = None

    def forward(self, input: Tensor) -> Tensor:
        return functional.softmax(input, self.dim)


@from_fields
class LogSoftmax(Stateless):
    dim: int | None = None

    def forward(self, input: Tensor) -> Tensor:
        return functional.log_softmax(input, self.dim)


@from_fields
class Dropout(Stateless):
    p: float = 0.5
    inplace: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.p <= 1:
            raise ValueError(f"dropout probability has to be between 0 and 1, but got {self.p}")

    def forward(self, input: Tensor) -> Tensor:
        return functional.dropout(input, self.p, self.training, self.inplace)


class Dropout2d(Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return functional.dropout2d(input, self.p, self.training, self.inplace)
