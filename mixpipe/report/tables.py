"""A trace's selection, logits, intervals and least likely rows, in the user's terms."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from mixpipe.core.parameters import Covariance, Probability
from mixpipe.core.types import Array
from mixpipe.fitting.model import Model
from mixpipe.inference.profiles import Profile, cell_text, readable
from mixpipe.mixing import Logit
from mixpipe.report.wording import measured
from mixpipe.store.trace import Trace
from mixpipe.viz.candidates import Candidates
from mixpipe.viz.key import Key

MOST_CANDIDATES, MOST_INTERVALS = 10, 300
_FIT_COLUMNS = {
    "n_components": ("K", "d"),
    "n_parameters": ("parameters", ",d"),
    "log_likelihood": ("log-likelihood", ",.2f"),
    "aic": ("AIC", ",.1f"),
    "bic": ("BIC", ",.1f"),
    "sabic": ("SABIC", ",.1f"),
    "caic": ("CAIC", ",.1f"),
    "entropy": ("entropy", ".3f"),
    "smallest": ("smallest", ".1%"),
    "g2": ("G²", ",.1f"),
    "df": ("df", ",.9g"),
    "lrt_p": ("LRT p", ".3g"),
}


def selection(table: dict[str, Array]) -> dict[str, Any]:
    candidates = Candidates(table)
    behind = abs(candidates.values - candidates.values[0])
    lines = zip(
        candidates.sizes.tolist(),
        candidates.structures.tolist(),
        candidates.values.tolist(),
        behind.tolist(),
        candidates.set_aside.tolist(),
        candidates.rough.tolist(),
        strict=True,
    )
    shown = list(islice(lines, MOST_CANDIDATES))
    return {"candidates": candidates, "lines": shown, "fits": fit_table(table)}


def fit_table(table: dict[str, Array]) -> dict[str, list[str]]:
    """The converged fits of the chosen structure, by heading, if there is anything to compare."""
    if "converged" not in table:
        return {}
    is_alike = table["covariance"] == table["covariance"][table["chosen"]]
    rows = is_alike & table["converged"] & ~table["collapsed"]
    if rows.sum() < 2 and np.isnan(table["lrt_p"][rows]).all():
        return {}
    columns = {
        heading: ["" if value != value else format(value, form) for value in table[name][rows]]
        for name, (heading, form) in _FIT_COLUMNS.items()
    }
    starts = zip(table["n_best"][rows], table["n_starts"][rows], strict=True)
    columns["best starts"] = [f"{best} of {count}" if count else "" for best, count in starts]
    return {heading: cells for heading, cells in columns.items() if any(cells)}


def logits(model: Model) -> dict[str, list[float]]:
    """Each predictor's coefficient in each component; nothing for a model without covariates."""
    if not (logit := model.family.term(Logit)) or model.n_components < 2:
        return {}
    names = ["(intercept)", *logit.names.tolist()]
    return dict(zip(names, model.parameters["logits"].T.tolist(), strict=True))


def intervals(table: dict[str, Array], model: Model, shown: list[Profile]) -> list[list[str]]:
    """A quantity, a component, its mean and its 95% interval: the mixing's, then these columns'."""
    indices = {name: index for index, name in enumerate(table["parameter"].tolist())}
    known = (each for each in _quantities(model, shown) if each[0] in indices)
    lines = []
    for name, component, quantity, is_probability in islice(known, MOST_INTERVALS):
        *values, spread = (
            float(table[key][indices[name]]) for key in ("mean", "q2.5", "q97.5", "sd")
        )
        texts = [f"{each:.1%}" if is_probability else measured(each, spread) for each in values]
        lines.append([quantity, component, *texts])
    return lines


def _quantities(model: Model, shown: list[Profile]) -> Iterator[tuple[str, str, str, bool]]:
    """Each number's name in `posterior.csv`, its component, its name for a reader, and whether
    it is a probability.
    """
    components = Key(model).names[: model.n_components]

    def each(name: str, entry: str, *about: Any, first: int = 0) -> Iterator[Any]:
        for k in range(first, len(components)):
            yield f"{name}[{k}{entry}]", components[k], *about

    yield from each("weights", "", "share of rows", True)
    yield "noise_weight[0]", "noise", "share of rows", True
    for index, predictor in enumerate(logits(model)):
        yield from each("logits", f",{index}", f"{predictor}: logit", False, first=1)
    for part in model.family.parts:
        for name, declared in readable(part, model.family, model.parameters).items():
            if isinstance(declared.constraint, Covariance):
                continue
            word = declared.role or name.removeprefix(part.prefix).replace("_", " ")
            percent = isinstance(declared.constraint, Probability)
            if not declared.axes:
                yield from each(name, "", word, percent)
            for profile in (profile for profile in shown if profile.part is part):
                entry, quantity = f",{profile.position}", f"{profile.column}: {word}"
                if declared.axes == ("columns",):
                    yield from each(name, entry, quantity, percent)
                elif declared.axes == ("columns", "levels"):
                    for code, level in enumerate(profile.levels):
                        yield from each(name, f"{entry},{code}", f"{quantity} of {level}", percent)


def unlikely_rows(table: dict[str, Array], trace: Trace, shown: list[Profile]) -> list[list[Any]]:
    """Each row's number, component and log-density, and its cells in these columns."""

    def text(profile: Profile, value: float) -> str | None:
        if value != value:
            return None
        levels = trace.sample.levels.get(profile.column)
        return levels[int(value)] if levels else cell_text(value)

    cells = table["cells"][:, [profile.index for profile in shown]]
    facts = (table[key].tolist() for key in ("row", "component", "log_density"))
    return [
        [*known, list(map(text, shown, row))]
        for *known, row in zip(*facts, cells.tolist(), strict=True)
    ]
