"""The README's figures are those of the committed tables, which `make tables` holds to the committed rows."""

import re

import pytest

from normprobe.compendium import REFERENCE, ROOT
from normprobe.report.scores import cell
from normprobe.report.tables import read_table

README = (ROOT / "README.md").read_text(encoding="utf-8")


def figures(table, columns="value", **wanted):
    found = cell(read_table(REFERENCE / f"{table}.csv"), **wanted)
    return [f"{100 * found[column]:.1f}" for column in columns.split()]


def test_the_scorecard_is_the_committed_one():
    view = (REFERENCE / "scorecard.md").read_text(encoding="utf-8").splitlines()[4:]
    rows = [[text.strip() for text in row.strip("|").split("|")[2:]] for row in view]
    lines = README.partition("| Table | Cells |")[2].splitlines()[2:9]
    for ours, constant, line in zip(rows[::2], rows[1::2], lines, strict=True):
        correlation, sign, _, distance, _, near, cells = ours
        assert line.endswith(
            f"| {cells} | {correlation} | {sign}% | {distance} ({constant[3]}) | {near}% ({constant[5]}%) |"
        )


def test_it_says_that_nothing_is_refuted_only_while_that_is_so():
    claims = (ROOT / "docs/claims.md").read_text(encoding="utf-8")
    assert ("No claim of either paper is refuted" in README) == ("| **does not hold** |" not in claims)


def test_every_figure_among_the_findings_is_a_cell():
    pairs = {"dataset": "ncbi", "model": "ranker:ms-marco-MiniLM-L6-v2"}
    league = {"dataset": "ncbi", "condition": "clean", "metric": "acc1"}
    expected = [
        *(
            figures(
                "table1_replication", column, **pairs | {"dataset": name}, condition="clean", metric="pair_accuracy"
            )
            for column in ("value", "published")
            for name in ("ncbi", "bc5cdr-disease", "bc5cdr-chemical")
        ),
        figures("table1_replication", condition="shuffle", metric="pair_accuracy", **pairs),
        *(
            figures("table1_replication", model="ranker:bert-base-uncased", condition=name, metric="pair_accuracy")
            for name in ("clean", "shuffle")
        ),
        figures("readings", condition="copy_sort_column", slice="candidate", **pairs),
        figures("readings", "value published", condition="copy_sort_column", slice="mention", **pairs),
        figures("table2_replication", metric="rank_before", **pairs),
        figures("table2_replication", "value published", metric="rank_after", **pairs),
        figures("readings", condition="lsec_pairs", slice="all_names", **pairs),
        figures("readings", "value published", condition="lsec_pairs", slice="all_concepts", **pairs),
        figures("table5_replication", "value published", dataset="ncbi", condition="hyphenation"),
        *(figures("table6", condition=name, metric="auroc", slice="all") for name in ("augmented", "none")),
        *(
            figures("ugt", column, dataset="cadec", model="bert:all-MiniLM-L6-v2", condition=folds, slice="all")
            for column in ("value", "published")
            for folds in ("random", "custom")
        ),
        *(
            figures("ugt", column, dataset="cadec", model=name, condition="custom")
            for column in ("value", "published")
            for name in ("gru", "gru+tfidf")
        ),
        *(figures("linkers", model=name, **league) for name in ("tfidf", "text2term", "scispacy", "gilda", "hardened")),
        figures("linkers", model="hardened", **league | {"metric": "acc1_forced"}),
        *(
            figures("linkers", dataset="biosyn-ncbi", model=name, metric="acc1_forced")
            for name in ("hardened", "biosyn")
        ),
        figures("linkers", "value low high", dataset="biosyn-ncbi", metric="acc1_forced_difference"),
    ]
    findings = README.partition("## Findings")[2].partition("\n## ")[0]
    assert re.findall(r"-?\d+\.\d+", findings) == [number for numbers in expected for number in numbers]
    rejected = [figures("table6", condition=name, slice="harmless")[0] for name in ("augmented", "none")]
    assert [*map(float, rejected)] == pytest.approx([100 / 2, 100 / 3], abs=2)
