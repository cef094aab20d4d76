"""The command line that repeats a run or a sweep, from the overrides that its config records."""

import json
import re
import shlex
from math import prod
from typing import Any

Overrides = dict[str, Any]
_BARE = re.compile(r"(?!(null|true|false|inf|nan)$)(\.*/|[a-z_])[\w./-]*", re.ASCII | re.IGNORECASE)


def run_command(overrides: Overrides) -> str:
    return shlex.join(["mixpipe", *(f"{key}={_spelt(value)}" for key, value in overrides.items())])


def sweep_command(jobs: list[Overrides]) -> str | None:
    """None unless the jobs are every combination of their values."""
    choices = {key: dict.fromkeys(_spelt(job.get(key)) for job in jobs) for key in jobs[0]}
    if prod(map(len, choices.values())) != len(jobs):
        return None
    words = (f"{key}={','.join(values)}" for key, values in choices.items())
    return shlex.join(["mixpipe", "-m", *words])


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
