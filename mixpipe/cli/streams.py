"""Nothing about who reads a run's output may stop the run."""

import errno
import os
import sys
from contextlib import AbstractContextManager, ExitStack, redirect_stderr, redirect_stdout
from io import TextIOWrapper
from typing import Any

# A closed pipe, as POSIX and as Windows report it, and a closed terminal.
_NO_READER = (errno.EPIPE, errno.EINVAL, errno.EIO)


class _Unstoppable:
    """A stream that discards its text once its reader, such as `head`, has gone."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def write(self, text: str) -> int:
        try:
            self.stream.write(text)
            self.stream.flush()
        except OSError as error:
            if error.errno not in _NO_READER:
                raise
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self.stream.fileno())
        return len(text)


def forgiving_output() -> AbstractContextManager[Any]:
    if isinstance(sys.stdout, TextIOWrapper) and sys.stdout.encoding.lower() != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")  # For names that it cannot show.
    stack = ExitStack()
    for redirect, stream in ((redirect_stdout, sys.stdout), (redirect_stderr, sys.stderr)):
        if stream:
            stack.enter_context(redirect(_Unstoppable(stream)))
    return stack
