"""What a user reads when a command cannot finish: one line, and no traceback."""

import os
import signal
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import current_thread, main_thread
from typing import NoReturn

from mixpipe.core.errors import MixpipeError
from mixpipe.core.shell import command_line

# Anything else is a bug in mixpipe or a plugin, and its traceback is what the author needs.
EXPECTED = (MixpipeError, OSError, MemoryError)


class Terminated(KeyboardInterrupt):
    """A scheduler's, a container's or a closed terminal's request to stop."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


@contextmanager
def stopping_gently() -> Iterator[None]:
    """SIGTERM and SIGHUP save the fit as Ctrl-C does, unless something else handles them."""

    def stop(number: int, _: object) -> NoReturn:
        raise Terminated(number)

    named = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    may_handle = current_thread() is main_thread()
    numbers = [each for each in named if may_handle and signal.getsignal(each) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


class Parser(ArgumentParser):
    """Reports a wrong argument like any other bad input."""

    def error(self, message: str) -> NoReturn:
        raise MixpipeError(f"{message}. See `{self.prog} --help`.")


def warn(message: str) -> None:
    print(f"Warning: {message}", file=sys.stderr)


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
        return 128 + getattr(interruption, "number", signal.SIGINT)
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
        error.add_note(how_to_continue(folder))
        raise


def how_to_continue(folder: Path) -> str:
    command = command_line(["mixpipe", "resume", folder], os.environ.get("MIXPIPE_PLUGINS"))
    return f"Continue with: {command}"
