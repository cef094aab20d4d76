"""What a user reads when a command cannot finish: one line, and no traceback."""

import os
import shlex
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from mixpipe.core.errors import MixpipeError

# Anything else is a bug in mixpipe or a plugin, and its traceback is what the author needs.
EXPECTED = (MixpipeError, OSError, MemoryError)


class Parser(ArgumentParser):
    """Reports a wrong argument like any other bad input."""

    def error(self, message: str) -> NoReturn:
        raise MixpipeError(f"{message}. See `{self.prog} --help`.")


def describe(error: BaseException) -> str:
    """The error as one line, with the notes that were added on its way up."""
    if isinstance(error, KeyboardInterrupt):
        text = "Interrupted."
    elif isinstance(error, MixpipeError):
        text = str(error)
    elif isinstance(error, OSError) and error.strerror:
        text = f"{error.strerror}: {error.filename}." if error.filename else f"{error.strerror}."
    else:
        text = f"{type(error).__name__}: {error}"
    lines = [*text.splitlines(), *getattr(error, "__notes__", ())]
    return " ".join(line.strip() for line in lines)


def exit_status(action: Callable[[], int]) -> int:
    """The action's status, or that of its failure once the user has been told."""
    try:
        return action()
    except KeyboardInterrupt as interruption:
        print(describe(interruption), file=sys.stderr)
        return 130
    except EXPECTED as error:
        if os.environ.get("HYDRA_FULL_ERROR") == "1":
            raise
        print(f"Error: {describe(error)}", file=sys.stderr)
        return 1


@contextmanager
def resumable(folder: Path) -> Iterator[None]:
    """Adds how to continue to the failures that leave a run worth continuing."""
    try:
        yield
    except (KeyboardInterrupt, OSError) as error:
        plugins = os.environ.get("MIXPIPE_PLUGINS")
        prefix = f"MIXPIPE_PLUGINS={shlex.quote(plugins)} " if plugins else ""
        error.add_note(f"Continue with: {prefix}mixpipe resume {shlex.quote(str(folder))}")
        raise
