"""A view as LaTeX that needs only booktabs, and is read at page size.

Nothing is shrunk. If a wide view fits with each interval under its value, it is set that way. Otherwise it is cut into
panels that stand one under another. A long one goes on in further floats. The first has the caption and the label.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby
from math import ceil
from operator import itemgetter
from typing import NamedTuple

import pandas as pd

# In points at \footnotesize, for the article class at 10pt, whose page is narrower than most.
PAGE_WIDTH, PAGE_LINES, GAP = 340, 54, 8
NARROWEST_STUB, WIDEST_STUB = 70, 130  # the column of row headings, which wrap
Path = tuple[str, ...]  # the headings of a row or column, outermost first
Cell = tuple[str, ...]  # its lines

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


def _longest_word(text: str) -> int:
    return max(map(_width, text.split()), default=0)


def _lines(text: str, width: float) -> int:
    return 1 if _width(text) <= width else ceil(1.2 * _width(text) / width)


def _wrapped(text: str, width: float, shape: str) -> str:
    """`shape` is `t` for a row's heading, or `b` for a column's."""
    if _width(text) <= width:
        return latex_text(text)
    alignment = r"\raggedright" if shape == "t" else r"\centering"
    return rf"\parbox[{shape}]{{{width:.0f}pt}}{{{alignment}\strut {latex_text(text)}\strut}}"


def _paths(index: pd.Index) -> list[Path]:
    return [tuple(map(str, key if isinstance(key, tuple) else (key,))) for key in index]


def _stacked(cell: str) -> Cell:
    """`64.9 [56.8, 73.1] (paper 66.09)` as three lines. A line of its own needs no round brackets."""
    return tuple(re.sub(r"^\((.*)\)$", r"\1", line) for line in re.split(r" (?=[\[(])", cell))


def _cell_text(cell: Cell) -> str:
    text = r"\\".join(map(latex_text, cell))
    return text if len(cell) == 1 else rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{text}\end{{tabular}}"


class Column(NamedTuple):
    path: Path
    cells: list[Cell]
    width: int


def _columns(view: pd.DataFrame, stack: bool) -> list[Column]:
    columns = []
    for path, texts in zip(_paths(view.columns), view.astype(str).T.to_numpy().tolist(), strict=True):
        cells = [_stacked(text) if stack else (text,) for text in texts]
        heading = max(*map(_longest_word, path), min(_width(path[-1]), 0 if stack else 48))
        columns.append(Column(path, cells, max([heading, *(_width(line) for cell in cells for line in cell)])))
    return columns


def _span(columns: Sequence[Column]) -> int:
    return sum(column.width + GAP for column in columns)


class Block(NamedTuple):
    """Some LaTeX, and how many lines tall it is."""

    text: str
    lines: float


def _panels(columns: Sequence[Column], room: int) -> list[list[Column]]:
    """As many columns as fit, keeping those under one outer heading together where a panel can hold them."""
    panels: list[list[Column]] = [[]]

    def fits(some: Sequence[Column]) -> bool:
        return _span(some) <= room

    for _, members in groupby(columns, lambda column: column.path[0]):
        group = list(members)
        for part in [group] if fits(group) else [[column] for column in group]:
            if panels[-1] and not fits(panels[-1] + (group if part[0] is group[0] else part)):
                panels.append([])
            panels[-1] += part
    return panels


def _header(panel: Sequence[Column], corner: str, stub: int) -> Block:
    rows, lines, depth = [], 1, len(panel[0].path)
    for level in range(1, depth + 1):
        cells, rules, tallest, at = [_wrapped(corner, stub, "t") if level == depth else ""], "", 1, 2
        for path, members in groupby([(column.path[:level], column.width + GAP) for column in panel], itemgetter(0)):
            widths = [width for _, width in members]
            cells.append(rf"\multicolumn{{{len(widths)}}}{{c}}{{{_wrapped(path[-1], sum(widths) - GAP, 'b')}}}")
            rules += rf"\cmidrule(lr){{{at}-{at + len(widths) - 1}}}"
            tallest, at = max(tallest, _lines(path[-1], sum(widths) - GAP)), at + len(widths)
        rows += [" & ".join(cells) + r" \\", r"\midrule" if level == depth else rules]
        lines += tallest + 1
    return Block("\n".join([rf"\begin{{tabular}}{{@{{}}l{'r' * len(panel)}@{{}}}}", r"\toprule", *rows]), lines)


def _tabulars(panel: Sequence[Column], rows: Sequence[Path], corner: str, stub: int, most: int) -> Iterator[Block]:
    """A panel, in pieces of at most `most` lines. Rows that it has no cell in are left out."""
    header, end = _header(panel, corner, stub), "\n" + r"\bottomrule" + "\n" + r"\end{tabular}"
    (text, lines), group = header, tuple[str, ...]()
    apart = 0.25 * any(len(cell) > 1 for column in panel for cell in column.cells)  # lines between stacked rows
    for path, *cells in zip(rows, *(column.cells for column in panel), strict=True):
        if not any(map(any, cells)):
            continue
        height = max(_lines(path[-1], stub), *map(len, cells)) + apart
        if lines + height + 2 * (path[:-1] != group) > most and lines > header.lines:
            yield Block(text + end, lines)
            (text, lines), group = header, ()
        if path[:-1] != group:
            title, width = ", ".join(filter(None, group := path[:-1])), stub + _span(panel)
            text += "\n" + r"\addlinespace" * (lines > header.lines)
            text += rf"\multicolumn{{{len(panel) + 1}}}{{@{{}}l}}{{\itshape {_wrapped(title, width, 't')}}} \\"
            lines += _lines(title, width) + (lines > header.lines)
        text += "\n" + " & ".join([_wrapped(path[-1], stub, "t"), *map(_cell_text, cells)]) + r" \\"
        text += r" \addlinespace[2pt]" * bool(apart)
        lines += height
    yield Block(text + end, lines)


def _layout(view: pd.DataFrame, stubs: Sequence[str]) -> list[tuple[list[Column], int]]:
    """Each panel, with the width of its row headings.

    Cells are stacked only where that saves cutting the view, and row headings narrowed only where that saves a panel.
    """
    longest = max(map(_longest_word, stubs))
    stub = max(min(WIDEST_STUB, max(map(_width, stubs))), longest)
    narrow = max(min(stub, NARROWEST_STUB), longest)
    flat, stacked = _columns(view, stack=False), _columns(view, stack=True)
    if stub + _span(flat) > PAGE_WIDTH >= narrow + _span(stacked):
        panels = [stacked]
    else:
        panels = min((_panels(flat, PAGE_WIDTH - width) for width in (stub, narrow)), key=len)
    return [(panel, max(narrow, min(stub, PAGE_WIDTH - _span(panel)))) for panel in panels if panel]


def to_latex(view: pd.DataFrame, caption: str, name: str = "summary") -> str:
    """Its label is `tab:` and the name. Outer row headings become lines of their own, and column headings span."""
    rows, corner, label = _paths(view.index), str(view.index.names[-1] or ""), "tab:" + re.sub(r"[^\w-]", "-", name)
    most, floats = PAGE_LINES - ceil(len(caption) / 55), [list[Block]()]
    for panel, stub in _layout(view, [corner, *(path[-1] for path in rows)]):
        for block in _tabulars(panel, rows, corner, stub, most):
            if floats[-1] and sum(earlier.lines + 1 for earlier in floats[-1]) + block.lines > most:
                floats.append([])
            floats[-1].append(block)

    def page(number: int, blocks: Sequence[Block]) -> str:
        title = rf"\caption{{{latex_text(caption)}}}\label{{{label}}}"
        title = rf"\tablename~\ref{{{label}}}, continued.\par" if number else title
        size = rf"\medskip\footnotesize\setlength{{\tabcolsep}}{{{GAP // 2}pt}}"
        body = "\n\\par\\medskip\n".join(block.text for block in blocks)
        return "\n".join([r"\begin{table}[htbp]", r"\centering", title, size, body, r"\end{table}", ""])

    return "".join(page(*numbered) for numbered in enumerate(floats))
