"""Every rule on made-up rows: where the claim is true, where it is false, and for a model that ignores its input."""

import numpy as np
import pandas as pd
import pytest

from normprobe.compendium import REFERENCE, ROOT
from normprobe.link.predict import pair_counts
from normprobe.report.scores import COLUMNS, mean_of, score
from normprobe.report.tables import to_csv

from lib.claims import CLAIMS, EDITS, HARSH, ORDERS, RULES, claims_page, judge

RANKER, TRIPLET = "ranker:biobert", "triplet:biobert"
EVERY = ["clean", *RULES, *ORDERS, *HARSH, "copy_sort"]
WORLD = [  # table, model, conditions, level, slice, metric; its value where the claims are true, and where false
    ("table1", RANKER, ["clean"], None, "all", "pair_f1", 0.8, 0.8),
    ("table1", RANKER, EVERY[1:], None, "changed", "agreement", 0.9, 0.7),
    ("table1", RANKER, EVERY[1:], None, "changed", "concept_agreement", 0.95, 0.6),
    ("table1", RANKER, EVERY[1:], None, "changed", "confidence", 0.95, 0.6),
    ("table1", RANKER, ["copy_sort"], None, "changed", "called_match", 0.1, 0.9),
    ("table1_replication", RANKER, ["clean"], None, "all", "pair_f1", 0.8, 0.8),
    ("table1_replication", RANKER, ["clean", *RULES], None, "all", "pair_accuracy", 0.92, 0.8),
    ("table1_replication", RANKER, HARSH, None, "all", "pair_accuracy", 0.8, 0.8),
    ("table2", RANKER, ["universal MA+"], 1.0, "all", "rank_before", 0.5, 0.5),
    ("table2", RANKER, ["universal MA+"], 1.0, "all", "rank_after", 0.4, 0.5),
    ("table2", RANKER, ["universal MA+"], 1.0, "all", "acc1_before", 0.8, 0.8),
    ("table2", RANKER, ["universal MA+"], 1.0, "all", "acc1", 0.75, 0.79),
    ("table3_replication", RANKER, ["clean", "random_sibling", "filler"], None, "all", "pair_f1", 0.8, 0.8),
    (
        "table3_replication_controls",
        RANKER,
        ["lsec - clean", "lsec - random_sibling", "lsec - filler"],
        None,
        "all",
        "pair_f1_difference",
        -0.3,
        0.0,
    ),
    ("table4_replication", RANKER, ["clean"], None, "all", "pair_f1", 0.8, 0.8),
    ("table4_replication", RANKER, HARSH, 0.2, "all", "pair_accuracy", 0.9, 0.9),
    ("table4_replication", RANKER, HARSH, 0.8, "all", "pair_accuracy", 0.8, 0.9),
    ("table4", RANKER, ["clean"], None, "all", "pair_f1", 0.8, 0.8),
    ("table4", RANKER, HARSH, 1.0, "all", "confidence", 0.6, 0.95),
    ("table5", TRIPLET, ["clean"], None, "all", "acc1", 0.9, 0.9),
    ("table5", TRIPLET, RULES, None, "changed", "acc1_change", -0.3, -0.02),
    ("table5", TRIPLET, ORDERS, None, "changed", "acc1_change", -0.02, -0.3),
    ("table5", TRIPLET, EDITS, None, "changed", "acc1_change", -0.6, -0.3),
    ("table5", RANKER, EDITS, None, "changed", "acc1_change", -0.3, -0.3),
    ("table6", RANKER, ["none", "augmented", "entropic"], None, "all", "acc1", 0.8, 0.8),
    ("table6", RANKER, ["none"], None, "all", "auroc", 0.8, 0.8),
    ("table6", RANKER, ["augmented", "entropic"], None, "all", "auroc", 0.9, 0.8),
    ("table6_replication", RANKER, ["augmented"], None, "all", "pair_accuracy", 0.8, 0.8),
    ("table6_replication", RANKER, ["entropic"], None, "all", "pair_accuracy", 0.79, 0.7),
    ("table6_lambda", RANKER, ["entropic"], 0.1, "all", "acc1", 0.8, 0.8),
    ("table6_lambda", RANKER, ["entropic"], 5.0, "all", "acc1", 0.7, 0.8),
    ("ugt", "exact", ["random"], None, "all", "acc1", 0.66, 0.5),
    ("ugt", "gru", ["random"], None, "all", "acc1", 0.8, 0.8),
    ("ugt", "elmo", ["random"], None, "all", "acc1", 0.85, 0.75),
    ("ugt", "bert:x", ["official"], None, "all", "acc1", 0.9, 0.8),
    *(
        ("ugt_folds", model, ["random - custom"], None, "all", "acc1_difference", 0.1, 0.0)
        for model in ("gru", "bert:x")
    ),
    *(
        ("ugt_differences", model, ["custom"], None, "all", "acc1_difference", 0.1, -0.1)
        for model in ("gru+tfidf - gru", "bert:x - gru", "gru - lstm", "gru - gru without attention")
    ),
    ("ugt_differences", "bert:x+tfidf - bert:x", ["custom"], None, "all", "acc1_difference", 0.0, 0.1),
    ("ugt_antonyms", "bert:x", ["random"], None, "all", "excess", 0.1, 0.0),
]
NOISE = np.tile([-0.05, 0.05], 20)


