"""The verdicts as a result table, as the lines of a figure, and as the sentences of a notebook's answer."""

from collections import Counter
from collections.abc import Sequence
from math import isnan, nan
from statistics import fmean
from typing import TYPE_CHECKING

import pandas as pd

from normprobe.report.scores import COLUMNS
from normprobe.report.tables import in_prose, in_words

from .claims import CLAIMS, PAPERS
from .evidence import Evidence, Judgement, Results, judge
from .verdicts import EFFECT_MARGIN, VERDICTS, near

if TYPE_CHECKING:  # `normprobe claims` need not wait for all that a notebook imports
    from normprobe.study.session import Study


def claims_table(judgements: Sequence[Judgement]) -> pd.DataFrame:
    """Return claims.csv: the long format with a row for each claim and corpus, and the verdict in a last column.

    `slice` says whose model it is. Where several readings count, `value` is their mean and the interval spans them.
    """
    rows = []
    for each in judgements:
        row: dict[str, object] = {"dataset": each.dataset, "model": "", "condition": each.claim.key, "slice": "all"}
        row |= {"metric": each.claim.kind, "published": each.published, "verdict": each.verdict}
        if each.verdict != "not run":
            measured = each.measured
            row |= {"model": measured[0].model, "slice": measured[0].whose, "level": each.claim.cell.get("level")}
            row["value"] = fmean(found.value for found in measured)
            row["low"] = min(found.low for found in measured)
            row["high"] = max(found.high for found in measured)
            row["n"] = max(found.n for found in measured)
        rows.append(row)
    table = pd.DataFrame(rows).reindex(columns=[*COLUMNS, "verdict"])
    return table.astype(dict.fromkeys(["level", *COLUMNS[6:]], float))


def percent(share: float) -> str:
    """Return a share in percent with one decimal, or "" if it is missing."""
    return "" if isnan(share) else f"{100 * share:z.1f}"


def with_interval(found: Evidence) -> str:
    """Return our figure in percent, with its interval if it has one."""
    if not found.low < found.high:
        return percent(found.value)
    return f"{percent(found.value)} [{percent(found.low)}, {percent(found.high)}]"


def claimed(judgement: Judgement) -> str:
    """Return what the paper claims on a corpus, such as `-27.7`, `at least 93.0` or `above 0`."""
    if judgement.claim.side:
        return "above 0" if judgement.claim.side > 0 else "below 0"
    text = percent(judgement.published)
    if text and judgement.claim.kind == "at_least":
        text = f"at least {text}"
    if text and judgement.claim.set_by_us:
        text += " (set by us)"
    return text


def ours(judgement: Judgement) -> str:
    """Return our figure with its interval or, where several readings count, the range of their figures."""
    if judgement.verdict == "not run":
        return ""
    if len(judgement.measured) == 1:
        return with_interval(judgement.measured[0])
    values = [found.value for found in judgement.measured]
    ends = dict.fromkeys([percent(min(values)), percent(max(values))])
    return f"{' to '.join(ends)} in {len(values)} readings"


def whose(judgement: Judgement) -> str:
    """Return whose model gave the verdict, in words, or "" if there is no verdict."""
    return "" if judgement.verdict == "not run" else in_words(judgement.measured[0].whose)


def claims_view(judgements: Sequence[Judgement]) -> pd.DataFrame:
    """Return the table of verdicts for reading, with a row for each claim and corpus."""
    rows = [
        (each.claim.text, in_words(each.dataset), claimed(each), ours(each), each.verdict, whose(each))
        for each in judgements
    ]
    view = pd.DataFrame(rows, columns=["claim", "corpus", "published", "ours", "verdict", "whose model"])
    return view.set_index(["claim", "corpus"])


def figure_lines(judgements: Sequence[Judgement]) -> pd.DataFrame:
    """Return what `claims_figure` draws: a row for each claim, corpus and reading that counts."""
    lines = []
    for each in judgements:
        figure = each.claim.side or each.published
        start, end = (nan, nan) if isnan(figure) else near(each.claim.kind, figure)
        common = {
            "part": f"Paper {each.claim.paper}: {PAPERS[each.claim.paper]}",
            "claim": each.claim.text,
            "dataset": each.dataset,
            "published": nan if each.claim.set_by_us else each.published,
            "near_low": start,
            "near_high": end,
            "verdict": each.verdict,
            "is_difference": each.claim.is_difference,
        }
        shown = [Evidence(each.dataset, "", "")] if each.verdict == "not run" else each.measured
        for found in shown:
            mark = {"value": found.value, "low": found.low, "high": found.high}
            lines.append({**common, **mark, "is_stand_in": found.whose == "stand_in"})
    return pd.DataFrame(lines)


def tally(judgements: Sequence[Judgement]) -> str:
    """Return how often each verdict was given, as in `3 reproduced, 1 weaker and 2 not run`."""
    counts = Counter(each.verdict for each in judgements)
    return joined([f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict]])


def joined(items: Sequence[str]) -> str:
    """Return the items as an English list: `a, b and c`."""
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"


def margin_changes(results: Results) -> str:
    """Return Markdown that says which verdicts would change if an effect's margin were a quarter, or a half."""
    effects = [claim for claim in CLAIMS if claim.kind == "effect"]
    usual = judge(results, effects, EFFECT_MARGIN)
    paragraphs = []
    for words, margin in {"a quarter": 1 / 4, "a half": 1 / 2}.items():
        changes = [
            f"- {before.claim.text}, on {in_prose(before.dataset)}: *{before.verdict}* becomes *{after.verdict}*."
            for before, after in zip(usual, judge(results, effects, margin), strict=True)
            if before.verdict != after.verdict
        ]
        if changes:
            paragraphs += [f"With {words} in place of a third:", "\n".join(changes)]
        else:
            paragraphs.append(f"With {words} in place of a third, no verdict changes.")
    return "\n\n".join(paragraphs)


def _verdict_and_model(judgement: Judgement) -> str:
    """Return a verdict in bold, with whose model gave it. That need not be the model of the notebook's answer."""
    verdict = f"**{judgement.verdict}**"
    if judgement.verdict == "not run":
        return verdict
    deciding = judgement.measured[0]
    if deciding.whose == "papers_model":
        return f"{verdict} with the {in_prose(deciding.model)}"
    return f"{verdict} with a stand-in" if deciding.whose == "stand_in" else verdict


def stated_verdicts(study: "Study") -> str:
    """Return Markdown with the verdicts on the claims that a notebook measures, from the tables that it has saved."""
    claims = [claim for claim in CLAIMS if claim.source.notebook == study.name]
    judgements = judge(Results.in_folder(study.out), claims)
    lines = []
    for claim in claims:
        corpora: dict[str, list[str]] = {}
        for each in judgements:
            if each.claim is claim:
                corpora.setdefault(_verdict_and_model(each), []).append(in_prose(each.dataset))
        lines.append(f"- {claim.text}: {'; '.join(f'{said} on {joined(names)}' for said, names in corpora.items())}.")
    return "\n".join(
        ["", "These are the verdicts on the paper's claims, by [one rule](../docs/claims.md):", "", *lines]
    )
