"""Which lines of `posterior.csv` a figure shows, and a grid of axes for them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mixpipe.core.errors import unknown
from mixpipe.core.types import Array, Count
from mixpipe.inference.curves import regression_of
from mixpipe.inference.profiles import declarations, readable
from mixpipe.inference.table import MAX_R_HAT, derived
from mixpipe.mixing import Logit
from mixpipe.store.trace import Trace
from mixpipe.viz.base import Visualisation
from mixpipe.viz.key import Key
from mixpipe.viz.sampled import describe_draws, mixing_note
from mixpipe.viz.style import INK, MUTED, blank_figure, label, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Panel(NamedTuple):
    """One entry of a parameter, such as `means[k,0]`, across the components."""

    name: str
    entry: tuple[int, ...]
    components: Array
    table: dict[str, Array]
    """Their lines of `posterior.csv`."""

    @property
    def r_hat(self) -> float:
        return float(np.nan_to_num(self.table["r_hat"]).max())

    def draws(self, trace: Trace) -> Array:
        """Components x chains x draws."""
        assert trace.draws is not None
        source = (
            trace.draws if self.name in trace.draws else derived(trace.model.family, trace.draws)
        )
        index: Any = ..., *self.entry
        return np.moveaxis(source[self.name][index], 2, 0)[self.components]

    def title(self, trace: Trace) -> str:
        text = f"{self.name}[{','.join(['k', *map(str, self.entry)])}]"
        family, parameters = trace.model.family, trace.model.parameters
        others = derived(family, {name: values[None, None] for name, values in parameters.items()})
        parameters = parameters | {name: values[0, 0] for name, values in others.items()}
        for part in family.parts:
            if declared := declarations(part, family, parameters).get(self.name):
                along = zip(declared.axes, self.entry, strict=True)
                names = (part.family.columns[index] for axis, index in along if axis == "columns")
                text += "  " + ", ".join(dict.fromkeys(names))
        if (logit := family.term(Logit)) and self.name in logit.parameters:
            text += "  " + ["intercept", *logit.names][self.entry[0]]
        if self.name == "coefficients" and (regression := regression_of(family)):
            text += "  " + regression.terms[self.entry[0]]
        return literal(text, 44)

    def lanes(self, axes: "Axes", key: Key) -> None:
        """A lane for each component, the first at the top; or the noise's own."""
        lanes = range(-1, 0) if self.components[0] < 0 else range(key.n_components)
        ticks = lanes[:: -(-len(lanes) // 15)]
        axes.set_yticks(ticks, [key.labels[tick] for tick in ticks])
        axes.set_ylim(lanes[-1] + 0.6, lanes[0] - 0.6)
        axes.set_ylabel("component k", size=9)


@dataclass
class Panelled(Visualisation):
    """A figure with a panel for each of the most telling entries of the parameters."""

    parameters: list[str] | None = None
    """Names, such as `means` or `precisions`. By default the model's own."""
    panels: Count = 6

    def choose(self, trace: Trace) -> tuple[list[Panel], int]:
        """The panels to show, and how many there were to choose from."""
        panels = _distinct_panels(trace)
        known = dict.fromkeys([*trace.model.parameters, *(panel.name for panel in panels)])
        for name in set(self.parameters or ()) - known.keys():
            raise unknown("parameter", name, known)
        family, parameters = trace.model.family, trace.model.parameters
        own = (name for part in family.parts for name in readable(part, family, parameters))
        names = self.parameters or {"weights", *family.mixing_parameters, *own}
        panels = [panel for panel in panels if panel.name in names]
        worst = max((panel.r_hat for panel in panels), default=0)

        def merit(index: int) -> tuple[bool, bool, float]:
            panel = panels[index]
            apart = panel.table["mean"].std() / panel.table["sd"].mean()
            return (
                panel.r_hat == worst > MAX_R_HAT,
                panel.name in ("weights", "noise_weight"),
                apart,
            )

        best = sorted(range(len(panels)), key=merit, reverse=True)[: self.panels]
        return [panels[index] for index in sorted(best)], len(panels)

    def lay_out(
        self, trace: Trace, title: str, hint: str, n_columns: int, size: tuple[float, float]
    ) -> tuple["Figure", Sequence[tuple[Panel, "Axes"]]]:
        """A titled figure, with axes of about `size` inches for each chosen panel."""
        panels, count = self.choose(trace)
        if len(panels) == 4:
            n_columns = min(n_columns, 2)
        n_columns = max(1, min(n_columns, len(panels)))
        n_lines = -(-len(panels) // n_columns)
        height = 1.1 + size[1] * n_lines
        figure = blank_figure((max(8, size[0] * n_columns), height))
        source = f"from {describe_draws(trace)}{mixing_note(trace)}"
        if len(panels) < count:
            source += f"; {len(panels)} of {count:,} entries"
        # The blank lines keep room for the caption, which the layout does not see.
        figure.suptitle(f"{title}\n\n", x=0.015, ha="left", size=13, color=INK)
        note = f"{source}\n{hint if panels else 'nothing varies'}"
        figure.text(0.015, 1 - 0.38 / height, note, va="top", size=9.5, color=MUTED)
        placed = []
        for index, panel in enumerate(panels):
            axes = label(figure.add_subplot(n_lines, n_columns, index + 1))
            axes.set_title(panel.title(trace), loc="left", y=1, size=10, color=INK)
            axes.locator_params(nbins=4)
            axes.tick_params(labelsize=9)
            placed.append((panel, axes))
        return figure, placed


def _distinct_panels(trace: Trace) -> list[Panel]:
    """Without those that are constant, or repeat another, as half of a covariance matrix does."""
    table = trace.posterior
    assert table is not None
    groups = defaultdict(list)
    for line in np.flatnonzero(table["sd"] > 1e-10 * abs(table["mean"])):
        name, _, numbers = str(table["parameter"][line]).rpartition("[")
        component, *index = map(int, numbers.rstrip("]").split(","))
        if name != "noise_weight":
            groups[name, tuple(index)].append((component, line))
        elif not groups[name, ()]:  # Every component carries a copy.
            groups[name, ()].append((-1, line))
    panels: dict[tuple[str, bytes], Panel] = {}
    for (name, entry), members in groups.items():
        components, lines = np.array(members).T
        own = {column: values[lines] for column, values in table.items()}
        # In single precision, since symmetry holds only to rounding.
        fingerprint = np.append(np.log(own["sd"]), own["mean"] / own["sd"]).astype(np.float32)
        panels.setdefault((name, fingerprint.tobytes()), Panel(name, entry, components, own))
    return list(panels.values())
