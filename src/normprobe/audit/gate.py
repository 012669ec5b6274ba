"""An audit against an earlier one, mention by mention: what broke, what was fixed, and whether that is a loss."""

import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from normprobe.audit.verdict import Cell
from normprobe.errors import InputError
from normprobe.files.vocabulary import Vocabulary
from normprobe.report.scores import mean_of, score
from normprobe.report.tables import show, spreadsheet_safe
from normprobe.storage import read_record
from normprobe.text.edits import KEEPING
from normprobe.text.probes import CHANGING, CONTRASTS, REJECTION

RECORD = "audit.json"
WRITTEN, HARMLESS, MEANING, GENERATED = "Mentions as written", "Harmless edits", "Contrasts", "Input with no concept"
GATED = (WRITTEN, HARMLESS, MEANING)  # a model that answers more real mentions will answer more word salad too
PARTS = {  # the papers' transformations are in none, since they may change the meaning
    **dict.fromkeys(REJECTION, GENERATED),
    **dict.fromkeys(["clean", "nil"], WRITTEN),
    **dict.fromkeys([*KEEPING, "misspelling"], HARMLESS),
    **dict.fromkeys([*CHANGING, *CONTRASTS], MEANING),
}
KEY = ["condition", "text", "variant", "gold"]
NEEDED = ["model", *KEY, "concept", "name", "abstained", "hit"]
PRINTED = 10  # of the mentions that broke, and of those that were fixed


def concept_digests(vocabulary: Vocabulary) -> dict[str, str]:
    """For an audit's record, so that a later one can say how its vocabulary differs. It holds no name."""
    return {each.id: f"{zlib.crc32(ascii(sorted(each.names)).encode()):08x}" for each in vocabulary}


def _outcomes(predictions: pd.DataFrame) -> pd.DataFrame:
    """The first model's, from predictions as their file has them. `right` is 1, 0, or missing if nothing can say.

    Without a gold id, the answer to a harmless edit is right if it is the answer to the mention.
    """
    rows = predictions[(predictions["model"] == predictions["model"].iloc[0]) & predictions["condition"].isin(PARTS)]
    hit, abstained = (
        rows[name].astype(str).str.lower().map({"true": 1.0, "false": 0.0}) for name in ("hit", "abstained")
    )
    answer, part = rows["concept"].where(abstained == 0, ""), rows["condition"].map(PARTS)
    clean = rows["condition"] == "clean"
    kept = (answer != "") & (answer == rows["text"].map(dict(zip(rows["text"][clean], answer[clean], strict=True))))
    right = (hit * (1 - abstained)).mask(rows["condition"].isin(REJECTION), abstained)
    right = right.fillna(kept[part == HARMLESS].astype(float))
    lacks_gold = rows.get("cause", pd.Series("", rows.index)) == "gold_missing"
    found = rows[KEY].assign(
        answer=answer, name=rows["name"].where(answer != "", ""), right=right, lacks_gold=lacks_gold
    )
    return found[(part != HARMLESS) | (rows["variant"] != rows["text"])].drop_duplicates(KEY)


def _how_mentions_differ(now: pd.DataFrame, before: pd.DataFrame) -> list[str]:
    ours, theirs = (
        rows[rows["condition"].map(PARTS) == WRITTEN].groupby("text")["gold"].agg(frozenset) for rows in (now, before)
    )
    shared = ours.index.intersection(theirs.index)
    counts = len(ours) - len(shared), len(theirs) - len(shared), int((ours[shared] != theirs[shared]).sum())
    said = "The distinct mentions differ: {:,} are new, {:,} are gone, and {:,} have another gold id."
    return [said.format(*counts)] * any(counts)


class Part(NamedTuple):
    title: str
    broke: int
    fixed: int
    change: Cell  # of the share that is right, now minus before

    @property
    def is_loss(self) -> bool:
        return self.title in GATED and self.change.high < 0


