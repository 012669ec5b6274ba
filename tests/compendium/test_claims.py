"""Every claim on made-up cells, and the committed verdicts against the committed tables."""

import json
import re
import shutil
from collections import defaultdict
from functools import cache
from types import SimpleNamespace

import nbformat
import pandas as pd
import pytest

from normprobe.compendium import NOTEBOOKS, REFERENCE, ROOT
from normprobe.report.scores import COLUMNS, select
from normprobe.report.tables import CELL, read_published, read_table, to_csv
from normprobe.study.manifest import without_folders
from normprobe.study.params import load_params

from lib.claims import CLAIMS, SOURCES
from lib.claims_page import claims_page
from lib.claims_table import claims_table, figure_lines, margin_changes, stated_verdicts
from lib.evidence import Results, judge
from lib.verdicts import VERDICTS

BY_KEY = {claim.key: claim for claim in CLAIMS}
LSEC, ADV_RANK = BY_KEY["lsec_costs_f1"], BY_KEY["adv_rank_raises_target"]
SMALL, BASE, BIOBERT = "ranker:small", "ranker:bert-base-uncased", "ranker:biobert-base-cased-v1.1"
THEIRS = f"{BASE} (authors' recipe)"
LABELS = [
    *(SMALL, "ranker:BiomedNLP-BiomedBERT-base", "triplet:small", "triplet:small - ranker:small", "exact", "gru"),
    *("bert:small", "gru+tfidf - gru", "bert:small+tfidf - bert:small", "bert:small - gru", "gru - lstm"),
    *("gru - gru without attention", "elmo - gru", "bert:small - ensemble"),
]
every_claim = pytest.mark.parametrize("claim", CLAIMS, ids=lambda claim: claim.key)


def cells_for(claim, value, model="", dataset="ncbi", readings=None, floor=0.9, scale=1.5):
    """Return made-up cells that give a claim this value, with a narrow interval, and a column `table` for each."""
    model = model or next(filter(claim.is_about, LABELS))
    cells = []
    for reading in readings or claim.readings:
        address = claim.addresses[reading] | {"dataset": dataset, "model": model}
        cells.append(address | {"value": value, "low": value - 0.001, "high": value + 0.001})
        for requirement, reached in [(claim.source.floor, floor), (claim.scale, scale)]:
            if requirement:
                needed = address | {"slice": "all"} | requirement.cell | {"value": reached}
                cells += [needed | {"model": part} for part in model.split(" - ")]
    return cells


def written(folder, cells, profile=None, **parameters):
    """Write the cells as a folder of results, with a manifest if there is a profile, and return the folder."""
    tables = defaultdict(list)
    for cell in cells:
        tables[f"{cell['table']}.csv"].append(cell)
    folder.mkdir(exist_ok=True)
    for name, own in tables.items():
        (folder / name).write_text(to_csv(pd.DataFrame(own).reindex(columns=COLUMNS).drop_duplicates(CELL)))
    if profile:
        recorded = without_folders(load_params(profile=profile).model_dump()) | parameters
        section = {"results": dict.fromkeys(tables, ""), "parameters": recorded}
        (folder / "manifest.json").write_text(json.dumps({"format": 2, "notebooks": {"any": section}}))
    return folder


def judged(folder, claim):
    return judge(Results.in_folder(folder), [claim])


def as_claimed(claim, corpus):
    return 0.1 * claim.side if claim.side else claim.figures[corpus]


@every_claim
def test_a_claim_can_be_reproduced_and_can_fail_on_each_of_its_corpora(tmp_path, claim):
    true, false = [], []
    for corpus in claim.figures:
        figure = as_claimed(claim, corpus)
        contrary = {"effect": 0, "direction": -figure, "level": figure - 0.1, "at_least": figure - 0.1}[claim.kind]
        true += cells_for(claim, figure, dataset=corpus)
        false += cells_for(claim, contrary, dataset=corpus)
    for expected, cells in {"reproduced": true, "not reproduced": false}.items():
        found = judged(written(tmp_path / expected, cells), claim)
        assert len(found) == len(claim.figures) > 0 and {each.verdict for each in found} == {expected}


@pytest.mark.parametrize(
    "claim", [each for each in CLAIMS if each.paper == 1 and "lambda" not in each.key], ids=lambda claim: claim.key
)
def test_a_model_under_its_floor_decides_nothing_about_robustness(tmp_path, claim):
    corpus = next(iter(claim.figures))
    cells = cells_for(claim, as_claimed(claim, corpus), dataset=corpus, floor=0.17)
    found = judged(written(tmp_path, cells), claim)[0]
    assert found.verdict == "inconclusive" and "is under the floor of 50" in found.reason


