"""Hydra's flags with mixpipe's own, and tab completion."""

import os
import re
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from glob import escape, glob
from io import StringIO

from hydra._internal.hydra import Hydra
from hydra._internal.utils import get_args_parser
from hydra.core.utils import env_override

from mixpipe.cli.failures import Parser
from mixpipe.core.errors import MixpipeError


def parser() -> Parser:
    with _unchecked_help():
        flags = Parser("mixpipe", parents=[get_args_parser()], add_help=False)
    flags.add_argument("--overwrite", action="store_true", help="Replace results that exist")
    return flags


def complete(app: Hydra, name: str, words: list[str]) -> None:
    """`--shell-completion`: install, uninstall, or answer a press of the tab key."""
    if not any(word.startswith("query=") for word in words):
        try:
            app.shell_completion(name, words)
        except ValueError:
            raise MixpipeError(
                "--shell-completion takes install=SHELL or uninstall=SHELL: bash, zsh or fish."
            ) from None
        return
    line = re.sub(r"\s--overwrite(?=\s)", "", os.environ.get("COMP_LINE", ""))
    # Hydra can read neither a command's arguments nor much of what is half typed.
    with (
        suppress(Exception, SystemExit),
        redirect_stderr(StringIO()),
        _unchecked_help(),
        env_override({"COMP_LINE": line}),
    ):
        app.shell_completion(name, words)
        return
    if "query=fish" in words:  # The other shells turn to files when they are offered nothing.
        print(*sorted(glob(f"{escape(line.rpartition(' ')[2])}*")), sep="\n")  # noqa: PTH207


@contextmanager
def _unchecked_help() -> Iterator[None]:
    """Hydra's help for --shell-completion is not a string, which argparse refuses from 3.14."""
    ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
    try:
        yield
    finally:
        del ArgumentParser._check_help  # type: ignore[attr-defined]  # Its base class has its own.
