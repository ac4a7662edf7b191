"""The ebb command that pip puts on the PATH. It replaces its process with the native tool.

This module is outside the package, so that starting the tool does not import ebbgrad.
"""

import os
import signal
import sys


def main() -> None:
    tool = os.path.join(os.path.dirname(__file__), "ebbgrad", "_ebb")
    if not os.path.exists(tool):  # An editable install leaves the tool in its build folder.
        from ebbgrad import _core

        tool = os.path.join(os.path.dirname(_core.__file__), "_ebb")
    # Python ignores these signals, and exec would pass that on.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(tool, ["ebb", *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"ebb: {tool}: {error.strerror}")
