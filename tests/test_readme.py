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
    for row, line in zip(view, README.partition("| Table | Cells |")[2].splitlines()[2:9], strict=True):
        _, near, far, _, cells = map(str.strip, row.strip("|").split("|"))
        assert line.endswith(f"| {cells} | {near}% | {far} |" if int(cells) else "| not run | | |")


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
        figures("table1_replication", "value published", condition="copy_sort", metric="pair_accuracy", **pairs),
        figures("table1_pairs", condition="authors copy_sort", metric="best_possible"),
        *(
            figures("table3_replication", condition=name, metric="pair_f1", **pairs)
            for name in ("clean", "lsec", "random_sibling")
        ),
        figures("table5_replication", "value published", dataset="ncbi", condition="hyphenation"),
        *(figures("table6", condition=name, metric="auroc", slice="all") for name in ("augmented", "none")),
        *(
            figures("ugt", column, dataset="cadec", model="bert:all-MiniLM-L6-v2", condition=folds, slice="all")
            for column in ("value", "published")
            for folds in ("random", "custom")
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
