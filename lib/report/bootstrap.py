"""95% intervals from a bootstrap over distinct mentions.

The resamples depend only on the set of mentions, so scores on the same mentions are paired.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

RESAMPLES = 1000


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
