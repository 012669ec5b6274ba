"""What an audit's page leads with: the cost of each probe, and the worst failures as before and after."""

import math
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

import pandas as pd

from lib.report.scores import select
from lib.report.words import in_words

FAILURES = 6
HARMLESS = {  # each probe in words, and what usually mends a model that it breaks
    "typo": ("typos", "correct spelling against the vocabulary's words"),
    "case": ("changes of case", "fold case in mentions and names"),
    "unicode_dash": ("typeset dashes", "turn every kind of dash into a hyphen or a space"),
    "greek": ("Greek letters", "spell Greek letters out in mentions and names"),
    "plural": ("plurals", "bring the head word to the singular"),
    "british": ("British spellings", "map British spellings to American ones"),
    "misspelling": ("real misspellings", "correct spelling against the vocabulary's words"),
}


def probe_words(probe: str) -> str:
    return HARMLESS[probe][0] if probe in HARMLESS else in_words(probe)


def costs(table: pd.DataFrame, model: str, probes: Sequence[str]) -> pd.DataFrame:
    """Costliest first, on the mentions that each probe changes: accuracy lost or, without gold ids, answers changed."""
    own = select(table[table["model"] == model], slice="changed")
    metric, start = ("acc1_change", 0) if (own["metric"] == "acc1_change").any() else ("agreement", 1)
    found = select(own, condition=list(probes), metric=metric)
    found = found.assign(value=start - found["value"], low=start - found["high"], high=start - found["low"])
    return found.sort_values("value", ascending=False, kind="stable")


class Chart(NamedTuple):
    bars: pd.DataFrame  # the model's costs, with the baseline's as `baseline`
    least: float  # in points, as `most` and `ticks` are
    most: float

    @property
    def ticks(self) -> range:
        step = next(step for step in (1, 2, 5, 10, 25, 50) if self.most - self.least <= 5 * step)
        return range(math.ceil(self.least / step) * step, math.floor(self.most) + 1, step)

    def at(self, cost: float) -> float:
        """How far along the axis, in percent."""
        return round(100 * (100 * cost - self.least) / (self.most - self.least), 2)


def chart(table: pd.DataFrame, model: str, baseline: str, probes: Sequence[str]) -> Chart | None:
    """None if no such probe changed a mention. The axis holds zero and every interval."""
    if (bars := costs(table, model, probes)).empty:
        return None
    theirs = costs(table, baseline, probes if model != baseline else []).set_index("condition")["value"]
    bars = bars.assign(baseline=bars["condition"].map(theirs))
    shown = 100 * bars[["value", "low", "high", "baseline"]].stack()
    return Chart(bars, min(0, shown.min()), max(2, shown.max()))


def worst_failures(rows: pd.DataFrame, probes: Sequence[str]) -> pd.DataFrame:
    """Right answers that an edit broke or, without gold ids, changed. The probes take turns, each with its surest."""
    moved = (rows["concept"] != rows["clean_concept"]) | rows["abstained"]
    rows = rows[rows["condition"].isin(probes) & moved & ~rows["clean_abstained"]]
    broken = rows[(rows["clean_hit"] & (~rows["hit"] | rows["abstained"])) | ~rows["labelled"]]
    broken = broken.sort_values(["abstained", "score", "weight"], ascending=[True, False, False], kind="stable")
    broken = broken.drop_duplicates(["condition", "clean_concept"])
    turns = broken.assign(turn=broken.groupby("condition").cumcount(), place=broken["condition"].map(probes.index))
    return turns.sort_values(["turn", "place"]).drop_duplicates("text")[:FAILURES]


def edits(text: str, other: str) -> list[tuple[str, bool]]:
    """A text in pieces, each marked if the other text lacks it."""
    steps = SequenceMatcher(None, text, other).get_opcodes()
    return [(text[start:end], step != "equal") for step, start, end, *_ in steps if end > start]
