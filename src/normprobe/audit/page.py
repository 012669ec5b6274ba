"""An audit as one self-contained HTML page: its verdict, the cost of each probe, and the worst failures."""

import math
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple, Protocol

import jinja2
import pandas as pd

from normprobe.audit.scoring import indifference, kind_of
from normprobe.report.scores import select
from normprobe.report.tables import in_words, show
from normprobe.text.edits import KEEPING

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
TOLERATED_LOSS = 0.02  # of accuracy, averaged over the answer-keeping probes
TOLERATED_FLIPS = 0.05  # of answers, without gold ids
GOOD_AUROC = 0.95
EXAMPLES = 12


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


class Cell(Protocol):
    """A row of a long table."""

    value: float
    low: float
    high: float
    n: int


class Cells:
    """Look-up in a long table; None where a cell was not measured."""

    def __init__(self, table: pd.DataFrame) -> None:
        self._cells = {(row.model, row.condition, row.metric, row.slice): row for row in table.itertuples()}

    def __call__(self, model: str, condition: str, metric: str, slice_: str = "all") -> Cell | None:
        return self._cells.get((model, condition, metric, slice_))


def _mentions(count: int) -> str:
    return f"{count:,} mention{'s' * (count != 1)}"


def _accuracy(cell: Cells, model: str, baseline: str) -> tuple[str, str]:
    if not (clean := cell(model, "clean", "acc1")):
        return "note", "There are no gold ids, so this audit measures stability alone, not whether answers are right."
    text = f"Accuracy is {show(clean)} percent on {_mentions(clean.n)}"
    if (forced := cell(model, "clean", "acc1_forced")) and forced.value != clean.value:
        text += f" ({show(forced, False)} if the answers that it withholds were counted)"
    if not (gap := cell(f"{model} - {baseline}", "clean", "acc1_difference")):
        return "note", text + "."
    mark, words = ("good", "above") if gap.low > 0 else ("bad", "below") if gap.high < 0 else ("note", "level with")
    return mark, f"{text}: {words} TF-IDF, with a difference of {show(gap)} points."


def _stability(table: pd.DataFrame, cell: Cells, model: str, indifference: str) -> tuple[str, str]:
    if (means := costs(table, model, ["answer_keeping"])).empty:
        why = "changed a mention" if len(select(table, model=model, condition=KEEPING)) else "was run"
        return "note", f"No answer-keeping probe {why}, so stability was not measured."
    if indifference:
        return "bad", f"Its stability means nothing, since {indifference}."
    mean, each = means.iloc[0], costs(table, model, KEEPING)
    if mean.metric == "acc1_change":
        limit, effect, unit = TOLERATED_LOSS, f"cost {show(mean)} points of accuracy", "points"
    else:
        limit, effect, unit = TOLERATED_FLIPS, f"change {show(mean)} percent of answers", "percent"
    mark, word, side = ("good", "Stable", "within") if round(mean.value, 12) <= limit else ("bad", "Fragile", "over")
    text = f"{word}: harmless edits {effect} on average, which is {side} the limit of {100 * limit:g}."
    if not (worst := list(each[each["value"] > limit][:3].itertuples())):
        return mark, f"{text} No one kind of edit is over it."
    named = (f"{probe_words(r.condition)} ({show(r, False)} {unit}, on {_mentions(r.n)})" for r in worst)
    mend = HARMLESS[max(worst, key=lambda row: row.value * row.n).condition][1]
    return mark, f"{text} The costliest: {', '.join(named)}. A fix to try first: {mend}."


def _abstention(table: pd.DataFrame, cell: Cells, model: str) -> tuple[str, str]:
    if (aurocs := select(table, model=model, metric="auroc")).empty:
        return "note", "No probe for abstention was run."
    worst = aurocs.nsmallest(1, "value").iloc[0]
    mark, words = ("good", "tell") if worst.value >= GOOD_AUROC else ("bad", "do not always tell")
    rejected, real = (show(cell(model, condition, "rejected"), False) for condition in (worst.condition, "clean"))
    return mark, (
        f"Its scores {words} real mentions from input with no concept: the lowest AUROC is {show(worst)} percent, "
        f"on {worst.condition}. It rejects {rejected} percent of that, and {real} percent of real mentions."
    )


def verdict(table: pd.DataFrame, model: str, baseline: str, indifference: str = "") -> list[tuple[str, str]]:
    """Findings on accuracy, stability and abstention, each marked good, bad or note."""
    cell = Cells(table)
    stability = _stability(table, cell, model, indifference)
    return [_accuracy(cell, model, baseline), stability, _abstention(table, cell, model)]


def _mistakes(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    rows = rows[~rows["abstained"]].sort_values("score", ascending=False, kind="stable")
    harmless = rows[rows["condition"].isin(KEEPING) & rows["changed"] & (rows["concept"] != rows["clean_concept"])]
    found = {
        "Wrong on the mention as written": rows[(rows["condition"] == "clean") & rows["labelled"] & ~rows["hit"]],
        "Changed by a harmless edit": harmless[(harmless["clean_hit"] & ~harmless["hit"]) | ~harmless["labelled"]],
        "Answered, though there is no concept": rows[rows["condition"].isin(["nil", "wrong_type", "word_salad"])],
    }
    return {title: part.drop_duplicates("text")[:EXAMPLES] for title, part in found.items() if len(part)}


def render(
    table: pd.DataFrame,
    rows: pd.DataFrame,
    models: Sequence[str],
    baseline: str,
    probes: Sequence[str],
    settings: Mapping[str, object],
    notes: Sequence[str],
    columns: Mapping[str, str],
) -> str:
    """`models` are those audited; the baseline may be one of them. `columns` names the one read for each role."""
    templates = jinja2.FileSystemLoader(Path(__file__).parent)
    page = jinja2.Environment(loader=templates, autoescape=True, undefined=jinja2.StrictUndefined).get_template(
        "audit.html.j2"
    )
    harmless = [probe for probe in probes if kind_of(probe) == "keep"]
    others = [probe for probe in probes if kind_of(probe) in ("variant", "reorder", "destructive")]
    failures = {
        model: worst_failures(rows[rows["model"] == model], costs(table, model, harmless)["condition"].tolist())
        for model in models
    }
    return page.render(
        charts={model: [chart(table, model, baseline, each) for each in (harmless, others)] for model in models},
        failures=failures,
        edits=edits,
        words=probe_words,
        columns=columns,
        cell=Cells(table),
        show=show,
        audited=models,
        baseline=baseline,
        models=list(dict.fromkeys([*models, baseline])),
        differences=table["model"][table["metric"].str.endswith("_difference")].unique().tolist(),
        labelled=bool((table["metric"] == "acc1_strict").any()),
        verdicts={model: verdict(table, model, baseline, indifference(rows, model, baseline)) for model in models},
        probes=[(probe, kind_of(probe)) for probe in probes],
        mistakes={model: _mistakes(rows[rows["model"] == model]) for model in models},
        settings=settings,
        notes=notes,
        limits={"loss": TOLERATED_LOSS, "flips": TOLERATED_FLIPS, "auroc": GOOD_AUROC},
    )
