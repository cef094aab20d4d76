"""A sweep's page, and the figure on it."""

from pathlib import Path
from urllib.parse import quote

from mixpipe.report.command import sweep_command
from mixpipe.report.pages import REPORT_NAME, write_page
from mixpipe.report.pictures import data_address
from mixpipe.report.ranking import Entrant, Job, by_rows, rank
from mixpipe.report.run import source_of
from mixpipe.store.folder import RunFolder
from mixpipe.viz import draw_sweep


def write_sweep_page(jobs: list[Job], swept: list[str], path: Path) -> None:
    """From `jobs`, the lines of sweep.csv, and their folders under `path`."""
    folders = [RunFolder(path / job["folder"]) for job in jobs]
    entrants = [Entrant(job, folder) for job, folder in zip(jobs, folders, strict=True)]
    configs = [entrant.config for entrant in entrants]
    groups, unranked = rank(entrants)
    picture = path / "sweep.png"
    draw_sweep(jobs, swept, picture, by_rows(entrants))
    write_page(
        path,
        "sweep.html",
        source=", ".join(dict.fromkeys(map(source_of, configs))),
        jobs=jobs,
        swept=swept,
        groups=groups,
        unranked=unranked,
        links={
            job["folder"]: quote(f"{job['folder']}/{REPORT_NAME}", errors="surrogateescape")
            for job, folder in zip(jobs, folders, strict=True)
            if (folder.path / REPORT_NAME).is_file()
        },
        picture=data_address(picture.read_bytes(), "png"),
        command=sweep_command([config["invocation"] for config in configs]),
        directory=configs[0]["invocation"]["directory"],
    )
