"""What the tests of weights share."""

import ebbgrad

MEBIBYTE = 1 << 20
HEADERS = 1 << 14  # more than the structs of a few tensors take, which are live bytes too


def stat(name):
    return ebbgrad.memory.stats()[name]


def peak_of(action):
    """The most that was live during a call, above what was before it, and the call's result."""
    ebbgrad.memory.reset_peak()
    base = stat("live_bytes")
    result = action()
    return stat("peak_bytes") - base, result


def room_for(size):
    """A budget of what is live and so much more."""
    return ebbgrad.memory.budget(stat("live_bytes") + size)


def evict_all():
    with ebbgrad.memory.budget(1024):
        try:
            ebbgrad.empty(1024, dtype=ebbgrad.uint8)
        except MemoryError:
            return
    raise AssertionError("the allocation should not have fitted")


def assert_near(actual, expected, tolerance):
    """Errors are measured against the largest magnitude."""
    assert actual.shape == expected.shape
    error = (actual.double() - expected.double()).abs().max().item()
    assert error <= tolerance * expected.abs().max().item()
