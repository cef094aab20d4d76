"""A sweep's jobs side by side."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from mixpipe.viz.output import encode, write
from mixpipe.viz.style import FAINT, blank_figure, colours, dashes, label, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Job: TypeAlias = dict[str, Any]

# The objective is left out: an ELBO and a log-likelihood cannot share an axis.
MEASURES = {
    "n_components_found": "components found",
    "log_likelihood": "log-likelihood",
    "bic": "BIC (smaller is better)",
    "held_out": "held-out log-likelihood",
    "n_iter": "iterations",
    "accuracy": "accuracy",
    "ari": "adjusted Rand index",
}
LIKELIHOODS = ("log_likelihood", "bic", "held_out")
UNSCORED = ("collapsed", "not mixed", "interrupted")
"""The statuses of jobs whose scores would mislead. Only their counts are drawn."""
MARKERS = "osD^vP<X>"
MOST_IN_LEGEND, MOST_GROUPS = 20, 6


def draw_sweep(
    jobs: list[Job], swept: list[str], path: Path, groups: Sequence[list[Job]] = ()
) -> None:
    """Write the comparison of `jobs`, the lines of sweep.csv, as a PNG file."""
    write(Path(path), encode(sweep_figure(jobs, swept, groups))[1])


def sweep_figure(jobs: list[Job], swept: list[str], groups: Sequence[list[Job]] = ()) -> Figure:
    """A panel per measure. One key runs along x, others make lines, and seeds are repeats.

    Likelihoods share an axis only within one of the `groups`, whose jobs fitted the same data.
    """
    done = [job for job in jobs if job.get("status") != "failed"]
    panels = _panels(done, swept, groups)
    failed = f", {len(jobs) - len(done)} failed" if len(done) < len(jobs) else ""
    title = f"Sweep of {len(jobs)} job{'s' * (len(jobs) != 1)}{failed}"
    statuses = [job.get("status") for job in jobs]
    aside = [f"{statuses.count(each)} {each}" for each in UNSCORED if each in statuses]
    if not panels:
        figure = blank_figure((6, 1.5))
        figure.text(0.5, 0.5, f"{title}: nothing to compare", size=13, ha="center", va="center")
        return figure

    along, others = _roles(jobs, swept)
    names = list(dict.fromkeys(_settings(job, others) for job in done))
    if len(done) > len({(_settings(job, others), str(job.get(along))) for job in done}):
        title += ": a mark per job, lines through the means"
    if aside:
        title += f"\nJobs whose scores are left out: {', '.join(aside)}"
    if len(groups) > 1:
        title += "\nThe jobs differ in their data or its kind, so their BICs share no axis"
    n_lines = -(-len(panels) // 3)
    n_columns = -(-len(panels) // n_lines)
    listed = len(names) if others and len(names) <= MOST_IN_LEGEND else 0
    figure = blank_figure((max(7, 3.9 * n_columns), 0.5 + 3 * n_lines + 0.12 * listed))
    figure.suptitle(title, size=13)
    for index, (measure, shown, heading) in enumerate(panels):
        axes = figure.add_subplot(n_lines, n_columns, index + 1)
        label(axes, literal(along), MEASURES[measure]).set_title(heading, y=1, size=9)
        lines: dict[str, list[Job]] = {name: [] for name in names}
        for job in shown:
            lines[_settings(job, others)].append(job)
        _panel(axes, lines, measure, along, _positions(axes, [job.get(along) for job in jobs]))
    if listed:
        entries = axes.lines[1::2], names
        figure.legend(*entries, loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    return figure


def _panels(
    jobs: list[Job], swept: list[str], groups: Sequence[list[Job]]
) -> list[tuple[str, list[Job], str]]:
    """Each panel's measure, jobs and heading."""
    apart = len(groups) > 1
    panels = [(name, jobs, "") for name in MEASURES if not (apart and name in LIKELIHOODS)]
    if apart and len(groups) <= MOST_GROUPS and max(map(len, groups)) > 1:
        for group in groups:
            shared = [key for key in swept if all(job[key] == group[0][key] for job in group)]
            panels.append(("bic", group, _settings(group[0], shared)))
    panels = [
        (
            name,
            [job for job in shown if name.startswith("n_") or job["status"] not in UNSCORED],
            heading,
        )
        for name, shown, heading in panels
    ]
    return [panel for panel in panels if any(_is_number(job.get(panel[0])) for job in panel[1])]


def _settings(job: Job, keys: list[str]) -> str:
    return ", ".join(literal(f"{key}={job.get(key)}") for key in keys)


def _roles(jobs: list[Job], swept: list[str]) -> tuple[str, list[str]]:
    """The key for the x axis (numeric if possible, with the most values), and those for lines."""

    def merit(key: str) -> tuple[bool, bool, int]:
        values = [job.get(key) for job in jobs]
        count = len(set(map(str, values)))
        return count > 1, all(map(_is_number, values)), count

    keys = [key for key in swept if key != "seed"] or swept or ["job"]
    along = max(keys, key=merit)
    return along, [key for key in keys if key != along]


def _positions(axes: Axes, values: Sequence[Any]) -> dict[str, float]:
    """Set up the x axis, and give the position of each value by its text."""
    if not all(map(_is_number, values)):
        names = list(dict.fromkeys(map(str, values)))
        crowded = len(names) * max(map(len, names)) > 32
        style: dict[str, Any] = {"rotation": 30, "ha": "right"} if crowded else {}
        axes.set_xticks(range(len(names)), [literal(name, 20) for name in names], **style)
        axes.set_xlim(-0.5, len(names) - 0.5)
        return {name: position for position, name in enumerate(names)}
    numbers = np.array(values, float)
    if numbers.min() > 0 and numbers.max() >= 100 * numbers.min():
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    else:
        axes.locator_params(axis="x", integer=bool((numbers == numbers.round()).all()))
    return {str(value): float(value) for value in values}


def _panel(
    axes: Axes, lines: dict[str, list[Job]], measure: str, along: str, positions: dict[str, float]
) -> None:
    styles = zip(colours(len(lines)), dashes(len(lines)), lines.values(), strict=True)
    for index, (colour, dash, jobs) in enumerate(styles):
        known = [job for job in jobs if _is_number(job.get(measure))]
        x = np.array([positions[str(job.get(along))] for job in known])
        y = np.array([job[measure] for job in known])
        style: dict[str, Any] = {"color": colour, "marker": MARKERS[index % len(MARKERS)]}
        axes.plot(x, y, linestyle="none", markersize=7, alpha=0.4, markeredgewidth=0, **style)
        means = [y[x == each].mean() for each in np.unique(x)]
        axes.plot(np.unique(x), means, linestyle=dash, linewidth=1.8, markersize=4, **style)
    axes.locator_params(axis="y", integer=measure.startswith("n_"), min_n_ticks=1)
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.grid(axis="y", color=FAINT)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and np.isfinite(float(value))
