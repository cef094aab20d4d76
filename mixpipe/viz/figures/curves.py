"""Each component's regression curve, over the rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import numpy as np
from msgspec import Meta

from mixpipe.core.conditional import ConditionalFamily
from mixpipe.core.errors import unknown
from mixpipe.core.registry import register
from mixpipe.core.types import Array
from mixpipe.inference.curves import regression_of
from mixpipe.inference.profiles import cell_text
from mixpipe.store.trace import Trace
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.key import Key
from mixpipe.viz.style import blank_figure, label, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

N_CHOSEN, PER_LINE = 6, 3
_POINTS, _AVERAGED, _MOST_TICKS = 80, 200, 12
_GOLDEN = 0.6180339887  # Its multiples spread rows evenly, and follow nothing in the data.


@register("visualisation", "curves")
@dataclass
class Curves(Visualisation):
    """Each component's expected response along each predictor, with the rows that it holds."""

    columns: Annotated[list[str], Meta(min_length=1)] | None = None
    """By default, the formula's first six predictors."""

    def suits(self, trace: Trace) -> bool:
        regression = regression_of(trace.model.family)
        return bool(regression and regression.predictors)

    def draw(self, trace: Trace) -> Outputs:
        model, key = trace.model, Key(trace.model)
        regression = regression_of(model.family)
        assert regression
        chosen = self.columns or regression.predictors[:N_CHOSEN]
        for name in set(chosen) - set(regression.predictors):
            raise unknown("predictor", name, regression.predictors)
        rows = model.family.parts[0].cells(trace.sample.dense()).astype(float)
        complete = np.isfinite(rows).all(axis=1)
        rows, labels = rows[complete], model.labels(trace.rows_as_fitted())[complete]
        n_lines = -(-len(chosen) // PER_LINE)
        width = -(-len(chosen) // n_lines)
        figure = blank_figure((max(7, 1.2 + 3.3 * width), max(4.4, 0.8 + 2.8 * n_lines)))
        averaged = ", averaged over the other predictors" * (len(regression.predictors) > 1)
        figure.suptitle(f"Each component's curve{averaged}", size=13)
        for index, name in enumerate(chosen):
            axes = figure.add_subplot(n_lines, width, index + 1)
            response = "" if index % width else literal(regression.response_name, 30)
            label(axes, literal(name, 30), response)
            _Panel(regression, rows, name).draw(axes, trace, key, labels)
        key.legend(figure)
        yield "curves", figure


@dataclass
class _Panel:
    regression: ConditionalFamily
    rows: Array
    name: str

    def draw(self, axes: Axes, trace: Trace, key: Key, labels: Array) -> None:
        regression, parameters = self.regression, trace.model.parameters
        index = regression.columns.index(self.name)
        along, responses = self.rows[:, index], regression.observed_response(self.rows)
        grid = np.linspace(along.min(), along.max(), _POINTS)
        places = grid
        if is_factor := self.name in regression.factors:
            grid, along = np.unique(along, return_inverse=True)
            places = np.arange(len(grid))
            along = along + 0.3 * (np.arange(len(along)) * _GOLDEN % 1 - 0.5)
            words = regression.levels.get(self.name)
            names = [literal(words[int(each)] if words else cell_text(each), 12) for each in grid]
            step = -(-len(grid) // _MOST_TICKS)
            axes.set_xticks(places[::step], names[::step], rotation=45 * (len(grid) > 4))
        axes.scatter(along, responses, 12, key.colours[labels], alpha=0.5, linewidths=0)
        axes.set_ylim(axes.get_ylim())  # A curve may run far from the rows, where it has none.

        others = self.rows[:: -(-len(self.rows) // _AVERAGED)].copy()
        curves = np.empty((len(grid), trace.model.n_components))
        for means, value in zip(curves, grid, strict=True):
            others[:, index] = value
            means[:] = regression.expected_response(parameters, others).mean(axis=1)
        marker = "o" if is_factor else ""
        for curve, colour, dash in zip(curves.T, key.colours, key.dashes, strict=False):
            axes.plot(places, curve, color=colour, linestyle=dash, linewidth=2, marker=marker)
