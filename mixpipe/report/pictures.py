"""The files in `figures/`, as data that a page can hold."""

from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

BUDGET = 3_500_000
"""Bytes of pictures in one page, which grow by a third as text."""
CAPTIONS = {
    "curves": "Each component's regression, over the rows that it holds.",
    "clusters": "Rows, coloured by the components they belong to.",
    "histogram": "The data, under the components and their sum.",
    "components": "Each component as a picture.",
    "loadings": "The factors along which each component's rows vary.",
    "profiles": "Each component's probability of each answer.",
    "counts": "Each column of counts, under the components and their sum.",
    "density": "Where the model expects rows to lie.",
    "pairs": "The columns, two at a time.",
    "truth": "The density that made the rows, beside the fitted one.",
    "intervals": "How sure each number is.",
    "marginals": "The values that each number may plausibly have.",
    "chains": "The sampler's chains, which should look alike and not drift.",
    "confusion": "The known classes against the components.",
    "exemplars": "Each component's most and least typical pictures.",
    "images": "Some of the pictures that were fitted.",
    "selection": "The models that were compared.",
    "objective": "How the fit improved.",
    "weights": "Each component's weight, as the fit went on.",
    "responsibilities": "How single rows changed component.",
}
"""In the order shown. Figures that are not named here follow."""
_EXTENSION, _IMAGE = 0x21, 0x2C


@dataclass
class Gallery:
    stills: dict[str, str] = field(default_factory=dict)
    films: dict[str, list[str]] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)


def gather(written: list[Path]) -> Gallery:
    """The figures among these, as far as the budget goes; stills have the first claim."""
    gallery, room = Gallery(), BUDGET
    ranks = {name: rank for rank, name in enumerate(CAPTIONS)}
    for suffix in (".png", ".gif"):
        files = [file for file in written if file.suffix == suffix]
        for file in sorted(files, key=lambda file: ranks.get(file.stem, len(ranks))):
            content = file.read_bytes()
            frames = list(layers(content)) if file.suffix == ".gif" else [content]
            size = sum(map(len, frames))
            if not 0 < size <= room:
                gallery.left_out.append(file.name)
                continue
            room -= size
            if file.suffix == ".gif":
                gallery.films[file.stem] = [data_address(frame, "gif") for frame in frames]
            else:
                gallery.stills[file.stem] = data_address(content, "png")
    return gallery


def data_address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"


def layers(gif: bytes) -> Iterator[bytes]:
    """Each whole frame as a GIF of its own, to be painted over those before it.

    A frame holds only the pixels that changed. Cutting the file between blocks keeps that saving,
    and costs a hundredth of decoding and encoding again.
    """
    if not gif.startswith(b"GIF8") or len(gif) < 13:
        return
    start = position = 13 + _palette_size(gif[10])
    header = gif[:position]
    while position + 10 < len(gif) and (kind := gif[position]) in (_EXTENSION, _IMAGE):
        position += 11 + _palette_size(gif[position + 9]) if kind == _IMAGE else 2
        while position < len(gif) and gif[position]:
            position += 1 + gif[position]
        position += 1
        if kind == _IMAGE and position <= len(gif):
            yield header + gif[start:position] + b";"
            start = position


def _palette_size(flags: int) -> int:
    return 3 << (1 + (flags & 7)) if flags & 0x80 else 0
