"""Metrics by name, their bootstrap intervals, and the long table that they fill.

The resamples depend only on the set of mentions, so scores on the same mentions are paired.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

RESAMPLES = 1000
KEYS = ["dataset", "model", "condition", "level"]
COLUMNS = [*KEYS, "slice", "metric", "value", "low", "high", "n", "published"]
BINS = 10


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


@lru_cache(maxsize=32)  # at most 2 MB each
def _block(clusters: int, start: int, size: int) -> np.ndarray:
    """A byte holds any count: a cluster is drawn once on average, and 256 times with a chance under 1e-500."""
    draws = np.random.default_rng(start).integers(clusters, size=(size, clusters)) + clusters * np.arange(size)[:, None]
    return np.bincount(draws.ravel(), minlength=size * clusters).reshape(size, clusters).astype(np.uint8)


def resamples(clusters: int) -> Iterator[np.ndarray]:
    """How often each cluster is drawn, a block of resamples at a time so that memory stays linear."""
    size = max(1, 2**21 // clusters)
    for start in range(0, RESAMPLES, size):
        yield _block(clusters, start, min(size, RESAMPLES - start)).astype(float)


def summarize(value: float, replicates: np.ndarray) -> Estimate:
    """Without the last digits, which depend on the processor and would decide how a value such as 1/32 is rounded."""
    found = np.sort(replicates[np.isfinite(replicates)])
    places = np.array([0.025, 0.975]) * (len(found) - 1)
    low, high = np.interp(places, np.arange(len(found)), found) if len(found) else (np.nan, np.nan)
    return Estimate(*(round(float(number), 11) for number in (value, low, high)))


def resampled_ratios(numerators: np.ndarray, denominators: np.ndarray, clusters: pd.Series) -> np.ndarray:
    """Σ numerator / Σ denominator for each column of two (rows, metrics) arrays: as observed, then resampled."""
    cluster = pd.factorize(clusters, sort=True)[0]
    sums = np.column_stack([np.bincount(cluster, term) for term in np.nan_to_num([*numerators.T, *denominators.T])])
    totals = np.vstack([sums.sum(axis=0), *(drawn @ sums for drawn in resamples(len(sums)))])
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.divide(*np.split(totals, 2, axis=1))


def ratios(numerators: np.ndarray, denominators: np.ndarray, clusters: pd.Series) -> list[Estimate]:
    return [summarize(column[0], column[1:]) for column in resampled_ratios(numerators, denominators, clusters).T]


class NotMeasured(Exception):
    """These rows have the column, but no value in it."""


class Columns:
    """A frame's columns as arrays, with truth values as 0 and 1, for a metric's formula."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self._rows = rows

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in self._rows:
            raise AttributeError(f"the rows have no column {name!r}, only {', '.join(self._rows)}")
        if (column := self._rows[name].array).isna().all():
            raise NotMeasured(name)
        values = column.to_numpy() if isinstance(column[0], str) else column.to_numpy(float, na_value=np.nan)
        setattr(self, name, values)
        return values


Ratio = Callable[[Columns], tuple[np.ndarray, np.ndarray | int]]  # each row's numerator and denominator, unweighted


def _kept(r: Columns) -> np.ndarray:
    """The same answer before and after, or none both times."""
    return (r.abstained == r.clean_abstained) * np.maximum(r.abstained, r.concept == r.clean_concept)


