"""Special functions, under the names of torch.special."""

from collections.abc import Callable

from . import _ops
from ._functions.elementwise import polygamma, round
from ._functions.reductions import log_softmax, softmax
from ._ops import OPS
from ._tensor import Tensor

_SAME = "digamma erf erfc erfinv exp2 expm1 log1p logit logsumexp sinc xlogy"
_NAMED = {name: OPS[name] for name in _SAME.split()}
_NAMED.update(expit=OPS["sigmoid"], gammaln=OPS["lgamma"], psi=OPS["digamma"])
globals().update(_NAMED)

__all__ = ["log_softmax", "polygamma", "round", "softmax", *_NAMED]


def __getattr__(name: str) -> Callable[..., Tensor]:
    return _ops.missing_attribute(__name__, name)