def test_a_floor_that_is_missing_is_not_taken_as_passed(tmp_path):
    (found,) = judged(written(tmp_path, cells_for(LSEC, -0.277)[:1]), LSEC)
    assert (found.verdict, found.reason) == ("inconclusive", "the model's clean F1 was not measured")


@pytest.mark.parametrize(
    ("models", "profile", "parameters", "chosen", "whose"),
    [
        ([SMALL, BASE], "cpu", {}, SMALL, "stand_in"),
        ([SMALL, BASE, THEIRS], "cpu", {}, THEIRS, "papers_model"),
        ([SMALL, THEIRS], None, {}, THEIRS, "papers_model"),
        ([SMALL, "ranker:other (authors' recipe)"], "cpu", {}, SMALL, "stand_in"),
        ([BASE, THEIRS, BIOBERT], "paper", {}, BIOBERT, "papers_model"),
        ([BASE, BIOBERT], "paper", {"ranker_rate": 1e-4}, BASE, "stand_in"),
        ([BASE, BIOBERT], "colab", {}, BIOBERT, "papers_model"),
        ([BASE], "colab", {}, BASE, "stand_in"),
    ],
)
def test_the_model_closest_to_the_papers_gives_the_verdict(tmp_path, models, profile, parameters, chosen, whose):
    cells = [cell for model in models for cell in cells_for(LSEC, -0.277 if model == chosen else 0, model)]
    (found,) = judged(written(tmp_path, cells, profile, **parameters), LSEC)
    assert (found.verdict, found.deciding[0].model, found.deciding[0].whose) == ("reproduced", chosen, whose)
    assert [each.verdict for each in found.others] == ["not reproduced"] * (len(models) - 1)


def test_triplet_search_by_the_authors_recipe_takes_over_on_its_corpus_alone(tmp_path):
    claim, theirs = BY_KEY["triplet_search_survives_reordering"], "triplet:bert-base-uncased (authors' recipe)"
    cells = [cell for corpus in claim.figures for cell in cells_for(claim, -0.3, dataset=corpus)]
    table = claims_table(judged(written(tmp_path, cells + cells_for(claim, -0.05, theirs), "cpu"), claim))
    assert table[["model", "slice", "verdict"]].to_numpy().tolist() == [
        [theirs, "papers_model", "reproduced"],
        *[["triplet:small", "stand_in", "not reproduced"]] * 2,
    ]


def test_only_the_favoured_reading_decides_and_no_other_stands_in_for_it(tmp_path):
    claim = BY_KEY["copy_sort_is_recognised"]
    as_text = cells_for(claim, -0.8, dataset="bc5cdr-chemical", readings=claim.other_readings)
    as_code = cells_for(claim, 0, dataset="bc5cdr-chemical")
    assert as_code[0]["condition"] == "copy_sort_mention"
    for cells, expected in [(as_text, "not run"), (as_text + as_code, "not reproduced")]:
        (found,) = judged(written(tmp_path, cells), claim)
        assert (found.verdict, [each.verdict for each in found.others]) == (expected, ["reproduced"])


def test_a_control_of_ours_is_shown_but_not_held_against_the_papers_figure(tmp_path):
    claim = BY_KEY["rules_break_triplet_search"]
    (found,) = judged(written(tmp_path, cells_for(claim, -0.28, readings=claim.addresses)), claim)
    assert (found.verdict, [each.verdict for each in found.others]) == ("reproduced", ["not comparable"])


def test_readings_that_differ_are_inconclusive_and_each_is_shown(tmp_path):
    random, *fitted = ADV_RANK.readings
    cells = cells_for(ADV_RANK, -0.5, readings=fitted)
    assert judged(written(tmp_path, cells), ADV_RANK)[0].reason == "1 of its 4 readings are missing"
    found = judged(written(tmp_path, cells + cells_for(ADV_RANK, 0.02, readings=[random])), ADV_RANK)[:1]
    assert [each.verdict for each in found[0].deciding] == ["not reproduced", *["reproduced"] * 3]
    (row,) = claims_table(found).itertuples()
    assert (row.verdict, row.low, row.high, row.level) == ("inconclusive", -0.501, 0.021, 1)
    assert figure_lines(found)["value"].tolist() == [0.02, -0.5, -0.5, -0.5]


def test_the_size_of_adv_rank_is_compared_only_at_the_papers_shift(tmp_path):
    claim = BY_KEY["adv_rank_size"]
    found = judged(written(tmp_path, cells_for(claim, -0.045, scale=0.11)), claim)[0]
    assert (found.verdict, found.reason) == ("not comparable", "our shift does not reach the paper's 1.3")
    assert set(select(read_published("table2_replication"), metric="shift")["published"]) == {claim.scale.least}