# `acc1` is what a user receives, so a withheld answer is not right. `acc1_forced` is the best guess, withheld or not.
METRICS: Mapping[str, Ratio] = {
    "acc1": lambda r: (r.hit * (1 - r.abstained), 1),
    "acc1_strict": lambda r: (r.strict * (1 - r.abstained), 1),
    "acc1_change": lambda r: (r.hit * (1 - r.abstained) - r.clean_hit * (1 - r.clean_abstained), 1),
    "acc1_forced": lambda r: (r.hit, 1),
    "acc1_forced_strict": lambda r: (r.strict, 1),
    "acc1_forced_change": lambda r: (r.hit - r.clean_hit, 1),
    "answers_kept": lambda r: (_kept(r), 1),
    "recall10": lambda r: ((r.gold_rank >= 1) & (r.gold_rank <= 10), 1),
    "concept_agreement": lambda r: (r.concept == r.clean_concept, 1),
    "rejected": lambda r: (r.abstained, 1),
    "confused": lambda r: (r.opposite * (1 - r.abstained), 1),
    "changed": lambda r: (r.changed, 1),
    "pair_accuracy": lambda r: (r.pairs - r.fp - r.fn, r.pairs),
    "pair_accuracy_change": lambda r: (r.clean_errors - r.fp - r.fn, r.pairs),
    "pair_f1": lambda r: (2 * r.tp, 2 * r.tp + r.fp + r.fn),
    "pair_recall": lambda r: (r.tp, r.tp + r.fn),
    "floor": lambda r: (r.pairs - r.tp - r.fn, r.pairs),  # the accuracy of always saying no
    "called_match": lambda r: (r.tp + r.fp, r.pairs),
    "positive_share": lambda r: (r.tp + r.fn, r.pairs),
    "agreement": lambda r: (r.agreeing, r.pairs),
    "confidence": lambda r: (r.confidence, r.pairs),
}


def mean_of(column: str) -> Ratio:
    return lambda rows: (getattr(rows, column), 1)


def count_mentions(rows: pd.DataFrame) -> int:
    """Mentions, not variants: each one's rows share its weight, once for each seed."""
    return round(rows["weight"].sum() / (rows["seed"].nunique() if "seed" in rows else 1))


def count_pairs(rows: pd.DataFrame) -> int:
    return count_mentions(rows.filter(["seed"]).assign(weight=rows["weight"] * rows["pairs"]))


def groups(rows: pd.DataFrame) -> Iterable[tuple[tuple, pd.DataFrame]]:
    """The rows of each table cell, under its values of KEYS."""
    return (rows if "level" in rows else rows.assign(level=np.nan)).groupby(KEYS, dropna=False, sort=False)


def strings(rows: pd.DataFrame) -> pd.Series:
    """What intervals resample: the mention's text, or in stored rows the number that stands for it."""
    return rows["string" if "string" in rows else "text"]


def score(
    rows: pd.DataFrame,
    metrics: Sequence[str] | Mapping[str, Ratio],
    slices: Sequence[str] = ("all",),
    count: Callable[[pd.DataFrame], int] = count_mentions,
) -> pd.DataFrame:
    """The long result table. A slice is `all` or the name of a column of truth values, and `count` gives `n`.

    A metric is left out of a cell whose rows have its columns empty, as `acc1` is for a model that only scores pairs.
    A column that no row has is an error.
    """
    formulas = metrics if isinstance(metrics, Mapping) else {name: METRICS[name] for name in metrics}
    cells = []
    for key, group in groups(rows):
        for slice_ in slices:
            part = group if slice_ == "all" else group[group[slice_] == 1]
            if part.empty:
                continue
            terms, columns = {}, Columns(part)
            for name, formula in formulas.items():
                with suppress(NotMeasured):
                    terms[name] = [columns.weight * term for term in formula(columns)]
            if terms:
                numerators, denominators = np.array(list(terms.values())).transpose(1, 2, 0)
                estimates, n = zip(terms, ratios(numerators, denominators, strings(part)), strict=True), count(part)
                cells += [(*key, slice_, name, *estimate, n, np.nan) for name, estimate in estimates]
    return pd.DataFrame(cells, columns=COLUMNS).dropna(subset="value").reset_index(drop=True)


def mean_over_conditions(rows: pd.DataFrame, metric: str, label: str) -> pd.DataFrame:
    """A metric averaged over the rows' conditions, which count equally however many mentions each has."""
    cells = []
    for key, part in groups(rows.assign(probe=rows["condition"], condition=label)):
        columns, member = Columns(part), pd.get_dummies(part["probe"]).to_numpy(float)
        numerators, denominators = ((columns.weight * term)[:, None] * member for term in METRICS[metric](columns))
        means = pd.DataFrame(resampled_ratios(numerators, denominators, strings(part))).mean(axis=1).to_numpy()
        cells.append((*key, "all", metric, *summarize(means[0], means[1:]), count_mentions(part), np.nan))
    return pd.DataFrame(cells, columns=COLUMNS)


