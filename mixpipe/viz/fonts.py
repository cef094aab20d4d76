"""Installed fonts for the characters that matplotlib's own font lacks.

matplotlib falls back only to the families that a text names, and does not look for them.
"""

from __future__ import annotations

from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def fit_fonts(figure: Figure) -> None:
    """Add installed fonts to each text whose own font lacks some of its characters."""
    from matplotlib.text import Text

    for text in figure.findobj(Text):
        if fallbacks := sorted(filter(None, set(map(_family_with, foreign(text.get_text()))))):
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *fallbacks])))
            text.set_fontweight("normal")  # Few have a bold, and matplotlib would complain.


def foreign(text: str) -> set[str]:
    """The characters that the default font lacks."""
    if text.isascii():
        return set()
    from matplotlib.font_manager import FontProperties, findfont

    known = _characters(findfont(FontProperties()))
    return {each for each in text if ord(each) not in known and not each.isascii()}


@cache
def _family_with(character: str) -> str | None:
    from matplotlib.font_manager import fontManager

    # The "Last Resort" font has a placeholder for every character.
    fonts = [
        font
        for font in fontManager.ttflist
        if font.style == "normal" and not font.name.replace(" ", "").startswith((".", "LastResort"))
    ]
    fonts.sort(key=lambda font: ("Sans" not in font.name, font.weight != 400, font.name))
    return next((font.name for font in fonts if ord(character) in _characters(font.fname)), None)


@cache
def _characters(path: str) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    with suppress(OSError, RuntimeError):  # The font list is a cache, and may be out of date.
        if (font := FT2Font(path)).scalable:
            return frozenset(font.get_charmap())
    return frozenset()


def draw_with_fonts(figure: Figure, renderer: Any) -> None:
    fit_fonts(figure)
    type(figure).draw(figure, renderer)
