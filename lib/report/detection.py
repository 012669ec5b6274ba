"""Is a model's score a good signal of when to trust it? AUROC, calibration and risk against coverage."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from lib.report.bootstrap import Estimate, resamples, summarize
from lib.report.scores import COLUMNS, count_mentions, groups, strings

BINS = 10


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
