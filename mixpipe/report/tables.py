"""A trace's selection, intervals and least likely rows, in the user's terms."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from mixpipe.core.types import Array
from mixpipe.families import Categorical
from mixpipe.fitting.model import Model
from mixpipe.report.wording import cell, measured
from mixpipe.store.trace import Trace
from mixpipe.viz.candidates import Candidates

MOST_CANDIDATES, MOST_INTERVALS = 10, 300
_SINGULAR = {"means": "mean", "rates": "rate", "probabilities": "chance"}
_SPREADS = ("covariances", "precisions")


def selection(table: dict[str, Array]) -> dict[str, Any]:
    candidates = Candidates(table)
    behind = abs(candidates.values - candidates.values[0])
    lines = zip(
        candidates.sizes.tolist(),
        candidates.structures.tolist(),
        candidates.values.tolist(),
        behind.tolist(),
        candidates.set_aside.tolist(),
        strict=True,
    )
    return {"candidates": candidates, "lines": list(islice(lines, MOST_CANDIDATES))}


def intervals(table: dict[str, Array], model: Model, columns: list[str]) -> list[list[str]]:
    """A quantity, a component, its mean and its 95% interval: the weights, then these columns'."""
    places = {name: place for place, name in enumerate(table["parameter"].tolist())}
    known = (each for each in _quantities(model, columns) if each[0] in places)
    lines = []
    for name, component, quantity in islice(known, MOST_INTERVALS):
        mean, low, high, spread = (
            float(table[key][places[name]]) for key in ("mean", "q2.5", "q97.5", "sd")
        )
        share = name.partition("[")[0].endswith(("weights", "probabilities"))
        texts = [f"{each:.1%}" if share else measured(each, spread) for each in (mean, low, high)]
        lines.append([quantity, str(component), *texts])
    return lines


def _quantities(model: Model, columns: list[str]) -> Iterator[tuple[str, int, str]]:
    """Each number's name in `posterior.csv`, its component, and its name for a reader."""
    named = [("weights", "", "share of rows")]
    for part in model.family.parts:
        family = part.family
        categories = family.categories if isinstance(family, Categorical) else {}
        shown = [(place, name) for place, name in enumerate(family.columns) if name in columns]
        for key, values in part.own(model.parameters).items():
            if key in ("weights", *_SPREADS):
                continue
            name, word = part.prefix + key, _SINGULAR.get(key, key.replace("_", " "))
            if values.ndim == 1:
                named.append((name, "", word))
            elif categories:
                named += [
                    (name, f",{place},{code}", f"{column}: {word} of {cell(level)}")
                    for place, column in shown
                    for code, level in enumerate(categories[column])
                ]
            elif values.shape[1:] == (len(family.columns),):
                named += [(name, f",{place}", f"{column}: {word}") for place, column in shown]
    for name, index, quantity in named:
        for component in range(model.n_components):
            yield f"{name}[{component}{index}]", component, quantity


def unlikely_rows(table: dict[str, Array], trace: Trace, columns: list[str]) -> list[list[Any]]:
    """Each row's number, component and log-density, and its cells in these columns."""

    def text(column: str, value: float) -> str | None:
        if value != value:
            return None
        levels = trace.sample.levels.get(column)
        return levels[int(value)] if levels else cell(value)

    cells = table["cells"][:, [trace.sample.columns.index(column) for column in columns]]
    facts = (table[key].tolist() for key in ("row", "component", "log_density"))
    return [
        [*known, list(map(text, columns, row))]
        for *known, row in zip(*facts, cells.tolist(), strict=True)
    ]
