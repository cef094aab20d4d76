"""GIF encoding with one palette for all frames, each storing only the pixels that changed."""

from collections.abc import Iterable, Sequence
from io import BytesIO

import numpy as np

from mixpipe.core.types import Array

UNCHANGED = 0
"""The transparent palette entry."""
N_EXACT = 63


def encode_gif(
    pictures: Iterable[Array], previews: Sequence[Array], durations: Sequence[int]
) -> bytes:
    """A looping GIF of RGBA `pictures`, in the colours of `previews`; durations in milliseconds."""
    from PIL import Image

    palette = Palette(previews)
    frames, before = [], None
    for picture in pictures:
        codes = _pack(picture)
        changed = slice(None) if before is None else np.flatnonzero(codes != before)
        entries = np.full(len(codes), UNCHANGED, np.uint8)
        entries[changed] = palette.look_up(codes[changed])
        frame = Image.fromarray(entries.reshape(picture.shape[:2]))
        frame.putpalette(palette.colours.tobytes())
        frames.append(frame)
        before = codes
    content = BytesIO()
    frames[0].save(
        content,
        "GIF",
        save_all=True,
        append_images=frames[1:],
        duration=list(durations) if len(frames) > 1 else durations[0],
        loop=0,
        transparency=UNCHANGED,
        disposal=1,
        optimize=False,
    )
    return content.getvalue()


class Palette:
    """The commonest colours exactly, so that flat areas stay true, and a median cut of the rest."""

    def __init__(self, previews: Sequence[Array]) -> None:
        from PIL import Image

        codes = np.concatenate([_pack(preview)[::3] for preview in previews])
        distinct, counts = np.unique(codes, return_counts=True)
        seen = _unpack(distinct[np.argsort(-counts)])
        cut = Image.fromarray(seen[None, :: 1 + len(seen) // 4000]).quantize(255 - N_EXACT)
        rest = np.array(cut.getpalette(), np.uint8).reshape(-1, 3)[: 255 - N_EXACT]
        self.colours = np.concatenate([seen[:1], seen[:N_EXACT], rest])
        # Filled as colours turn up; the pages that are never touched cost nothing.
        self._entries = np.zeros(1 << 24, np.uint8)

    def look_up(self, codes: Array) -> Array:
        """The nearest opaque entry to each packed colour."""
        codes = codes & 0xFFFFFF
        entries = self._entries.take(codes)
        if not entries.all():
            new = np.unique(codes[entries == UNCHANGED])
            opaque = self.colours[1:].astype(np.float32)
            nearness = _unpack(new).astype(np.float32) @ opaque.T - (opaque**2).sum(axis=1) / 2
            self._entries[new] = 1 + nearness.argmax(axis=1)
            entries = self._entries.take(codes)
        return entries


def _pack(picture: Array) -> Array:
    return picture.view("<u4").ravel()


def _unpack(codes: Array) -> Array:
    return codes.astype("<u4").view(np.uint8).reshape(-1, 4)[:, :3]
