"""What every family must do. The first trial of each list is EM on complete rows."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.special import chdtri

from mixpipe.algorithms import EM, VBEM
from mixpipe.core.conditional import named_columns
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import Family, bound_to, is_conjugate
from mixpipe.core.frames import encode_frame
from mixpipe.core.part import Product, parts_of
from mixpipe.core.shrinkage import shrinks
from mixpipe.core.types import Array
from mixpipe.fitting.results import Fit
from mixpipe.store.hdf5 import read_tree, write_tree
from mixpipe.store.models import fit_from_tree, fit_to_tree
from mixpipe.testing.contracts import agree, enforce, require
from mixpipe.testing.quadrature import TOLERANCE, Quadrature
from mixpipe.testing.trial import (
    N_COMPONENTS,
    Trial,
    blocks_add,
    monotone,
    open_trial,
    weights_are_repeats,
)


def check_family(family: Family | Product, rows: Any, *, skip: Collection[str] = ()) -> None:
    """Check a family on an array, data frame or `Data`, but for the contracts named in `skip`.

    A few hundred rows in two or more groups serve best. Only complete ones are used.
    """
    if hasattr(rows, "iloc"):
        cells, levels = encode_frame(rows, names := tuple(map(str, rows.columns)))
        rows = Data(cells, names, levels=levels)
    if not isinstance(rows, Data):
        rows = Data(rows if hasattr(rows, "shape") else np.asarray(rows))
    data = rows.thin(1000)
    if (named := named_columns(family)) and {*named} <= {*data.columns}:
        data = data.select([*map(data.columns.index, named)])
    data = Data(data.rows.astype(float), data.columns, levels=data.levels)
    data = data.take(~np.isnan(data.rows).any(axis=1))
    if data.n_rows < 50:
        raise MixpipeError(f"The checks need 50 complete rows, not {data.n_rows}.")
    contracts = [normalised, monotone, update_maximises, sample_then_fit, prior_fades, blocks_add]
    contracts += [weights_are_repeats, missing_cells, parameter_count, save_and_load]
    for variant in family.variants(data, bayesian=False).values():
        with ExitStack() as stack:
            enforce(family, contracts, [*map(stack.enter_context, _trials(variant, data))], skip)


def _trials(family: Any, data: Data) -> Iterator[AbstractContextManager[Trial]]:
    tables = {"": data}
    algorithms: list[type] = [EM]
    if all(part.family.takes_missing for part in parts_of(family)):
        missing = np.random.default_rng(0).random(data.rows.shape) < 0.15
        tables[" with missing cells"] = replace(data, rows=np.where(missing, np.nan, data.rows))
    if all(is_conjugate(type(p.family)) and not shrinks(p.family) for p in parts_of(family)):
        with suppress(MixpipeError):  # These options may have no prior.
            family.variants(data, bayesian=True)
            algorithms.append(VBEM)
    for algorithm, note in product(algorithms, tables):
        yield open_trial(family, algorithm(), tables[note], f"under {algorithm.__name__}{note}")


def _components(trial: Trial) -> list[Quadrature]:
    return [Quadrature(trial.model(trial.last), k, trial.data.rows) for k in range(N_COMPONENTS)]


def normalised(trials: list[Trial]) -> None:
    trial = trials[0]
    data, components, model = trial.data, _components(trial), trial.model(trial.last)
    plain = model.parameters["weights"] @ np.exp([each.logpdf(data.rows) for each in components])
    require(
        agree(np.exp(model.log_density(data.rows)), plain, 1e-6),
        "The scorer's `score` and its `coefficients`, which the pass uses, disagree.",
    )
    parts, size = model.family.parts, len(data.columns)
    # Its cells may be tied.
    whole = any(part.whole_rows or not part.family.takes_missing for part in parts)
    apart = whole and len(parts) > 1
    totals = [each.total_on_surface() if whole and not apart else None for each in components]
    if apart or not (size == 1 or all(totals) or all(each.affordable for each in components)):
        # A grid grows exponentially with the columns: take each part alone, or its first few.
        for part in parts:
            fewer = data.select(part.indices if len(parts) > 1 else range(min(8, size - 1)))
            family = bound_to(replace(part.family, fixed=None), fewer)
            with open_trial(family, EM(), fewer, trial.label) as narrower:
                normalised([narrower])
        return
    for component, found in zip(components, totals, strict=True):
        total, error = found or (component.integral(np.full(size, np.nan), 1), 0)
        require(
            abs(total - 1) <= TOLERANCE + 5 * error,
            f"A component's density must sum or integrate to 1, but gives {total:.5g}. "
            "Look for a wrong constant in the log-density, or a `supports` that allows too much.",
        )


def update_maximises(trials: list[Trial]) -> None:
    """Rows weighted a little differently give nearby fits that keep the family's constraints."""
    nudge, rng = 1e-3, np.random.default_rng(0)
    for trial in trials:
        algorithm, data, state = trial.algorithm, trial.data, trial.last
        for tilt in nudge * rng.normal(size=(4, data.n_rows)):
            tilted = (
                trial.evaluate(state, replace(data, weights=1 + way)) for way in (tilt, -tilt)
            )
            ahead, behind = (algorithm.step(trial.problem, each).objective for each in tilted)
            # The slope is about the distance from the maximum, in standard errors.
            require(
                abs(ahead - behind) / (2 * nudge) < 0.05,
                f"The fit must end at a maximum of the {algorithm.objective_name}, but "
                f"{trial.label} nearby values do better. The update does not match the density"
                + (", or the prior's normaliser its expectations." if algorithm.bayesian else "."),
            )