def test_exact_match_is_judged_by_its_value_only_on_the_papers_own_folds(tmp_path):
    claim = BY_KEY["exact_match_solves_most"]
    cells = [cells_for(claim, figure, dataset=corpus)[0] for corpus, figure in claim.figures.items()]
    found = judged(written(tmp_path, [cell | {"low": 0.4, "high": 0.8} for cell in cells]), claim)
    assert {each.dataset: each.verdict for each in found} == {"cadec": "reproduced", "psytar": "inconclusive"}


def test_on_another_corpus_only_a_direction_is_judged(tmp_path):
    cells = cells_for(LSEC, -0.277, dataset="my|clinic") + cells_for(ADV_RANK, -0.5, dataset="my|clinic")
    table = claims_table(judge(Results.in_folder(written(tmp_path, cells)), [LSEC, ADV_RANK]))
    assert table[["dataset", "verdict"]].to_numpy().tolist() == [
        ["my|clinic", "not comparable"],
        ["my|clinic", "reproduced"],
    ]
    everything = claims_table(judge(Results.in_folder(tmp_path)))
    assert set(everything["dataset"]) == {"my|clinic"} and len(everything) == len(CLAIMS)
    assert everything["published"].isna().all() and r"| my\|clinic |" in claims_page(tmp_path)


def test_the_page_says_which_verdicts_hang_on_the_margin(tmp_path):
    quarter, half = margin_changes(Results.in_folder(written(tmp_path, cells_for(LSEC, -0.2)))).split("With a half")
    assert "on NCBI: *reproduced* becomes *weaker*" in quarter and "no verdict changes" in half


def test_without_results_every_claim_is_not_run(tmp_path):
    count = sum(len(claim.figures) for claim in CLAIMS)
    page = claims_page(tmp_path)
    assert f"\n{count} not run." in page and "there is no table `table1_effects`, which notebook 01 writes" in page


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("lsec_costs_f1", {"ncbi": 0.582 - 0.859}),
        ("lsec_costs_pubmedbert_f1", {"ncbi": 0.580 - 0.853}),
        ("copy_sort_is_recognised", {"bc5cdr-chemical": 0.14 - 0.94}),
        ("rules_break_triplet_search", {"ncbi": (0.64 + 0.63 + 0.87 + 0.66 + 0.55) / 5 - 0.95}),
        ("score_dips_with_coverage", {"ncbi": (-0.04 - 0.05 - 0.06 - 0.02 - 0.10) / 5}),
        ("features_help_gru", {"cadec": 0.7005 - 0.6656, "psytar": 0.6859 - 0.6598}),
        ("bert_passes_earlier_best", {"smm4h": 0.8928 - 0.887}),
    ],
)
def test_a_published_figure_is_what_the_papers_table_gives_by_hand(key, expected):
    assert BY_KEY[key].figures == pytest.approx(expected, abs=1e-6)


def test_five_cells_of_the_papers_table_5_also_stand_in_its_table_4():
    five = select(read_published("table5_replication"), dataset="ncbi")["published"].tolist()[-5:]
    first_row = select(read_published("table4_replication"), level=0.2)["published"].tolist()
    assert five == first_row[6:11] == [0.87, 0.87, 0.87, 0.79, 0.88]


@cache
def committed():
    return judge(Results.in_folder(REFERENCE))


@cache
def committed_page():
    return claims_page(REFERENCE)


def section_of(claim, page):
    return page.partition(f"### {claim.text}\n")[2].partition("\n### ")[0]


def evidence_lines(claim, page):
    return [line for line in section_of(claim, page).splitlines() if line.startswith("| ")][2:]


def test_the_page_and_the_table_of_claims_follow_from_the_committed_results():
    assert (ROOT / "docs/claims.md").read_text(encoding="utf-8") == committed_page()
    assert (REFERENCE / "claims.csv").read_text(encoding="utf-8") == to_csv(claims_table(committed()))
    table = read_table(REFERENCE / "claims.csv")
    assert list(table) == [*COLUMNS, "verdict"] and not table.duplicated(["condition", "dataset"]).any()
    assert set(table["condition"]) == set(BY_KEY) and set(table["verdict"]) <= set(VERDICTS)
    assert table["value"].isna().equals(table["verdict"] == "not run")


