import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from normprobe import Concept, InputError, InputWarning, Vocabulary, read_mentions, read_vocabulary
from normprobe.files.mentions import with_gold
from normprobe.files.vocabulary import KnownIds, same_id


def known(*ids):
    return KnownIds(Vocabulary(Concept(first, ("name",), tuple(rest)) for first, *rest in map(str.split, ids)))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("MONDO:0007254", "<http://purl.obolibrary.org/obo/MONDO_0007254>"),
        ("EFO:0000305", "http://www.ebi.ac.uk/efo/EFO_0000305"),
        ("ORPHA:558", "http://www.orpha.net/ORDO/Orphanet_558"),
        ("D001943", "https://id.nlm.nih.gov/mesh/2024/D001943"),
        ("MSH:D001943", "https://identifiers.org/mesh/D001943"),
        ("DOID:1612", "https://identifiers.org/DOID%3A1612"),
        ("SNOMEDCT_US:254837009", "http://snomed.info/id/254837009"),
        ("254837009", "http://purl.bioontology.org/ontology/SNOMEDCT/254837009"),
        ("MIM:114480", "https://omim.org/entry/114480"),
        ("NCIT:C4872", "http://ncicb.nci.nih.gov/xml/owl/EVS/Thesaurus.owl#C4872"),
        ("HP:0001250", "HPO:HP:0001250"),
        ("umls_cui:c0006142", "C0006142"),
        ("672.0", "NCBIGene:672"),
    ],
)
def test_spellings_of_one_id(first, second):
    assert same_id(first, second) and same_id(second, first)
    assert known(first, "X:1").find(second) == first and known(second, "X:1").find(first) == second


@pytest.mark.parametrize(
    ("first", "second"),
    [("HP:01", "MP:01"), ("HP:01", "HP:1"), ("007", "7"), ("OMIM:100005", "SCTID:100005"), ("X:3", "3"), ("1.5", "1")],
)
def test_different_ids(first, second):
    assert not same_id(first, second) and known(first).find(second) is None


@given(
    st.from_regex(r"[A-Z]{5,7}", fullmatch=True),
    st.lists(st.from_regex(r"[0-9]{1,7}", fullmatch=True), min_size=1, max_size=5, unique=True),
    st.sampled_from(["{}:{}", "{}_{}", " {}: {} ", "http://purl.obolibrary.org/obo/{}_{}"]),
    st.sampled_from([str, str.lower]),
    st.sampled_from("|+;,"),
)
def test_gold_and_answers_reach_the_same_concepts_however_written(system, codes, form, case, joiner):
    ids = [f"{system}:{code}" for code in codes]
    vocabulary, written = known(*ids), joiner.join(case(form.format(system, code)) for code in codes)
    assert vocabulary.parts(written) == ids and vocabulary.answer(written) == "+".join(sorted(ids))


def test_codes_that_differ_only_in_case_or_a_decimal_stay_apart():
    ids = known("G30", "g30", "Xa0", "XA0", "250", "250.01", "401.0")
    assert list(map(ids.find, ["G30", "g30", "xa0", "250.0", "401"])) == ["G30", "g30", None, None, None]


def test_an_answer_with_several_ids():
    ids = known("D1 600", "D2 600 700", "D3")
    assert list(map(ids.answer, ["600|D1", "700|600|D2", "D3|D1", "D3|-1", "NA", "-1.0"])) == (
        ["D1", "D2", "D1+D3", "D3", "", ""]
    )
    assert ids.vocabulary.matches("D1+D3", "D3") and not ids.vocabulary.matches_all(["D1+D3"], "D3")
    assert ids.vocabulary.matches_all(["D1+D3"], "600|D3")


def test_an_id_that_the_vocabulary_lacks_is_still_one_id():
    ids = known("HP:1")
    assert ids.parts("HP:9") == [ids.answer("hp_9")] == ["HP:9"]


def test_missing_gold_is_not_labelled_and_every_unknown_id_is_counted():
    labels = ["A1"] * 30 + ["A9", "A9", "A1|B7", "nan", "N/A", "NULL", "-1.0"]
    with pytest.warns(InputWarning) as caught:
        rows = with_gold(read_mentions(pd.DataFrame({"mention": "x", "id": labels})), known("A1"), "m")
    assert rows["labelled"].tolist()[-4:] == [False, False, False, True] and set(rows["gold"][-4:]) == {""}
    assert "3 of 37 mentions have no gold id" in str(caught[0].message)
    assert "3 of 33 gold ids are not in the vocabulary: 'A9' (2), 'B7' (1)" in str(caught[1].message)


@pytest.mark.parametrize("id_", ["1.2E+17", "1,59781E+16", "9e+15"])
def test_ids_in_scientific_notation_are_refused(write, id_):
    path = write("a.tsv", f"id\tname\n1E5\tgout\n{id_}\tflu\n")
    for read in (read_mentions, read_vocabulary):
        with pytest.raises(InputError, match="line 3: the id .* has lost digits"):
            read(path)


def test_a_vocabularys_rows_are_merged_across_spellings(write):
    vocabulary = read_vocabulary(write("v.csv", "id,name\nHP:1,gout\nhp_1,podagra\nG3,a\ng3,b\n"))
    assert {concept.id: concept.names for concept in vocabulary} == {
        "HP:1": ("gout", "podagra"),
        "G3": ("a",),
        "g3": ("b",),
    }


@pytest.mark.parametrize(
    "lines",
    [["D1||lip", "D2||palate"], ["D1|600||lip", "700|D2||palate"], ["D1||lip", "D2|700||palate", "700||roof"]],
)
@pytest.mark.parametrize("composite", ["D1|D2", "D1+D2"])
@given(st.data())
def test_a_composite_line_never_joins_its_concepts(tmp_path_factory, lines, composite, data):
    path = tmp_path_factory.mktemp("dictionary") / "v.txt"
    path.write_text("\n".join(data.draw(st.permutations([*lines, f"{composite}||both"]))))
    vocabulary = read_vocabulary(path)
    right = {name: [vocabulary.matches(c.id, gold) for gold in ("D1", "D2")] for c in vocabulary for name in c.names}
    assert [right["lip"], right["palate"], right["both"]] == [[True, False], [False, True], [True, True]]
    assert not vocabulary.matches(KnownIds(vocabulary).answer("D1"), "D2")