def contrast(first: pd.DataFrame, second: pd.DataFrame, metric: str) -> pd.DataFrame:
    """A metric on `first` minus the same on `second`, for each dataset and model.

    Mentions are resampled from both sides at once, so the interval is paired as far as the sides share them.
    """
    others, cells = dict(list(second.groupby(["dataset", "model"]))), []
    for key, ours in groups(first):
        both = pd.concat([ours, others[key[:2]]])
        columns, sides = Columns(both), np.repeat(np.eye(2), [len(ours), len(both) - len(ours)], axis=0)
        numerators, denominators = ((columns.weight * term)[:, None] * sides for term in METRICS[metric](columns))
        gaps = resampled_ratios(numerators, denominators, strings(both)) @ [1, -1]
        cells.append((*key, "all", f"{metric}_difference", *summarize(gaps[0], gaps[1:]), count_mentions(ours), np.nan))
    return pd.DataFrame(cells, columns=COLUMNS)


def not_run(
    table: pd.DataFrame, columns: Iterable[tuple[str, str]], models: Sequence[str], metric: str
) -> pd.DataFrame:
    """Cells without a value, for each (dataset, condition) and model that the table lacks."""
    present = set(zip(table["dataset"], table["condition"], table["model"], strict=True))
    absent = [(*column, model) for column in columns for model in models if (*column, model) not in present]
    cells = pd.DataFrame(absent, columns=["dataset", "condition", "model"]).assign(slice="all", metric=metric)
    return cells.reindex(columns=COLUMNS)