def test_the_page_can_be_printed_for_a_folder_without_the_tables_of_effects(tmp_path):
    """An earlier release wrote none of them, and no claims.csv."""
    for path in REFERENCE.glob("*.csv"):
        if not path.stem.endswith(("_effects", "claims")):
            shutil.copy(path, tmp_path)
    page = claims_page(tmp_path)
    assert "not run" not in section_of(LSEC, page) and "there is no table `table4_effects`" in page
    assert "figures/cpu" not in page


def test_every_claim_that_needs_only_public_data_finds_a_committed_cell():
    """A misspelt address would otherwise pass for a claim that was not run."""
    found = {each.claim.key for each in committed() if each.measured or each.others}
    assert set(BY_KEY) - found == {"lsec_costs_pubmedbert_f1", "elmo_beats_word2vec", "bert_passes_earlier_best"}


def test_the_readings_of_adv_rank_are_those_that_its_notebook_measures(notebook):
    assert [changes["condition"] for changes in ADV_RANK.readings.values()] == list(notebook("02").READINGS)


@pytest.mark.parametrize(
    ("key", "choice"),
    [
        ("word_rules_go_unnoticed", "unchanged_rules"),
        ("word_order_hardly_matters", "unchanged_reorderings"),
        ("harsh_edits_cost_more", "side_edited"),
        ("copy_sort_is_recognised", "copy_sort_column"),
        ("adv_rank_raises_target", "adv_rank"),
        ("lsec_costs_f1", "lsec_pairs"),
        ("mitigations_end_close", "table6_pool"),
    ],
)
def test_a_claim_has_one_deciding_reading_only_if_the_table_of_readings_favours_one(key, choice):
    marks = select(read_table(REFERENCE / "readings.csv"), condition=choice, metric="favoured")["value"]
    claim = BY_KEY[key]
    assert len(claim.addresses) == len(marks) and len(claim.readings) == (1 if marks.any() else len(marks))


@every_claim
def test_a_claims_evidence_is_exactly_the_cells_that_it_reads(tmp_path, claim):
    """Each figure shown is a cell of a table that the claim links to, and the cells shown give the same evidence."""
    lines = evidence_lines(claim, committed_page())
    shown = set(re.findall(r"(?:\||and) (-?\d+\.\d+)(?= [|\[]| and)", "\n".join(lines)))
    linked = re.findall(r"\(\.\./figures/cpu/(\w+\.csv)\)", section_of(claim, committed_page()))
    in_tables = set()
    for name in linked:
        table = read_table(REFERENCE / name)
        texts = table["value"].map(lambda value: f"{100 * value:z.1f}")
        texts = texts.mask(table["metric"] == "shift", table["value"].map("{:.2f}".format))
        in_tables |= set(texts)
        (tmp_path / name).write_text(to_csv(table[texts.isin(shown)]))
    shutil.copy(REFERENCE / "manifest.json", tmp_path)
    whole = [each.deciding + each.others for each in committed() if each.claim is claim]
    assert linked and shown <= in_tables and len(lines) == sum(map(len, whole))
    assert repr([each.deciding + each.others for each in judged(tmp_path, claim)]) == repr(whole)


def test_the_evidence_says_how_many_seeds_a_trained_model_has():
    found = {(each.claim.key, each.dataset): each.measured[0] for each in committed() if each.measured}
    assert [key for key, each in found.items() if each.seeds is None and each.whose != "no_training"] == []
    lsec = next(each for each in committed() if each.claim is LSEC)
    seeds = {each.model: each.seeds for each in lsec.deciding + lsec.others if each.reading in LSEC.readings}
    assert seeds["ranker:ms-marco-MiniLM-L6-v2"] == 3 and set(seeds.values()) == {1, 3}


@pytest.mark.parametrize("name", sorted({source.notebook for source in SOURCES.values()}))
def test_a_notebooks_answer_states_the_verdicts_of_its_claims(name):
    answer = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4).cells[3].outputs[0].data["text/markdown"]
    stated = {text: set(re.findall(r"\*\*(.*?)\*\*", said)) for text, said in re.findall(r"(?m)^- (.*?): (.*)", answer)}
    expected = defaultdict(set)
    for each in committed():
        if each.claim.source.notebook == name:
            expected[each.claim.text].add(each.verdict)
    assert expected and stated == expected


def test_a_stated_verdict_names_the_papers_model_and_marks_a_stand_in():
    def stated(notebook):
        return stated_verdicts(SimpleNamespace(name=notebook, out=REFERENCE))

    assert "** with the BERT-base ranker (authors' recipe) on NCBI." in stated("03_lsec")
    assert "PubMedBERT as much: **not run** on NCBI." in stated("03_lsec")
    assert "** with a stand-in on NCBI." in stated("06_mitigations") and "with the" not in stated("06_mitigations")
