"""No view flatters: a score under its floor is marked, and a paper's number stands only beside its own corpus."""

import pandas as pd

from normprobe.report.scores import COLUMNS
from normprobe.report.tables import beside_paper, floor_warning, pair_scores, paper_has, show, under_floor, wide


def cells(*rows, **labels):
    labels = {"dataset": "hpo", "condition": "clean", "slice": "all"} | labels
    return pd.DataFrame(rows, columns=["model", "metric", "value"]).assign(**labels).reindex(columns=COLUMNS)


def test_pair_accuracy_has_its_f1_and_is_marked_under_always_saying_no():
    values = {"weak": (0.854, 0.909, 0.4), "constant": (0.909, 0.909, 0)}
    metrics = ("pair_accuracy", "floor", "pair_f1")
    found = pair_scores(
        cells(*((model, *pair) for model in values for pair in zip(metrics, values[model], strict=True)))
    )
    assert wide(found).to_numpy().tolist() == [["85.4†, F1 40.0", "90.9, F1 0.0"]]
    assert floor_warning(found) == "**On HPO, the weak is under its floor:** it scores 85.4, and always saying no 90.9."
    assert floor_warning(found[1:]) == ""


def test_a_baseline_is_the_floor_of_every_model_on_its_corpus():
    table = pd.concat([cells(("gru", "acc1", 0.5), ("exact", "acc1", 0.6)), cells(("gru", "acc1", 0.5), dataset="x")])
    assert under_floor(table, table[table["model"] == "exact"])["is_under"].tolist() == [True, False, False]


def test_the_paper_stands_only_beside_the_corpora_that_it_measured():
    ours = cells(("ranker:x", "pair_accuracy", 0.9))
    assert beside_paper(ours, "table1_replication")["model"].tolist() == ["ranker:x"] and paper_has(ours) == ""
    on_ncbi = ours.assign(dataset="ncbi", published=0.93)
    assert set(beside_paper(on_ncbi, "table1_replication")["dataset"]) == {"ncbi"}
    assert paper_has(on_ncbi) == ", where the paper has 93.0 (NCBI)"


def test_a_shift_is_no_percentage():
    assert [show(row) for row in cells(("m", "shift", 1.3), ("m", "rank_after", -1e-5)).itertuples()] == ["1.30", "0.0"]
