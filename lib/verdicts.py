"""How a claim is judged from result tables: what makes it hold, and all that it takes to say that it does not."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from normprobe.report.tables import in_words, value_range

Find = Callable[..., pd.DataFrame]  # find(table, **filters) gives cells, from the slice `all` unless another is named
Measure = Callable[[Find], pd.DataFrame]
SUBJECT = ["dataset", "model"]
PAPER_ENCODERS = "biobert|Bio_ClinicalBERT|BiomedBERT|bert-base-uncased"
PAPER_EPOCHS = 10  # the most that the authors try


class NotRun(Exception):
    pass


class Floor(NamedTuple):
    """What each model must reach on each corpus before a rule means anything."""

    words: str
    measure: Measure
    least: float = 0.5


class Judge(NamedTuple):
    """The models that could refute a claim, if they are trained by the authors' recipe."""

    pattern: str  # for `dataset model`
    absent: str  # the reason to give without one


class Claim(NamedTuple):
    paper: int
    text: str
    published: str
    rule: str
    measure: Measure  # the cells shown as ours, under the reading that the evidence favours
    holds: Callable[[pd.DataFrame], bool]
    floor: Floor | None = None
    needs: str = ""  # why it may not have been run
    judge: Judge | None = Judge(PAPER_ENCODERS, "the paper's encoder was not run by the authors' recipe")
    readings: Mapping[str, Measure] = {}  # the other defensible ones
    unsettled: str = ""  # a choice that the paper leaves open, and whose readings cannot all be run


def _subjects(cells: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(cells[SUBJECT])


def _by_authors_recipe(find: Find) -> dict[tuple, bool]:
    """For each corpus and ranker that was trained so: was it still improving on dev when its epochs ran out?"""
    with suppress(NotRun):
        runs = find("table1_training", slice="authors_recipe").sort_values("level").groupby(SUBJECT)["value"]
        return {key: len(dev) < PAPER_EPOCHS and (dev.iloc[-1] > dev.iloc[:-1]).all() for key, dev in runs}
    return {}


def is_excluded(claim: Claim, cells: pd.DataFrame) -> bool:
    """Is there a cell that would break the rule wherever in its interval the truth lay?"""
    with_intervals = cells.dropna(subset=["low", "high"]) if "low" in cells else cells[:0]
    for at in range(len(with_intervals)):
        cell = with_intervals.iloc[[at]]
        truths = np.linspace(cell["low"].item(), cell["high"].item(), 41)
        if not any(claim.holds(cell.assign(value=truth, low=truth, high=truth)) for truth in truths):
            return True
    return False


def _holding(claim: Claim, cells: pd.DataFrame) -> list[str]:
    return [str(model) for model, own in cells.groupby("model", sort=False) if claim.holds(own)]


def _doubts(claim: Claim, ours: pd.DataFrame, judged: pd.DataFrame, find: Find) -> Iterator[str]:
    """What the readings and intervals leave open. `judged` are the cells of the models that could refute the claim."""
    if claim.unsettled:
        yield claim.unsettled
    for reading, measure in claim.readings.items():
        try:
            cells = measure(find)
        except NotRun:
            cells = judged[:0]
        theirs = cells[_subjects(cells).isin(_subjects(judged))]
        if holding := [model for model in _holding(claim, cells) if model not in _holding(claim, ours)]:
            yield f"it holds for the {in_words(holding[0])} if {reading}"
        elif len(judged) and not is_excluded(claim, theirs):
            yield f"{'no interval excludes it' if len(theirs) else 'that model was not run'} if {reading}"
    if not is_excluded(claim, judged if len(judged) else ours):
        yield "no interval excludes it"


def _under_floor(floor: Floor, cells: pd.DataFrame, find: Find) -> str:
    lowest = floor.measure(find).groupby(SUBJECT)["value"].min().reindex(_subjects(cells)).min(skipna=False)
    if pd.isna(lowest):
        return f"{floor.words} was not measured for every model"
    return f"{floor.words} is {100 * lowest:.1f}" if lowest < floor.least else ""


def verdict(claim: Claim, find: Find) -> tuple[str, str]:
    """Our figures, and the verdict."""
    try:
        if (cells := claim.measure(find)).empty:
            raise NotRun
        too_weak = _under_floor(claim.floor, cells, find) if claim.floor else ""
    except NotRun:
        return "", f"not run: {claim.needs or 'its cells are not in this folder'}"
    is_rising = _by_authors_recipe(find)
    is_theirs = _subjects(cells).isin(list(is_rising)) & cells["model"].str.contains(PAPER_ENCODERS)
    theirs, ours = cells[is_theirs], value_range(cells)
    if 0 < len(theirs) < len(cells):
        ours = f"{value_range(cells[~is_theirs])}; paper's encoder {value_range(theirs)}"
    if too_weak:
        return ours, f"inconclusive: {too_weak}"
    if claim.holds(cells):
        return ours, "**holds**"
    judged, reasons = cells, []
    if claim.judge:
        judged = theirs[(theirs["dataset"] + " " + theirs["model"]).str.contains(claim.judge.pattern)]
        reasons += [claim.judge.absent] * judged.empty
        reasons += ["the paper's encoder was still improving on dev"] * any(map(is_rising.get, _subjects(judged)))
    if len(judged) and claim.holds(judged):
        rising = "inconclusive: it holds on the paper's encoder, which was still improving on dev"
        return ours, rising if reasons else "**holds** on the paper's encoder"
    reasons += _doubts(claim, cells, judged, find)
    if passing := _holding(claim, cells) * bool(reasons):
        reasons.insert(0, f"it holds for the {in_words(passing[0])} but not for every model")
    return ours, f"inconclusive: {'; '.join(reasons)}" if reasons else "**does not hold**"
