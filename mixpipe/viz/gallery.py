"""A run's figures as objects, for a notebook."""

from base64 import b64encode
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Self

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.core.registry import available, create
from mixpipe.store.trace import Trace
from mixpipe.viz.animation import Animation
from mixpipe.viz.base import Drawing
from mixpipe.viz.output import encode, write


class Gallery(dict[str, Drawing]):
    """Matplotlib figures and animations, by the names that their files would have."""

    @classmethod
    def of(cls, trace: Trace, names: Sequence[str]) -> Self:
        gallery = cls()
        for choice in names or available("visualisation"):
            plugin = create("visualisation", choice)
            if plugin.suits(trace):
                for name, drawing in plugin.draw(trace):
                    if not isinstance(drawing, np.ndarray):
                        suffix = "gif" if isinstance(drawing, Animation) else "png"
                        gallery[f"{name}.{suffix}"] = drawing
            elif names:
                raise MixpipeError(f"The visualisation {choice!r} does not suit this model.")
        return gallery

    def save(self, folder: str | Path) -> list[Path]:
        return [write(Path(folder, name), encode(drawing)[1]) for name, drawing in self.items()]

    def _repr_html_(self) -> str:
        pictures = ((name, *encode(drawing)) for name, drawing in self.items())
        return "".join(
            f'<img alt="{escape(name)}" style="max-width:min(100%,32em)" '
            f'src="data:image/{suffix};base64,{b64encode(content).decode()}">'
            for name, suffix, content in pictures
        )
