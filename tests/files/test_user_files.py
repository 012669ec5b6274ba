import csv
import datetime
import gzip
import io
import json
import zipfile

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from normprobe.errors import InputError, InputWarning
from normprobe.files import mentions as user_files
from normprobe.files.columns import Layout
from normprobe.files.concepts import read_vocabulary
from normprobe.files.mentions import read_mentions, with_gold
from normprobe.files.vocabulary import Concept, KnownIds

ROWS = [["NA", "007"], ["Sjögren, primary", "1E5"], ['5" cyst; left', "-1"], ["=1+1", "TRUE"]]


def read(source, *args, **options):
    return read_mentions(source, *args, **options)[["text", "label"]].to_numpy().tolist()


def delimited(rows, separator=",", end="\n"):
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator=end).writerows(rows)
    return text.getvalue()


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.filterwarnings("ignore::normprobe.errors.InputWarning")
@given(
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
    st.sampled_from([["mention", "concept_id"], [" MENTION ", "Concept ID"], ["Text", "gold-id"], ["term", "CUI", ""]]),
    st.sampled_from([[], [["Mentions"], []], [["Export, 2026", ""]], [["# by the lab"]]]),
    st.sampled_from([[], [[], ["", ""]]]),
    st.booleans(),
)
def test_a_table_reads_the_same_however_it_was_saved(
    tmp_path_factory, separator, end, encoding, header, title, blank, packed
):
    content = delimited([*title, header, *ROWS[:2], *blank, *ROWS[2:], *blank], separator, end).encode(encoding)
    path = tmp_path_factory.mktemp("saved") / ("m.csv.gz" if packed else "m.csv")
    path.write_bytes(gzip.compress(content) if packed else content)
    assert read(path) == ROWS


def test_json_lines_and_frames_keep_text(write):
    assert read(write("m.jsonl", "\n".join(json.dumps({"mention": m, "id": i}) for m, i in ROWS))) == ROWS
    assert read(write("m.jsonl", '{"text": 1.50, "gold": ["A", 7]}\n{"Text": "b"}')) == [["1.50", "A|7"], ["b", ""]]
    assert read(pd.DataFrame({"Mention": ["a", "b"], "id": [215600, None]})) == [["a", "215600"], ["b", ""]]


def test_excels_habits(tmp_path, write):
    path = workbook(
        tmp_path / "m.xlsx", notes=[["Read me"]], data=[["Title"], [], ["Mention", "ID"], ["a\xa0b ", 7], [12, 5.0]]
    )
    book = openpyxl.load_workbook(path)
    book["data"]["B4"].number_format = "000"
    book.save(path)
    assert read(path) == [["a b", "007"], ["12", "5"]]
    assert read(write("m.csv", 'sep=;\nmention;id;;\na,b;"=""007""";;\n')) == [["a,b", "007"]]
    with pytest.raises(InputError, match="line 2: .*into a date"):
        read(workbook(path, a=[["mention"], [datetime.date(2026, 9, 2)]]))
    with pytest.raises(InputError, match="--sheet"):
        read(workbook(path, a=[["mention"], ["x"]], b=[["mention"], ["y"]]))
    assert read(path, Layout(sheet="B")) == [["y", ""]]


def test_one_a_line_keeps_commas_quotes_and_a_first_line_like_a_header(write):
    lines = ["term", "cancer, breast", '"plus" syndrome', "NA"]
    assert read(write("m.txt", "\n\n".join(lines))) == [[line, ""] for line in lines]
    assert read(write("m.csv", "mention\ncancer, breast\n")) == [["cancer, breast", ""]]
    assert read(write("m.tsv", 'mention\tid\n"a\t1\nb"\t2\n')) == [['"a', "1"], ['b"', "2"]]


@pytest.mark.parametrize(
    ("content", "message", "settled"),
    [
        (
            "gout,D1\nflu,D2\n",
            "line 1: no mention column.*--no-header",
            {"layout": Layout(header=False), "id_column": "2"},
        ),
        ("text,term,id\ngout,x,D1\n", "line 1: .*'text'.*'term'.*--mention-column", {"mention_column": "text"}),
        ("mention,cui,mesh_id\ngout,C1,D1\n", "line 1: .*--id-column", {"id_column": "MeSH ID"}),
        ("mention,id\ngout,D1\ncancer, breast,D2\n", "line 3: has 3 fields", None),
        ('mention,id\n"gout,D1\nflu,D2\n', "line 2: a quote is not closed", None),
        ("mention,id\n,D1\n", "line 2: the mention is empty", None),
        ("mention\n" + "x" * 2001, "line 2: .*the limit is 2,000", None),
        ("mention,id\n", "holds no mentions", None),
    ],
)
def test_an_ambiguous_file_names_the_cause_and_the_option(write, content, message, settled):
    with pytest.raises(InputError, match=f"m.csv.*{message}"):
        read(path := write("m.csv", content))
    assert not settled or read(path, **settled)[0] == ["gout", "D1"]


