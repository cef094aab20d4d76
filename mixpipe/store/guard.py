"""What a command may replace: nothing without being told to, and never what it reads."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mixpipe.core.errors import MixpipeError
from mixpipe.store.atomic import write_atomically

LOCK_NAME = ".mixpipe.lock"


class Ledger:
    """The files that mixpipe wrote in a folder, which alone it may replace unasked."""

    def __init__(self, folder: Path, usual: Iterable[str]) -> None:
        self.folder, self.path = folder, folder / ".mixpipe.files"
        self.usual = [folder / name for name in usual]

    def _noted(self) -> set[Path]:
        if not self.path.exists():  # Version 0.1.0 kept none.
            return set(filter(Path.exists, self.usual))
        return {self.folder / name for name in self.path.read_text("utf-8").splitlines()}

    def written(self) -> list[Path]:
        return sorted(self._noted() & {*self.folder.glob("*"), *self.folder.glob("figures/*")})

    def check(self, *paths: Path) -> None:
        for path in sorted(set(filter(os.path.lexists, paths)) - self._noted()):
            raise MixpipeError(f"This would replace your {path}. Move it first.")

    def claim(self, name: str) -> Path:
        """Where to write a file. It is noted first, so that a kill cannot leave it unlisted."""
        self.check(path := self.folder / name)
        if path not in (noted := self._noted()):
            names = sorted(each.relative_to(self.folder).as_posix() for each in {*noted, path})
            self.folder.mkdir(parents=True, exist_ok=True)
            write_atomically(self.path, "\n".join(names).encode())
        return path

    def remove(self, name: str) -> None:
        if (path := self.folder / name) in self._noted():
            path.unlink(missing_ok=True)


def require_free(
    paths: Iterable[Path],
    overwrite: bool,
    inputs: Iterable[Path] = (),
    spent: Collection[Path] = (),
) -> list[Path]:
    """Those that exist, if all may go: never an input, and unasked only what is `spent`."""
    taken = [path for path in paths if os.path.lexists(path)]
    for source in inputs:
        for path in taken:
            if path.exists() and any(map(path.samefile, [source, *source.parents])):
                raise MixpipeError(f"{path} is an input, which is never replaced. Write elsewhere.")
    for path in taken:
        if not (overwrite or path in spent):
            raise MixpipeError(f"{path} already exists. Write elsewhere, or add --overwrite.")
    return taken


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
