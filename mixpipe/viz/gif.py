"""GIF encoding with one palette for all frames."""

from collections.abc import Iterable, Sequence
from io import BytesIO

import numpy as np

from mixpipe.core.types import Array


def encode_gif(
    pictures: Iterable[Array], previews: Sequence[Array], durations: Sequence[int]
) -> bytes:
    """A looping GIF of RGBA `pictures`, in the colours of `previews`; durations in milliseconds."""
    from PIL import Image

    # Median cut would tint the white. The 256th entry is left for the pixels that do not change.
    previewed = Image.fromarray(np.vstack(previews)).convert("RGB")
    palette = previewed.quantize(255, Image.Quantize.MAXCOVERAGE)
    first, *rest = (
        Image.fromarray(picture).convert("RGB").quantize(palette=palette, dither=Image.Dither.NONE)
        for picture in pictures
    )
    content, duration = BytesIO(), list(durations) if rest else durations[0]
    first.save(content, "GIF", save_all=True, append_images=rest, duration=duration, loop=0)
    return content.getvalue()
