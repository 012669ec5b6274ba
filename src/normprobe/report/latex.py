"""A view as LaTeX, for the packages `array`, `booktabs` and `longtable`.

Nothing is shrunk. Headings and cells wrap, and a view that is still too wide is cut into panels, one under another.
"""

import re
import unicodedata
from collections.abc import Sequence
from math import ceil
from typing import Any

import pandas as pd

# In points at \footnotesize, for the article class at 10pt, whose page is narrower than most.
PAGE_WIDTH, GAP = 340, 8
HEADINGS = 130  # for the row headings together, unless single words need more
NARROWEST, WIDEST = 48, 90  # for a column under a long heading, and for one of long cells

_ESCAPES = {char: "\\" + char for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "\n": " ",
    "\r": " ",
    "−": "$-$",
}
_GREEK = {char: unicodedata.name(char).split()[-1].lower() for char in "αβγδεζηθικμνξπρστυφχψω"} | {"λ": "lambda"}
_ESCAPES |= {char: f"$\\{name}$" for char, name in _GREEK.items()}


def latex_text(text: str) -> str:
    """Text that stays text. A hyphen that starts a number becomes a minus sign."""
    return re.sub(r"(?<![^ \[(])-(?=\d)", "−", text).translate(str.maketrans(_ESCAPES))


def _width(text: str) -> int:
    """A little more than Computer Modern needs."""
    return ceil(sum(7 if c.isupper() or c in "mw+-%&" else 2.6 if c in " .,:;[]()il" else 4.35 for c in text))


def _fitted(texts: Sequence[str], most: int) -> int:
    """The width of a column: that of its widest text, up to `most`, and at least that of its longest word."""
    words = (word for text in texts for word in text.split())
    return max(min(most, max(map(_width, texts), default=0)), *map(_width, words), 1)


def _panels(widths: Sequence[int], room: int) -> list[list[int]]:
    """The places of the columns in each panel: as many as fit."""
    panels: list[list[int]] = [[]]
    for at, width in enumerate(widths):
        if panels[-1] and sum(widths[other] + GAP for other in panels[-1]) + width + GAP > room:
            panels.append([])
        panels[-1].append(at)
    return panels


def to_latex(view: pd.DataFrame, caption: str, name: str = "summary") -> str:
    """Its label is `tab:` and the name. A row is left out of a panel in which it has no cell."""
    rows, cells = view.index.to_frame(index=False).astype(str), view.astype(str).reset_index(drop=True)
    titles = [" / ".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in view.columns]
    corner = [str(level or "") for level in view.index.names]
    stubs = [_fitted([title, *rows.iloc[:, at]], HEADINGS // len(corner)) for at, title in enumerate(corner)]
    parts = [[part for cell in column for part in re.split(r" (?=\()", cell)] for column in cells.T.to_numpy()]
    widths = [max(_fitted([title], NARROWEST), _fitted(own, WIDEST)) for title, own in zip(titles, parts, strict=True)]
    named: dict[str, Any] = {"caption": latex_text(caption), "label": "tab:" + re.sub(r"[^\w-]", "-", name)}
    tables: list[str] = []
    for places in _panels(widths, PAGE_WIDTH - sum(stubs) - GAP * (len(stubs) - 1)):
        shown = cells.iloc[:, places][(cells.iloc[:, places] != "").any(axis=1)]
        headings = rows.loc[shown.index]
        panel = pd.concat([headings.mask((headings == headings.shift()).cummin(axis=1), ""), shown], axis=1)
        shapes = [("raggedright", width) for width in stubs] + [("raggedleft", widths[at]) for at in places]
        formats = "".join(rf">{{\{side}\arraybackslash}}p{{{width}pt}}" for side, width in shapes)
        styler = panel.set_axis(range(len(shapes)), axis=1).style.format(latex_text).hide(axis="index")
        styler.format_index([*map(latex_text, corner), *(latex_text(titles[at]) for at in places)].__getitem__, axis=1)
        options = {"environment": "longtable", "hrules": True, "column_format": f"@{{}}{formats}@{{}}"}
        tables.append(styler.to_latex(**options, **({} if tables else named)))
    body = "\\addtocounter{table}{-1}\n".join(tables)  # the panels share one number
    size = rf"\footnotesize\setlength{{\tabcolsep}}{{{GAP // 2}pt}}\setlength{{\LTcapwidth}}{{\linewidth}}"
    return f"{{{size}\n{body}}}\n"
