"""What the report leads with."""

import re

import pandas as pd
import pytest

from normprobe import audit

pytestmark = pytest.mark.usefixtures("cache")

CONCEPTS = {"1": "breast tumor", "2": "gout", "3": "<i>flu</i>"}
MENTIONS = pd.DataFrame({"Term": ["breast tumor", "gout", "gout", "<i>flu</i>"], "note": "", "CUI": list("1223")})
PROBES = ["british", "case", "plural", "reverse"]


def literal(mentions):
    """Knows the names in any case, and takes a plural for gout."""
    ids = {name: id_ for id_, name in CONCEPTS.items()}
    return [ids.get(text.lower(), "2" if text.endswith("s") else None) for text in mentions]


def words(html):
    return " ".join(re.sub("<.*?>", "", html.partition("<body>")[2]).split())


def test_accuracy_a_chart_and_the_failures_come_before_the_tables():
    report = audit(MENTIONS, CONCEPTS, literal, probes=PROBES)
    lead = report.html.partition("<table")[0]
    assert "column “Term”, and gold ids from column “CUI”" in words(lead) and "100.0% accuracy" in words(lead)
    assert "British spellings (1) 100.0 plurals (3) 33.3 changes of case (4) 0.0" in words(lead)
    assert re.findall(r'"bar" style="left: 0.0%; right: ([\d.]+)%', lead) == ["0.0", "66.67", "0.0"]
    assert "breast tumor✓ breast tumor 1 breast tumour✗ no answer" in words(lead) and "tumo<mark>u</mark>r" in lead


def test_without_gold_ids_the_page_says_so_and_shows_answers_that_changed():
    report = audit(MENTIONS.rename(columns={"Term": "<b>t"}), CONCEPTS, literal, mention_column="1", id_column="none")
    assert "column “&lt;b&gt;t”, and no column was read as gold ids" in words(report.html)
    assert "Percent of answers changed" in report.html and "→ no answer" in words(report.html)
    assert "<i>flu" not in report.html


@pytest.mark.parametrize(
    ("probes", "shown"),
    [(["case"], "No harmless edit broke a right answer"), (["reverse"], "Reverse (1) 100.0"), (["nil"], "accuracy")],
)
def test_a_page_with_little_to_show(probes, shown):
    html = audit(MENTIONS, CONCEPTS, literal, probes=probes).html
    assert shown in words(html) and ('class="chart"' in html) == (probes != ["nil"]) and "nan%" not in html


def test_the_columns_named_are_those_of_the_mentions_and_not_of_the_training_file(write):
    path, train = write("m.csv", "x,gout,2\n"), write("t.jsonl", '{"a": "x", "b": "podagra", "c": 2}\n')
    html = audit(path, CONCEPTS, train=train, header=False, mention_column="2", id_column="3", probes=["case"]).html
    assert "column 2, and gold ids from column 3" in words(html)
    assert "were read from" not in audit(["gout"], CONCEPTS, probes=["case"]).html
