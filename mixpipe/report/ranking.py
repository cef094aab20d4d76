"""Which of a sweep's jobs can be compared, and their order."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from mixpipe.core.errors import MixpipeError
from mixpipe.report.wording import SCORE_NAMES, counted
from mixpipe.store.folder import RunFolder
from mixpipe.store.hdf5 import read_tree
from mixpipe.store.trace import locate

Job = dict[str, Any]
SMALLER_IS_BETTER = ("bic", "aic", "icl")
AGREEMENTS = ("accuracy", "ari", "nmi")
# A probability and a density have different units. A plugin's kind is unknown: it stands alone.
_MEASURES = dict.fromkeys(("bernoulli", "categorical", "poisson"), "discrete") | dict.fromkeys(
    ("gaussian", "student_t"), "continuous"
)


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


def rank(jobs: list[tuple[Job, RunFolder]]) -> tuple[dict[Basis, list[Job]], list[Job]]:
    """Groups of comparable jobs with the best first, and the jobs that have no score."""
    groups, unranked = defaultdict(list), []
    for job, folder in jobs:
        if basis := _basis(job, folder):
            groups[basis].append(job)
        else:
            unranked.append(job)
    for basis, members in groups.items():
        members.sort(key=lambda job: job[basis.criterion], reverse=not basis.smaller_is_better)
    return dict(groups), unranked


def _basis(job: Job, folder: RunFolder) -> Basis | None:
    config, summary = folder.config(), folder.summary()
    criterion = config.get("sweep_metric", "bic")
    if not summary or job["status"] in ("failed", "interrupted") or job.get(criterion) is None:
        return None
    rows = counted(summary["n_rows"], "row")
    if criterion in AGREEMENTS:  # These judge the assignments, whichever columns led to them.
        dataset = config["dataset"] | {"columns": None, "exclude": None}
        return Basis(criterion, SCORE_NAMES[criterion], f"{rows} with known classes", repr(dataset))
    try:
        tree = read_tree(locate(folder.path))
    except MixpipeError:
        return None
    measures = {
        column: _MEASURES.get(family, family)
        for family, columns in summary["column_families"].items()
        for column in columns
    }
    kinds = " and ".join(sorted(set(measures.values())))
    # Each algorithm has an objective of its own, even where two have the same name.
    name = SCORE_NAMES.get(criterion) or f"{tree['objective_name']} under {summary['algorithm']}"
    description = f"{rows} of {counted(len(measures), 'column')}, modelled as {kinds}"
    return Basis(criterion, name, description, (tree["fingerprint"], frozenset(measures.items())))
