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
    "quality",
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
    quality = parser.add_argument_group("quality", "It reads labelled/ and ordinary/ in --data.")
    quality.add_argument(
        "--tables", nargs="+", default=["*"], help="names, patterns, `labelled` or `ordinary`"
    )
    quality.add_argument("--no-peers", action="store_true", help="fit mixpipe alone")
    arguments = parser.parse_args()
    options = {"quality": {"tables": arguments.tables, "with_peers": not arguments.no_peers}}
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    passed = True
    for suite in arguments.suites or SUITES:
        run = import_module(f"benchmarks.{suite}").run
        table, met = run(arguments.data, **options.get(suite, {}))
        Console(width=150).print(table)
        passed &= met
    sys.exit(not passed)


if __name__ == "__main__":
    main()
