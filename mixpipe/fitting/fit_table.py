"""The columns of `selection.csv`: the fit table of a latent class or latent profile study."""

from math import log, nan, prod

import numpy as np
from scipy.special import entr

from mixpipe.core.algorithm import State
from mixpipe.core.part import Part
from mixpipe.core.sparse import is_sparse
from mixpipe.core.types import Array
from mixpipe.fitting.criteria import MAXIMISED, concluded, has_only_levels
from mixpipe.fitting.model import Model
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.selection import Candidate, Selection
from mixpipe.fitting.task import Task

_CRITERIA = ("log_likelihood", "bic", "aic", "sabic", "caic", "icl")
_DIAGNOSTICS = ("entropy", "smallest", "g2", "df", "lrt_p")
_SAME_OPTIMUM = 0.01  # In log-likelihood.


def tabulated(
    selection: Selection, p_values: dict[int, float], has_sampling_weights: bool
) -> dict[str, Array]:
    """A line for each model. A rough fit shows only its criterion, in a column of its own."""
    winner, criterion = selection.leaders()[0], selection.criterion
    deciding = [name for name in MAXIMISED if name in (criterion, criterion.removeprefix("net_"))]

    def line(candidate: Candidate) -> dict[str, object]:
        scores, task = candidate.scores, selection.variants[candidate.label]
        converged = candidate.converged and (
            candidate is winner or not _is_outdone(candidate, selection)
        )
        is_shown = converged or candidate is winner
        figures = _figures(task, candidate) if is_shown else {}
        if is_shown and not has_sampling_weights:
            figures |= _goodness_of_fit(task, candidate)
        if candidate.label == winner.label:
            figures["lrt_p"] = p_values.get(candidate.size, nan)
        return {
            "n_components": scores.n_components,
            "covariance": scores.covariance,
            "converged": bool(converged),
            "collapsed": scores.collapsed,
            "n_parameters": scores.n_parameters,
            **{
                name: float(figures.get(name, nan))
                for name in (*_CRITERIA, *deciding, *_DIAGNOSTICS)
            },
            **_replications(candidate.optima if converged else (), candidate.run.state.objective),
            "rough_score": nan if is_shown else getattr(scores, criterion),
            "chosen": candidate is winner,
            "criterion": criterion,
        }

    lines = [line(selection.table[key]) for key in sorted(selection.table)]
    return {name: np.array([each[name] for each in lines]) for name in lines[0]}


def _is_outdone(candidate: Candidate, selection: Selection) -> bool:
    """Whether fewer components fit better, which proves that this is only a local optimum."""
    return selection.criterion != "elbo" and any(
        other.scores.log_likelihood > candidate.scores.log_likelihood + _SAME_OPTIMUM
        for (size, label), other in selection.table.items()
        if size < candidate.size and label == candidate.label and not other.scores.collapsed
    )


def _figures(task: Task, candidate: Candidate) -> dict[str, float]:
    """With the sample-size adjusted BIC (Sclove 1987) and the consistent AIC (Bozdogan 1987)."""
    scores, state, n_rows = candidate.scores, candidate.run.state, task.data.total_weight
    figures = {name: value for name, value in scores._asdict().items() if name != "covariance"}
    figures["sabic"] = -2 * scores.log_likelihood + scores.n_parameters * log((n_rows + 2) / 24)
    figures["caic"] = scores.bic + scores.n_parameters
    counts = np.sort(state.statistics[:, 0])[-scores.n_components :]  # VBEM empties the others.
    figures["smallest"] = counts[0] / n_rows
    n_classes = scores.n_components + ("noise_weight" in task.problem.family.declared)
    if n_classes > 1:
        figures["entropy"] = 1 - _entropy(task, state) / (n_rows * log(n_classes))
    return figures


def _entropy(task: Task, state: State) -> float:
    """That of the responsibilities, added over the rows. ICL takes only each row's largest."""
    parameters = concluded(task, state)
    scorer, log_weights = task.problem.family.scorer(parameters), np.log(parameters["weights"])
    blocks = task.problem.rows.assign(scorer, log_weights, "responsibilities")
    return sum(block.total(entr(block.responsibilities).sum(axis=1)) for block in blocks)


def _replications(optima: tuple[float, ...], objective: float) -> dict[str, int]:
    """How many starts were run to their end, and how many of those ended at this optimum."""
    n_best = sum(abs(each - objective) < _SAME_OPTIMUM for each in optima)
    return {"n_starts": len(optima), "n_best": n_best}


def _goodness_of_fit(task: Task, candidate: Candidate) -> dict[str, float]:
    """G2 compares the count of each pattern among the complete rows with the model's."""
    family, data = task.problem.family, task.data
    if not has_only_levels(family) or family.terms or is_sparse(data.rows):
        return {}
    patterns = data.distinct()
    complete = ~np.isnan(patterns.rows).any(axis=1)
    if not complete.any():
        return {}
    model = Model(family, concluded(task, candidate.run.state))
    counts = patterns.row_weights()[complete]
    log_ratios = np.log(counts / counts.sum()) - model.log_density(patterns.rows[complete])
    n_cells = prod(float(count) for part in family.parts for count in _n_levels(part))
    return {"g2": 2 * counts @ log_ratios, "df": n_cells - 1 - candidate.scores.n_parameters}


def _n_levels(part: Part) -> list[int]:
    return [*map(len, part.categories.values())] or [2] * len(part.indices)


def notes_on_choice(table: dict[str, Array], plan: Plan) -> tuple[str, ...]:
    size = table["n_components"][table["chosen"]].item()
    larger = table["n_components"] > size
    if larger.any() and table["collapsed"][larger].all():
        return (
            "Every larger model collapsed onto tied values or too few rows, and was set aside.",
        )
    if plan.size is None and size == plan.max_components > 1:
        return (f"The best fit has max_components={plan.max_components}; more may be better.",)
    return ()
