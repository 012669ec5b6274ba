"""Table 4's mixtures, as notebook 04 defines them."""

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from normprobe.report.scores import cell, score


@pytest.fixture
def page(notebook):
    return notebook("04")


def mentions_of(counts):
    labels = {"dataset": "d", "model": "m", "condition": "c", "gold": "g"}
    return pd.DataFrame({"count": counts, "weight": map(float, counts), "string": range(len(counts)), **labels})


def mixture(page, clean, transformed, level):
    return page.at_coverages(clean, transformed, page.covered_share(clean, level, 0).to_frame(level))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.integers(1, 9), min_size=1, max_size=9), st.floats(0, 1), st.floats(0, 1))
def test_coverage_is_nested_and_exact(page, counts, a, b):
    less, more = (page.covered_share(mentions_of(counts), level, 0) for level in sorted((a, b)))
    assert (less <= more).all() and more.to_numpy() @ counts == pytest.approx(round(max(a, b) * sum(counts)))


@pytest.mark.parametrize("level", [0, 0.2, 0.6, 1])
def test_coverage_mixes_clean_and_transformed_rows(page, level):
    clean = mentions_of([4, 6]).assign(hit=True)
    broken = pd.concat([clean.assign(weight=clean.weight / 2, hit=False)] * 2)
    mixed = cell(score(mixture(page, clean, broken, level), ["acc1_forced"]))
    assert (mixed.value, mixed.n) == (pytest.approx(1 - level), 10)


def test_a_covered_mention_that_cannot_be_changed_is_dropped_from_the_replication(page):
    clean = mentions_of([1, 1, 1, 1]).assign(hit=True)
    mixed = cell(score(mixture(page, clean, clean[:1].assign(hit=False), 1.0), ["acc1_forced"]))
    assert (mixed.value, mixed.n) == (0, 1)