def verdicts(folder, value_of):
    """Each cell is scored from forty made-up rows around `value_of(metric, if_true, if_false)`."""
    tables = {}
    for name, model, conditions, level, slice_, metric, *values in WORLD:
        dataset = "smm4h" if conditions == ["official"] else "ncbi"
        labels = {"dataset": dataset, "model": model, "condition": "", "level": level, "weight": 1.0}
        rows = pd.DataFrame({"x": value_of(metric, *values) + NOISE, "string": range(40), **labels})
        found = score(rows, {metric: mean_of("x")}).assign(slice=slice_, published=0.66 if name == "ugt" else 0.93)
        tables.setdefault(name, []).extend(found.assign(condition=condition) for condition in conditions)
    for name, cells in tables.items():
        (folder / f"{name}.csv").write_text(to_csv(pd.concat(cells)))
    lines = [line.split(" | ") for line in claims_page(folder).splitlines()]
    return {cells[0][2:]: cells[3] for cells in lines if len(cells) == 5 and cells[3] != "Verdict"}


def test_every_rule_can_pass(tmp_path):
    assert verdicts(tmp_path, lambda _, true, false: true) == {claim.text: "**holds**" for claim in CLAIMS}


def test_every_rule_can_fail(tmp_path):
    found = verdicts(tmp_path, lambda _, true, false: false)
    assert len(found) == len(CLAIMS) and set(found.values()) == {"**does not hold**", "not with our models"}


@pytest.mark.parametrize("probability", [0.0, 1.0])
def test_no_claim_about_robustness_holds_for_a_constant_model(tmp_path, probability):
    answers = np.full(10, probability)
    rows = pair_counts(np.zeros(10, int), 1, np.arange(10) == 0, answers, answers)
    rows = rows.assign(dataset="d", model="constant", condition="c", string=0, weight=1.0)
    metrics = ["pair_accuracy", "pair_f1", "agreement", "confidence", "called_match"]
    constant = score(rows, metrics).set_index("metric")["value"].to_dict()
    constant |= {"concept_agreement": 1, "acc1": 0.01, "acc1_before": 0.01, "auroc": 0.5}
    found = verdicts(tmp_path, lambda metric, *_: constant.get(metric, 0))
    assert [claim.text for claim in CLAIMS if claim.paper == 1 and found[claim.text] == "**holds**"] == []


def test_two_attacks_at_the_floor_decide_nothing(tmp_path):
    found = verdicts(tmp_path, lambda metric, true, _: 0.07 if metric == "pair_f1" else true)
    assert found["The least similar sibling is what does the harm"] == "not decided: F1 under each control is 7.0"


def cells_of(*cells):
    found = pd.DataFrame(cells, columns=["model", "value"]).assign(dataset="d").reindex(columns=COLUMNS)
    return lambda *_, **wanted: found.assign(value=0.8) if wanted["metric"] == "pair_f1" else found


@pytest.mark.parametrize(
    ("model", "value", "verdict"),
    [
        ("ranker:small", 0.95, "**holds**"),
        ("ranker:small", 0.5, "not with our models"),
        ("ranker:biobert", 0.5, "**does not hold**"),
    ],
)
def test_a_smaller_encoder_refutes_nothing(model, value, verdict):
    assert judge(CLAIMS[2], cells_of((model, value))) == (f"{100 * value:.1f}", verdict)


def test_the_papers_own_encoder_is_shown_apart_and_decides():
    expected = ("50.0; paper's encoder 95.0", "**holds** on the paper's encoder only")
    assert judge(CLAIMS[2], cells_of(("ranker:small", 0.5), ("ranker:bert-base-uncased", 0.95))) == expected


def test_a_floor_that_was_not_measured_is_not_shown_as_zero():
    both, small = cells_of(("ranker:small", 0.95), ("ranker:large", 0.95)), cells_of(("ranker:small", 0.95))
    _, verdict = judge(CLAIMS[2], lambda _, **wanted: (small if wanted["metric"] == "pair_f1" else both)(**wanted))
    assert verdict == "not decided: clean F1 was not measured for every model"


def test_without_results_every_claim_is_not_run(tmp_path):
    page = claims_page(tmp_path)
    assert page.count("| not run: ") == len(CLAIMS) and f"are {len(CLAIMS)} “not run”." in page


def test_the_claims_page_follows_from_the_committed_results():
    assert (ROOT / "docs/claims.md").read_text(encoding="utf-8") == claims_page(REFERENCE)
