"""Files downloaded once into the user's cache, and checked against a checksum."""

import os
from collections.abc import Sequence
from pathlib import Path

from mixpipe.core.errors import MixpipeError


def cache_folder() -> Path:
    import pooch

    return Path(os.environ.get("MIXPIPE_CACHE") or pooch.os_cache("mixpipe"))


def fetch(name: str, sha256: str, mirrors: Sequence[str], folder: str) -> Path:
    """The cached file, downloaded first from the first mirror that has a sound copy."""
    import pooch
    from requests import RequestException

    cache = cache_folder() / folder
    pooch.get_logger().setLevel("WARNING")  # The progress bar already says what is downloading.
    failures = []
    for mirror in mirrors:
        bar = _Bar(name)
        downloader = pooch.HTTPDownloader(progressbar=bar, timeout=30)
        url = f"{mirror.rstrip('/')}/{name}"
        try:
            return Path(pooch.retrieve(url, f"sha256:{sha256}", name, cache, downloader=downloader))
        except RequestException as error:
            status = getattr(error.response, "status_code", None)
            failures.append(f"{mirror}: {f'HTTP {status}' if status else type(error).__name__}")
        except ValueError:
            failures.append(f"{mirror}: wrong checksum")
        finally:
            bar.close()
    raise MixpipeError(
        f"Could not download {name} ({'; '.join(failures) or 'no mirrors'}). "
        "Put the files in a folder and name it with dataset.root=FOLDER."
    )


class _Bar:
    """A Rich progress bar with the part of tqdm's interface that pooch calls."""

    total = 0

    def __init__(self, name: str) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn

        columns = TextColumn(f"Downloading {name}"), BarColumn(), DownloadColumn()
        self._progress = Progress(*columns, console=Console(stderr=True))
        self._task = self._progress.add_task(name)

    def update(self, n_bytes: int) -> None:
        self._progress.start()  # Only now, so that a cached file shows no bar.
        self._progress.update(self._task, total=self.total or None, advance=n_bytes)

    def reset(self) -> None:
        self._progress.reset(self._task)

    def close(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()
