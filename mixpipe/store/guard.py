"""What a command may replace: nothing without being told to, and never what it reads."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mixpipe.core.errors import MixpipeError

LOCK_NAME = ".mixpipe.lock"


def require_free(paths: Iterable[Path], overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse to go on if writing these would replace something that must stay."""
    taken = [path for path in paths if path.exists() or path.is_symlink()]
    for source in inputs:
        for path in taken:
            if path.exists() and any(map(path.samefile, [source, *source.parents])):
                raise MixpipeError(f"{path} is an input, which is never replaced. Write elsewhere.")
    if taken and not overwrite:
        raise MixpipeError(f"{taken[0]} already exists. Write elsewhere, or add --overwrite.")


def inputs_of(config: dict[str, Any]) -> list[Path]:
    """The files that a dataset's options name. Any text may be one, since plugins name theirs."""
    directory, found = config.get("invocation", {}).get("directory", "."), []
    for text in texts_in(config.get("dataset", {})):
        with suppress(OSError, RuntimeError, ValueError):  # It is no path at all.
            if (path := Path(directory, Path(text).expanduser())).is_file():
                found.append(path.resolve())
    return found


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """One process at a time writes a folder. The system frees the lock however its holder dies."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / LOCK_NAME).acquire(blocking=False)
    except Timeout:
        raise MixpipeError(f"Another mixpipe is still running in {folder}.") from None
    with held:
        yield
