"""Which of a sweep's jobs can be compared, and their order."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple

from mixpipe.core.algorithm import Sampler
from mixpipe.core.conditional import ConditionalFamily
from mixpipe.core.errors import MixpipeError, counted, joined_by_and
from mixpipe.core.part import Part
from mixpipe.core.registry import available
from mixpipe.inference.moments import point_masses
from mixpipe.report.wording import SCORE_NAMES
from mixpipe.store.folder import RunFolder
from mixpipe.store.hdf5 import read_tree
from mixpipe.store.models import fit_from_tree
from mixpipe.store.trace import FINISHED, locate

Job = dict[str, Any]
SMALLER_IS_BETTER = ("bic", "aic", "icl")
AGREEMENTS = ("accuracy", "ari", "nmi")


def soundness(summary: dict[str, Any]) -> dict[str, bool | None]:
    """A summary's `collapsed` and `mixed`. Version 0.1.0 told them by a warning and the status."""
    if "collapsed" in summary:
        return {"collapsed": summary["collapsed"], "mixed": summary["mixed"]}
    if summary["status"] not in FINISHED:
        return {"collapsed": None, "mixed": None}
    sampled = issubclass(available("algorithm").get(summary["algorithm"], object), Sampler)
    return {
        "collapsed": any("components collapsed" in text for text in summary["warnings"]),
        "mixed": summary["status"] == "converged" if sampled else None,
    }


def flaw(outcome: dict[str, Any]) -> str | None:
    """Why the scores in a summary, or in a line of sweep.csv, cannot be trusted."""
    known = soundness(outcome)
    if outcome["status"] not in FINISHED:
        return None
    return "collapsed" if known["collapsed"] else "not mixed" if known["mixed"] is False else None


def status_of(job: Job) -> str:
    """A job's status as a reader should see it: chains mix, and do not converge."""
    return flaw(job) or ("mixed" if job["mixed"] and job["status"] in FINISHED else job["status"])


def origin_of(config: dict[str, Any]) -> str:
    """A hash of where a job's data was when the sweep began. It stays when the data moves."""
    paths = repr([config["dataset"].get(key) for key in ("path", "root")])
    return config["invocation"].get("origin") or sha256(paths.encode()).hexdigest()[:12]


def with_moves(configs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The jobs as they would be typed now: data that moved did so for the finished ones too."""
    moved = {origin_of(each): new for each in configs if (new := each["invocation"].get("moved"))}
    for config in configs:
        config["invocation"]["overrides"] |= moved.get(origin_of(config), {})
    return configs


def dataset_of(config: dict[str, Any]) -> dict[str, Any]:
    """A job's dataset and its options, wherever its files are now."""
    return config["dataset"] | {"path": origin_of(config), "root": None, "scratch": None}


def reading_of(config: dict[str, Any]) -> str:
    """The same for jobs that read the same rows from a file in the same way."""
    wanted = config.get("covariates"), config["family"].get("formula")
    return repr((dataset_of(config), wanted, config["backend"]["plugin"]))


@dataclass(frozen=True)
class Basis:
    """Jobs can be ranked together exactly when these are equal."""

    criterion: str
    name: str
    description: str
    data: Hashable

    @property
    def smaller_is_better(self) -> bool:
        return self.criterion in SMALLER_IS_BETTER


class Rows(NamedTuple):
    """What a likelihood is of. Two jobs' can be compared exactly when these are equal."""

    fingerprint: int
    measures: frozenset[tuple[str, str, tuple[float, ...]]]
    """Each column, whether it is modelled as discrete or continuous, and its point masses."""
    sampled: bool
    """Whether the weights, if any, were taken as sampling weights."""


def _measures(part: Part) -> Iterator[tuple[str, str, tuple[float, ...]]]:
    """A probability and a density have different units, and a family over whole rows its own."""
    if isinstance(family := part.family, ConditionalFamily):  # Only its response is modelled.
        yield family.response_name, "given" + " continuous" * ("variances" in part.declared), ()
        return
    kind = part.name if part.whole_rows else "continuous" if part.kind == "real" else "discrete"
    for column, masses in zip(part.family.columns, point_masses(part), strict=True):
        yield column, "continuous with point masses" if masses else kind, masses


class Entrant:
    """A line of sweep.csv, with what its folder says of how far it can be compared."""

    def __init__(self, job: Job, folder: RunFolder) -> None:
        self.job, self.config, self.summary = job, folder.config(), folder.summary() or {}
        self.finished = bool(self.summary) and job["status"] not in ("failed", "interrupted")
        self.rows: Rows | None = None
        if self.finished:
            with suppress(MixpipeError):
                trace = read_tree(locate(folder.path))
                self.objective_name = trace["objective_name"]
                parts = fit_from_tree(trace["model"]).model.family.parts
                measures = frozenset(each for part in parts for each in _measures(part))
                sampled = self.summary.get("weight_kind") == "sampling"
                self.rows = Rows(trace["fingerprint"], measures, sampled)

    def basis(self) -> Basis | None:
        criterion = self.config.get("sweep_metric", "bic")
        if not self.finished or flaw(self.job) or self.job.get(criterion) is None:
            return None
        name, rows = SCORE_NAMES.get(criterion), counted(self.summary["n_rows"], "row")
        if name and criterion in AGREEMENTS:  # These judge assignments, from whichever columns.
            dataset = dataset_of(self.config) | {"columns": None, "exclude": None}
            return Basis(criterion, name, f"{rows} with known classes", repr(dataset))
        if self.rows is None:
            return None
        kinds = joined_by_and(sorted({kind for _, kind, _ in self.rows.measures}))
        # Each algorithm has an objective of its own, even where two have the same name.
        name = name or f"{self.objective_name} under {self.summary['algorithm']}"
        description = f"{rows} of {counted(len(self.rows.measures), 'column')}, modelled as {kinds}"
        description += ", with sampling weights" * self.rows.sampled
        return Basis(criterion, name, description, self.rows)


def rank(entrants: list[Entrant]) -> tuple[dict[Basis, list[Job]], list[Job]]:
    """Groups of comparable jobs with the best first, and the jobs that have no sound score."""
    groups, unranked = defaultdict(list), []
    for entrant in entrants:
        if basis := entrant.basis():
            groups[basis].append(entrant.job)
        else:
            unranked.append(entrant.job)
    for basis, members in groups.items():
        members.sort(key=lambda job: job[basis.criterion], reverse=not basis.smaller_is_better)
    return dict(groups), unranked


def by_rows(entrants: list[Entrant]) -> list[list[Job]]:
    """Groups of jobs whose likelihoods can be compared, whatever the sweep ranks by."""
    groups = defaultdict(list)
    for entrant in entrants:
        if entrant.rows:
            groups[entrant.rows].append(entrant.job)
    return list(groups.values())
