"""The command line that repeats a run or a sweep, from the invocation that its config records."""

import json
import re
from math import prod
from typing import Any

from mixpipe.core.shell import command_line

Invocation = dict[str, Any]
_BARE = re.compile(r"(?!(null|true|false|inf|nan)$)(\.*/|[a-z_])[\w./-]*", re.ASCII | re.IGNORECASE)


def run_command(invocation: Invocation) -> str:
    typed = invocation["overrides"] | invocation.get("moved", {})
    return _command(invocation, [f"{key}={_spelt(value)}" for key, value in typed.items()])


def sweep_command(invocations: list[Invocation]) -> str | None:
    """None unless the jobs are every combination of their values."""
    jobs = [invocation["overrides"] for invocation in invocations]
    choices = {key: dict.fromkeys(_spelt(job.get(key)) for job in jobs) for key in jobs[0]}
    if prod(map(len, choices.values())) != len(jobs):
        return None
    words = (f"{key}={','.join(values)}" for key, values in choices.items())
    return _command(invocations[0], ["-m", *words])


def _command(invocation: Invocation, words: list[str]) -> str:
    flags = [f"{flag}={value}" for flag, value in invocation.get("flags", {}).items()]
    return command_line(["mixpipe", *flags, *words], invocation.get("plugins"))


def _spelt(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_spelt, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_spelt(each)}" for key, each in value.items()) + "}"
    if not isinstance(value, str):
        return json.dumps(value).replace("Infinity", "inf")
    # The command takes text as it is typed, so text with both kinds of quote needs neither.
    quotes = [quote for quote in "\"'" if quote not in value]
    return value if _BARE.fullmatch(value) or not quotes else f"{quotes[0]}{value}{quotes[0]}"
