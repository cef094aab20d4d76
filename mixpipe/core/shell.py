"""Commands that are printed for the user to paste, quoted for the shell that they use."""

import os
import re
import shlex
import sys
from collections.abc import Iterable


def command_line(words: Iterable[object], plugins: str | None = None) -> str:
    """The words as one command, run with `plugins` as MIXPIPE_PLUGINS."""
    if sys.platform != "win32" or "SHELL" in os.environ:
        quote, setting = shlex.quote, "MIXPIPE_PLUGINS={} "
    elif "PROMPT" in os.environ:  # cmd.exe sets it, and PowerShell does not.
        quote, setting = _for_cmd, 'set "MIXPIPE_PLUGINS={plain}" && '
    else:
        quote, setting = _for_powershell, "$env:MIXPIPE_PLUGINS={quoted}; "
    command = " ".join(quote(str(word)) for word in words)
    if not plugins:
        return command
    return setting.format(quote(plugins), plain=plugins, quoted=_single_quoted(plugins)) + command


def _is_bare(word: str) -> bool:
    return re.fullmatch(r"[\w.:=/\\-]+", word) is not None


def _for_cmd(word: str) -> str:
    escaped = re.sub(r'(\\*)("|$)', lambda end: end[1] * 2 + end[2] * 2, word)
    return word if _is_bare(word) else f'"{escaped}"'


def _for_powershell(word: str) -> str:
    return word if _is_bare(word) else _single_quoted(word)


def _single_quoted(word: str) -> str:
    return "'" + word.replace("'", "''") + "'"
