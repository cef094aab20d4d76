"""Results are passed on, and a path tells whose machine they came from. Only config.yaml,
which `resume` reads, keeps the folders."""

import os
import re
from pathlib import PurePath
from typing import Any

from mixpipe.store.guard import texts_in


def without_paths(value: Any, config: dict[str, Any], *folders: PurePath) -> Any:
    """A value or a message in which every path that the config knows is relative."""
    invocation = config.get("invocation", {})
    texts = [*texts_in(config), *(invocation.get("plugins") or "").split(os.pathsep)]
    directory = PurePath(invocation.get("directory", "."))
    # A path within the folder where the command was typed stays good from there.
    known = {path.parent for path in map(PurePath, texts) if not path.is_relative_to(directory)}
    known |= {directory, *folders}
    roots = [str(folder) for folder in known if folder.is_absolute() and folder.name]
    if not roots:
        return value
    choices = "|".join(map(re.escape, sorted(roots, key=len, reverse=True)))
    return _stripped(value, re.compile(rf"(?<![\w./\\])(?:{choices})(?:([/\\])|(?![\w.-]))"))


def _stripped(value: Any, roots: re.Pattern[str]) -> Any:
    if isinstance(value, dict):
        return {key: _stripped(item, roots) for key, item in value.items()}
    if isinstance(value, list):
        return [_stripped(item, roots) for item in value]
    return (
        roots.sub(lambda root: "" if root[1] else ".", value) if isinstance(value, str) else value
    )
