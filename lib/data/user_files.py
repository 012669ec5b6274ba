"""A user's own mentions and vocabulary, in whatever format they come."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from lib.data import vocabulary_formats as formats
from lib.data.abbreviations import abbreviations_in, expand_abbreviations
from lib.data.annotated import read_bioc, read_concept_files
from lib.data.ids import clean_id, parse_gold
from lib.data.pubtator import read_pubtator
from lib.data.sheets import Column, Layout, cell_text, frame_rows, records, suffix, table_rows
from lib.data.textfile import MAX_BYTES, chunks, numbered_lines
from lib.data.vocabulary import Concept, Vocabulary
from lib.errors import InputError, InputWarning

MAX_MENTION = 2000  # characters
MAX_MENTION_BYTES = 2**29
MAX_TABLE_BYTES = 2**30
UNKNOWN_SHARE = 0.1
MENTION = (
    "mention mentiontext entitymention",
    "phrase entity entitytext surfaceform query",
    "text term string",
    "name",
)
CONCEPT_ID = (
    "gold goldid goldconceptid goldconcept goldlabel",
    "conceptid conceptcode cui meshid hpoid termid identifier",
    "code",
    "concept label",
    "id",
)
_VOCABULARY_COLUMNS = {
    "id": Column("--vocabulary-id-column", (*CONCEPT_ID[1:3], "id curie", "concept")),
    "name": Column(
        "--vocabulary-name-column",
        ("name conceptname preferredname preferredlabel preflabel", "label term", "text string"),
    ),
    "synonyms": Column("--vocabulary-synonym-column", ("synonym aliase alias",), required=False),
    "parents": Column("--vocabulary-parent-column", ("parent parentid isa broader",), required=False),
    "alternates": Column("--vocabulary-alternate-column", ("altid alternateid alternate",), required=False),
}
_DOCUMENT_READERS = {"pubtator": read_pubtator, "bioc": read_bioc, "concept": read_concept_files}
Source: TypeAlias = str | Path | pd.DataFrame


def _warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=3)


def _first_lines(path: Path, layout: Layout, limit: int) -> list[str]:
    """None for a workbook. Any warning about the encoding is left to the real reading."""
    if next(chunks(path, limit), b"").startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return []
    with warnings.catch_warnings(action="ignore"):
        return list(islice((line for _, line in numbered_lines(path, layout.encoding, limit) if line.strip()), 60))


def _mention_format(path: Path, layout: Layout, named: bool) -> str:
    if path.is_dir() or suffix(path) == ".concept":
        return "concept"
    if suffix(path) in (".xml", ".bioc"):
        return "bioc"
    if not (lines := _first_lines(path, layout, MAX_MENTION_BYTES)):
        return "table"
    if any(re.match(r"[^|\t]+\|t\|", line) for line in lines) or re.match(r"\w+\t\d+\t\d+\t[^\t]+\t", lines[0]):
        return "pubtator"
    if re.match(r"<(\?xml|!DOCTYPE|collection)", lines[0].lstrip()) or '"passages"' in "".join(lines):
        return "bioc"
    tabular = suffix(path) in (".csv", ".tsv", ".tab", ".jsonl", ".ndjson", ".json") or lines[0].startswith('{"')
    headed = re.match(r"\W*mentions?\W*($|[,;|])|.*[,;|]\W*mentions?\W*($|[,;|])", lines[0], re.IGNORECASE)
    return "table" if tabular or headed or named or any("\t" in line.strip() for line in lines) else "lines"


def _from_documents(path: Path, format_: str, layout: Layout, type_: str | None, expand: bool) -> Iterator[tuple]:
    documents, tally = _DOCUMENT_READERS[format_](path, layout.encoding, MAX_MENTION_BYTES)
    if count := tally["repeated document"]:
        _warn(f"{path}: exact copies of a document are read once ({count} found)")
    if count := tally["offsets that do not give the mention's text"]:
        _warn(f"{path}: where offsets do not give a mention's text, its text column is used ({count} found)")
    types = sorted({mention.type for document in documents for mention in document.annotations})
    if type_ and type_.casefold() not in map(str.casefold, types):
        raise InputError(path, None, f"has no mention of type {type_!r}; its types are {', '.join(types)}")
    for document in documents:
        defined = abbreviations_in(document) if expand else {}
        for mention in document.annotations:
            if not type_ or mention.type.casefold() == type_.casefold():
                yield (
                    mention.line,
                    mention.text,
                    cell_text(expand_abbreviations(mention.text, defined)),
                    "-1" if mention.gold == "" else mention.gold,
                )


def read_mentions(
    source: Source | Iterable[str],
    layout: Layout | None = None,
    mention_column: str | None = None,
    id_column: str | None = None,
    type_: str | None = None,
    expand: bool = True,
) -> pd.DataFrame:
    """Rows of `raw` (as written), `text` (abbreviations expanded) and `label` (the id as written; empty if none)."""
    layout = layout or Layout()
    columns = {
        "mention": Column("--mention-column", MENTION, chosen=mention_column or (None if layout.header else "1")),
        "id": Column("--id-column", CONCEPT_ID, required=False, chosen=id_column),
    }
    found: Iterable[tuple]
    if isinstance(source, str | Path):
        name: str | Path = (path := Path(source).expanduser())
        format_ = layout.format or _mention_format(path, layout, bool(mention_column or id_column or layout.separator))
    else:
        name, format_ = "the mentions given", "frame"
    if format_ in _DOCUMENT_READERS:
        found = _from_documents(path, format_, layout, type_, expand)
    elif type_:
        raise InputError(name, None, "--type applies only to PubTator, BioC and .concept files")
    elif format_ == "lines":
        lines = ((n, " ".join(line.split())) for n, line in numbered_lines(path, layout.encoding, MAX_MENTION_BYTES))
        found = ((number, text, text, "") for number, text in lines if text)
    else:
        if isinstance(source, str | Path):
            rows = table_rows(path, layout, columns, MAX_MENTION_BYTES)
        else:
            rows = frame_rows(
                source if isinstance(source, pd.DataFrame) else pd.DataFrame({"mention": list(source)}, dtype=object)
            )
        found = ((n, row["mention"], row["mention"], row.get("id")) for n, row in records(name, rows, columns, layout))
    mentions = []
    for line, raw, text, label in found:
        if not text:
            raise InputError(name, line, "the mention is empty; fill it in or delete the row")
        if len(text) > MAX_MENTION:
            raise InputError(name, line, f"the mention has {len(text):,} characters; the limit is {MAX_MENTION:,}")
        mentions.append((raw, text, label or ""))
    if not mentions:
        raise InputError(
            name, None, "holds no mentions" + "; a folder must hold .concept files" * (format_ == "concept")
        )
    return pd.DataFrame(mentions, columns=["raw", "text", "label"])


def with_gold(mentions: pd.DataFrame, vocabulary: Vocabulary, name: str) -> pd.DataFrame:
    """Adds `gold` and `labelled`. An id that the vocabulary has is taken whole, whatever it looks like."""
    golds = {
        label: clean_id(label) if vocabulary.resolve(clean_id(label)) else parse_gold(label, Counter())
        for label in set(mentions["label"])
    }
    mentions = mentions.assign(gold=mentions["label"].map(golds), labelled=mentions["label"] != "")
    linked = mentions[mentions["gold"] != ""]
    unknown = linked["label"][[not vocabulary.concepts_of(gold) for gold in linked["gold"]]] if len(linked) else []
    if len(unknown) > UNKNOWN_SHARE * len(linked):
        _warn(
            f"{name}: {len(unknown):,} of {len(linked):,} gold ids are not in the vocabulary, such as "
            f"{next(iter(unknown))!r}, where its ids look like {next(iter(vocabulary)).id!r}. Check the vocabulary and "
            "the ids' prefix. --type keeps one type of mention; --id-column picks another column, or `none`"
        )
    return mentions


def _vocabulary_format(path: Path, layout: Layout) -> str:
    lines = _first_lines(path, layout, MAX_BYTES)
    patterns = {
        "obo": r"format-version:|\[Term\]",
        "ctd": r"#\s*\w+Name\t\w+ID",
        "mrconso": r"C\w{7}\|[A-Z]{3}\|(?:[^|]*\|){15}",
        "mesh": r"[CD]\d{6,9}\t[^\t]+\t[^\t]*\t[A-Z]\d",
    }
    for name, pattern in patterns.items():
        if any(re.match(pattern, line) for line in (lines if name in ("obo", "ctd") else lines[:1])):
            return name
    return "dictionary" if lines and re.match(r"[^\t,;]+?\|\|", lines[0]) and suffix(path) != ".csv" else "table"


def _table_concepts(name: Path | str, found: Iterable[tuple[int, dict[str, str]]]) -> Iterator[Concept]:
    """A concept may take several rows. Its id is kept as written, with the spelling that corpora use beside it."""
    for line, row in found:
        if not row["id"] or not row["name"]:
            raise InputError(name, line, f"the concept has no {'name' if row['id'] else 'id'}")
        parents, alternates = (
            formats.distinct(re.split("[|;,]", row.get(role, ""))) for role in ("parents", "alternates")
        )
        alternates = formats.distinct(id_ for id_ in map(clean_id, (row["id"], *alternates)) if id_ != row["id"])
        yield Concept(
            row["id"], formats.distinct([row["name"], *row.get("synonyms", "").split("|")]), alternates, parents
        )


def read_vocabulary(source: Source | Vocabulary, layout: Layout | None = None, **chosen: str | None) -> Vocabulary:
    """`chosen` names a table's columns by role: id, name, synonyms, parents, alternates."""
    if isinstance(source, Vocabulary):
        return source
    layout = replace(layout or Layout(), prefix="vocabulary-")
    chosen = {role: column for role, column in chosen.items() if column}
    chosen = chosen if layout.header else {"id": "1", "name": "2", **chosen}
    columns = {role: replace(column, chosen=chosen.get(role)) for role, column in _VOCABULARY_COLUMNS.items()}
    if isinstance(source, pd.DataFrame):
        path, rows = Path("the vocabulary given"), frame_rows(source)
    else:
        path = Path(source).expanduser()
        if path.is_dir() and (files := sorted(path.glob("mesh*id_label_mappings.tsv*"))):
            return formats.read_mesh(*files, encoding=layout.encoding)
        format_ = layout.format or ("table" if chosen else _vocabulary_format(path, layout))
        if format_ not in ("table", "xlsx", "jsonl"):
            return getattr(formats, f"read_{format_}")(path, encoding=layout.encoding)
        rows = table_rows(path, layout, columns, MAX_TABLE_BYTES)
    return formats.collect(path, _table_concepts(path, records(path, rows, columns, layout)))
