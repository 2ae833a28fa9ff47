"""Finds installed fonts for the letters that Matplotlib's own lacks, such as Chinese ones."""

from __future__ import annotations

import warnings
from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text


def give_fonts(artist: Artist) -> None:
    texts = artist.findobj(Text)
    letters = {letter for text in texts for letter in text.get_text() if not letter.isascii()}
    own = font_manager.findfont(font_manager.FontProperties())
    if missing := _lacking(font_manager.get_font(own), frozenset(letters)):
        families = _families(missing)
        for text in texts:
            text.set_fontfamily([*text.get_fontfamily(), *families])


def _lacking(font: FT2Font, letters: frozenset[str]) -> frozenset[str]:
    return letters - set(map(chr, font.get_charmap())) if letters else letters


@cache
def _families(missing: frozenset[str]) -> list[str]:
    """Matplotlib's list of fonts is made once, and so may lack one that was installed for this very purpose."""
    families = []
    for path in sorted(font_manager.findSystemFonts(), key=lambda path: ("regular" not in path.lower(), path)):
        with suppress(OSError, RuntimeError):  # a font that FreeType cannot read
            font = FT2Font(path)
            if font.scalable and "lastresort" not in path.lower() and (left := _lacking(font, missing)) < missing:
                font_manager.fontManager.addfont(path)
                families.append(font.family_name)
                missing = left
        if not missing:
            return families
    example = "".join(sorted(missing)[:5])
    advice = "install a Noto font for that script, such as Noto Sans CJK (`fonts-noto-cjk` on Debian and Ubuntu)"
    warnings.warn(f"no installed font has `{example}`, so the plot shows boxes; {advice}", stacklevel=2)
    return families