def sample_then_fit(trials: list[Trial]) -> None:
    """By Wilks' theorem, twice what a fit gains over the truth is chi-squared."""
    trial = trials[0]
    model = trial.model(trial.last)
    rows, again = (model.sample(10_000, np.random.default_rng(0))[0] for _ in range(2))
    require(rows.shape == (10_000, len(trial.data.columns)), "`sample` must give a row per label.")
    require(_components(trial)[0].supports(rows).all(), "`supports` refuses what `sample` gives.")
    require(np.array_equal(rows, again), "`sample` must take all its randomness from `rng`.")
    with trial.on(Data(rows)) as problem:
        truth = trial.algorithm.start(problem, model.parameters)
        refit = trial.settle(problem, truth, 1e-2)
    gain = refit.objective - truth.objective
    if model.family.regularised and gain > 0:  # Shedding some of a penalty is no gain in fit.
        gain = max(0, trial.model(refit).log_density(rows).sum() - model.log_density(rows).sum())
    limit = chdtri(sum(values.size for values in model.parameters.values()), 1e-9) / 2
    require(
        -1e-6 <= gain <= limit,
        "A fit to the family's own draws must recover their parameters, but it moves the "
        f"log-likelihood by {gain:.4g}, where chance allows 0 to {limit:.3g}. "
        f"{'`sample`' if gain > 0 else 'The update'} does not match the density.",
    )


def prior_fades(trials: list[Trial]) -> None:
    for trial in trials:
        if prior := trial.problem.prior:
            family, block = trial.problem.family, trial.block
            posterior = prior.update(family.scaled(trial.first.statistics, 1e9))  # None is empty.
            scorers = prior.expect(posterior)[0], family.scorer(prior.point(posterior))
            expected, plain = (scorer.score(block)[0] for scorer in scorers)
            require(
                agree(
                    np.exp(expected - plain.max(axis=0)), np.exp(plain - plain.max(axis=0)), 1e-4
                ),
                "With very many rows, the posterior's expected log-density must become the "
                f"family's own, but {trial.label} it does not.",
            )


def missing_cells(trials: list[Trial]) -> None:
    if not all(part.family.takes_missing for part in trials[0].problem.family.parts):
        return
    columns, parts = trials[0].data.columns, trials[0].problem.family.parts
    # No grid runs along one cell of a direction, or of counts whose total is given.
    free = [index for part in parts if not part.whole_rows for index in part.indices]
    for component in _components(trials[0]):
        typical = component.rows[component.responsibilities.argsort()[-20:]]
        for row, index in zip(typical, sorted(free)[:8], strict=False):
            row, name = row.copy(), columns[index]
            row[index] = np.nan
            claimed = np.exp(component.logpdf(row[None])[0])
            total = component.integral(row, claimed)
            require(
                abs(claimed - total) <= TOLERANCE * total,
                f"A missing cell must be summed or integrated out, but a row without {name!r} "
                f"has density {claimed:.5g}, and the total over that column is {total:.5g}.",
            )
        require(
            abs(component.logpdf(np.full((1, len(columns)), np.nan))[0]) <= 1e-8,
            "A row with every cell missing must have density 1.",
        )


def parameter_count(trials: list[Trial]) -> None:
    """The true count is the number of directions in which an update can move the densities."""
    trial, rng = trials[0], np.random.default_rng(0)
    model = trial.model(trial.first)
    family, parameters = model.family, model.parameters
    block, scorer = family.encode(trial.data.rows), family.scorer(parameters)
    collect = scorer.score(block)[1]
    # Every component sees some of every row, which keeps estimates away from their bounds.
    responsibilities = 0.1 + model.responsibilities(trial.data.rows).T.copy()

    def scores(tilt: Array) -> Array:
        statistics = scorer.finish(collect(responsibilities * (1 + tilt)))
        if family.regularised:  # With so many rows, no shrinkage holds a parameter still.
            statistics = family.scaled(statistics, 1e12)
        estimate = family.estimate(statistics, parameters)
        return family.scorer(family.holding(parameters | estimate)).score(block)[0].ravel()

    size = sum(values.size for values in parameters.values())
    tilts = rng.normal(0, 1e-3, (size, *responsibilities.shape))
    free = np.linalg.matrix_rank([scores(tilt) - scores(-tilt) for tilt in tilts], rtol=1e-6)
    claimed = model.n_parameters - (0 if "weights" in family.fixes else N_COMPONENTS - 1)
    require(
        claimed == free,
        f"`parameters` and `count_parameters` give {claimed} for {N_COMPONENTS} components, but "
        f"on these rows the update has {free} free numbers.",
    )


def save_and_load(trials: list[Trial]) -> None:
    trial = trials[0]
    model, objective = trial.model(trial.last), trial.last.objective
    fit = Fit(model, objective, objective, 0, True, np.arange(N_COMPONENTS), [])
    with TemporaryDirectory() as folder:
        write_tree(path := Path(folder, "model.h5"), {"model": fit_to_tree(fit)})
        loaded = fit_from_tree(read_tree(path)["model"]).model
    require(
        agree(loaded.log_density(trial.data.rows), model.log_density(trial.data.rows), 1e-12),
        "A saved model scores rows differently once loaded. Only options, parameters and "
        "what `survey` returns are saved.",
    )
