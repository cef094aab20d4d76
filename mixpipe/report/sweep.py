"""A sweep's page, and the figure on it."""

from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import quote

from mixpipe.core.errors import MixpipeError
from mixpipe.report.command import sweep_command
from mixpipe.report.pages import REPORT_NAME, write_page
from mixpipe.report.pictures import data_address
from mixpipe.report.ranking import (
    Basis,
    Entrant,
    Job,
    by_rows,
    rank,
    reading_of,
    status_of,
    with_moves,
)
from mixpipe.report.run import source_of
from mixpipe.store.folder import RunFolder
from mixpipe.store.guard import Ledger
from mixpipe.store.privacy import without_paths
from mixpipe.viz import draw_sweep


def readings(folders: Iterable[RunFolder]) -> list[str]:
    """What the jobs read, once for each way of reading it."""
    found: dict[str, str] = {}
    for folder in folders:
        config = folder.config()
        if "path" in config["dataset"] and (key := reading_of(config)) not in found:
            with suppress(MixpipeError, OSError):  # It failed before it had read anything.
                found[key] = "\n".join(folder.trace().sample.reading)
    return [*filter(None, dict.fromkeys(found.values()))]


def write_sweep_page(
    jobs: list[Job], swept: list[str], files: Ledger, n_unstarted: int = 0
) -> dict[Basis, list[Job]]:
    """From `jobs`, the lines of sweep.csv, and their folders. Returns the ranking."""
    folders = [RunFolder(files.folder / job["folder"]) for job in jobs]
    entrants = [Entrant(job, folder) for job, folder in zip(jobs, folders, strict=True)]
    configs = with_moves([entrant.config for entrant in entrants])
    groups, unranked = rank(entrants)
    picture = files.claim("sweep.png")
    shown = {job["job"]: job | {"status": status_of(job)} for job in jobs}
    comparable = [[shown[job["job"]] for job in group] for group in by_rows(entrants)]
    draw_sweep(list(shown.values()), swept, picture, comparable)
    write_page(
        files,
        "sweep.html",
        source=", ".join(dict.fromkeys(map(source_of, configs))),
        jobs=jobs,
        swept=swept,
        readings=readings(folders),
        groups=groups,
        unranked=unranked,
        n_unstarted=n_unstarted,
        status_of=status_of,
        links={
            job["folder"]: quote(f"{job['folder']}/{REPORT_NAME}", errors="surrogateescape")
            for job, folder in zip(jobs, folders, strict=True)
            if (folder.path / REPORT_NAME).is_file()
        },
        picture=data_address(picture.read_bytes(), "png"),
        command=sweep_command([without_paths(each["invocation"], each) for each in configs]),
    )
    return groups
