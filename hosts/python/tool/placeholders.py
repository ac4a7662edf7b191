"""Prints C definitions of the symbols that an extension module takes from Python's interpreter.

The arguments are the nm program and the module. launcher.c says why the definitions are needed.
"""

import re
import subprocess
import sys


def main(nm: str, extension: str) -> None:
    symbols = subprocess.check_output([nm, "--dynamic", "--undefined-only", extension], text=True)
    for name in re.findall(r" (_?Py\w+)$", symbols, re.MULTILINE):
        print(f"char {name};")


if __name__ == "__main__":
    main(*sys.argv[1:])
