"""The `mixpipe` command. Nothing outside this package knows Hydra."""

import atexit
import gc
import sys
from collections.abc import Sequence
from importlib import import_module

from mixpipe.cli.failures import exit_status, stopping_gently
from mixpipe.cli.streams import forgiving_output

# Each command's module is imported when it is called, so that it pays only for what it uses.
COMMANDS = {
    "resume": "revisit",
    "plot": "revisit",
    "predict": "predicting",
    "sample": "sampling",
    "estimates": "revisit",
    "plugins": "listing",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    if arguments is None:
        # Importing makes objects that last; searching them for garbage is much of a short run.
        gc.set_threshold(100_000, 3, 3)
        atexit.register(gc.freeze)
    words = list(sys.argv[1:] if arguments is None else arguments)
    with forgiving_output(), stopping_gently():
        return exit_status(lambda: _dispatch(words))


def _dispatch(words: list[str]) -> int:
    if words and words[0] in COMMANDS:
        module, function = COMMANDS[words[0]], words.pop(0)
    elif {"-h", "--help"} & set(words):
        module, function = "listing", "show_help"
    else:
        module, function = "launch", "launch"
    return getattr(import_module(f"mixpipe.cli.{module}"), function)(words)
