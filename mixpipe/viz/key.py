"""The names, colours and line styles that stand for a model's components."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from mixpipe.fitting.model import Model
from mixpipe.viz.style import DASHES, N_COLOURS, colours, dashes, literal

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.figure import Figure

NOISE = "c4c4c4"


class Key:
    """An entry for each component, then for those that emptied, and last for any noise.

    That is the order of the responsibilities, and so component -1 finds the noise's entry.
    """

    def __init__(self, model: Model, n_emptied: int = 0) -> None:
        self.n_components = count = model.n_components + n_emptied
        classes = np.empty(0) if model.classes is None else model.classes[model.family.owners]
        self.names = [
            *(f"{k}: {name}" for k, name in enumerate(classes)),
            *map(str, range(len(classes), model.n_components)),
            *(f"{k} (emptied)" for k in range(model.n_components, count)),
        ]
        self.colours, self.dashes = colours(count), dashes(count)
        if model.noise_weight is not None:
            self.names.append("noise")
            self.colours = np.vstack([self.colours, np.array([*bytes.fromhex(NOISE)]) / 255])
            self.dashes.append("solid")

        self.is_plain = model.classes is None and model.noise_weight is None
        """Whether the components' numbers say all."""

    @property
    def labels(self) -> list[str]:
        """The names, as a figure can show them."""
        return [literal(name, 24) for name in self.names]

    def legend(
        self, figure: Figure, filled: bool = False, first: Mapping[str, Artist] | None = None
    ) -> None:
        """To the right of the axes; left out when there are too many entries to read."""
        from matplotlib.lines import Line2D

        if self.n_components > N_COLOURS * (1 if filled else len(DASHES)):
            return
        handles = [
            Line2D([], [], color=colour, linestyle=dash, linewidth=6 if filled else 2)
            for colour, dash in zip(self.colours, self.dashes, strict=True)
        ]
        first = first or {}
        figure.legend(
            [*first.values(), *handles],
            [*first, *self.labels],
            title="component",
            loc="outside right center",
            frameon=False,
            fontsize=9,
            ncols=1 + (len(handles) - 1) // 16,
        )
