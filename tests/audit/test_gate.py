"""An audit against an earlier one."""

import json

import pandas as pd
import pytest

from normprobe import InputError, ParameterError, audit
from normprobe.cli import main

pytestmark = [pytest.mark.filterwarnings("ignore::normprobe.errors.InputWarning"), pytest.mark.usefixtures("files")]
NAMES = {
    f"{at:03}": f"{'=' * (at == 0)}{a}{b}{a}ria"
    for at, (a, b) in enumerate((a, b) for a in "bcdfghjk" for b in "aeiou")
}
MENTIONS = pd.DataFrame({"mention": NAMES.values(), "concept_id": NAMES.keys()})
IDS = {name: id_ for id_, name in NAMES.items()}


def missing(*lost, fold=str.lower):
    return lambda texts: [None if int(id_ := IDS.get(fold(text), -1)) in (-1, *lost) else id_ for text in texts]


def compared(before, now, mentions=MENTIONS, concepts=NAMES, probes="case", earlier=MENTIONS):
    audit(earlier, NAMES, before, probes="case", out="old")
    return audit(mentions, concepts, now, probes=probes, out="new", baseline="old")


def as_the_last_release_wrote(folder):
    rows = pd.read_csv(folder / "predictions.csv", dtype=str, keep_default_na=False)
    rows.drop(columns="cause").to_csv(folder / "predictions.csv", index=False)
    (folder / "audit.json").unlink()


@pytest.mark.parametrize(
    ("before", "now", "broke", "fixed", "is_loss"),
    [
        ((), (), 0, 0, False),
        ((), range(10), 10, 0, True),
        (range(10), (), 0, 10, False),
        ((1, 2), (3, 4, 5), 3, 2, False),
    ],
)
def test_only_a_loss_whose_interval_excludes_zero_fails(before, now, broke, fixed, is_loss):
    report = compared(missing(*before), missing(*now))
    written = report.comparison.parts[0]
    assert (written.broke, written.fixed, report.comparison.is_loss) == (broke, fixed, is_loss)
    assert written.change.value == pytest.approx((fixed - broke) / 40) and not report.comparison.differences
    rows = pd.read_csv("new/predictions.csv", dtype=str).query("condition == 'clean' and since_baseline == 'broke'")
    assert [*map(int, rows["gold"])] == list(now) and rows["baseline_concept"].tolist() == rows["gold"].tolist()


@pytest.mark.parametrize("columns", [["mention", "concept_id"], ["mention"]])
def test_a_loss_under_harmless_edits_fails_with_or_without_gold_ids(columns):
    report = compared(missing(), missing(fold=str), MENTIONS[columns], earlier=MENTIONS[columns])
    assert [part.title for part in report.comparison.parts if part.is_loss] == ["Harmless edits"]


def test_other_mentions_and_another_vocabulary_are_described_and_the_rest_compared():
    mentions = pd.concat(
        [MENTIONS[2:].replace({"002": "003"}), pd.DataFrame({"mention": ["x"], "concept_id": ["005"]})]
    )
    concepts = dict(list(NAMES.items())[:30]) | {"new": "gout", "007": "renamed"}
    comparison = compared(missing(), missing(*range(30, 40)), mentions, concepts, "none").comparison
    said = " ".join(comparison.differences)
    assert "1 are new, 2 are gone, and 1 have another gold id" in said
    assert "1 concepts are new, 10 are gone, and 1 have other names" in said and "10 inputs have a gold id" in said
    assert not comparison.is_loss and comparison.parts[0].change.n == 27


@pytest.mark.parametrize(("model", "status"), [("tfidf", 0), ("worse:link", 1)])
def test_the_command_takes_a_folder_of_the_last_release(write, tmp_path, capsys, model, status):
    write("m.csv", MENTIONS.to_csv(index=False)), write("v.json", json.dumps(NAMES))
    write("worse.py", "def link(texts):\n    return ['001'] * len(texts)")
    words = ["audit", "m.csv", "--vocabulary", "v.json", "--probes", "none"]
    assert main([*words, "--out", "old"]) == 0
    as_the_last_release_wrote(tmp_path / "old")
    assert main([*words, "--out", "new", "--baseline", "old", "--model", model]) == status
    printed = capsys.readouterr().out
    assert ("broke: '=babria' (clean), 000 -> 001" in printed) == bool(status) and "vocabulary" not in printed
    write("v.json", json.dumps(dict(list(NAMES.items())[3:])))
    assert main([*words, "--out", "new", "--baseline", "old"]) == 0
    assert "It lacks 3 of the concepts" in capsys.readouterr().out


def test_a_baseline_is_never_written_over_and_must_be_an_audit_of_some_of_these_mentions():
    audit(MENTIONS, NAMES, probes="none", out="old")
    with pytest.raises(ParameterError, match="over the input"):
        audit(MENTIONS, NAMES, probes="none", out="old", baseline="old", force=True)
    with pytest.raises(InputError, match="is not the folder of an audit"):
        audit(MENTIONS, NAMES, baseline="nowhere")
    with pytest.raises(InputError, match="shares no mention"):
        audit(["gout"], NAMES, probes="none", baseline="old")