def difference(first: pd.DataFrame, second: pd.DataFrame, label: str, metrics: Sequence[str]) -> pd.DataFrame:
    """Cells of the first model's accuracy minus the second's, on the mentions that both have, compared one by one."""
    on = ["dataset", "condition", strings(first).name, "gold"]

    def per_mention(rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows.dropna(subset="hit")
        totals = {name: METRICS[name](Columns(rows))[0] * rows["weight"] for name in metrics}
        sums = rows.assign(**totals).groupby(on, sort=False)[[*metrics, "weight"]].sum()
        seeds = rows["seed"].nunique() if "seed" in rows else 1
        return sums[list(metrics)].div(sums["weight"], axis=0).assign(weight=sums["weight"] / seeds)

    if first.empty or second.empty:
        return pd.DataFrame(columns=COLUMNS).astype(dict.fromkeys(["level", *COLUMNS[6:]], float))
    both = per_mention(first).join(per_mention(second).add_suffix("_other"), how="inner")
    gaps = both.assign(**{name: both[name] - both[f"{name}_other"] for name in metrics}, model=label)
    return score(gaps.reset_index(), {f"{name}_difference": mean_of(name) for name in metrics})


def best_guesses(table: pd.DataFrame) -> pd.DataFrame:
    """A table as format 1 has it: each cell is that of the best guess, and no metric is called `forced`."""
    plain = table.assign(metric=table["metric"].str.replace("_forced", ""))
    forced, keys = (
        plain["metric"] != table["metric"],
        pd.MultiIndex.from_frame(plain[[*KEYS, "slice", "metric"]].map(str)),
    )
    return plain[forced | ~keys.isin(keys[forced])]


def select(table: pd.DataFrame, **wanted: object) -> pd.DataFrame:
    """Filter on columns. A list means any of its values, and a model may be named by its family."""
    for column, values in wanted.items():
        values = list(values) if isinstance(values, list | tuple) else [values]
        keep = table[column].isin(values)
        table = table[
            keep | table[column].str.partition(":")[0].isin(values) if column == "model" and len(table) else keep
        ]
    return table


def cell(table: pd.DataFrame, **wanted: object) -> pd.Series:
    """The one row that matches, from the slice `all` unless another is named."""
    found = select(table, **({"slice": "all"} | wanted))
    if len(found) != 1:
        raise LookupError(f"{len(found)} cells match {wanted}")
    return found.iloc[0]


def _estimates(
    rows: pd.DataFrame, bins: np.ndarray, terms: Sequence[np.ndarray | int], statistic: Callable[..., np.ndarray]
) -> list[Estimate]:
    """`statistic` gets each term's weighted sums, as (bins, resamples), and gives one or several values a resample."""
    clusters, distinct = pd.factorize(strings(rows), sort=True)
    tables = [csr_array((rows["weight"].to_numpy(float) * term, (bins, clusters))) for term in terms]
    parts = (part for drawn in resamples(len(distinct)) for part in np.array_split(drawn, min(len(drawn), 8)))
    with np.errstate(invalid="ignore", divide="ignore"):
        found = [
            np.atleast_2d(statistic(*(table @ part.T for table in tables)))
            for part in chain([np.ones((1, len(distinct)))], parts)
        ]
    return [summarize(values[0], values[1:]) for values in np.hstack(found)]


def auroc(valid: pd.DataFrame, invalid: pd.DataFrame) -> Estimate:
    """The chance that a valid input gets a higher `score` than an invalid one; a tie counts half."""
    columns = [strings(valid).name, "weight", "score"]
    rows, is_valid = pd.concat([valid[columns], invalid[columns]]), np.repeat([1, 0], [len(valid), len(invalid)])
    edges, scores = np.unique(valid["score"].to_numpy(float)), rows["score"].to_numpy(float)
    bins = edges.searchsorted(scores) + edges.searchsorted(scores, "right")  # each valid score, and each gap between

    def statistic(good: np.ndarray, bad: np.ndarray) -> np.ndarray:
        return (good * (bad.cumsum(axis=0) - bad / 2)).sum(axis=0) / (good.sum(axis=0) * bad.sum(axis=0))

    return _estimates(rows, bins, [is_valid, 1 - is_valid], statistic)[0]


def calibration_error(rows: pd.DataFrame) -> Estimate:
    """The mean gap between `score` and accuracy over ten equal-width bins."""
    scores = rows["score"].to_numpy(float)
    bins, terms = (scores * BINS).astype(int).clip(0, BINS - 1), [scores - rows["hit"].to_numpy(float), 1]
    return _estimates(rows, bins, terms, lambda gaps, mass: np.abs(gaps).sum(axis=0) / mass.sum(axis=0))[0]


def score_auroc(
    valid: pd.DataFrame, invalid: pd.DataFrame, slice_: str = "all", by: tuple[str, ...] = ("dataset", "model")
) -> pd.DataFrame:
    """A cell for each group of `invalid`, against the valid rows that agree with it on the columns `by`."""
    own, cells = dict(list(valid.groupby(list(by)))), []
    for key, rows in groups(invalid):
        estimate = auroc(own[tuple(rows[column].iloc[0] for column in by)], rows)
        cells.append((*key, slice_, "auroc", *estimate, count_mentions(rows), np.nan))
    return pd.DataFrame(cells, columns=COLUMNS)


def score_calibration(rows: pd.DataFrame) -> pd.DataFrame:
    cells = [(*key, "all", "ece", *calibration_error(part), count_mentions(part), np.nan) for key, part in groups(rows)]
    return pd.DataFrame(cells, columns=COLUMNS)


def _risks(coverages: np.ndarray, mass: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """For a bin of each score, from the highest down."""
    above, held = mass.cumsum(axis=0) - mass, np.maximum(mass, 1e-12)
    wanted = np.outer(coverages, mass.sum(axis=0))
    return np.array([(((some - above) / held).clip(0, 1) * errors).sum(axis=0) for some in wanted]) / wanted


def risk_coverage(rows: pd.DataFrame, coverages: np.ndarray) -> pd.DataFrame:
    """The error rate among the most confident share of mentions. Equal scores share their errors evenly."""
    cells = []
    for key, part in groups(rows):
        bins = np.unique(-part["score"].to_numpy(float), return_inverse=True)[1]
        risks = _estimates(part, bins, [1, 1 - part["hit"].to_numpy(float)], partial(_risks, coverages))
        for coverage, estimate in zip(coverages, risks, strict=True):
            cells.append((*key[:3], coverage, "all", "risk", *estimate, count_mentions(part), np.nan))
    return pd.DataFrame(cells, columns=COLUMNS)