def test_a_workbook_is_measured_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(user_files, "MAX_MENTION_BYTES", 2**20)
    with zipfile.ZipFile(tmp_path / "m.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("sheet.xml", " " * 2**21)
    with pytest.raises(InputError, match="over the limit of 1 MiB"):
        read(tmp_path / "m.xlsx")


TEXT = "Wilson disease (WD) hurts."
EXPECTED = [["Wilson disease", "D1"], ["Wilson disease", "D1|D2"]]
ANNOTATIONS = [("Wilson disease", 0, "MESH:D1"), ("WD", 16, "D1;D2")]


def test_pubtator_from_other_tools(write):
    lines = [
        f"PMC1|t|{TEXT}",
        *(f"PMC1\t{at + 1}\t{at + 3}\t{text}\tDisease\t{id_}\t0.9" for text, at, id_ in ANNOTATIONS),
    ]
    lines += ["PMC1\t20\t25\thurts\tOther", "PMC1\tPositive_Correlation\tD1\t42\tNovel"]
    with pytest.warns(InputWarning, match="offsets"):
        assert read(path := write("a.txt", "\r\n".join(lines))) == [*EXPECTED, ["hurts", ""]]
        assert read(path, type_="disease") == EXPECTED and read(path, expand=False)[1][0] == "WD"
        with pytest.raises(InputError, match="types are Disease, Other"):
            read(path, type_="Gene")


def test_bioc_and_concept_folders(write):
    xml = "".join(
        f'<annotation><infon key="identifier">{id_}</infon><location offset="{at}"/><text>{text}</text></annotation>'
        for text, at, id_ in ANNOTATIONS
    )
    passage = f"<passage><offset>0</offset><text>{TEXT}</text>{xml}</passage>"
    xml = f"<collection><document><id>1</id>{passage}</document></collection>"
    found = [{"text": text, "infons": {"MESH": id_}, "locations": [{"offset": at}]} for text, at, id_ in ANNOTATIONS]
    as_json = json.dumps({"documents": [{"id": 1, "passages": [{"offset": 0, "text": TEXT, "annotations": found}]}]})
    write("folder/1.txt", TEXT)
    folder = write(
        "folder/1.concept", "".join(f"1||{at}|9||Disease||{text}||{id_}\n" for text, at, id_ in ANNOTATIONS)
    ).parent
    for source in (write("a.xml.gz", gzip.compress(xml.encode())), write("a.json", as_json), folder):
        assert read(source) == EXPECTED
    with pytest.raises(InputError, match="line 2: is not well-formed"):
        read(write("a.xml", "<collection>\n<document></collection>"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("v.csv", "Title\nID;Name;Parents\nC0000001;Gout;\nC0000001;Podagra;\n"),
        ("v.tsv", "concept_id\tlabel\tsynonyms\nC0000001\tGout\tPodagra\n"),
        ("v.txt", "C0000001||Gout|Podagra\n"),
        ("v.txt", "# DiseaseName\tDiseaseID\tSynonyms\nGout\tMESH:C0000001\tPodagra\n"),
        ("v.tsv", "C0000001\tGout\tPodagra\tD000002\n"),
        ("v", '[Term]\nid: C0000001\nname: Gout\nsynonym: "Podagra" EXACT []\n'),
        ("v", "".join(f"C0000001|ENG|S|L|PF|S|Y|A||||X|PT|1|{name}|0|N||\n" for name in ("Gout", "Podagra"))),
    ],
)
def test_each_vocabulary_format_is_recognised(write, name, content):
    vocabulary = read_vocabulary(write(f"{name}.gz", gzip.compress(content.encode())))
    assert [concept[:2] for concept in vocabulary] == [("C0000001", ("Gout", "Podagra"))]


def test_ids_keep_their_spelling_and_the_wrong_prefix_is_reported():
    vocabulary = read_vocabulary(pd.DataFrame({"id": ["MESH:D1", "A+", "none"], "name": list("abc"), "parents": "P|Q"}))
    assert vocabulary["MESH:D1"] == Concept("MESH:D1", ("a",), ("D1",), ("P", "Q"))
    mentions = read_mentions(pd.DataFrame({"mention": "x", "id": ["D1", "A+", "none", "-1", ""]}))
    with pytest.warns(InputWarning, match="1 of 5 mentions have no gold id"):
        rows = with_gold(mentions, KnownIds(vocabulary), "m")
    assert rows["gold"].tolist() == ["D1", "A+", "none", "", ""] and rows["labelled"].tolist() == [True] * 4 + [False]
    with pytest.warns(InputWarning, match=r"5 of 5 gold ids are not in the vocabulary: 'DOID:D1' \(5\)"):
        with_gold(mentions.assign(label="DOID:D1"), KnownIds(vocabulary), "m")
