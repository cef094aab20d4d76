"""The intervals of `posterior.csv`."""

from dataclasses import dataclass

from mixpipe.core.registry import register
from mixpipe.store.trace import Trace
from mixpipe.viz.base import Outputs
from mixpipe.viz.key import Key
from mixpipe.viz.panels import Panelled
from mixpipe.viz.style import FAINT, INK


@register("visualisation", "intervals")
@dataclass
class Intervals(Panelled):
    """Each parameter's median, with its 50% and 95% intervals."""

    def suits(self, trace: Trace) -> bool:
        return trace.posterior is not None

    def draw(self, trace: Trace) -> Outputs:
        count, key = trace.model.n_components, Key(trace.model)
        hint = "dot: the median; thick line: 50%; thin line: 95%"
        size = 3.5, min(1.1 + 0.17 * count, 6)
        figure, placed = self.lay_out(trace, "Intervals", hint, 3, size)
        for panel, axes in placed:
            table, lines = panel.table, panel.components
            tints = key.colours[lines].tolist()
            axes.hlines(lines, table["q2.5"], table["q97.5"], tints, linewidth=1.5)
            axes.hlines(lines, table["q25"], table["q75"], tints, linewidth=5)
            axes.plot(table["q50"], lines, "o", color="white", mec=INK, mew=0.7, ms=3.5)
            panel.lanes(axes, key)
            axes.grid(axis="x", color=FAINT)
            axes.set_axisbelow(True)
        yield "intervals", figure
