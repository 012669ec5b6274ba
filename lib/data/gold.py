"""A user's gold ids: whether a column holds them, and their spelling in the vocabulary."""

import re
from collections import Counter
from pathlib import Path

import pandas as pd

from lib.data.columns import Layout, plain
from lib.data.known_ids import KnownIds
from lib.data.user_files import GOLD, type_option
from lib.errors import InputError, warn

_VAGUE = ("id", "identifier", "code", "label", "concept")  # headers that often stand over something else


def _stems(text: str) -> set[str]:
    return {word[:4] for word in re.findall(r"[^\W\d_]{3,}", text.casefold())}


def _more_than_chance(linked: pd.DataFrame, numbers: pd.Series, ids: KnownIds) -> bool:
    """Are these whole numbers concepts, and not row numbers or keys that a vocabulary of numbers happens to have?

    They are if far more of them are in it than of the numbers around them, or if the mentions are like their names.
    """
    distinct = set(map(int, numbers))
    low, high = min(distinct), max(distinct)
    codes = (concept.id.rpartition(":")[2] for concept in ids.vocabulary)
    around = sum(code.isdecimal() and low <= int(code) <= high for code in codes) / (high - low + 1)
    if linked["label"].nunique() / len(distinct) > 2 * around:
        return True
    alike = [
        any(_stems(text) & _stems(" ".join(ids.vocabulary[id_].names)) for id_ in ids.vocabulary.concepts_of(gold))
        for text, gold in zip(linked["text"], linked["gold"], strict=True)
    ]
    return sum(alike) >= len(alike) / 5


def _holds_concepts(rows: pd.DataFrame, ids: KnownIds, header: str) -> bool | None:
    """Whether a column with a vague header is gold. None if that cannot be told."""
    filled = rows[rows["gold"] != ""]
    if filled.empty:
        return True
    linked = filled[filled["gold"].map(ids.vocabulary.concepts_of).astype(bool)]
    are_numbers = filled["label"].str.fullmatch(r"\d{1,18}").all()
    if len(linked) < (len(filled) / 2 if are_numbers else 1):
        return False if header == "id" else None
    return True if not are_numbers or _more_than_chance(linked, filled["label"], ids) else None


def _without_other_ids(rows: pd.DataFrame, ids: KnownIds, name: str | Path, layout: Layout) -> pd.DataFrame:
    """The rows, without their labels if those come from a column that turns out to hold keys."""
    if not (cursor := layout.cursor) or "gold id" not in cursor.places:
        return rows
    header = cursor.header[cursor.places["gold id"]].strip()
    if plain(header) not in _VAGUE or (is_gold := _holds_concepts(rows, ids, plain(header))):
        return rows
    example, fix = rows["label"][rows["gold"] != ""].iloc[0][:60], layout.naming(GOLD)
    if is_gold is None:
        otherwise = "rename it" if layout.prefix is None else "pass --id-column none"
        cause = f"the column {header!r}, with values such as {example!r}, may not hold this vocabulary's concepts"
        raise InputError(name, None, f"{cause}; if it is gold, {fix}, and if not, {otherwise}")
    cause = f"the column {header!r} is not read as gold, since its values, such as {example!r}, are not concepts"
    warn(f"{name}: {cause}; if a column is gold, {fix}")
    cursor.places = {role: at for role, at in cursor.places.items() if role != "gold id"}
    return rows.assign(label="", gold="")


def with_gold(
    mentions: pd.DataFrame, ids: KnownIds, name: str | Path, layout: Layout | None = None, chosen: str | None = None
) -> pd.DataFrame:
    """Adds `gold`, in the vocabulary's spelling, and `labelled`. Labels that match nothing are reported.

    `layout` is the one that the mentions were read with, and `chosen` the column of ids if the user named it.
    """
    layout = layout or Layout()
    parts = {label: ids.parts(label) if label else [] for label in dict.fromkeys(mentions["label"].tolist())}
    rows = mentions.assign(gold=mentions["label"].map({label: "|".join(found) for label, found in parts.items()}))
    rows = rows if chosen else _without_other_ids(rows, ids, name, layout)
    missing, unknown, affected = Counter[str](), Counter[str](), 0
    for label, count in Counter(rows["label"].tolist()).items():
        missing.update({label: count} if ids.is_missing(label) else {})
        strangers = [part for part in parts.get(label, ()) if not ids.vocabulary.resolve(part)]
        unknown.update(dict.fromkeys(strangers, count))
        affected += count * bool(strangers)
    rows = rows.assign(labelled=~rows["label"].isin(list(missing)))
    if missing and (rows["labelled"].any() or set(missing) != {""}):
        spelt = ", ".join(map(repr, missing))
        warn(f"{name}: {missing.total():,} of {len(rows):,} mentions have no gold id ({spelt})")
    if unknown:
        warn(
            f"{name}: {affected:,} of {(rows['gold'] != '').sum():,} gold ids are not in the vocabulary: "
            f"{ids.describe_unknown(unknown)}. {type_option(layout)} keeps one type of mention; "
            f"if another column is gold, {layout.naming(GOLD)}"
        )
    return rows
