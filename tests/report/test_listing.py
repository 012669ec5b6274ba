"""Cells in a sentence."""

import pandas as pd

from normprobe.report.scores import COLUMNS
from normprobe.report.tables import listing


def cells(*rows):
    return pd.DataFrame(rows, columns=["dataset", "model", "value"]).reindex(columns=COLUMNS)


def test_a_model_is_named_only_where_the_corpus_does_not_tell_cells_apart():
    assert listing(cells(("ncbi", "tfidf", 0.5), ("hpo", "exact", 0.25))) == "50.0 (NCBI), 25.0 (HPO)"
    assert listing(cells(("ncbi", "tfidf", 0.5), ("ncbi", "bm25", 0.25))) == "50.0 (TF-IDF, NCBI), 25.0 (BM25, NCBI)"
    assert listing(cells()) == "none"


def test_cells_of_several_corpora_name_theirs():
    table = cells(("ncbi", "tfidf", 0.5), ("hpo", "tfidf", 0.25)).assign(condition="drop")
    assert listing(table, "condition") == "50.0 (Drop, NCBI), 25.0 (Drop, HPO)"
    assert listing(table[:1], "condition") == "50.0 (Drop)"
