"""A Dask scheduler and its workers as real processes on this machine's loopback address."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import mixpipe

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Cluster:
    def __init__(self, folder: Path, n_workers: int = 2, *options: str) -> None:
        self.folder, self.workers = folder, []
        # The processes start in the folder, and so run this copy of mixpipe, installed or not.
        (folder / "mixpipe").symlink_to(Path(mixpipe.__file__).parent)
        file = folder / "scheduler.json"
        self.scheduler = self._start(
            "scheduler", "--port", "0", "--scheduler-file", str(file), *options
        )
        while not (file.exists() and file.read_text().rstrip().endswith("}")):
            assert self.scheduler.poll() is None, (folder / "log").read_text()
            time.sleep(0.05)
        self.address = json.loads(file.read_text())["address"]
        for _ in range(n_workers):
            self.add_worker()

    def _start(self, *words: str) -> subprocess.Popen:
        # As on other machines, where one-file plugins are not to be found.
        environment = {
            name: value
            for name, value in os.environ.items()
            if name not in ("PYTHONPATH", "MIXPIPE_PLUGINS")
        }
        with (self.folder / "log").open("a") as log:
            command = [sys.executable, "-m", "dask", *words, *LOOPBACK]
            return subprocess.Popen(command, cwd=self.folder, env=environment, stderr=log)

    def add_worker(self) -> None:
        options = "--nthreads", "1", "--no-nanny", "--local-directory", str(self.folder)
        self.workers.append(self._start("worker", self.address, *options))

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()
