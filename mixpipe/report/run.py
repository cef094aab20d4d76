"""A run's page."""

from pathlib import Path
from typing import Any

from mixpipe.inference.curves import coefficients_of
from mixpipe.inference.description import Description
from mixpipe.inference.profiles import most_telling
from mixpipe.report import tables
from mixpipe.report.command import run_command
from mixpipe.report.pages import write_page
from mixpipe.report.pictures import CAPTIONS, gather
from mixpipe.report.profiles import Profiles
from mixpipe.report.wording import SCORE_NAMES, row_weights, structure
from mixpipe.store.folder import RunFolder
from mixpipe.store.privacy import without_paths
from mixpipe.store.trace import Trace
from mixpipe.viz.sampled import describe_draws

MOST_COLUMNS, MOST_CELLS = 30, 12


def write_run_page(folder: RunFolder, trace: Trace, problem: str | None = None) -> None:
    """From the trace and the figures on disk; `problem` is why some figures are not there."""
    summary, model = folder.summary() or {}, trace.model
    profiles = Profiles(model, MOST_CELLS if trace.sample.image_shape else MOST_COLUMNS)
    invocation = without_paths(trace.config, trace.config).get("invocation")
    cells = [] if trace.sample.image_shape else most_telling(profiles.all, MOST_CELLS)
    problems = [*summary.get("warnings", ()), summary.get("error"), problem]
    write_page(
        folder.files,
        "run.html",
        source=source_of(trace.config),
        trace=trace,
        accuracy=(summary.get("metrics") or {}).get("accuracy"),
        facts=_facts(trace, summary),
        warnings=list(filter(None, problems)),
        profiles=profiles,
        titles={name: each["title"] for name, each in (summary.get("column_notes") or {}).items()},
        description=Description.of(model.family, model.parameters, trace.selection),
        otherwise=summary.get("otherwise"),
        gallery=gather(folder.files.written()),
        captions=CAPTIONS,
        selection=trace.selection and tables.selection(trace.selection),
        intervals=trace.posterior and tables.intervals(trace.posterior, model, profiles.shown),
        source_of_intervals=describe_draws(trace),
        coefficients=coefficients_of(model.family, model.parameters),
        logits=tables.logits(model),
        cells=cells,
        unlikely=trace.unlikely and tables.unlikely_rows(trace.unlikely, trace, cells),
        command=invocation and run_command(invocation),
        versions=summary.get("versions") or {},
    )


def source_of(config: dict[str, Any]) -> str:
    """The data's name: its file's, or its dataset's."""
    dataset = config.get("dataset", {})
    return Path(str(dataset.get("path") or dataset.get("plugin", "the data"))).name


def _facts(trace: Trace, summary: dict[str, Any]) -> dict[str, Any]:
    scores = summary | (summary.get("metrics") or {})
    facts = {
        "family": " + ".join(part.name for part in trace.model.family.parts),
        "covariance": structure(summary),
        "algorithm": summary.get("algorithm"),
        **row_weights(summary),
        "iterations": summary.get("n_iter"),
        "parameters": trace.model.n_parameters,
        trace.objective_name: summary.get("objective"),
        **{name: scores.get(key) for key, name in SCORE_NAMES.items()},
    }
    return {name: value for name, value in facts.items() if value is not None}
