"""Two plots that serve every long table, a dot plot and curves, and the first paper's Figure 1."""

import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lib.storage import atomic

COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555", "#882255"]
MARKERS = "osD^vP<>"


def _percent(value: float, _: int) -> str:
    return f"{round(100 * value, 6) + 0:g}%"


def _styles(values: pd.Series) -> dict[Any, dict[str, Any]]:
    return {
        value: {"color": COLOURS[at % 8], "marker": MARKERS[(at + at // 8) % 8]}
        for at, value in enumerate(values.unique())
    }


def _panels(figure: Figure, table: pd.DataFrame, by: str, across: int) -> Iterator[tuple[Any, pd.DataFrame]]:
    parts = list(table.groupby(by, sort=False))
    axes = figure.subplots(-(-len(parts) // across), across, squeeze=False, sharey=True).ravel()
    for axis in axes[len(parts) :]:
        axis.remove()
    for axis, (name, part) in zip(axes, parts, strict=False):
        axis.set_title(str(name), fontsize=10)
        axis.spines[["top", "right"]].set_visible(False)
        axis.grid(color="0.92")
        axis.set_axisbelow(True)
        yield axis, part


def _legend(figure: Figure) -> Figure:
    handles = {label: h for axis in figure.axes for h, label in zip(*axis.get_legend_handles_labels(), strict=True)}
    fitting = int(figure.get_figwidth() / (0.9 + 0.07 * max(map(len, handles))))
    figure.legend(
        handles.values(), handles, loc="outside upper center", ncols=max(1, fitting), frameon=False, fontsize=9
    )
    return figure


def dot_plot(
    table: pd.DataFrame, label: str, y: str = "condition", hue: str = "model", panel: str = "dataset"
) -> Figure:
    """Values with their intervals; a cross marks the paper's number."""
    table = table.dropna(subset="value")
    order, styles = list(table[y].unique()), _styles(table[hue])
    across = min(4, table[panel].nunique())
    height = (0.9 + len(order) * (0.18 + 0.05 * len(styles))) * -(-table[panel].nunique() // across) + 1
    figure = Figure((3.5 + 2.7 * across, height), layout="constrained")
    for axis, part in _panels(figure, table, panel, across):
        for at, (name, style) in enumerate(styles.items()):
            if len(rows := part[part[hue] == name]):
                heights = rows[y].map(order.index).to_numpy(float) + 0.7 * ((at + 0.5) / len(styles) - 0.5)
                axis.hlines(heights, rows["low"], rows["high"], color=style["color"], linewidth=1)
                axis.plot(rows["value"], heights, linestyle="", markersize=4, label=name, **style)
                if rows["published"].notna().any():
                    axis.plot(rows["published"], heights, "kx", markersize=5, label="published")
        axis.set(yticks=range(len(order)), yticklabels=order, ylim=(len(order) - 0.5, -0.5))
        axis.xaxis.set_major_formatter(_percent)
        axis.locator_params(axis="x", nbins=4)
    figure.supxlabel(label, fontsize=10)
    return _legend(figure)


def curves(
    table: pd.DataFrame,
    xlabel: str,
    ylabel: str,
    x: str = "level",
    hue: str = "condition",
    panel: str = "dataset",
    across: int = 3,
    log: bool = False,
) -> Figure:
    """Values against `x`, with their intervals as bands."""
    styles, across = _styles(table[hue]), min(across, table[panel].nunique())
    figure = Figure((2 + 3.3 * across, 1.3 + 2.7 * -(-table[panel].nunique() // across)), layout="constrained")
    for axis, part in _panels(figure, table, panel, across):
        for name, rows in part.groupby(hue, sort=False):
            axis.plot(rows[x], rows["value"], markersize=3.5 * (len(rows) < 15), label=name, **styles[name])
            axis.fill_between(rows[x], rows["low"], rows["high"], color=styles[name]["color"], alpha=0.1, linewidth=0)
        axis.set_xscale("log" if log else "linear")
        axis.yaxis.set_major_formatter(_percent)
    figure.supxlabel(xlabel, fontsize=10)
    figure.supylabel(ylabel, fontsize=10)
    return _legend(figure)


def example_diagram(examples: pd.DataFrame) -> Figure:
    """One line for each example: `text`, its `variant` under `condition`, the linked `name`, and both scores."""
    figure = Figure((10, 0.5 + 0.95 * len(examples)), layout="constrained")
    axis = figure.subplots()
    axis.set(xlim=(-0.5, 2.5), ylim=(len(examples) - 0.5, -0.9))
    axis.axis("off")
    for x, title in enumerate(("Mention", "Transformed", "Linked to")):
        axis.text(x, -0.65, title, ha="center", weight="bold")
    for y, row in zip(np.arange(len(examples)), examples.itertuples(), strict=True):
        boxes = [
            (row.text, f"match probability {row.clean_score:.3f}", "#d5ecdf"),
            (row.variant, row.condition, "#f8dccb"),
            (row.name, f"match probability {row.score:.3f}", "#e8e8e8"),
        ]
        for x, (text, note, colour) in enumerate(boxes):
            box = {"boxstyle": "round,pad=0.4", "facecolor": colour, "edgecolor": "none"}
            axis.text(x, y - 0.1, textwrap.fill(text, 30), ha="center", va="center", bbox=box, parse_math=False)
            axis.text(x, y + 0.32, note, ha="center", va="center", fontsize=8, color="0.3")
        for gap in (0.5, 1.5):
            axis.annotate("", (gap + 0.07, y - 0.1), (gap - 0.07, y - 0.1), arrowprops={"arrowstyle": "->"})
    return figure


def write_figure(folder: Path, name: str, figure: Figure) -> Path:
    """As PDF and PNG, without dates, so that a rerun writes the same bytes. Returns the PNG."""
    for suffix, metadata in (("pdf", {"CreationDate": None}), ("png", {})):
        with atomic(path := folder / f"{name}.{suffix}") as scratch:
            figure.savefig(scratch, dpi=110, metadata=metadata)
    return path
