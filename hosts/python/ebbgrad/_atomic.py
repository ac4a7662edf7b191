"""Making several changes as one, so that Ctrl-C cannot come between them."""

import operator
from collections.abc import Callable, Iterable


def run_uninterrupted(actions: Iterable[Callable[[], object]]) -> None:
    """Calls each in turn, until one raises. They must be functions of C, or partials of those:
    Python runs a signal's handler only between bytecodes, and this loop has none."""
    list(map(operator.call, list(actions)))
