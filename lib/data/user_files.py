"""A user's own mentions, in whatever format they come."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TypeAlias

import pandas as pd

from lib.data.abbreviations import abbreviations_in, expand_abbreviations
from lib.data.annotated import TEXTLESS, bioc_documents, concept_documents
from lib.data.cells import as_cell, tidy, tidy_ids
from lib.data.columns import Column, Columns, Layout, Row, records
from lib.data.pubtator import MISPLACED, REPEATED, pubtator_documents
from lib.data.sheets import frame_rows, is_json, separator_fit, table_records
from lib.data.textfile import InputFile
from lib.errors import InputError, warn

MAX_MENTION = 2000  # characters
MAX_MENTIONS = 1_000_000  # that are held in memory at once
MAX_MENTION_BYTES = 2**29
MENTION = (
    "mention mentiontext entitymention",
    "phrase entity entitytext surfaceform query",
    "text term string",
    "name",
)
CONCEPT_ID = (
    "gold goldid goldconceptid goldconcept goldlabel goldcui goldencui",
    "conceptid conceptcode cui meshid hpoid termid identifier",
    "code",
    "concept label",
    "id",
)
GOLD = Column("concept_id", CONCEPT_ID, False, read=tidy_ids, option="id-column")
_DOCUMENT_READERS = {"pubtator": pubtator_documents, "bioc": bioc_documents, "concept": concept_documents}
_REPORTED = {
    REPEATED: "exact copies of a document are read once",
    MISPLACED: "where offsets do not give a mention's text, its text column is used",
    TEXTLESS: "annotations without text, such as the index terms of a whole article, are left out",
}
Source: TypeAlias = str | Path | pd.DataFrame
Mentions: TypeAlias = Source | Iterable[str]


class Mention(NamedTuple):
    raw: str  # as written
    text: str  # with abbreviations expanded, and accents composed
    label: str  # the gold id as written; empty if there is none


Numbered = Iterator[tuple[int, Mention]]


def _has_header(lines: list[str], columns: Columns) -> bool:
    """Does a file that is not named as a table start like one?"""
    if re.match(r"\W*mentions?\W*($|[,;|])|.*[,;|]\W*mentions?\W*($|[,;|])", lines[0][:1000], re.IGNORECASE):
        return True
    fits = (separator_fit(lines, separator, columns) for separator in ",;|")
    return any(named and even > max(1, len(lines) / 2) for named, even in fits)


def _format(file: InputFile, columns: Columns, layout: Layout) -> str:
    if file.path.is_dir() or file.suffix == ".concept":
        return "concept"
    if file.suffix in (".xml", ".bioc"):
        return "bioc"
    if not (lines := file.first_lines):
        return "table"
    if any(re.match(r"[^|\t]+\|t\|", line) for line in lines) or re.match(r"\w+\t\d+\t\d+\t[^\t]+\t", lines[0]):
        return "pubtator"
    if re.match(r"<(\?xml|!DOCTYPE|collection)", lines[0].lstrip()) or '"passages"' in "".join(lines):
        return "bioc"
    if re.match(r"[^|]+\|\|\d+\|\d+\|\|", lines[0]):
        return "concept"
    tabular = file.suffix in (".csv", ".tsv", ".tab", ".json") or any("\t" in line.strip() for line in lines)
    named = layout.separator or (layout.header and columns["mention"].chosen) or columns["gold id"].chosen
    return "table" if tabular or named or is_json(file) or _has_header(lines, columns) else "lines"


def _from_documents(file: InputFile, format_: str, type_: str | None, expand: bool) -> Numbered:
    tally, types = Counter[str](), set[str]()
    for document in _DOCUMENT_READERS[format_](file, tally):
        defined = abbreviations_in(document) if expand else {}
        for mention in document.annotations:
            types.add(mention.type)
            if not type_ or mention.type.casefold() == type_.casefold():
                label = "-1" if mention.gold == "" else mention.gold or ""
                yield mention.line, Mention(mention.text, tidy(expand_abbreviations(mention.text, defined)), label)
    if type_ and type_.casefold() not in map(str.casefold, types):
        raise file.error(None, f"has no mention of type {type_!r}; its types are {', '.join(sorted(types))}")
    for irregularity, message in _REPORTED.items():
        if tally[irregularity]:
            warn(f"{file.name}: {message} ({tally[irregularity]:,} found)")


def _from_lines(file: InputFile, stated: bool) -> Numbered:
    if not stated and all(re.search(r"[,;|] ?[A-Za-z]*[:_]?\d+$", line) for line in file.first_lines):
        fix = "add a header row" if file.prefix is None else "pass --format table --no-header"
        warn(f"{file.name}: each line is read as one mention; for a table, {fix}")
    for number, line in file.lines():
        if text := tidy(line):
            yield number, Mention(text, text, "")


def type_option(layout: Layout) -> str:
    """What keeps one type of annotation: an option of `audit`, or a parameter of `reproduce --corpus`."""
    return "-p corpus_type" if layout.prefix is None else "--type"


def stream_mentions(
    source: Mentions,
    layout: Layout | None = None,
    mention_column: str | None = None,
    id_column: str | None = None,
    type_: str | None = None,
    expand: bool = True,
    wants_gold: bool = False,
) -> Iterator[Mention]:
    """The mentions, one at a time. With `wants_gold`, a table with other columns but none of ids is reported."""
    layout = layout or Layout()
    first = mention_column or (None if layout.header else "1")
    columns = {
        "mention": Column("mention", MENTION, chosen=first, option="mention-column"),
        "gold id": replace(GOLD, chosen=id_column, resembles="^" * wants_gold),
    }
    name: str | Path = "the mentions given"
    if isinstance(source, str | Path):
        file = InputFile(source, layout.encoding, MAX_MENTION_BYTES, layout.prefix)
        name, format_ = file.name, layout.format or _format(file, columns, layout)
        table = table_records(file, layout, columns)
    else:
        items = chain([Row(0, ["mention"])], (Row(n, [as_cell(item)]) for n, item in enumerate(source, 1)))
        format_ = "table"
        table = records(name, frame_rows(source) if isinstance(source, pd.DataFrame) else items, columns, layout)
    if format_ in _DOCUMENT_READERS:
        found = _from_documents(file, format_, type_, expand)
    elif type_:
        raise InputError(name, None, f"{type_option(layout)} applies only to PubTator, BioC and .concept files")
    elif format_ == "lines":
        found = _from_lines(file, bool(layout.format))
    else:
        found = ((line, Mention(row["mention"], row["mention"], row.get("gold id", ""))) for line, row in table)
    line = None
    for line, (raw, text, label) in found:
        if not text:
            raise InputError(name, line, "the mention is empty; fill it in or delete the row")
        if len(text) > MAX_MENTION:
            raise InputError(name, line, f"the mention has {len(text):,} characters; the limit is {MAX_MENTION:,}")
        yield Mention(raw, unicodedata.normalize("NFC", text), label)
    if line is None:
        raise InputError(
            name, None, "holds no mentions" + "; a folder must hold .concept files" * (format_ == "concept")
        )


def name_of(source: object, otherwise: str) -> str | Path:
    """What to call an input in a message."""
    return InputFile(source).name if isinstance(source, str | Path) else otherwise


def read_mentions(
    source: Mentions,
    layout: Layout | None = None,
    mention_column: str | None = None,
    id_column: str | None = None,
    type_: str | None = None,
    expand: bool = True,
    wants_gold: bool = False,
) -> pd.DataFrame:
    """Rows of `raw` (as written), `text` (abbreviations expanded) and `label` (the id as written; empty if none)."""
    stream = stream_mentions(source, layout, mention_column, id_column, type_, expand, wants_gold)
    if len(mentions := list(islice(stream, MAX_MENTIONS + 1))) > MAX_MENTIONS:
        cause = f"has more than the limit of {MAX_MENTIONS:,} mentions; audit a sample of them"
        raise InputError(name_of(source, "the mentions given"), None, cause)
    return pd.DataFrame(mentions, columns=Mention._fields)