@dataclass
class Comparison:
    model: str  # the baseline's
    parts: list[Part]
    changes: pd.DataFrame  # rows of the predictions, with `since_baseline`, `baseline_concept` and `baseline_name`
    differences: list[str]  # between the two audits' inputs

    @property
    def is_loss(self) -> bool:
        return any(part.is_loss for part in self.parts)

    @property
    def verdict(self) -> str:
        if lost := [part.title.lower() for part in self.parts if part.is_loss]:
            return (
                f"Worse than the baseline, {self.model}, on {' and on '.join(lost)}: the paired interval excludes zero."
            )
        if not any(part.title in GATED for part in self.parts):
            return f"Without gold ids or harmless edits, nothing says if this is worse than the baseline, {self.model}."
        return f"No loss against the baseline, {self.model}, has a paired interval that excludes zero."

    def listed(self, outcome: str) -> pd.DataFrame:
        """What `broke`, was `fixed` or, without a gold id, `changed`. The mentions as written come first."""
        rows = self.changes[self.changes["since_baseline"] == outcome]
        return rows.assign(later=rows["condition"].map(PARTS) != WRITTEN).sort_values(
            ["later", "weight"], ascending=[True, False], kind="stable"
        )

    @property
    def lines(self) -> list[str]:
        lines = [*self.differences]
        lines += [
            f"{p.title}: {p.broke:,} broke and {p.fixed:,} were fixed, {show(p.change)} points." for p in self.parts
        ]
        for outcome in ("broke", "fixed", "changed"):
            rows = self.listed(outcome)
            for row in rows[:PRINTED].itertuples():
                answers = row.baseline_concept or "no answer", "no answer" if row.abstained else row.concept
                lines.append(f"  {outcome}: {row.variant!r} ({row.condition}), {answers[0]} -> {answers[1]}")
            lines += [f"  and {len(rows) - PRINTED:,} more, in predictions.csv"] * (len(rows) > PRINTED)
        return [*lines, self.verdict]


class Baseline:
    """An earlier audit's folder, of any release. Its first model is the one to compare with."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        self.path = self.folder / "predictions.csv"
        try:
            stored = pd.read_csv(self.path, dtype=str, keep_default_na=False, encoding="utf-8-sig")
        except (OSError, ValueError) as error:
            raise InputError(self.folder, None, f"is not the folder of an audit ({error})") from None
        if (missing := [name for name in NEEDED if name not in stored]) or stored.empty:
            cause = f"lacks the columns {', '.join(missing)}" if missing else "has no rows"
            raise InputError(self.path, 1, f"is not as an audit writes it: it {cause}")
        self._model, self._outcomes = stored["model"].iloc[0], _outcomes(stored)

    def _how_vocabulary_differs(self, digests: dict[str, str], described: str) -> list[str]:
        if earlier := read_record(self.folder / RECORD).get("concepts"):
            renamed = sum(digests.get(id_, digest) != digest for id_, digest in earlier.items())
            counts = len(digests.keys() - earlier), len(earlier.keys() - digests), renamed
            said = "The vocabulary differs: {:,} concepts are new, {:,} are gone, and {:,} have other names."
            return [said.format(*counts)] * any(counts)
        page = self.folder / "report.html"
        found = page.is_file() and re.search(rb"<th>vocabulary</th><td>[^<]*(SHA-256 \w+)", page.read_bytes())
        if found and found[1].decode() not in described:
            gone = set(self._outcomes["answer"]) - {"", *digests}
            return [
                f"The vocabulary is another file. It lacks {len(gone):,} of the concepts that the baseline answered."
            ]
        return []

    def compare(self, predictions: pd.DataFrame, digests: dict[str, str], described: str) -> Comparison:
        """`digests` and `described` are of the present vocabulary."""
        now = _outcomes(spreadsheet_safe(predictions))
        both = now.join(self._outcomes.set_index(KEY).add_suffix("_before"), KEY, how="inner")
        differences = _how_mentions_differ(now, self._outcomes)
        if any(counts := (len(now) - len(both), len(self._outcomes) - len(both))):
            differences.append(
                "Left out are {:,} inputs of this audit alone, and {:,} of the baseline alone.".format(*counts)
            )
        if vocabulary := self._how_vocabulary_differs(digests, described):
            in_one = both["lacks_gold"] != both["lacks_gold_before"]
            both, differences = both[~in_one], differences + vocabulary
            differences += [f"{in_one.sum():,} inputs have a gold id of only one vocabulary, and are left out."] * bool(
                in_one.any()
            )
        if not (both["condition"] == "clean").any():
            raise InputError(self.folder, None, " ".join(["shares no mention with this audit.", *differences]))
        gain = both["right"] - both["right_before"]
        outcome = gain.map({-1: "broke", 1: "fixed"}).mask(
            gain.isna() & (both["answer"] != both["answer_before"]), "changed"
        )
        rows = predictions.loc[both.index].assign(
            since_baseline=outcome, baseline_concept=both["answer_before"], baseline_name=both["name_before"]
        )
        judged = rows.assign(gain=gain, dataset="", condition=rows["condition"].map(PARTS)).dropna(subset="gain")
        changes = {cell.condition: cell for cell in score(judged, {"gain": mean_of("gain")}).itertuples()}
        moved = judged.groupby(["condition", "gain"]).size()
        parts = [
            Part(title, moved.get((title, -1), 0), moved.get((title, 1), 0), changes[title])
            for title in (*GATED, GENERATED)
            if title in changes
        ]
        return Comparison(self._model, parts, rows.dropna(subset="since_baseline"), differences)
