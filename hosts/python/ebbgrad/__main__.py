"""python -m ebbgrad: runs a script or a module for which `import torch` gives ebbgrad."""

from __future__ import annotations

import argparse
import atexit
import contextlib
import os
import runpy
import sys
from pathlib import Path
from types import ModuleType

from . import compat, memory


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m ebbgrad",
        usage="%(prog)s [--budget SIZE] [--report] (script.py | -m module) [ARGS]",
        description="Runs a PyTorch program on ebbgrad, unedited.",
        allow_abbrev=False,
    )
    parser.add_argument("--budget", metavar="SIZE", help="cap tensors' memory: 900M, 2G or auto")
    parser.add_argument(
        "--report", action="store_true", help="print the peak and its holders at exit"
    )
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module")
    parser.add_argument("script", nargs=argparse.REMAINDER, help="a script, and its arguments")
    return parser


def _report(process: int) -> None:
    if process == os.getpid():  # and not in a forked worker
        print(memory.describe_peak(), file=sys.stderr)


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    # argparse gives what follows a "--" to the script, even after -m.
    command = (options.module or []) + options.script
    if not command:
        parser.error("name a script, or a module after -m")
    if options.module is None and not os.path.isfile(command[0]):
        parser.error(f"there is no file {command[0]!r}")
    with contextlib.ExitStack() as settings:
        try:
            compat.install()
            if options.budget is not None:
                settings.enter_context(memory.budget(options.budget))
        except (ImportError, ValueError) as error:
            parser.error(str(error))
        atexit.register(settings.pop_all().close)  # since threads may outlive the script
    if options.report:
        memory.watch_peak()
        atexit.register(_report, os.getpid())
    sys.argv[:] = command
    _run_as_main(command[0], options.module is not None)


def _run_as_main(target: str, is_module: bool) -> None:
    """In a __main__ that lasts until exit, as under `python`. With runpy's temporary one, a file
    that the program leaves open is never flushed, and its classes cannot be pickled at exit."""
    program = sys.modules["__main__"] = ModuleType("__main__")
    if is_module:
        vars(runpy)["_run_module_as_main"](target)  # which is what `python -m` calls
        return
    program.__file__ = os.path.abspath(target)
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(target))
    exec(compile(Path(target).read_bytes(), program.__file__, "exec"), vars(program))


if __name__ == "__main__":
    main()
