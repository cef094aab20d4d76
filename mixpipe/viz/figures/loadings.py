"""The factors of each component."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import numpy as np
from msgspec import Meta

from mixpipe.core.part import Part
from mixpipe.core.registry import register
from mixpipe.core.types import Array, Count
from mixpipe.inference.profiles import most_telling, profiles_of
from mixpipe.store.trace import Trace
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.key import Key
from mixpipe.viz.mosaic import Mosaic, picture_parameter
from mixpipe.viz.style import INK, caption, literal, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_COLUMNS, MOST_WRITTEN = 30, 24
_GAP = 0.4  # Between one component's factors and the next one's, in cells.


@register("visualisation", "loadings")
@dataclass
class Loadings(Visualisation):
    """Each column's correlation with each component's factors, or each factor as a picture."""

    columns: Annotated[list[str], Meta(min_length=1)] | None = None
    """By default, those of which the factors explain most."""
    components: Count = 12

    def suits(self, trace: Trace) -> bool:
        return bool(_factored(trace))

    def draw(self, trace: Trace) -> Outputs:
        parameters, factored = trace.model.parameters, _factored(trace)
        names = Key(trace.model).labels[: min(self.components, trace.model.n_components)]
        more = len(names) < trace.model.n_components
        title = (
            f"The factors of {f'the first {len(names)} components' if more else 'each component'}"
        )
        for name, part in factored.items():
            stem, loadings = name if len(factored) > 1 else "loadings", parameters[name]
            if picture_parameter(trace) and trace.sample.image_shape:
                yield (
                    stem,
                    _pictures(title, loadings[: len(names)], names, trace.sample.image_shape),
                )
                continue
            profiles = profiles_of([part], parameters)
            spreads = np.hstack([each.spreads for each in profiles])
            correlations = loadings[:, [each.position for each in profiles]] / spreads[:, :, None]
            if self.columns:
                shown = [*map(profiles.index, most_telling(profiles, 0, self.columns))]
            else:
                explained = parameters["weights"] @ (correlations**2).sum(axis=2)
                shown = sorted(np.argsort(-explained, kind="stable")[:MOST_COLUMNS].tolist())
            columns = [profiles[index].column for index in shown]
            note = "each column's correlation with each factor"
            if len(shown) < len(profiles):
                note += f"; {len(shown)} of {len(profiles):,} columns"
            yield stem, _table(title, note, correlations[: len(names), shown], names, columns)


def _factored(trace: Trace) -> dict[str, Part]:
    """By the names of their loadings."""
    return {name: part for part in trace.model.family.parts if (name := part.with_role("loadings"))}


def _table(title: str, note: str, values: Array, names: list[str], columns: list[str]) -> Figure:
    count, size, n_factors = values.shape
    width, lefts = count * n_factors, np.arange(count) * (n_factors + _GAP)
    inches = np.clip(3 + 0.45 * width, 6.5, 15), 2.2 + 0.25 * size
    figure, axes = new_figure(title, size=inches)
    caption(axes, note)
    for left, own in zip(lefts, values, strict=True):
        edges = left + np.arange(n_factors + 1), np.arange(size + 1) - 0.5
        mesh = axes.pcolormesh(*edges, own, cmap="RdBu_r", vmin=-1, vmax=1)
        for (line, factor), value in np.ndenumerate(own) if width <= MOST_WRITTEN else ():
            text, colour = f"{value:z.2f}", "white" if abs(value) > 0.6 else INK
            axes.text(
                left + factor + 0.5, line, text, size=8, color=colour, ha="center", va="center"
            )
    axes.set_xticks(lefts + n_factors / 2, names)
    axes.set_xlabel("component, with its strongest factor on the left", size=11)
    axes.set_yticks(range(size), [literal(column, 28) for column in columns], size=8.5)
    axes.set_ylim(size - 0.5, -0.5)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.colorbar(mesh, pad=0.02, ticks=[-1, 0, 1])
    return figure


def _pictures(title: str, loadings: Array, names: list[str], shape: tuple[int, int]) -> Figure:
    reach = float(np.abs(loadings).max()) or 1.0
    mosaic = Mosaic(title, (len(names), loadings.shape[2]), shape, (-reach, reach), margin=1.4)
    mosaic.image.set_cmap("RdBu_r")
    mosaic.figure.colorbar(mosaic.image, mosaic.axes.inset_axes((1.02, 0, 0.03, 0.96)))
    caption(mosaic.axes, "a line for each component, its strongest factor first")
    mosaic.fill(loadings.mT.reshape(-1, loadings.shape[1]))
    for line, name in enumerate(names):
        mosaic.write_beside(line, name)
    return mosaic.figure
