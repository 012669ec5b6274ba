"""The article follows from the committed results, stops when they contradict its words, and fits its pages."""

import re
import shutil

import pandas as pd
import pytest

from normprobe.compendium import REFERENCE, ROOT

from docs.article import build as article
from docs.article.marks import lines_of
from lib.claims import CLAIMS
from lib.evidence import Evidence, Judgement


@pytest.fixture
def folder(tmp_path):
    """A copy of the committed results that the article reads."""
    (tmp_path / "rows").mkdir()
    for pattern in ("*.csv", "manifest.json", "rows/*_example.*"):
        for path in REFERENCE.glob(pattern):
            shutil.copy(path, tmp_path / path.relative_to(REFERENCE))
    return tmp_path


def change(path, rows, **values):
    table = pd.read_csv(path)
    table.loc[table.query(rows).index, list(values)] = list(values.values())
    table.to_csv(path, index=False)


def typed_numbers(template):
    """Return each place in a template's text that has a digit which is neither layout nor part of a name."""
    text = re.sub(r"(?s)<<.*?>>|<%.*?%>", "", template)
    layout = r"[\d.]+pt|P\{[\d.]+\}|\\multicolumn\{\d\}|\\cmidrule\(\w+\)\{[\d-]+\}|\*\{\d\}"
    names = r"(Table|[Pp]aper)~\d|F1|BC5CDR|BM25|SMM4H|text2term|word2vec|95\\% interval"
    return re.findall(r".{,20}\d.{,20}", re.sub(f"{layout}|{names}", "", text))


def test_the_committed_article_follows_from_the_committed_tables():
    pdf = (REFERENCE / "article.pdf").read_bytes().replace(rb"\000", b"")
    assert article.stamp(article.source()).encode() in pdf, "run make article"


def test_no_result_is_typed_into_the_article():
    text = (ROOT / "docs/article/article.tex.j2").read_text(encoding="utf-8").partition(r"\begin{document}")[2]
    assert not typed_numbers(text.partition(r"\section*{The data's credit}")[0])
    assert typed_numbers(r"F1 is 86.3\% in paper~1")


@pytest.mark.slow
def test_a_changed_cell_reaches_the_article_and_a_lost_one_stops_it(folder):
    path = folder / "table1_replication.csv"
    change(path, "condition == 'shuffle'", value=0.7777)
    assert r"Shuffle & \theirs{91} & 77.8 " in article.source(folder)
    change(path, "condition == 'shuffle'", value=float("nan"))
    with pytest.raises(LookupError, match="shuffle"):
        article.source(folder)


def test_a_result_that_contradicts_the_words_stops_the_article(folder):
    rows = "condition == 'lsec_all_pairs - random_sibling_all_pairs'"
    change(folder / "table3_replication_controls.csv", rows, value=-0.1, low=-0.12, high=-0.08)
    with pytest.raises(article.ArticleError, match="a random sibling does as much harm"):
        article.source(folder)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "rows", "value", "words"),
    [
        ("table1_training", "level == 1", 0.99, "still improving"),
        ("readings", "condition == 'side_edited' and slice == 'mention'", 0.5, "edits of the mention come nearer"),
        ("table2_shifts", "condition == 'noise'", 0.0, "a large random push"),
        ("table3_replication_controls", "condition == 'lsec_all_pairs - clean'", -0.05, "nearer than MiniLM"),
        ("table3_replication_controls", "condition == 'lsec_all_pairs - clean'", -0.22, "only the end of"),
        ("table3_replication_controls", "condition.str.contains('nearest')", 0.0, "the most similar sibling"),
    ],
)
def test_a_result_of_bert_base_that_contradicts_the_words_stops_the_article(folder, table, rows, value, words):
    rows += " and model.str.contains('recipe')"
    change(folder / f"{table}.csv", rows, value=value, low=value - 0.01, high=value + 0.01)
    with pytest.raises(article.ArticleError, match=words):
        article.source(folder)


@pytest.mark.slow
def test_the_passage_on_adv_rank_follows_the_readings_that_were_run(folder):
    table = pd.read_csv(path := folder / "table2_replication.csv")
    shared = table.query("dataset == 'ncbi' and condition == 'universal MA+'")
    on_chemicals = shared.assign(dataset="bc5cdr-chemical", condition="noise", value=0.0, low=-0.1, high=0.1)
    pd.concat([shared, on_chemicals]).to_csv(path, index=False)
    text = article.source(folder)
    assert "With BERT-base on NCBI, the target clearly rises under one push with a shared target." in text
    assert "With MiniLM on BC5CDR chemicals, the target clearly rises under no reading that we ran." in text
    assert text.count(r"\multicolumn{4}{c}{not run}") == 2 * 2 * 3  # corpora, rankers and missing readings


def test_a_claims_marks_keep_their_order_on_one_scale():
    claim = next(claim for claim in CLAIMS if claim.text == "LSEC costs the ranker much of its F1")
    found = Evidence("ncbi", "ranker", "", "weaker", value=-0.1, low=-0.12, high=-0.08, whose="stand_in")
    not_run = Judgement(claim, "bc5cdr-disease", "not run", [], [])
    (line,) = lines_of([Judgement(claim, "ncbi", "weaker", [found], []), not_run])
    positions = [0, line.band[0], line.published, line.band[1], *line.marks[0], line.zero, 1]
    assert positions == sorted(set(positions)) and line.is_stand_in
    assert lines_of([not_run]) == []


def test_an_article_of_more_than_ten_pages_is_refused():
    article.check_length("Output written on article.pdf (10 pages, 1 bytes).")
    with pytest.raises(article.ArticleError, match="11 pages"):
        article.check_length("Output written on article.pdf (11 pages, 1 bytes).")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_article_compiles_to_at_most_ten_pages_with_nothing_in_the_margin(tmp_path):
    log = article.build(tmp_path / "article.pdf")
    assert re.search(r"\((\d|10) pages", log)
    assert not re.findall("Overfull|Float too large|undefined", log)
