"""A table as a notebook shows it: in the papers' words, in percent, and within one screen."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from normprobe.report.tables import TEXT, in_words

MOST_ROWS = 24
MOST_WITH_INTERVALS = 6  # columns
_KEYS = (*TEXT, "quantity")
_HEADINGS = {"dataset": "corpus", "condition": "input", "text": "mention", "gold_name": "gold"}
_CELL = "text-align: left; vertical-align: top; padding: .2em .6em"
_STYLES = {
    "<td>": f'<td style="{_CELL}; white-space: nowrap">',
    "<th>": f'<th style="{_CELL}">',
    "<th rowspan": f'<th style="{_CELL}" rowspan',
    "<th colspan": '<th style="text-align: center; border: solid #8888; border-width: 0 1px 1px" colspan',
}


def _text(value: Any, is_share: bool) -> str:
    if pd.isna(value):
        return ""
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if isinstance(value, str):
        return value
    if is_share:
        return f"{100 * value:z.1f}"
    return f"{value:,.0f}" if value == round(value) else f"{value:,.3f}"


class Readable:
    """`percent` names the columns of shares, or is True for all. Row numbers and missing values are not shown."""

    def __init__(self, frame: pd.DataFrame, percent: Sequence[str] | bool = ()) -> None:
        shown = frame.astype(object)
        for at, key in enumerate(frame.columns):
            name = key[-1] if isinstance(key, tuple) else key
            is_share = percent if isinstance(percent, bool) else name in percent
            texts = [_text(value, is_share) for value in shown.iloc[:, at]]
            shown.iloc[:, at] = list(map(in_words, texts)) if name in _KEYS else texts
        for level in set(frame.index.names) & {*_KEYS}:
            shown = shown.rename(index=in_words, level=level)
        if shown.shape[1] > MOST_WITH_INTERVALS:
            shown = shown.map(lambda text: re.sub(r" \[-?[\d.]+, -?[\d.]+\]", "", text))
        self.has_headings = any(frame.index.names)
        self.view = shown.rename(columns=lambda key: _HEADINGS.get(key) or in_words(key))

    def __repr__(self) -> str:
        return self.view.to_string(index=self.has_headings, index_names=False)

    def _repr_html_(self) -> str:
        html = self.view.to_html(index=self.has_headings, index_names=False, border=0)
        for tag, styled in _STYLES.items():
            html = html.replace(tag, styled)
        return f'<div class="tex2jax_ignore mathjax_ignore" style="overflow-x: auto">{html}</div>'
