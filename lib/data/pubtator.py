"""The PubTator format: a title, an abstract, and one tab-separated line for each mention or relation."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lib.data.ids import parse_gold
from lib.data.textfile import MAX_BYTES, numbered_lines
from lib.errors import InputError

_TEXT = re.compile(r"([^|\t]+)\|([A-Za-z_]+)\|(.*)")


class Annotation(NamedTuple):
    text: str
    type: str
    gold: str | None  # None if the line gives no id
    line: int
    start: int | None = None  # in the document's text, if the offsets are right


@dataclass
class Document:
    id: str
    text: str = ""
    annotations: list[Annotation] = field(default_factory=list)

    def content(self) -> tuple[str, list[tuple[str, str, str | None]]]:
        return self.text, [(mention.text, mention.type, mention.gold) for mention in self.annotations]


def _annotation(path: Path, number: int, fields: list[str], document: Document, tally: Counter[str]) -> Annotation:
    if len(fields) < 4 or not (fields[1].strip().isdecimal() and fields[2].strip().isdecimal()):
        raise InputError(path, number, "expected document, start, end, text, type and id, separated by tabs")
    if not (text := fields[3].strip()):
        raise InputError(path, number, "the mention has no text")
    start, end = int(fields[1]), int(fields[2])
    placed = document.text[start:end] == fields[3]
    tally["offsets that do not give the mention's text"] += bool(document.text) and not placed
    gold = parse_gold(fields[5], tally) if len(fields) > 5 and fields[5].strip() else None
    return Annotation(text, fields[4].strip() if len(fields) > 4 else "", gold, number, start if placed else None)


def read_pubtator(
    path: Path, encoding: str | None = None, limit: int = MAX_BYTES
) -> tuple[list[Document], Counter[str]]:
    """The documents, and a count of each irregularity met.

    Where offsets disagree with a mention's text column, the text wins. An exact copy of a document is left out.
    """
    tally: Counter[str] = Counter()
    documents: list[Document] = []
    for number, line in numbered_lines(path, encoding, limit):
        if not line.strip():
            continue
        passage = _TEXT.fullmatch(line)
        fields = line.split("\t")
        id_ = (passage[1] if passage else fields[0]).strip()
        if not documents or documents[-1].id != id_ or (passage and passage[2] == "t"):
            documents.append(Document(id_))
        document = documents[-1]
        if passage:
            document.text += passage[3] + " "
        elif len(fields) >= 4 and re.fullmatch(r"[A-Za-z][\w:-]+", fields[1].strip()):
            tally["relation line"] += 1
        else:
            document.annotations.append(_annotation(path, number, fields, document, tally))
    first: dict[str, Document] = {}
    kept = []
    for document in documents:
        original = first.setdefault(document.id, document)
        if original is not document and original.content() == document.content():
            tally["repeated document"] += 1
            tally["mention in a repeated document"] += len(document.annotations)
        else:
            tally["document id used again"] += original is not document
            kept.append(document)
    return kept, +tally
