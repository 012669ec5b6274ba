"""The verdict on each claim, and the page that lists them."""

from collections import Counter
from collections.abc import Container
from functools import cache
from pathlib import Path

import pandas as pd

from lib.report.claim_rules import CLAIMS, Claim, Find, Floor, NotRun
from lib.report.scores import best_guesses, select
from lib.report.tables import read_table

PAPER_ENCODERS = "biobert|Bio_ClinicalBERT|BiomedBERT|bert-base-uncased"
_SUBJECT = ["dataset", "model"]
_OPENING = """\
# Which claims hold

`normprobe claims` writes this page from the result tables, by the rule in each row. Figures are in percent or
percentage points; a range covers the corpora and conditions that the rule looks at. The rules are our own reading of
each claim, and accuracy in them is `acc1_forced`, as in the papers. They were not registered in advance,
so check them against the figures beside them.

**"Not with our models" is no refutation.** It marks a rule that fails on a smaller encoder than the paper's, or on word
vectors trained on far less text. **"Does not hold"** is kept for a rule that fails on the paper's own encoder, or that
no choice of encoder could change. A row that has run on one of the paper's four encoders gives that figure apart. The
figures printed in the paper are BioBERT's. In the `cpu` profile the paper's encoder is BERT-base, trained for one epoch
where the paper allows ten, so a verdict on it is a verdict at that budget. Adv-Rank is scored there on 32 mentions
a seed, and BERT-base's interval for the dip in accuracy holds both zero and the paper's figure.

A model that ignores its input is stable under anything, and two attacks cannot differ once both leave nothing. So a
rule about robustness has a **floor**, and the claim is **not decided** unless every model reaches it.
"""
_PAPERS = {1: "Chakraborty et al. 2022", 2: "Miftahutdinov and Tutubalina 2019"}


def _range(cells: pd.DataFrame) -> str:
    return " to ".join(dict.fromkeys(f"{100 * value:.1f}" for value in (cells["value"].min(), cells["value"].max())))


def _lowest(floor: Floor, cells: pd.DataFrame, find: Find) -> float:
    """The floor's lowest cell, among the corpora and models that a claim is about; NaN if one has none."""
    reached = floor.measure(find).groupby(_SUBJECT)["value"].min()
    return reached.reindex(pd.MultiIndex.from_frame(cells[_SUBJECT])).min(skipna=False)


def _rule(claim: Claim) -> str:
    return claim.rule + (f". Floor: {claim.floor.words} of {100 * claim.floor.least:g}" if claim.floor else "")


def judge(claim: Claim, find: Find) -> tuple[str, str]:
    """Our figures, and the verdict."""
    try:
        if (cells := claim.measure(find)).empty:
            raise NotRun
        lowest = _lowest(claim.floor, cells, find) if claim.floor else 1.0
    except NotRun:
        return "", f"not run: {claim.needs or 'its table is not in this folder'}"
    original = cells["model"].str.contains(PAPER_ENCODERS)
    theirs, ours = cells[original], _range(cells)
    if 0 < len(theirs) < len(cells):
        ours = f"{_range(cells[~original])}; paper's encoder {_range(theirs)}"
    if claim.floor and pd.isna(lowest):
        return ours, f"not decided: {claim.floor.words} was not measured for every model"
    if claim.floor and lowest < claim.floor.least:
        return ours, f"not decided: {claim.floor.words} is {100 * lowest:.1f}"
    if claim.holds(cells):
        return ours, "**holds**"
    if not claim.by_encoder or (len(theirs) and not claim.holds(theirs)):
        return ours, "**does not hold**"
    return ours, "**holds** on the paper's encoder only" if len(theirs) else "not with our models"


def _finder(folder: Path, only: Container[str] | None = None, like: Path | None = None) -> Find:
    """A rule's `acc1` finds `acc1_forced` where a table has that, since the papers report the best guess."""

    @cache
    def tables(name: str) -> pd.DataFrame:
        cells = best_guesses(read_table(folder / f"{name}.csv")).dropna(subset="value")
        if like is None:
            return cells
        return cells.merge(read_table(like / f"{name}.csv").dropna(subset="value")[_SUBJECT].drop_duplicates())

    def find(name: str, **wanted: object) -> pd.DataFrame:
        there = (folder / f"{name}.csv").exists() and (only is None or name in only)
        if not there or (cells := select(tables(name), **{"slice": "all"} | wanted)).empty:
            raise NotRun
        return cells

    return find


def _plain(verdict: str) -> str:
    return verdict.replace("*", "").partition(":")[0]


def verdicts(folder: Path, only: Container[str] | None = None, like: Path | None = None) -> dict[str, str]:
    """Each claim's verdict without its figures, from these tables or from all.

    With `like`, another folder, only the corpora and models that it has in the same table count.
    """
    find = _finder(folder, only, like)
    return {claim.text: _plain(judge(claim, find)[1]) for claim in CLAIMS}


def claims_page(folder: Path) -> str:
    find = _finder(folder)
    judged = {claim.text: judge(claim, find) for claim in CLAIMS}
    tally = Counter(_plain(verdict) for _, verdict in judged.values())
    counts = ", ".join(f"{count} “{verdict}”" for verdict, count in tally.most_common())
    lines = [_OPENING, f"The verdicts on {len(CLAIMS)} claims are {counts}.\n"]
    for paper, title in _PAPERS.items():
        lines += [f"## {title}\n", "| Claim | Published | Ours | Verdict | Holds if |", "|---|---|---|---|---|"]
        lines += [
            f"| {' | '.join([c.text, c.published, *judged[c.text], _rule(c)])} |" for c in CLAIMS if c.paper == paper
        ]
        lines.append("")
    return "\n".join(lines)
