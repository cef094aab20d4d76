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

    # Two entries are kept free: for white, and for the pixels that do not change.
    previewed = Image.fromarray(np.vstack(previews)).convert("RGB")
    palette = previewed.quantize(254, Image.Quantize.MAXCOVERAGE)
    # Pillow matches colours by six bits, so a near-white would take over the background.
    colours = np.reshape(palette.getpalette() or [], (-1, 3))
    palette.putpalette([255, 255, 255, *colours[colours.min(axis=1) < 248].ravel().tolist()])
    first, *rest = (
        Image.fromarray(picture).convert("RGB").quantize(palette=palette, dither=Image.Dither.NONE)
        for picture in pictures
    )
    content, duration = BytesIO(), list(durations) if rest else durations[0]
    first.save(content, "GIF", save_all=True, append_images=rest, duration=duration, loop=0)
    return content.getvalue()
