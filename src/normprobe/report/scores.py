"""Metrics by name, their bootstrap intervals, and the long table that they fill.

The resamples depend only on the set of mentions, so scores on the same mentions are paired.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy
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


def summarize_all(columns: np.ndarray) -> list[Estimate]:
    """Each column is a value and then its replicates.

    The last digits go, since they depend on the processor and would decide how a value such as 1/32 is rounded.
    """
    found = np.sort(np.where(np.isfinite(columns[1:]), columns[1:], np.nan).T, axis=1)
    last = np.maximum(np.isfinite(found).sum(axis=1, keepdims=True) - 1, 0)
    below = (places := np.array([0.025, 0.975]) * last).astype(int)
    low, high = (np.take_along_axis(found, at, axis=1) for at in (below, np.minimum(below + 1, last)))
    return list(
        map(Estimate._make, np.column_stack([columns[0], low + (high - low) * (places - below)]).round(11).tolist())
    )


def summarize(value: float, replicates: np.ndarray) -> Estimate:
    return summarize_all(np.append(value, replicates)[:, None])[0]


def _by_cluster(terms: Iterable[np.ndarray], cluster: np.ndarray) -> np.ndarray:
    """(clusters, terms) of sums, in which a missing value counts as 0."""
    return np.column_stack([np.bincount(cluster, term) for term in np.nan_to_num(list(terms))])


def _resampled(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    """Σ numerator / Σ denominator for each column of two (clusters, metrics) arrays: as observed, then resampled."""
    sums = np.hstack([numerators, denominators])
    totals = np.vstack([sums.sum(axis=0), *(drawn @ sums for drawn in resamples(len(sums)))])
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.divide(*np.split(totals, 2, axis=1))


def resampled_ratios(numerators: np.ndarray, denominators: np.ndarray, clusters: pd.Series) -> np.ndarray:
    """The same from two (rows, metrics) arrays, and each row's cluster."""
    cluster = pd.factorize(clusters, sort=True)[0]
    return _resampled(_by_cluster(numerators.T, cluster), _by_cluster(denominators.T, cluster))


class NotMeasured(Exception):
    """These rows have the column, but no value in it."""


class Columns:
    """A frame's columns as arrays, with truth values as 0 and 1, for a metric's formula."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self._rows, self._whole = rows, dict[str, tuple[np.ndarray, np.ndarray]]()
        self._places: np.ndarray | slice = slice(None)

    def at(self, places: np.ndarray) -> "Columns":
        """Those of some rows. Each column of the frame is converted once, for all its parts."""
        part = Columns(self._rows)
        part._whole, part._places = self._whole, places
        return part

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in self._whole:
            if name not in self._rows:
                raise AttributeError(f"the rows have no column {name!r}, only {', '.join(self._rows)}")
            is_missing = np.asarray((column := self._rows[name].array).isna())
            is_text = len(column) and isinstance(column[int(is_missing.argmin())], str)
            self._whole[name] = column.to_numpy() if is_text else column.to_numpy(float, na_value=np.nan), is_missing
        values, is_missing = (whole[self._places] for whole in self._whole[name])
        if is_missing.all():
            raise NotMeasured(name)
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


Count = Callable[[Columns], int]


def count_mentions(rows: Columns | pd.DataFrame, each: np.ndarray | int = 1) -> int:
    """Mentions, not variants: each one's rows share its weight, once for each seed."""
    return round(np.nansum(rows.weight * each) / len(np.unique(getattr(rows, "seed", 0))))


def count_pairs(rows: Columns) -> int:
    return count_mentions(rows, rows.pairs)


def groups(rows: pd.DataFrame) -> DataFrameGroupBy:
    """The rows of each table cell, under its values of KEYS."""
    return (rows if "level" in rows else rows.assign(level=np.nan)).groupby(KEYS, dropna=False, sort=False)


def strings(rows: pd.DataFrame) -> pd.Series:
    """What intervals resample: the mention's text, or in stored rows the number that stands for it."""
    return rows["string" if "string" in rows else "text"]


def _parts(rows: pd.DataFrame, slices: Sequence[str]) -> Iterator[tuple[tuple, Columns, np.ndarray]]:
    """For each group and slice that has rows: its labels, its columns, and each row's cluster, numbered in order."""
    if rows.empty:
        return
    columns, texts = Columns(rows), pd.factorize(strings(rows), sort=True)[0]
    inside = {name: (rows[name] == 1).to_numpy(bool, na_value=False) for name in slices if name != "all"}
    order = (group := groups(rows).ngroup().to_numpy()).argsort(kind="stable")
    members = np.split(order, np.bincount(group).cumsum()[:-1])
    keys = rows.iloc[[places[0] for places in members]].reindex(columns=KEYS).itertuples(index=False)
    for key, places in zip(keys, members, strict=True):
        for name in slices:
            if len(some := places if name == "all" else places[inside[name][places]]):
                yield (*key, name), columns.at(some), np.unique(texts[some], return_inverse=True)[1]


def score(
    rows: pd.DataFrame,
    metrics: Sequence[str] | Mapping[str, Ratio],
    slices: Sequence[str] = ("all",),
    count: Count = count_mentions,
) -> pd.DataFrame:
    """The long result table. A slice is `all` or the name of a column of truth values, and `count` gives `n`.

    A metric is left out of a cell whose rows have its columns empty, as `acc1` is for a model that only scores pairs.
    A column that no row has is an error.
    """
    formulas = metrics if isinstance(metrics, Mapping) else {name: METRICS[name] for name in metrics}
    cells: list[list] = []
    waiting: dict[int, list[tuple[np.ndarray, np.ndarray, list[list]]]] = defaultdict(list)  # by number of clusters

    def estimate(clusters: int) -> None:
        """Cells with as many clusters share their resamples, and one large product is quicker than many small."""
        numerators, denominators, theirs = zip(*waiting.pop(clusters), strict=True)
        found = summarize_all(_resampled(np.hstack(numerators), np.hstack(denominators)))
        for cell, numbers in zip(chain(*theirs), found, strict=True):
            cell[6:9] = numbers

    for labels, columns, cluster in _parts(rows, slices):
        terms = {}
        for name, formula in formulas.items():
            with suppress(NotMeasured):
                terms[name] = [columns.weight * term for term in formula(columns)]
        if terms:
            numerators, denominators = (_by_cluster(side, cluster) for side in zip(*terms.values(), strict=True))
            n, clusters = count(columns), len(numerators)
            cells += (own := [[*labels, name, 0, 0, 0, n, np.nan] for name in terms])
            waiting[clusters].append((numerators, denominators, own))
            if len(waiting[clusters]) * len(terms) * max(clusters, RESAMPLES) > 2**19:
                estimate(clusters)
    for clusters in list(waiting):
        estimate(clusters)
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
    keep = np.ones(len(table), bool)
    for column, values in wanted.items():
        values = list(values) if isinstance(values, list | tuple) else [values]
        if column == "model":
            values += [model for model in table[column].unique() if str(model).partition(":")[0] in values]
        keep &= table[column].isin(values).to_numpy(bool)
    return table[keep]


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
    return summarize_all(np.hstack(found).T)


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
