"""Users' names as plain text in a figure."""

import textwrap
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.text import Text


def label(name: Any, width: int = 24, lines: int = 1) -> str:
    """A name that fits so many lines, with dollar signs that do not start mathematics."""
    text = " ".join("".join(c if c >= " " else " " for c in str(name)).split())
    if len(text) > (room := width * lines):  # names often differ only at the end
        text = f"{text[: room * 2 // 3 - 1]}…{text[-(room // 3) :]}"
    wrapped = textwrap.wrap(text, width)
    if len(wrapped) > lines:
        wrapped = [text[first : first + width] for first in range(0, len(text), width)]
    text = "\n".join(wrapped)
    return text.replace("$", r"\$") if rcParams["text.parse_math"] else text


def legend(owner: Any, handles: Sequence[Any], labels: Sequence[str], **options: Any) -> None:
    """Matplotlib would drop a label that begins with an underscore, so they go in afterwards."""
    made = owner.legend(handles, ["-"] * len(labels), frameon=False, fontsize="small", **options)
    for text, words in zip(made.get_texts(), labels, strict=True):
        text.set_text(words)


def find_fonts(owner: Any) -> None:
    """Let the texts of a figure or axes fall back on installed fonts for letters they lack."""
    for text in owner.findobj(Text):
        text.set_usetex(False)  # TeX would read names as commands
        if not text.get_text().isascii():
            own = _letters(font_manager.findfont(text.get_fontproperties()))
            others = {_font_with(c) for c in text.get_text() if c > "~" and ord(c) not in own}
            text.set_fontfamily([*text.get_fontfamily(), *sorted(filter(None, others))])


def note(ax: Axes, text: str) -> None:
    """Small print above the right corner."""
    ax.set_title(text, loc="right", fontsize="small", alpha=0.75)


@cache
def _letters(path: str) -> frozenset[int]:
    return frozenset(font_manager.get_font(path).get_charmap())


@cache
def _font_with(letter: str) -> str | None:
    """Upright and of normal weight, if there is a choice. The Last Resort font has only boxes."""
    fonts = [font for font in font_manager.fontManager.ttflist if "Last" not in font.name]
    for font in sorted(fonts, key=lambda f: (f.style != "normal", f.weight != 400, f.name)):
        with suppress(OSError, RuntimeError):  # the list of fonts may be out of date
            if font_manager.get_font(font.fname).get_char_index(ord(letter)):
                return font.name
    return None
