"""The manual's figures are those of the committed tables, which `make tables` holds to the committed rows."""

import re

import pytest

from normprobe.compendium import NOTEBOOKS, REFERENCE, ROOT
from normprobe.report.scores import select
from normprobe.report.tables import read_table

README = (ROOT / "README.md").read_text(encoding="utf-8")
CLEAN = {"condition": "clean", "metric": "acc1", "slice": "all"}


def figure(table, column="value", **wanted):
    found = select(read_table(REFERENCE / f"{table}.csv"), **wanted)
    (value,) = found[column][found["model"] == wanted["model"]] if len(found) > 1 else found[column]
    return pytest.approx(100 * value, abs=0.05 + 1e-9)


def figures_in(text):
    return list(map(float, re.findall(r"(?<![\w/.])-?\d\d\.\d\b", text)))


def test_it_says_that_nothing_is_refuted_only_while_that_is_so():
    claims = (ROOT / "docs/claims.md").read_text(encoding="utf-8")
    assert ("No claim of either paper is refuted" in README) == ("| **does not hold** |" not in claims)


def test_every_figure_in_it_is_a_cell():
    ranker = {"dataset": "ncbi", "model": "ranker:ms-marco-MiniLM-L6-v2"}
    on_pairs, lsec = ranker | {"metric": "pair_accuracy", "slice": "all"}, ranker | {"condition": "lsec_pairs"}
    tuned = {"dataset": "cadec", "model": "bert:all-MiniLM-L6-v2", "slice": "all"}
    linkers = ("linker", "tfidf", "text2term", "scispacy", "gilda")
    assert figures_in(README) == [
        *(figure("table1_replication", condition=name, **on_pairs) for name in ("clean", "shuffle")),
        *(figure("readings", slice=name, **lsec) for name in ("all_names", "all_concepts")),
        figure("readings", "published", slice="all_names", **lsec),
        *(figure("ugt", condition=folds, **tuned) for folds in ("random", "custom")),
        *(figure("linkers", dataset="ncbi", model=name, **CLEAN) for name in linkers),
    ]


def test_so_is_each_in_the_linkers_tables():
    text = (ROOT / "docs/linking.md").read_text(encoding="utf-8").partition("## How well")[2].partition("\n## ")[0]
    dense, alone = "linker:all-MiniLM-L6-v2", "untrained:all-MiniLM-L6-v2"
    cells = [("linkers", "ncbi", model) for model in ("tfidf", "triplet", "linker", dense, "hardened")]
    cells += [
        ("hardened", f"bc5cdr-{kind}", m) for kind in ("disease", "chemical") for m in ("tfidf", "triplet", "hardened")
    ]
    cells += [("unseen", name, m) for name in ("hpo", "cadec", "psytar") for m in ("tfidf", "linker", alone, dense)]
    assert figures_in(text) == [figure(table, dataset=name, model=model, **CLEAN) for table, name, model in cells]


def test_its_example_of_three_lines_runs():
    *lines, last = re.findall(r"(?s)```python\n(.*?)\n```", README)[0].splitlines()
    exec("\n".join(lines), names := {})
    assert len(lines) == 2 and eval(last, names) == eval(last.partition("# ")[2])


def test_it_links_every_notebook():
    assert all(f"(notebooks/{path.name})" in README for path in NOTEBOOKS.glob("*.ipynb"))
