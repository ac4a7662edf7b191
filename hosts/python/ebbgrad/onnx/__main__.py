"""python -m ebbgrad.onnx PROGRAM OUT.onnx: converts a saved program."""

import argparse
import os
import sys

from ..program import load
from . import export


def main() -> None:
    parser = argparse.ArgumentParser("python -m ebbgrad.onnx", description="Converts a program.")
    parser.add_argument("program", help="a program that was saved from C, Lua or Python")
    parser.add_argument("output", help="the ONNX file to write")
    parser.add_argument("--input-names", nargs="+", metavar="NAME")
    parser.add_argument("--output-names", nargs="+", metavar="NAME")
    parser.add_argument("--opset", type=int, help="from 14 to 23; 18 unless given")
    parser.add_argument(
        "--external-data",
        action="store_const",
        const=True,
        help="put the weights in OUTPUT.data, as is always done past 2 GB",
    )
    arguments = parser.parse_args()
    try:
        if os.path.exists(arguments.output) and os.path.samefile(
            arguments.program, arguments.output
        ):
            raise ValueError("the output would replace the program")
        export(
            load(arguments.program),
            f=arguments.output,
            input_names=arguments.input_names,
            output_names=arguments.output_names,
            opset_version=arguments.opset,
            external_data=arguments.external_data,
        )
    except (OSError, RuntimeError, ValueError, ImportError) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
