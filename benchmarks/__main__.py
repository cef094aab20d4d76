"""Run the benchmarks, print their tables, and fail if a required ratio is missed."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

from rich.console import Console

SUITES = (
    "iteration",
    "calls",
    "answers",
    "sampling",
    "gif",
    "commands",
    "streaming",
    "scaling",
    "gpu",
)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"some of {', '.join(SUITES)}; by default all")
    parser.add_argument("--data", type=Path, help="the folder of reference data, with mnist/ in it")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    passed = True
    for suite in arguments.suites or SUITES:
        table, met = import_module(f"benchmarks.{suite}").run(arguments.data)
        Console(width=150).print(table)
        passed &= met
    sys.exit(not passed)


if __name__ == "__main__":
    main()
